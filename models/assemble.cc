#include "layertap/models/assemble.h"

#include <algorithm>
#include <cstdlib>
#include <memory>
#include <set>
#include <span>
#include <string>
#include <utility>

#include "absl/strings/strip.h"
#include "layertap/core/errors.h"
#include "layertap/core/text.h"
#include "layertap/graph/sizes.h"
#include "layertap/models/architecture/network.h"
#include "layertap/models/checkpoint/listing.h"

namespace layertap::models {
namespace {

// A network that fits the architecture.
struct Match {
  Network network;
  Architecture variant;
  std::vector<std::pair<Parameter, const StoredTensor*>> weights;
  std::set<const StoredTensor*> used;
};

absl::StatusOr<Model> BuildOneSize(const Architecture& architecture, const TensorMap& weights) {
  LAYERTAP_ASSIGN_OR_RETURN(const std::string sizes, architecture.design->CheckSizes(architecture));
  GraphBuilder builder;
  architecture.design->Define(architecture, builder);
  LAYERTAP_ASSIGN_OR_RETURN(Model model, std::move(builder).Build(weights));
  for (const std::string& note : architecture.notes) model = model.WithNote(note);
  return sizes.empty() ? model : model.WithNote(sizes);
}

absl::StatusOr<Model> BuildForTexts(Architecture architecture, const TensorMap& weights) {
  TextArchitecture& text = *architecture.text;
  const auto build = [&](const Shape& size) {
    text.tokens = size[0];
    return BuildOneSize(architecture, weights);
  };
  LAYERTAP_ASSIGN_OR_RETURN(const Model model,
                            ForAnySize({{.most = text.positions}}, {text.tokens}, build));
  return model.WithTextPreprocessing(text.preprocessing);
}

absl::StatusOr<Model> BuildForAnyPicture(Architecture architecture, const TensorMap& weights) {
  LAYERTAP_ASSIGN_OR_RETURN(const SideRange sides, architecture.design->Sides(architecture));
  const int64_t step = sides.multiple;
  const SizeRange range = {(sides.least + step - 1) / step * step, kMaxImageSide / step * step,
                           step};
  const auto nearest = [&](int64_t side) {
    return std::max(range.least, std::min((side + step / 2) / step * step, range.most));
  };
  Preprocessing& p = architecture.preprocessing;
  return ForAnySize({range, range}, {nearest(p.height), nearest(p.width)}, [&](const Shape& size) {
    p.height = static_cast<int>(size[0]);
    p.width = static_cast<int>(size[1]);
    return BuildOneSize(architecture, weights);
  });
}

absl::StatusOr<Model> Build(const Architecture& architecture, const TensorMap& weights) {
  if (architecture.text) return BuildForTexts(architecture, weights);
  return architecture.any_size ? BuildForAnyPicture(architecture, weights)
                               : BuildOneSize(architecture, weights);
}

// Memory that is never written, so the system never has to provide it.
class Zeros final : public Storage {
 public:
  explicit Zeros(size_t count) : memory_(std::calloc(count, sizeof(float)), &std::free) {}

  const std::byte* data() const { return static_cast<const std::byte*>(memory_.get()); }

 private:
  std::unique_ptr<void, decltype(&std::free)> memory_;
};

// Axes of size 1 do not count: one program stores as a matrix what another has as a convolution.
bool HasSameAxes(Shape a, Shape b) {
  std::erase(a, 1);
  std::erase(b, 1);
  return a == b;
}

// What is wrong with `tensor`, or "".
std::string Problem(const Parameter& parameter, const StoredTensor* tensor) {
  if (tensor == nullptr) return absl::StrCat("missing (expected ", ToString(parameter.shape), ")");
  if (!tensor->dtype.ok()) return std::string(tensor->dtype.status().message());
  if (!HasSameAxes(tensor->shape, parameter.shape)) {
    return absl::StrCat("expected ", ToString(parameter.shape), ", found ",
                        ToString(tensor->shape));
  }
  if (IsFloat(*tensor->dtype)) return "";
  return absl::StrCat("expected floats, found ", DTypeName(*tensor->dtype));
}

absl::Status FindWeights(Match& match) {
  const std::vector<Parameter> parameters = ParametersOf(match.variant);
  std::string problems;
  bool is_quantised = false;
  for (const Parameter& parameter : parameters) {
    const StoredTensor* tensor = match.network.Find(parameter.name);
    const std::string problem = Problem(parameter, tensor);
    if (problem.empty()) {
      match.weights.emplace_back(parameter, tensor);
      match.used.insert(tensor);
      continue;
    }
    absl::StrAppend(&problems, "\n  ", parameter.name, ": ", problem);
    is_quantised |= tensor != nullptr && absl::IsUnimplemented(tensor->dtype.status());
    if (tensor != nullptr && parameter.name == match.variant.Layout().positions) {
      problems +=
          " (if it was trained at a size that is not square, give that as options.image_size; if "
          "the class token has no position, give options.model_args no_embed_class=true)";
    }
  }
  if (problems.empty()) return absl::OkStatus();
  return {is_quantised ? absl::StatusCode::kUnimplemented : absl::StatusCode::kInvalidArgument,
          absl::StrCat(parameters.size() - match.weights.size(), " of the model's ",
                       parameters.size(), " weights are missing or do not fit:", problems)};
}

std::string_view FirstPart(std::string_view name) { return name.substr(0, name.find('.')); }

bool StartsWithAny(std::string_view name, const std::vector<std::string_view>& starts) {
  return std::ranges::any_of(starts,
                             [&](std::string_view start) { return name.starts_with(start); });
}

// Bookkeeping, what only training uses, and what the family ignores.
bool IsNeverUsed(const WeightLayout& layout, std::string_view name) {
  constexpr std::string_view kEnds[] = {
      "num_batches_tracked", "mask_token", "position_ids",      "token_type_ids",     "total_ops",
      "total_params",        ".attn.bias", ".attn.masked_bias", "rotary_emb.inv_freq"};
  return std::ranges::any_of(kEnds, [&](std::string_view end) { return name.ends_with(end); }) ||
         StartsWithAny(name, layout.ignored);
}

// The top-level modules of the backbone, and those of variants that compute something else.
std::set<std::string, std::less<>> BackboneModules(const Match& match) {
  const WeightLayout layout = match.variant.Layout();
  std::vector<std::string_view> marks = layout.foreign;
  marks.emplace_back("attn_pool");
  if (!match.variant.stated.contains("global_pool")) {
    marks.insert(marks.end(), {"global_pool", "avgpool"});
  }
  std::set<std::string, std::less<>> modules;
  for (const std::string_view mark : marks) {
    for (const std::string& name : layout.SpellingsOf(mark)) modules.emplace(FirstPart(name));
  }
  for (const auto& [name, tensor] : match.network.Members()) {
    if (match.used.contains(tensor)) modules.emplace(FirstPart(name));
  }
  return modules;
}

// A deeper or wider variant has all of a smaller one's weights, so what is left over inside the
// backbone must be an error.
absl::Status CheckLeftovers(const Match& match) {
  const auto modules = BackboneModules(match);
  const WeightLayout layout = match.variant.Layout();
  const std::string head = absl::StrCat(layout.heads.empty() ? "" : layout.heads[0], ".");
  std::vector<std::string> inside;
  for (const auto& [name, tensor] : match.network.Members()) {
    if (!match.used.contains(tensor) && !IsNeverUsed(layout, name) && !name.starts_with(head) &&
        modules.contains(FirstPart(name))) {
      inside.emplace_back(name);
    }
  }
  if (inside.empty()) return absl::OkStatus();
  return InvalidArgument("the checkpoint is of another architecture: ", match.variant.name,
                         " has no place for ", ListNames(inside));
}

absl::StatusOr<Match> Fit(const Network& network, const Architecture& architecture,
                          WeightSource source) {
  Match match = {network, architecture};
  // Nothing is said about the prefix that the library itself writes.
  const bool nested = !network.prefix().empty() && network.prefix() != architecture.key_prefix;
  if (nested) match.variant.notes.push_back("took the weights under " + Quote(network.label()));
  absl::Status status = Evidence::Adapt(network, source, match.variant);
  if (status.ok()) status = FindWeights(match);
  if (status.ok()) status = CheckLeftovers(match);
  if (status.ok()) return match;
  // The user's own head may take another width than the backbone gives.
  if (source == WeightSource::kSeparate && !architecture.stated.contains("num_classes")) {
    Architecture headless = architecture;
    headless.stated.emplace("num_classes");
    headless.EditDesign().classes = 0;
    headless.notes.emplace_back(
        "the weights' head does not fit the backbone, so the model ends before it");
    if (absl::StatusOr<Match> backbone = Fit(network, headless, source); backbone.ok())
      return backbone;
  }
  return nested ? WithContext(status, "under ", Quote(network.label())) : status;
}

// Whether `part` has no weight but those of `whole`, as when one module was saved under two names.
bool IsPartOf(const Match& part, const Match& whole) {
  return std::ranges::all_of(part.weights, [&](const auto& weight) {
    const StoredTensor* other = whole.network.Find(weight.first.name);
    return other != nullptr && other->view != nullptr && other->view == weight.second->view;
  });
}

absl::StatusOr<Match> TheOneThatFits(const std::vector<Network>& networks,
                                     const Architecture& architecture, WeightSource source) {
  std::vector<Match> matches;
  absl::Status first_misfit;
  for (const Network& network : networks) {
    absl::StatusOr<Match> match = Fit(network, architecture, source);
    first_misfit.Update(match.status());
    if (match.ok() &&
        std::ranges::none_of(matches, [&](const Match& seen) { return IsPartOf(*match, seen); })) {
      matches.push_back(*std::move(match));
    }
  }
  if (matches.empty()) return first_misfit;
  if (matches.size() == 1) return std::move(matches[0]);
  std::vector<Network> fitting;
  fitting.reserve(matches.size());
  for (const Match& match : matches) fitting.push_back(match.network);
  return InvalidArgument("the checkpoint holds ", matches.size(), " networks that fit ",
                         architecture.name, ": give options.weights_key with one of ",
                         ListLabels(fitting));
}

// Tells of the other weights in the same state dict, such as a head of the user's own.
void NoteLeftovers(const Contents& contents, Match& match) {
  const WeightLayout layout = match.variant.Layout();
  std::vector<std::string> names;
  for (const StoredTensor& tensor : contents.tensors) {
    if (tensor.container == match.weights[0].second->container && !match.used.contains(&tensor) &&
        !IsNeverUsed(layout, absl::StripPrefix(tensor.name, match.variant.key_prefix))) {
      names.push_back(tensor.name);
    }
  }
  if (names.empty()) return;
  match.variant.notes.push_back("left out weights beyond the backbone: " + ListNames(names));
}

// A module's own state dict may differ from its checkpoint in the spelling, and in whether the
// backbone has the library's prefix.
void ReportKeys(const Contents& contents, const Match& match, const OnWeightKey& on_key) {
  const WeightLayout layout = match.variant.Layout();
  const std::string& prefix = match.variant.key_prefix;
  for (const auto& [parameter, stored] : match.weights) on_key(stored->name, parameter.name);
  for (const auto& [parameter, stored] : match.weights) {
    for (const std::string& spelling : layout.SpellingsOf(parameter.name)) {
      on_key(spelling, parameter.name);
      on_key(prefix + spelling, parameter.name);
    }
  }
  for (const StoredTensor& tensor : contents.tensors) {
    if (tensor.container == match.weights[0].second->container && !match.used.contains(&tensor))
      on_key(tensor.name, "");
  }
  for (const auto& [name, tensor] : match.network.Members()) {
    if (match.used.contains(tensor)) continue;
    on_key(std::string(name), "");
    on_key(absl::StrCat(prefix, name), "");
  }
}

}  // namespace

std::vector<Parameter> ParametersOf(const Architecture& architecture) {
  GraphBuilder builder;
  architecture.design->Define(architecture, builder);
  return builder.parameters();
}

absl::StatusOr<Model> Assemble(Architecture& architecture, const Contents& contents,
                               WeightSource source, std::string_view key,
                               const OnWeightKey& on_key) {
  LAYERTAP_RETURN_IF_ERROR(architecture.design->CheckSizes(architecture).status());
  const std::vector<Parameter> parameters = ParametersOf(architecture);
  // The builder then failed at its first step, and Build says why.
  if (parameters.empty()) return Build(architecture, {});
  const KeyedTensors tensors = KeyTensors(contents, architecture);
  LAYERTAP_ASSIGN_OR_RETURN(const std::vector<Network> networks,
                            FindNetworks(contents, tensors, architecture, parameters, key));
  LAYERTAP_ASSIGN_OR_RETURN(Match match, TheOneThatFits(networks, architecture, source));
  NoteLeftovers(contents, match);
  if (on_key) ReportKeys(contents, match, on_key);

  TensorMap weights;
  for (const auto& [parameter, stored] : match.weights) {
    LAYERTAP_ASSIGN_OR_RETURN(Tensor tensor, stored->Read());
    if (tensor.shape() != parameter.shape) {
      LAYERTAP_ASSIGN_OR_RETURN(tensor, tensor.Reshaped(parameter.shape));
    }
    weights.Set(parameter.name, std::move(tensor));
  }
  architecture = std::move(match.variant);
  return Build(architecture, weights);
}

absl::StatusOr<Model> AssembleWithoutWeights(const Architecture& architecture) {
  const std::vector<Parameter> parameters = ParametersOf(architecture);
  int64_t largest = 1;
  for (const Parameter& parameter : parameters) {
    largest = std::max(largest, ElementCount(parameter.shape));
  }
  const auto zeros = std::make_shared<const Zeros>(largest);
  if (zeros->data() == nullptr) {
    return absl::ResourceExhaustedError(
        absl::StrCat("no memory for a weight of ", largest, " numbers"));
  }
  TensorMap weights;
  for (const auto& [name, shape] : parameters) {
    const std::span bytes(zeros->data(), ElementCount(shape) * sizeof(float));
    LAYERTAP_ASSIGN_OR_RETURN(Tensor tensor, Tensor::View(DType::kF32, shape, bytes, zeros));
    weights.Set(name, std::move(tensor));
  }
  return Build(architecture, weights);
}

}  // namespace layertap::models
