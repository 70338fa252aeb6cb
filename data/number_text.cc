#include "layertap/data/number_text.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"

namespace layertap {

std::string FormatCount(int64_t count) {
  std::string text = absl::StrCat(count);
  for (int64_t at = std::ssize(text) - 3; at > 0; at -= 3) text.insert(text.begin() + at, ',');
  return text;
}

std::string Counted(int64_t count, std::string_view noun) {
  return absl::StrCat(FormatCount(count), " ", noun, count == 1 ? "" : "s");
}

std::string FormatLarge(double count) {
  constexpr std::string_view kPrefixes = "kMGTPE";
  if (count < 999.5) return absl::StrFormat("%.0f", count);
  size_t prefix = 0;
  for (count /= 1000; count >= 999.5 && prefix + 1 < kPrefixes.size(); ++prefix) count /= 1000;
  return absl::StrFormat("%.3g %c", count, kPrefixes[prefix]);
}

}  // namespace layertap
