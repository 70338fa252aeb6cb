// What the pages of photos and of texts have in common.
#ifndef LAYERTAP_PICTURES_PAGE_PARTS_H_
#define LAYERTAP_PICTURES_PAGE_PARTS_H_

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "layertap/pictures/analysis.h"
#include "layertap/pictures/paint.h"
#include "layertap/pictures/view_options.h"

namespace layertap::pictures {

inline constexpr int kNeighbours = 4;
// A range below this part of the values' size is only the rounding of floats.
inline constexpr float kRounding = 1e-5F;

// One way to show a tap.
struct Topic {
  std::string_view name;
  std::string_view explanation;
};

// Escaped and isolated, so that a name that runs from right to left reorders nothing around it.
std::string Name(std::string_view text);

// Where `value` lies between `low` and `high`, from 0 to 1.
float Level(float value, float low, float high);

// Red, green and blue for each row that the components were fitted to.
std::vector<Colour> ComponentColours(const Components& components);

// "#ff8000"
std::string Hex(const Colour& colour);

// A list that explains each of `topics` once.
std::string Explain(std::span<const Topic* const> topics);
// A heading and a list, or nothing if nothing was skipped.
std::string ListSkipped(const SkippedInputs& skipped);

// A whole page. `style` follows the rules that all pages have, and `body` follows the title.
std::string Document(std::string_view title, std::string_view style, std::string_view body);

}  // namespace layertap::pictures

#endif  // LAYERTAP_PICTURES_PAGE_PARTS_H_
