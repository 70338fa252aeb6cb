#include "layertap/core/text.h"

#include <algorithm>
#include <array>
#include <cstdio>
#include <numeric>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"

namespace layertap {
namespace {

// The length of the UTF-8 character that `text` starts with, or 0 if it starts with none.
size_t CharacterLength(std::string_view text) {
  const auto first = static_cast<unsigned char>(text[0]);
  if (first < 0x80) return 1;
  if (first < 0xc2 || first > 0xf4) return 0;
  const size_t length = first < 0xe0 ? 2 : first < 0xf0 ? 3 : 4;
  if (text.size() < length) return 0;
  uint32_t code = first & (0x7fU >> length);
  for (size_t i = 1; i < length; ++i) {
    const auto next = static_cast<unsigned char>(text[i]);
    if ((next & 0xc0) != 0x80) return 0;
    code = code << 6 | (next & 0x3fU);
  }
  constexpr std::array<uint32_t, 5> kSmallest = {0, 0, 0x80, 0x800, 0x10000};
  const bool surrogate = code >= 0xd800 && code < 0xe000;
  return code < kSmallest[length] || surrogate || code > 0x10ffff ? 0 : length;
}

bool IsControl(std::string_view character) {
  const auto first = static_cast<unsigned char>(character[0]);
  return first < 0x20 || first == 0x7f ||
         (first == 0xc2 && static_cast<unsigned char>(character[1]) < 0xa0);
}

// Two neighbours that changed places count as one edit.
size_t EditDistance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::vector<size_t> above = row;
  std::vector<size_t> two_above = row;
  std::iota(row.begin(), row.end(), 0);
  for (size_t i = 0; i < a.size(); ++i) {
    std::swap(two_above, above);
    std::swap(above, row);
    row[0] = i + 1;
    for (size_t j = 0; j < b.size(); ++j) {
      row[j + 1] = std::min({row[j] + 1, above[j + 1] + 1, above[j] + (a[i] != b[j] ? 1 : 0)});
      if (i > 0 && j > 0 && a[i] == b[j - 1] && a[i - 1] == b[j]) {
        row[j + 1] = std::min(row[j + 1], two_above[j - 1] + 1);
      }
    }
  }
  return row.back();
}

// Whether `name` could be a slip for `candidate`, which is `edits` away, or a part of it.
bool IsNear(std::string_view name, std::string_view candidate, size_t edits) {
  return 3 * edits <= std::max(name.size(), candidate.size()) ||
         (name.size() >= 3 && absl::StrContains(candidate, name));
}

}  // namespace

bool IsUtf8(std::string_view text) {
  while (!text.empty()) {
    const size_t length = CharacterLength(text);
    if (length == 0) return false;
    text.remove_prefix(length);
  }
  return true;
}

std::string Printable(std::string_view text) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string printable;
  while (!text.empty()) {
    const size_t length = CharacterLength(text);
    if (length == 0 || IsControl(text)) {
      const auto byte = static_cast<unsigned char>(text[0]);
      printable += {'\\', 'x', kDigits[byte >> 4], kDigits[byte & 15]};
      text.remove_prefix(1);
    } else {
      printable += text.substr(0, length);
      text.remove_prefix(length);
    }
  }
  return printable;
}

std::string Quote(std::string_view text) {
  constexpr size_t kLongest = 512;
  std::string quoted = "'";
  quoted += Printable(text.substr(0, kLongest));
  return quoted += text.size() > kLongest ? "...'" : "'";
}

std::string SuggestNames(std::string_view name, const std::vector<std::string>& candidates) {
  constexpr size_t kSuggestions = 5;
  constexpr size_t kCompared = 128;
  const std::string wanted = absl::AsciiStrToLower(name.substr(0, kCompared));
  std::vector<std::pair<size_t, size_t>> ranked;
  for (size_t i = 0; i < candidates.size(); ++i) {
    const std::string candidate = absl::AsciiStrToLower(candidates[i].substr(0, kCompared));
    const size_t edits = EditDistance(wanted, candidate);
    if (IsNear(wanted, candidate, edits)) ranked.emplace_back(edits, i);
  }
  std::ranges::sort(ranked);
  std::string text;
  for (size_t i = 0; i < std::min(kSuggestions, ranked.size()); ++i) {
    text += i == 0 ? "; the nearest names are " : ", ";
    text += Quote(candidates[ranked[i].second]);
  }
  if (!ranked.empty() || candidates.size() > kSuggestions) return text;
  for (const std::string& candidate : candidates) {
    text += text.empty() ? "; the choices are " : ", ";
    text += Quote(candidate);
  }
  return text;
}

std::string FormatBytes(int64_t bytes) {
  if (bytes < 1000) return std::to_string(bytes) + " B";
  constexpr std::string_view kPrefixes = "kMGTPE";
  double value = static_cast<double>(bytes) / 1000;
  size_t prefix = 0;
  for (; value >= 999.95; ++prefix) value /= 1000;
  std::array<char, 32> text{};
  std::snprintf(text.data(), text.size(), "%.1f %cB", value, kPrefixes[prefix]);
  return text.data();
}

}  // namespace layertap
