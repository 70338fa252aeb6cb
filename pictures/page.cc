#include "layertap/pictures/page.h"

#include <algorithm>
#include <cmath>
#include <span>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "layertap/core/errors.h"
#include "layertap/data/number_text.h"
#include "layertap/data/paths.h"
#include "layertap/pictures/analysis.h"
#include "layertap/pictures/markup.h"
#include "layertap/pictures/page_parts.h"
#include "layertap/pictures/page_style.h"
#include "layertap/pictures/paint.h"

namespace layertap::pictures {
namespace {

using Kind = TapLayout::Kind;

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

struct PageColumn {
  const Topic* topic;
  std::string heading;
  // Markup for each photo.
  std::vector<std::string> cells;
};

// The columns of one tap.
struct Section {
  const Gallery::Tap* tap;
  std::vector<PageColumn> columns;
};

// One photo's part of values that all cells of `tap` have `channels` of.
template <typename T>
std::span<const T> PartOf(const std::vector<T>& all, const Gallery::Tap& tap, size_t photo,
                          int64_t channels = 1) {
  const int64_t start = tap.starts[photo];
  return std::span(all).subspan(start * channels, (tap.starts[photo + 1] - start) * channels);
}

absl::StatusOr<std::string> Overlay(const Gallery& gallery, const Gallery::Tap& tap, size_t photo,
                                    std::span<const Colour> cells, const Topic& topic) {
  const Gallery::Photo& own = gallery.photos[photo];
  LAYERTAP_ASSIGN_OR_RETURN(const std::string url,
                            MapUrl(cells, tap.grids[photo], own.height, own.width));
  return absl::StrFormat(R"(<div class="photo p%d"><img alt="%s" src="%s"/></div>)", photo,
                         topic.name, url);
}

// Each cell has both fits, and the style sheet shows one.
absl::StatusOr<PageColumn> ComponentColumn(const Gallery& gallery, const Gallery::Tap& tap) {
  const int64_t channels = tap.layout.channels;
  const Components joint = PrincipalComponents(tap.values, channels);
  const std::vector<Colour> joint_colours = ComponentColours(joint);
  PageColumn column = {&kComponents, std::string(kComponents.name)};
  for (size_t photo = 0; photo < gallery.photos.size(); ++photo) {
    const Components own = PrincipalComponents(PartOf(tap.values, tap, photo, channels), channels);
    LAYERTAP_ASSIGN_OR_RETURN(const std::string alone,
                              Overlay(gallery, tap, photo, ComponentColours(own), kComponents));
    LAYERTAP_ASSIGN_OR_RETURN(
        const std::string together,
        Overlay(gallery, tap, photo, PartOf(joint_colours, tap, photo), kComponents));
    column.cells.push_back(absl::StrFormat(
        R"(<div class="alone">%s<div class="caption">%.0f%% of the variance</div></div>)"
        R"(<div class="together">%s<div class="caption">%.0f%% of all variance</div></div>)",
        alone, 100 * own.share, together, 100 * joint.share));
  }
  return column;
}

absl::StatusOr<PageColumn> HeatColumn(const Gallery& gallery, const Gallery::Tap& tap,
                                      const std::vector<float>& values, const Topic& topic) {
  PageColumn column = {&topic, std::string(topic.name)};
  for (size_t photo = 0; photo < gallery.photos.size(); ++photo) {
    const std::span<const float> own = PartOf(values, tap, photo);
    auto [low, high] = std::ranges::minmax(own);
    if (high - low <= kRounding * std::abs(high)) low = high;
    std::vector<Colour> colours;
    for (const float value : own) colours.push_back(Heat(Level(value, low, high)));
    LAYERTAP_ASSIGN_OR_RETURN(const std::string overlay,
                              Overlay(gallery, tap, photo, colours, topic));
    column.cells.push_back(absl::StrFormat(
        R"(%s<div class="caption scale"><span>%.3g</span><i></i><span>%.3g</span></div>)", overlay,
        low, high));
  }
  return column;
}

PageColumn NeighbourColumn(const Gallery& gallery, std::span<const float> vectors, int64_t channels,
                           std::string heading) {
  PageColumn column = {&kNearest, std::move(heading)};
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

std::vector<float> MeanOfEachCell(const Gallery::Tap& tap) {
  const int64_t channels = tap.layout.channels;
  std::vector<float> means(tap.values.size() / channels);
  for (size_t i = 0; i < tap.values.size(); ++i) means[i / channels] += tap.values[i] / channels;
  return means;
}

std::vector<float> MeanOfEachPhoto(const Gallery::Tap& tap) {
  const int64_t channels = tap.layout.channels;
  std::vector<float> means;
  for (size_t photo = 0; photo < tap.grids.size(); ++photo) {
    const std::vector<float> mean = MeanRow(PartOf(tap.values, tap, photo, channels), channels);
    means.insert(means.end(), mean.begin(), mean.end());
  }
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
    const TapLayout& layout = tap.layout;
    const std::vector<float>& values = tap.values;
    std::vector<PageColumn>& columns = sections.emplace_back(Section{&tap}).columns;
    if (layout.kind == Kind::kVector) {
      columns.push_back(NeighbourColumn(gallery, values, layout.channels, "neighbours"));
    } else if (layout.kind == Kind::kAttention) {
      LAYERTAP_ASSIGN_OR_RETURN(columns.emplace_back(),
                                HeatColumn(gallery, tap, MeanOfEachCell(tap), kAttention));
    } else {
      LAYERTAP_ASSIGN_OR_RETURN(columns.emplace_back(), ComponentColumn(gallery, tap));
      LAYERTAP_ASSIGN_OR_RETURN(
          columns.emplace_back(),
          HeatColumn(gallery, tap, Lengths(values, layout.channels), kStrength));
    }
    if (&tap == pooled) {
      columns.push_back(NeighbourColumn(gallery, MeanOfEachPhoto(tap), layout.channels,
                                        "neighbours, by its mean"));
    }
  }
  return sections;
}

std::string Style(const Gallery& gallery) {
  const auto hex = [](std::string* text, const Colour& colour) { *text += Hex(colour); };
  const Gallery::Photo& first = gallery.photos[0];
  std::string style = absl::StrFormat(
      "%s:root { --shape: %s; --heat: linear-gradient(to right, %s); }\n", kPhotoStyle,
      gallery.sizes_vary ? "1" : absl::StrCat(first.width, " / ", first.height),
      absl::StrJoin(kHeat, ", ", hex));
  // As a class, each photo is stored once however often it is shown.
  for (size_t i = 0; i < gallery.photos.size(); ++i) {
    const auto& [path, url, height, width] = gallery.photos[i];
    absl::StrAppend(&style, ".p", i, " { background-image: url(", url, "); }\n");
    if (!gallery.sizes_vary) continue;
    // A tall photo gets narrow, so that its row stays low.
    absl::StrAppendFormat(
        &style,
        "div.p%d { aspect-ratio: %d / %d; max-width: calc(1.5 * var(--side) * %d / %d); }\n", i,
        width, height, width, height);
  }
  return style;
}

std::string Size(const Gallery::Tap& tap) {
  const TapLayout& layout = tap.layout;
  if (layout.kind == Kind::kVector) return Counted(layout.channels, "value");
  const auto side = [&](int axis) {
    const int64_t cells = tap.grids[0][axis].cells;
    const auto is_alike = [&](const CellGrid& grid) { return grid[axis].cells == cells; };
    return std::ranges::all_of(tap.grids, is_alike) ? absl::StrCat(cells) : "*";
  };
  const std::string grid = absl::StrCat(side(0), " × ", side(1));
  return layout.kind == Kind::kMap ? absl::StrCat(layout.channels, " × ", grid) : grid;
}

std::string Table(const Gallery& gallery, const std::vector<Section>& sections) {
  std::string taps = "<th></th>";
  std::string kinds = "<th>as the model saw it</th>";
  std::vector<std::string> rows;
  rows.reserve(gallery.photos.size());
  for (size_t i = 0; i < gallery.photos.size(); ++i) {
    const auto& [path, url, height, width] = gallery.photos[i];
    const std::string size = gallery.sizes_vary ? absl::StrCat("<br/>", height, " × ", width) : "";
    rows.push_back(absl::StrFormat(
        R"(<tr id="p%d"><td><div class="photo p%d"></div><div class="caption" title="%s">%s%s</div></td>)",
        i, i, Escape(path), Name(Shorten(BaseName(path), 52)), size));
  }
  for (const auto& [tap, columns] : sections) {
    absl::StrAppendFormat(&taps, R"(<th class="first" colspan="%d">%s <small>%s</small></th>)",
                          columns.size(), Name(Shorten(tap->layout.name, 96)), Size(*tap));
    for (const PageColumn& column : columns) {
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
  std::vector<const Topic*> topics;
  for (const Section& section : sections) {
    for (const PageColumn& column : section.columns) topics.push_back(column.topic);
  }
  std::string notes = "<h2>What the columns show</h2>\n" + Explain(topics);
  if (gallery.photos.size() == 1) {
    notes += "<p>One photo has no neighbours.</p>\n";
  } else if (std::ranges::count(topics, &kNearest) == 0) {
    notes += "<p>For neighbours, also tap a map or a vector such as @embedding.</p>\n";
  }
  return notes + ListSkipped(gallery.skipped);
}

}  // namespace

absl::StatusOr<std::string> RenderPage(const Gallery& gallery, std::string_view title) {
  LAYERTAP_ASSIGN_OR_RETURN(const std::vector<Section> sections, MakeSections(gallery));
  const Gallery::Photo& first = gallery.photos[0];
  const std::string body = absl::StrFormat(
      R"(<p>%s%s. Point at a map to see the photo under it.</p>
<input type="checkbox" id="blend"/><label for="blend">Blend the maps with the photos</label>
<input type="checkbox" id="joint"/><label for="joint">Fit the components to all photos together</label>
%s%s)",
      Counted(std::ssize(gallery.photos), "photo"),
      gallery.sizes_vary ? ", each at its own size"
                         : absl::StrCat(" at ", first.height, " × ", first.width),
      Table(gallery, sections), Notes(gallery, sections));
  return Document(title, Style(gallery), body);
}

}  // namespace layertap::pictures
