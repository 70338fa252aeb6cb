#include "layertap/models/assemble.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>
#include <string>
#include <utility>

#include "absl/strings/strip.h"
#include "layertap/core/errors.h"
#include "layertap/core/text.h"

namespace layertap::models {
namespace {

using Names = std::set<std::string, std::less<>>;

constexpr size_t kMaxListedNames = 8;

void DefineIn(GraphBuilder& builder, const Architecture& architecture) {
  const Value images = builder.ImageInput(architecture.preprocessing);
  std::visit([&](const auto& family) { Define(family, builder, images); }, architecture.family);
}

Names NamesOf(const std::vector<Parameter>& parameters) {
  Names names;
  for (const Parameter& parameter : parameters) names.insert(parameter.name);
  return names;
}

std::string List(const std::vector<std::string>& names) {
  std::string list;
  for (size_t i = 0; i < std::min(names.size(), kMaxListedNames); ++i) {
    absl::StrAppend(&list, i == 0 ? "" : ", ", Quote(names[i]));
  }
  if (names.size() > kMaxListedNames) {
    absl::StrAppend(&list, " and ", names.size() - kMaxListedNames, " more");
  }
  return list;
}

// A key without a wrapper's prefix, as the architecture spells it.
std::string Respell(const Architecture& architecture, std::string_view key) {
  std::string name(absl::StripPrefix(key, architecture.key_prefix));
  for (const auto& [from, to] : architecture.renames) {
    if (const size_t at = name.find(from); at != std::string::npos)
      name.replace(at, from.size(), to);
  }
  return name;
}

// The wrapper prefix under which most of the architecture's weights lie.
std::string_view BestPrefix(const Architecture& architecture, const TensorMap& tensors) {
  const Names wanted = NamesOf(ParametersOf(architecture));
  std::map<std::string_view, int> matches = {{"", 0}};
  for (const auto& entry : tensors) {
    const std::string_view key = entry.first;
    const std::string_view prefix = WrapperPrefix(key);
    if (wanted.contains(Respell(architecture, key.substr(prefix.size())))) ++matches[prefix];
  }
  return std::ranges::max_element(matches, {}, [](const auto& entry) { return entry.second; })
      ->first;
}

absl::StatusOr<TensorMap> RespellAll(Architecture& architecture, const TensorMap& tensors) {
  const std::string_view prefix = BestPrefix(architecture, tensors);
  if (!prefix.empty()) {
    architecture.notes.push_back(
        absl::StrCat("dropped the prefix ", Quote(prefix), " from the weights' names"));
  }
  TensorMap weights;
  std::vector<std::string> outside;
  for (const auto& [key, tensor] : tensors) {
    if (WrapperPrefix(key) != prefix) {
      outside.push_back(key);
      continue;
    }
    const std::string name = Respell(architecture, std::string_view(key).substr(prefix.size()));
    if (weights.Find(name) != nullptr) {
      return InvalidArgument("the checkpoint has the weight ", Quote(name), " under two names");
    }
    weights.Set(name, tensor);
  }
  if (!outside.empty()) {
    architecture.notes.push_back("left out weights under another prefix: " + List(outside));
  }
  return weights;
}

// The outputs of the linear layer `name`, or `fallback` if the weights lack it.
int64_t OutputsOf(const TensorMap& weights, std::string_view name, int64_t fallback) {
  for (const std::string_view part : {".weight", ".bias"}) {
    const Tensor* tensor = weights.Find(absl::StrCat(name, part));
    if (tensor != nullptr && !tensor->shape().empty())
      return std::max<int64_t>(1, tensor->shape()[0]);
  }
  return fallback;
}

// Takes the position grid from the weights, if it is square and not the configured one.
void AdoptPositionGrid(const TensorMap& weights, VitConfig& vit, std::vector<std::string>& notes) {
  const Tensor* positions = weights.Find(vit.names.positions);
  if (positions == nullptr) return;
  const int64_t count = positions->size() / vit.width - vit.prefix_positions;
  if (count <= 0 || count == vit.position_grid.height * vit.position_grid.width) return;
  const int64_t side = std::llround(std::sqrt(count));
  if (side * side != count) return;
  vit.position_grid = side;
  notes.push_back(absl::StrCat("the weights were trained at an image size of ",
                               side * vit.patch.height, "x", side * vit.patch.width));
}

absl::Status FitTransformer(const TensorMap& weights, WeightSource source, VitConfig& vit,
                            Architecture& architecture) {
  if (source == WeightSource::kSeparate) AdoptPositionGrid(weights, vit, architecture.notes);
  vit.pooler_width = OutputsOf(weights, "pooler.dense", 0);
  if (vit.width % vit.heads != 0) {
    return InvalidArgument("the width ", vit.width, " does not divide into ", vit.heads, " heads");
  }
  const Preprocessing& input = architecture.preprocessing;
  const std::string size = absl::StrCat("the image size ", input.height, "x", input.width);
  const std::string patch =
      absl::StrCat(" the patch size ", vit.patch.height, "x", vit.patch.width);
  if (input.height < vit.patch.height || input.width < vit.patch.width) {
    return InvalidArgument(size, " is below", patch);
  }
  if (input.height % vit.patch.height != 0 || input.width % vit.patch.width != 0) {
    architecture.notes.push_back(absl::StrCat(size, " is no multiple of", patch,
                                              ", so the last rows or columns are not seen"));
  }
  return absl::OkStatus();
}

std::string_view FirstPart(std::string_view name) { return name.substr(0, name.find('.')); }

// Bookkeeping, what only training uses, and CLIP's text tower.
bool IsNeverUsed(std::string_view name) {
  return name.ends_with("num_batches_tracked") || name.ends_with("mask_token") ||
         name.ends_with("position_ids") || name.starts_with("text_") || name == "logit_scale";
}

// Top-level modules of variants that compute something else.
bool MarksAVariant(std::string_view module) {
  constexpr std::string_view kModules[] = {"reg_token", "register_tokens", "dist_token", "norm_pre",
                                           "fc_norm",   "attn_pool",       "maxpool",    "rope"};
  return std::ranges::find(kModules, module) != std::end(kModules);
}

// A deeper or wider variant has all of a smaller one's weights, so what is left over inside the
// backbone must be an error. Other leftovers, such as a head of the user's own, get a note.
absl::Status CheckLeftovers(const TensorMap& weights, const Names& used, std::string_view head,
                            Architecture& architecture) {
  Names modules;
  for (const std::string& name : used) modules.emplace(FirstPart(name));
  std::vector<std::string> inside;
  std::vector<std::string> outside;
  for (const auto& [name, tensor] : weights) {
    if (used.contains(name) || IsNeverUsed(name)) continue;
    const bool in_backbone = !name.starts_with(absl::StrCat(head, ".")) &&
                             (modules.contains(FirstPart(name)) || MarksAVariant(FirstPart(name)));
    (in_backbone ? inside : outside).push_back(name);
  }
  if (!inside.empty()) {
    return InvalidArgument("the checkpoint is of another architecture: ", architecture.name,
                           " has no place for ", List(inside));
  }
  if (!outside.empty()) {
    architecture.notes.push_back("left out weights beyond the backbone: " + List(outside));
  }
  return absl::OkStatus();
}

}  // namespace

std::vector<Parameter> ParametersOf(const Architecture& architecture) {
  GraphBuilder builder;
  DefineIn(builder, architecture);
  return builder.parameters();
}

absl::StatusOr<Model> Assemble(Architecture architecture, const Checkpoint& checkpoint,
                               WeightSource source) {
  std::vector<std::string>& notes = architecture.notes;
  notes.insert(notes.end(), checkpoint.notes.begin(), checkpoint.notes.end());
  LAYERTAP_ASSIGN_OR_RETURN(const TensorMap weights, RespellAll(architecture, checkpoint.tensors));
  const std::string_view head = std::visit(
      [&](auto& family) {
        const int64_t required = source == WeightSource::kWithConfig ? family.classes : 0;
        const int64_t expected = family.classes;
        family.classes = OutputsOf(weights, family.names.head, required);
        if (expected > 0 && family.classes == 0) {
          notes.push_back(absl::StrCat("the weights have no ", Quote(family.names.head),
                                       ", so the model ends before it"));
        }
        return family.names.head;
      },
      architecture.family);
  if (auto* vit = std::get_if<VitConfig>(&architecture.family)) {
    LAYERTAP_RETURN_IF_ERROR(FitTransformer(weights, source, *vit, architecture));
  }

  GraphBuilder builder;
  DefineIn(builder, architecture);
  const Names used = NamesOf(builder.parameters());
  LAYERTAP_ASSIGN_OR_RETURN(Model model, std::move(builder).Build(weights));
  LAYERTAP_RETURN_IF_ERROR(CheckLeftovers(weights, used, head, architecture));
  for (std::string& note : notes) model = model.WithNote(std::move(note));
  return model;
}

}  // namespace layertap::models
