#include "layertap/pictures/text_page.h"

#include <algorithm>
#include <cmath>
#include <span>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "layertap/data/number_text.h"
#include "layertap/pictures/analysis.h"
#include "layertap/pictures/markup.h"
#include "layertap/pictures/page_parts.h"
#include "layertap/pictures/page_style.h"

namespace layertap::pictures {
namespace {

using TextKind = Passages::Tap::Kind;

constexpr Topic kTokenComponents = {
    "components",
    "The first three principal components of the tokens' directions, as red, green and blue. "
    "Fitted "
    "to all texts together, one colour means alike features in all of them."};
constexpr Topic kTokenStrength = {
    "strength", "The length of each token's feature vector, on a logarithmic scale for each text."};
constexpr Topic kTokenAttention = {
    "attention",
    "The attention that each token receives, averaged over the heads and over all tokens of its "
    "text, on a logarithmic scale for each text."};
constexpr Topic kNearestTexts = {
    "neighbours",
    "The most similar of the other texts, with the cosine of the two feature vectors."};

// Black letters stay readable on every colour whose parts are at least this.
constexpr int kDarkest = 105;
constexpr Colour kCold = {255, 255, 255};
constexpr Colour kHot = {248, 130, 30};
// A logarithmic scale spans at most this ratio.
constexpr float kWidestRatio = 1e4F;
constexpr size_t kExcerptBytes = 160;

// One tap and topic, with markup for each text.
struct Line {
  const Passages::Tap* tap;
  const Topic* topic;
  std::vector<std::string> contents;
  std::vector<std::string> captions;
};

std::string Pale(Colour colour) {
  for (uint8_t& part : colour) part = std::lround(std::lerp(kDarkest, 255, part / 255.0));
  return Hex(colour);
}

std::string Warmth(float level) {
  Colour colour{};
  for (int c = 0; c < 3; ++c) colour[c] = std::lround(std::lerp(kCold[c], kHot[c], level));
  return Hex(colour);
}

class TextPage {
 public:
  explicit TextPage(const Passages& passages) : passages_(passages) {
    for (const Passages::Text& text : passages.texts)
      markups_.emplace_back(text.content, text.tokens);
    // Without any vector, the last tap of tokens stands in for one.
    const Passages::Tap* pooled = nullptr;
    for (const Passages::Tap& tap : passages.taps) {
      if (tap.kind == TextKind::kTokens) pooled = &tap;
    }
    if (std::ranges::count(passages.taps, TextKind::kVector, &Passages::Tap::kind) > 0)
      pooled = nullptr;
    for (const Passages::Tap& tap : passages.taps) {
      if (tap.kind == TextKind::kVector) {
        AddNeighbours(tap, tap.values, "");
      } else if (tap.kind == TextKind::kAttention) {
        AddHeat(tap, kTokenAttention, tap.values);
      } else {
        AddComponents(tap);
        AddHeat(tap, kTokenStrength, Lengths(tap.values, tap.channels));
      }
      if (&tap == pooled) AddNeighbours(tap, MeanOfEachText(tap), "by its mean");
    }
  }

  std::string Body() const {
    const auto has = [&](const Topic& topic) {
      return std::ranges::count(lines_, &topic, &Line::topic) > 0;
    };
    std::string body = absl::StrCat("<p>", Counted(std::ssize(markups_), "text"), " with ",
                                    Counted(passages_.starts.back(), "token"),
                                    ". Point at a token to see its id.</p>\n");
    if (has(kTokenComponents)) {
      body +=
          R"(<input type="checkbox" id="each"/><label for="each">Fit the components to each text alone</label>
<input type="checkbox" id="weak"/><label for="weak">Hide the strength</label>
)";
    }
    const bool has_tokens = has(kTokenComponents) || has(kTokenAttention);
    body += "<table>\n";
    for (size_t i = 0; i < markups_.size(); ++i) body += Block(i, has_tokens);
    std::vector<const Topic*> topics;
    topics.reserve(lines_.size());
    for (const Line& line : lines_) topics.push_back(line.topic);
    absl::StrAppend(&body, "</table>\n<h2>What the lines show</h2>\n", Explain(topics),
                    "<p>Small tokens are not from the text. A dot is a token that shares its "
                    "character with the one before. The model did not see what is struck through."
                    "</p>\n",
                    markups_.size() == 1 ? "<p>One text has no neighbours.</p>\n" : "",
                    ListSkipped(passages_.skipped));
    return body;
  }

 private:
  // One text's part of values that all tokens have `channels` of.
  template <typename T>
  std::span<const T> PartOf(const std::vector<T>& all, size_t text, int64_t channels = 1) const {
    const int64_t start = passages_.starts[text];
    return std::span(all).subspan(start * channels,
                                  (passages_.starts[text + 1] - start) * channels);
  }

  std::vector<float> MeanOfEachText(const Passages::Tap& tap) const {
    std::vector<float> means;
    for (size_t i = 0; i < markups_.size(); ++i) {
      const std::vector<float> mean = MeanRow(PartOf(tap.values, i, tap.channels), tap.channels);
      means.insert(means.end(), mean.begin(), mean.end());
    }
    return means;
  }

  // Each token has both fits, and the style sheet shows one.
  void AddComponents(const Passages::Tap& tap) {
    // A decoder's first token is often so long that it alone would set the axes.
    const std::vector<float> directions = Directions(tap.values, tap.channels);
    const Components joint = PrincipalComponents(directions, tap.channels);
    const std::vector<Colour> joint_colours = ComponentColours(joint);
    Line& line = lines_.emplace_back(Line{&tap, &kTokenComponents});
    for (size_t i = 0; i < markups_.size(); ++i) {
      const Components own = PrincipalComponents(PartOf(directions, i, tap.channels), tap.channels);
      const std::vector<Colour> alone = ComponentColours(own);
      const std::span<const Colour> together = PartOf(joint_colours, i);
      std::vector<std::string> styles;
      styles.reserve(alone.size());
      for (size_t t = 0; t < alone.size(); ++t)
        styles.push_back(absl::StrCat("--all:", Pale(together[t]), ";--own:", Pale(alone[t])));
      line.contents.push_back(markups_[i].Line(styles));
      line.captions.push_back(absl::StrFormat(R"(<span class="all">%.0f%% of all variance</span>)"
                                              R"(<span class="own">%.0f%% of the variance</span>)",
                                              100 * joint.share, 100 * own.share));
    }
  }

  void AddHeat(const Passages::Tap& tap, const Topic& topic, const std::vector<float>& values) {
    Line& line = lines_.emplace_back(Line{&tap, &topic});
    for (size_t i = 0; i < markups_.size(); ++i) {
      const std::span<const float> own = PartOf(values, i);
      std::vector<std::string> styles;
      std::string& caption = line.captions.emplace_back();
      if (!own.empty()) {
        auto [low, high] = std::ranges::minmax(own);
        low = high - low <= kRounding * high ? high : std::max(low, high / kWidestRatio);
        for (const float value : own) {
          const float level = Level(std::log(value), std::log(low), std::log(high));
          styles.push_back("--all:" + Warmth(level));
        }
        caption = absl::StrFormat(
            R"(<span class="scale"><span>%.3g</span><i></i><span>%.3g</span></span>)", low, high);
      }
      line.contents.push_back(markups_[i].Line(styles));
    }
  }

  void AddNeighbours(const Passages::Tap& tap, std::span<const float> vectors,
                     std::string_view caption) {
    if (markups_.size() == 1) return;
    Line& line = lines_.emplace_back(Line{&tap, &kNearestTexts});
    for (const auto& nearest : NearestNeighbours(vectors, tap.channels, kNeighbours)) {
      std::string& links = line.contents.emplace_back();
      for (const auto& [row, cosine] : nearest) {
        absl::StrAppendFormat(&links, R"(<a href="#t%d"><b>%.3f</b> <bdi>%s</bdi></a>)", row,
                              cosine,
                              Visible(Shorten(passages_.texts[row].content, kExcerptBytes)));
      }
      line.captions.emplace_back(caption);
    }
  }

  std::string Block(size_t i, bool has_tokens) const {
    const Passages::Text& text = passages_.texts[i];
    std::string block = absl::StrFormat(
        R"(<tbody id="t%d">
<tr class="name"><th colspan="3">%s <small>%s%s</small></th></tr>
)",
        i, Name(Shorten(text.path, 160)), text.cut ? "cut to " : "",
        Counted(std::ssize(text.tokens), "token"));
    if (!has_tokens) {
      absl::StrAppend(&block, R"(<tr class="plain"><th></th><td>)", markups_[i].Line({}),
                      "</td><td></td></tr>\n");
    }
    for (const auto& [tap, topic, contents, captions] : lines_) {
      absl::StrAppendFormat(
          &block,
          R"(<tr class="%s"><th>%s <small>%s</small></th><td>%s</td><td>%s</td></tr>
)",
          topic->name, Name(Shorten(tap->name, 96)), topic->name, contents[i], captions[i]);
    }
    return block + "</tbody>\n";
  }

  const Passages& passages_;
  std::vector<TokenMarkup> markups_;
  std::vector<Line> lines_;
};

}  // namespace

std::string RenderTextPage(const Passages& passages, std::string_view title) {
  const std::string style = absl::StrCat(kTextStyle, ":root { --heat: linear-gradient(to right, ",
                                         Hex(kCold), ", ", Hex(kHot), "); }\n");
  return Document(title, style, TextPage(passages).Body());
}

}  // namespace layertap::pictures
