// Listing the inputs of a page, and the checks that photos and texts share.
#ifndef LAYERTAP_PICTURES_INPUTS_H_
#define LAYERTAP_PICTURES_INPUTS_H_

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "layertap/data/sources/item_list.h"
#include "layertap/pictures/view_options.h"

namespace layertap::pictures {

struct ListedInputs {
  ItemList items;
  // Of the items that the listing could reach.
  std::vector<int32_t> positions;
  // The others.
  SkippedInputs skipped;
};

// Lists photos or texts, whichever `model` takes. There are from 1 to kMaxInputs.
absl::StatusOr<ListedInputs> ListInputs(const Model& model, const ViewOptions& options);

// `what` is counted, and `remedy` says how to need less of it.
absl::Status CheckAmount(int64_t amount, int64_t most, std::string_view what,
                         std::string_view remedy);

// Fails for values that no picture could be made of.
absl::Status CheckValues(std::span<const float> values, std::string_view tap,
                         std::string_view path);

// The error for a page on which every `noun` was skipped.
absl::Status NoneWasRead(std::string_view noun, const SkippedInputs& skipped);

}  // namespace layertap::pictures

#endif  // LAYERTAP_PICTURES_INPUTS_H_
