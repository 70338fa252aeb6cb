#include "layertap/pictures/page_parts.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "layertap/pictures/markup.h"
#include "layertap/pictures/page_style.h"

namespace layertap::pictures {

std::string Name(std::string_view text) { return absl::StrCat("<bdi>", Escape(text), "</bdi>"); }

float Level(float value, float low, float high) {
  return high > low ? std::clamp((value - low) / (high - low), 0.0F, 1.0F) : 0.5F;
}

std::vector<Colour> ComponentColours(const Components& components) {
  std::vector<Colour> colours(components.scores[0].size());
  for (int c = 0; c < 3 && !colours.empty(); ++c) {
    // A few extreme positions should not leave all others grey.
    const std::vector<float>& scores = components.scores[c];
    float low = Quantile(scores, 0.02);
    float high = Quantile(scores, 0.98);
    // Unless they are all that there is to see, as a small object on a plain ground is.
    const auto [least, most] = std::ranges::minmax(scores);
    if (high - low <= kRounding * (most - least)) {
      low = least;
      high = most;
    }
    for (size_t i = 0; i < scores.size(); ++i) {
      colours[i][c] = std::lround(255 * Level(scores[i], low, high));
    }
  }
  return colours;
}

std::string Hex(const Colour& colour) {
  return absl::StrFormat("#%02x%02x%02x", colour[0], colour[1], colour[2]);
}

std::string Explain(std::span<const Topic* const> topics) {
  std::string list = "<dl>\n";
  std::set<const Topic*> told;
  for (const Topic* topic : topics) {
    if (!told.insert(topic).second) continue;
    absl::StrAppend(&list, "<dt>", topic->name, "</dt><dd>", topic->explanation, "</dd>\n");
  }
  return list + "</dl>\n";
}

std::string ListSkipped(const SkippedInputs& skipped) {
  if (skipped.empty()) return "";
  std::string list = "<h2>Skipped</h2>\n<ul>\n";
  for (const auto& [path, reason] : skipped) {
    absl::StrAppend(&list, "<li>", Name(path), ": ", Escape(reason), "</li>\n");
  }
  return list + "</ul>\n";
}

std::string Document(std::string_view title, std::string_view style, std::string_view body) {
  return absl::StrFormat(R"(<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8"/>
<meta name="viewport" content="width=device-width, initial-scale=1"/>
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'"/>
<title>%s · Layertap</title>
<style>%s%s</style>
</head>
<body>
<h1>%s</h1>
%s</body>
</html>
)",
                         Escape(title), kPageStyle, style, Name(title), body);
}

}  // namespace layertap::pictures
