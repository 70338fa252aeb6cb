// Names of weights in a message.
#ifndef LAYERTAP_MODELS_CHECKPOINT_LISTING_H_
#define LAYERTAP_MODELS_CHECKPOINT_LISTING_H_

#include <algorithm>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "layertap/core/text.h"

namespace layertap::models {

// "'a', 'b' and 3 more"
inline std::string ListNames(const std::vector<std::string>& names, size_t most = 8) {
  std::string list;
  for (size_t i = 0; i < std::min(names.size(), most); ++i) {
    absl::StrAppend(&list, i == 0 ? "" : ", ", Quote(names[i]));
  }
  if (names.size() > most) absl::StrAppend(&list, " and ", names.size() - most, " more");
  return list;
}

}  // namespace layertap::models

#endif  // LAYERTAP_MODELS_CHECKPOINT_LISTING_H_
