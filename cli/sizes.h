// How commands speak of a model that takes any size.
#ifndef LAYERTAP_CLI_SIZES_H_
#define LAYERTAP_CLI_SIZES_H_

#include <string>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "layertap/graph/sizes.h"

namespace layertap::cli {

// The input that the model's shapes and FLOPs are for: "each input", "a text of 128 tokens" or "an
// input of size 224x224".
inline std::string UsualInput(const Model& model) {
  const Shape size = UsualSize(model);
  if (size.empty()) return "each input";
  if (model.text_preprocessing()) return absl::StrCat("a text of ", size[0], " tokens");
  return absl::StrCat("an input of size ", absl::StrJoin(size, "x"));
}

}  // namespace layertap::cli

#endif  // LAYERTAP_CLI_SIZES_H_
