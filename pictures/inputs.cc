#include "layertap/pictures/inputs.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "layertap/core/errors.h"
#include "layertap/core/text.h"
#include "layertap/data/number_text.h"
#include "layertap/data/sources/arrays.h"
#include "layertap/data/sources/listing.h"

namespace layertap::pictures {

absl::StatusOr<ListedInputs> ListInputs(const Model& model, const ViewOptions& options) {
  const bool texts = model.text_preprocessing().has_value();
  const std::string_view plural = texts ? "texts" : "photos";
  if (std::ranges::any_of(options.inputs, IsArrayInput)) {
    return InvalidArgument("a page shows ", plural, ", and takes no .npy arrays");
  }
  const auto check_count = [&](int64_t found) {
    if (found <= kMaxInputs) return absl::OkStatus();
    return InvalidArgument("a page shows at most ", kMaxInputs, " ", plural,
                           ", and there are more: give some of them");
  };
  const auto list = texts ? ListTexts : ListImages;
  LAYERTAP_ASSIGN_OR_RETURN(Listing listing, list(options.inputs, {.member = options.member,
                                                                   .column = options.column,
                                                                   .box = options.box,
                                                                   .table_name = options.table_name,
                                                                   .on_file = check_count}));
  LAYERTAP_RETURN_IF_ERROR(check_count(listing.items.size()));
  if (listing.items.size() == 0)
    return NotFound("there is no ", texts ? "text" : "image", " in the inputs");
  ListedInputs listed = {std::move(listing.items)};
  for (int32_t i = 0; i < listed.items.size(); ++i) {
    const Item item = listed.items[i];
    if (item.problem) {
      listed.skipped.emplace_back(listed.items.ShownPath(item), *item.problem);
    } else {
      listed.positions.push_back(i);
    }
  }
  return listed;
}

absl::Status CheckAmount(int64_t amount, int64_t most, std::string_view what,
                         std::string_view remedy) {
  if (amount <= most) return absl::OkStatus();
  return InvalidArgument("the page would need ", FormatCount(amount), " ", what,
                         ", and the limit is ", FormatCount(most), ": give ", remedy);
}

absl::Status CheckValues(std::span<const float> values, std::string_view tap,
                         std::string_view path) {
  // The bound leaves room to sum the squares into a length that is still a float.
  if (std::ranges::all_of(values, [](float x) { return std::abs(x) < 1e30; }))
    return absl::OkStatus();
  return InvalidArgument("the tap ", Quote(tap), " of ", Quote(path),
                         " has a value that is NaN, infinite or beyond 1e30");
}

absl::Status NoneWasRead(std::string_view noun, const SkippedInputs& skipped) {
  const auto& [path, reason] = skipped[0];
  return InvalidArgument("no ", noun, " could be read; the first was ", Quote(path), ": ",
                         Printable(reason));
}

}  // namespace layertap::pictures
