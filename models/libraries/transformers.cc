// transformers' config.json. Nodes are named after the keys in its files, which are more stable
// than its modules. Like transformers, this ignores options that a model does not have.
#include <algorithm>
#include <optional>

#include "absl/strings/strip.h"
#include "layertap/core/errors.h"
#include "layertap/core/text.h"
#include "layertap/models/families/family.h"
#include "layertap/models/libraries/libraries.h"

namespace layertap::models {
namespace {

// These make a model that only looks like the one built here.
void RefuseOtherModels(Config& config) {
  config.Require("auto_map", {});
  config.Require("quantization_config", {});
  config.Require("configuration_files", {"[]"});
  config.Require("per_layer_config", {"{}"});
}

// Without such a tower it gives the default one, which the loader then refuses.
absl::StatusOr<ModelType> FindModelType(std::string_view name, std::string_view tower) {
  std::vector<std::string> known;
  std::optional<ModelType> found;
  for (const Family* family : Families()) {
    for (const ModelType& type : family->transformers) {
      if (type.name == name && (!found || type.tower == tower)) found = type;
      if (known.empty() || known.back() != type.name) known.emplace_back(type.name);
    }
  }
  if (found) return *found;
  return UnknownArchitecture("transformers", name, known);
}

}  // namespace

absl::StatusOr<Architecture> TransformersArchitecture(const Config& json,
                                                      const Arguments& arguments,
                                                      std::string_view tower) {
  Config top = json.Fresh();
  LAYERTAP_ASSIGN_OR_RETURN(const ModelType type, FindModelType(top.Text("model_type"), tower));
  RefuseOtherModels(top);
  const Config fields = type.fields != nullptr ? type.fields(top) : top;
  LAYERTAP_RETURN_IF_ERROR(top.status());

  Arguments own;
  const std::string_view part = type.tower == "text" ? "text_config." : "vision_config.";
  for (const auto& [key, value] : arguments) {
    own[std::string(absl::StripPrefix(key, part))] = value;
  }
  Config config = fields.Overridden(Config(own));
  RefuseOtherModels(config);
  Architecture architecture = type.read(config);
  if (architecture.text) {
    architecture.text->is_tower = !type.tower.empty();
  } else {
    architecture.channels = config.Integer("num_channels", 3);
  }
  LAYERTAP_RETURN_IF_ERROR(config.status());
  architecture.name = type.name;
  architecture.library = Library::kTransformers;
  if (architecture.key_prefix.empty()) architecture.key_prefix = absl::StrCat(type.name, ".");

  // A misspelt option must not pass for one that was followed.
  const std::vector<std::string> read = config.read();
  for (const auto& [key, value] : own) {
    architecture.stated.insert(key);
    if (key == "model_type" || std::ranges::find(read, key) == read.end()) {
      return InvalidArgument("options.model_args ", Quote(key), " is no field that changes a ",
                             type.name, " model", SuggestNames(key, read));
    }
  }
  return architecture;
}

}  // namespace layertap::models
