#include "layertap/data/text/vocabulary.h"

#include <algorithm>
#include <utility>

#include "layertap/core/errors.h"
#include "layertap/core/text.h"

namespace layertap::text {

absl::Status Vocabulary::Fill(Strings tokens, const std::vector<int32_t>& ids) {
  tokens_ = std::move(tokens);
  ids_.reserve(ids.size());
  for (size_t i = 0; i < ids.size(); ++i) {
    const std::string_view token = tokens_[i];
    if (token.size() > kMaxTokenBytes) {
      return InvalidArgument("the token ", ids[i], " is longer than the limit of ", kMaxTokenBytes,
                             " bytes");
    }
    if (ids[i] >= id_limit()) places_.resize(ids[i] + 1, -1);
    if (Has(ids[i]))
      return InvalidArgument(Quote(TokenOf(ids[i])), " and ", Quote(token), " have the same id");
    places_[ids[i]] = i;
    ids_[token] = ids[i];
    longest_bytes_ = std::max(longest_bytes_, token.size());
  }
  return absl::OkStatus();
}

}  // namespace layertap::text
