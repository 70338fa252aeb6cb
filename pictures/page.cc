#include "layertap/pictures/page.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "layertap/core/errors.h"
#include "layertap/data/number_text.h"
#include "layertap/data/paths.h"
#include "layertap/pictures/analysis.h"
#include "layertap/pictures/markup.h"
#include "layertap/pictures/page_style.h"
#include "layertap/pictures/paint.h"

namespace layertap::pictures {
namespace {

using Kind = TapLayout::Kind;

struct Topic {
  std::string_view name;
  std::string_view explanation;
};
constexpr Topic kComponents = {
    "components",
    "The first three principal components, as red, green and blue. Fitted to each photo, they show "
    "its parts. Fitted to all photos together, one colour means alike features in all of them."};
constexpr Topic kStrength = {
    "strength", "The length of each position's feature vector, on a scale for each photo."};
constexpr Topic kAttention = {
    "attention", "The class token's attention to each patch, averaged over the heads."};
constexpr Topic kNearest = {
    "neighbours",
    "The most similar of the other photos, with the cosine of the two feature vectors."};

struct Column {
  const Topic* topic;
  std::string heading;
  // Markup for each photo.
  std::vector<std::string> cells;
};

// The columns of one tap.
struct Section {
  const TapLayout* layout;
  std::vector<Column> columns;
};

// Isolated, so that a name that runs from right to left reorders nothing around it.
std::string Name(std::string_view text) { return absl::StrCat("<bdi>", Escape(text), "</bdi>"); }

// A range below this part of the values' size is only the rounding of floats.
constexpr float kRounding = 1e-5F;

float Level(float value, float low, float high) {
  return high > low ? std::clamp((value - low) / (high - low), 0.0F, 1.0F) : 0.5F;
}

absl::StatusOr<std::string> Overlay(const Gallery& gallery, const TapLayout& layout, size_t photo,
                                    std::span<const Colour> cells, const Topic& topic) {
  LAYERTAP_ASSIGN_OR_RETURN(const std::string url,
                            MapUrl(cells, layout.grid, gallery.height, gallery.width));
  return absl::StrFormat(R"(<div class="photo p%d"><img alt="%s" src="%s"/></div>)", photo,
                         topic.name, url);
}

std::vector<Colour> ComponentColours(const Components& components) {
  std::vector<Colour> colours(components.scores[0].size());
  for (int c = 0; c < 3; ++c) {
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

// Each cell has both fits, and the style sheet shows one.
absl::StatusOr<Column> ComponentColumn(const Gallery& gallery, const Gallery::Tap& tap) {
  const TapLayout& layout = tap.layout;
  const Components joint = PrincipalComponents(tap.values, layout.channels);
  const std::vector<Colour> joint_colours = ComponentColours(joint);
  Column column = {&kComponents, std::string(kComponents.name)};
  for (size_t photo = 0; photo < gallery.photos.size(); ++photo) {
    const int64_t cells = layout.cells();
    const int64_t size = cells * layout.channels;
    const Components own =
        PrincipalComponents(std::span(tap.values).subspan(photo * size, size), layout.channels);
    LAYERTAP_ASSIGN_OR_RETURN(const std::string alone,
                              Overlay(gallery, layout, photo, ComponentColours(own), kComponents));
    LAYERTAP_ASSIGN_OR_RETURN(
        const std::string together,
        Overlay(gallery, layout, photo, std::span(joint_colours).subspan(photo * cells, cells),
                kComponents));
    column.cells.push_back(absl::StrFormat(
        R"(<div class="alone">%s<div class="caption">%.0f%% of the variance</div></div>)"
        R"(<div class="together">%s<div class="caption">%.0f%% of all variance</div></div>)",
        alone, 100 * own.share, together, 100 * joint.share));
  }
  return column;
}

absl::StatusOr<Column> HeatColumn(const Gallery& gallery, const TapLayout& layout,
                                  std::span<const float> values, const Topic& topic) {
  Column column = {&topic, std::string(topic.name)};
  for (size_t photo = 0; photo < gallery.photos.size(); ++photo) {
    const std::span<const float> own = values.subspan(photo * layout.cells(), layout.cells());
    auto [low, high] = std::ranges::minmax(own);
    if (high - low <= kRounding * std::abs(high)) low = high;
    std::vector<Colour> colours;
    for (const float value : own) colours.push_back(Heat(Level(value, low, high)));
    LAYERTAP_ASSIGN_OR_RETURN(const std::string overlay,
                              Overlay(gallery, layout, photo, colours, topic));
    column.cells.push_back(absl::StrFormat(
        R"(%s<div class="caption scale"><span>%.3g</span><i></i><span>%.3g</span></div>)", overlay,
        low, high));
  }
  return column;
}

Column NeighbourColumn(const Gallery& gallery, std::span<const float> vectors, int64_t channels,
                       std::string heading) {
  Column column = {&kNearest, std::move(heading)};
  for (const std::vector<Neighbour>& nearest : NearestNeighbours(vectors, channels, kNeighbours)) {
    std::string links;
    for (const auto& [row, cosine] : nearest) {
      absl::StrAppendFormat(&links,
                            R"(<a class="photo p%d" href="#p%d" title="%s"><span>%.3f</span></a>)",
                            row, row, Escape(gallery.photos[row].path), cosine);
    }
    column.cells.push_back(absl::StrCat(R"(<div class="near">)", links, "</div>"));
  }
  return column;
}

// The means over the middle axis of [any, count, inner].
std::vector<float> Means(std::span<const float> values, int64_t count, int64_t inner) {
  std::vector<float> means(values.size() / count);
  for (size_t i = 0; i < values.size(); ++i)
    means[i / (count * inner) * inner + i % inner] += values[i] / count;
  return means;
}

absl::StatusOr<std::vector<Section>> MakeSections(const Gallery& gallery) {
  // Without any vector, the last map stands in for one.
  const Gallery::Tap* pooled = nullptr;
  for (const Gallery::Tap& tap : gallery.taps) {
    if (tap.layout.kind == Kind::kMap) pooled = &tap;
  }
  const auto is_vector = [](const Gallery::Tap& tap) { return tap.layout.kind == Kind::kVector; };
  if (gallery.photos.size() == 1 || std::ranges::any_of(gallery.taps, is_vector)) pooled = nullptr;

  std::vector<Section> sections;
  for (const Gallery::Tap& tap : gallery.taps) {
    const auto& [layout, values] = tap;
    std::vector<Column>& columns = sections.emplace_back(Section{&layout}).columns;
    if (layout.kind == Kind::kVector) {
      columns.push_back(NeighbourColumn(gallery, values, layout.channels, "neighbours"));
    } else if (layout.kind == Kind::kAttention) {
      LAYERTAP_ASSIGN_OR_RETURN(
          columns.emplace_back(),
          HeatColumn(gallery, layout, Means(values, layout.channels, 1), kAttention));
    } else {
      LAYERTAP_ASSIGN_OR_RETURN(columns.emplace_back(), ComponentColumn(gallery, tap));
      LAYERTAP_ASSIGN_OR_RETURN(
          columns.emplace_back(),
          HeatColumn(gallery, layout, Lengths(values, layout.channels), kStrength));
    }
    if (&tap == pooled) {
      columns.push_back(NeighbourColumn(gallery, Means(values, layout.cells(), layout.channels),
                                        layout.channels, "neighbours, by its mean"));
    }
  }
  return sections;
}

std::string Head(const Gallery& gallery, std::string_view title) {
  const auto rgb = [](std::string* text, const Colour& colour) {
    absl::StrAppendFormat(text, "#%02x%02x%02x", colour[0], colour[1], colour[2]);
  };
  std::string head = absl::StrFormat(
      R"(<head>
<meta charset="utf-8"/>
<meta name="viewport" content="width=device-width, initial-scale=1"/>
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'"/>
<title>%s · Layertap</title>
<style>%s:root { --shape: %d / %d; --heat: linear-gradient(to right, %s); }
)",
      Escape(title), kPageStyle, gallery.width, gallery.height, absl::StrJoin(kHeat, ", ", rgb));
  // As a class, each photo is stored once however often it is shown.
  for (size_t i = 0; i < gallery.photos.size(); ++i) {
    absl::StrAppend(&head, ".p", i, " { background-image: url(", gallery.photos[i].url, "); }\n");
  }
  return head + "</style>\n</head>\n";
}

std::string Size(const TapLayout& layout) {
  if (layout.kind == Kind::kVector) return Counted(layout.channels, "value");
  const std::string grid = absl::StrCat(layout.grid[0].cells, " × ", layout.grid[1].cells);
  return layout.kind == Kind::kMap ? absl::StrCat(layout.channels, " × ", grid) : grid;
}

std::string Table(const Gallery& gallery, const std::vector<Section>& sections) {
  std::string taps = "<th></th>";
  std::string kinds = "<th>as the model saw it</th>";
  std::vector<std::string> rows;
  rows.reserve(gallery.photos.size());
  for (size_t i = 0; i < gallery.photos.size(); ++i) {
    const std::string& path = gallery.photos[i].path;
    rows.push_back(absl::StrFormat(
        R"(<tr id="p%d"><td><div class="photo p%d"></div><div class="caption" title="%s">%s</div></td>)",
        i, i, Escape(path), Name(Shorten(BaseName(path), 52))));
  }
  for (const auto& [layout, columns] : sections) {
    absl::StrAppendFormat(&taps, R"(<th class="first" colspan="%d">%s <small>%s</small></th>)",
                          columns.size(), Name(Shorten(layout->name, 96)), Size(*layout));
    for (const Column& column : columns) {
      const std::string_view first = &column == columns.data() ? R"( class="first")" : "";
      absl::StrAppend(&kinds, "<th", first, ">", column.heading, "</th>");
      for (size_t i = 0; i < rows.size(); ++i)
        absl::StrAppend(&rows[i], "<td", first, ">", column.cells[i], "</td>");
    }
  }
  return absl::StrCat("<table>\n<thead>\n<tr class=\"taps\">", taps, "</tr>\n<tr class=\"kinds\">",
                      kinds, "</tr>\n</thead>\n<tbody>\n", absl::StrJoin(rows, "</tr>\n"),
                      "</tr>\n</tbody>\n</table>\n");
}

std::string Notes(const Gallery& gallery, const std::vector<Section>& sections) {
  std::string notes = "<h2>What the columns show</h2>\n<dl>\n";
  std::set<const Topic*> told;
  for (const Section& section : sections) {
    for (const Column& column : section.columns) {
      if (!told.insert(column.topic).second) continue;
      absl::StrAppend(&notes, "<dt>", column.topic->name, "</dt><dd>", column.topic->explanation,
                      "</dd>\n");
    }
  }
  notes += "</dl>\n";
  if (gallery.photos.size() == 1) {
    notes += "<p>One photo has no neighbours.</p>\n";
  } else if (!told.contains(&kNearest)) {
    notes += "<p>For neighbours, also tap a map or a vector such as @embedding.</p>\n";
  }
  if (gallery.skipped.empty()) return notes;
  notes += "<h2>Skipped</h2>\n<ul>\n";
  for (const auto& [path, reason] : gallery.skipped) {
    absl::StrAppend(&notes, "<li>", Name(path), ": ", Escape(reason), "</li>\n");
  }
  return notes + "</ul>\n";
}

}  // namespace

absl::StatusOr<std::string> RenderPage(const Gallery& gallery, std::string_view title) {
  LAYERTAP_ASSIGN_OR_RETURN(const std::vector<Section> sections, MakeSections(gallery));
  return absl::StrFormat(R"(<!DOCTYPE html>
<html lang="en">
%s<body>
<h1>%s</h1>
<p>%s at %d × %d. Point at a map to see the photo under it.</p>
<input type="checkbox" id="blend"/><label for="blend">Blend the maps with the photos</label>
<input type="checkbox" id="joint"/><label for="joint">Fit the components to all photos together</label>
%s%s</body>
</html>
)",
                         Head(gallery, title), Name(title),
                         Counted(std::ssize(gallery.photos), "photo"), gallery.height,
                         gallery.width, Table(gallery, sections), Notes(gallery, sections));
}

}  // namespace layertap::pictures
