#include "layertap/data/sources/boxes.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <deque>
#include <set>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "layertap/core/errors.h"
#include "layertap/core/text.h"
#include "layertap/data/tables/table_reader.h"

namespace layertap {
namespace {

constexpr std::string_view kMeaning = "options.box takes the left, top, right and bottom in pixels";

// "w", "Width", "box_w" or "bbox width"
bool NamesASize(std::string_view column, std::string_view size) {
  const std::string_view word = column.substr(column.find_last_of("_-. ") + 1);
  return IsSameName(word, size) || IsSameName(word, size.substr(0, 1));
}

std::string_view TextOf(const TableRow& row, const std::string& column) {
  const auto cell = std::ranges::find(row, column, &Cell::column);
  return cell == row.end() ? "" : absl::StripAsciiWhitespace(cell->value);
}

// As in 1,234 or 12.345.
bool MayMarkThousands(std::string_view text, size_t mark) {
  return mark >= 1 && mark <= 2 && mark + 4 == text.size() && text[0] != '0';
}

// Where decimals follow a comma, a point marks thousands, unless another edge shows that it does
// not.
bool PointsAreInDoubt(const TableRow& row, const std::vector<std::string>& columns,
                      bool has_semicolons) {
  bool in_doubt = has_semicolons;
  for (const std::string& column : columns) {
    const std::string_view text = TextOf(row, column);
    const size_t point = text.find('.');
    if (point != std::string_view::npos && !MayMarkThousands(text, point)) return false;
    in_doubt = in_doubt || text.find(',') != std::string_view::npos;
  }
  return in_doubt;
}

absl::StatusOr<double> EdgeOf(const TableRow& row, const std::string& column,
                              bool points_in_doubt) {
  constexpr double kFarthest = 1e9;
  std::string text(TextOf(row, column));
  if (text.empty()) return InvalidArgument("the cell of ", Quote(column), " is empty");
  const auto refuse = [&](std::string_view why) {
    return InvalidArgument("the cell of ", Quote(column), " is ", Quote(TextOf(row, column)), why);
  };
  if (MayMarkThousands(text, text.find_first_of(points_in_doubt ? ",." : ",")))
    return refuse(", whose mark may stand for thousands or decimals");
  std::ranges::replace(text, ',', '.');
  double edge = 0;
  if (!absl::SimpleAtod(text, &edge) || !(std::abs(edge) <= kFarthest))
    return refuse(", which is no number of pixels");
  return edge;
}

}  // namespace

absl::StatusOr<std::vector<std::string>> FindBoxColumns(const std::vector<std::string>& columns,
                                                        const std::vector<std::string>& wanted) {
  std::vector<std::string> found;
  for (const std::string& name : wanted) {
    LAYERTAP_ASSIGN_OR_RETURN(found.emplace_back(), FindColumn(columns, name));
  }
  if (found.empty()) return found;
  if (found.size() != 4 || std::set(found.begin(), found.end()).size() != 4) {
    return InvalidArgument(kMeaning, ", as four different columns");
  }
  if (NamesASize(found[2], "width") && NamesASize(found[3], "height")) {
    return InvalidArgument(kMeaning, ", but ", Quote(found[2]), " and ", Quote(found[3]),
                           " are named as sizes: add columns with the right and bottom edges");
  }
  return found;
}

absl::StatusOr<Box> BoxOf(const TableRow& row, const std::vector<std::string>& columns,
                          bool has_semicolons) {
  const bool points_in_doubt = PointsAreInDoubt(row, columns, has_semicolons);
  std::array<double, 4> edges{};
  std::array<int32_t, 4> rounded{};
  bool whole = true;
  for (size_t i = 0; i < edges.size(); ++i) {
    LAYERTAP_ASSIGN_OR_RETURN(edges[i], EdgeOf(row, columns[i], points_in_doubt));
    rounded[i] = static_cast<int32_t>(std::nearbyint(edges[i]));
    whole = whole && rounded[i] == edges[i];
  }
  const auto refuse = [&](std::string_view why) {
    return InvalidArgument("the box ", absl::StrJoin(edges, ","), why, ": ", kMeaning);
  };
  const Box box = {rounded[0], rounded[1], rounded[2], rounded[3]};
  if (!whole && std::ranges::max(rounded) <= 1) return refuse(" seems to be in fractions");
  if (box.width() < 1 || box.height() < 1) return refuse(" holds no pixel");
  return box;
}

bool ShareAPhoto(const Item& a, const Item& b) {
  return a.box && b.box && a.source == b.source && a.key == b.key && a.stamp == b.stamp;
}

std::vector<int32_t> PhotoByPhoto(const ItemList& items, std::vector<int32_t> positions,
                                  int open_photos) {
  // The size of a file is all that is known of the memory that its pixels will take.
  constexpr int64_t kMaxOpenFileBytes = 32 << 20;
  constexpr int32_t kNone = -1;
  if (std::ranges::none_of(positions, [&](int32_t i) { return items[i].box.has_value(); }))
    return positions;
  // Indices into `positions`: for each, the next box of its photo.
  std::vector<int32_t> next(positions.size(), kNone);
  std::vector<bool> is_first(positions.size(), true);
  absl::flat_hash_map<uint64_t, int32_t> last_boxes;
  for (int32_t i = 0; i < std::ssize(positions); ++i) {
    const Item item = items[positions[i]];
    if (!item.box || items.sources()[item.source].kind != Source::Kind::kFiles) continue;
    const auto [last, is_new] = last_boxes.emplace(DigestOf(item.key).low + item.source, i);
    if (is_new) continue;
    next[std::exchange(last->second, i)] = i;
    is_first[i] = false;
  }
  const auto bytes_of = [&](int32_t i) { return items[positions[i]].stamp.size; };
  std::vector<int32_t> ordered;
  ordered.reserve(positions.size());
  std::deque<int32_t> turns;
  int64_t open_bytes = 0;
  for (int32_t unopened = 0; ordered.size() < positions.size();) {
    for (; unopened < std::ssize(positions); ++unopened) {
      if (!is_first[unopened]) continue;
      const bool full = std::ssize(turns) >= std::min(open_photos, kMaxOpenPhotos) ||
                        open_bytes + bytes_of(unopened) > kMaxOpenFileBytes;
      if (full && !turns.empty()) break;
      turns.push_back(unopened);
      open_bytes += bytes_of(unopened);
    }
    const int32_t i = turns.front();
    turns.pop_front();
    ordered.push_back(positions[i]);
    open_bytes -= bytes_of(i);
    if (next[i] == kNone) continue;
    turns.push_back(next[i]);
    open_bytes += bytes_of(next[i]);
  }
  return ordered;
}

}  // namespace layertap
