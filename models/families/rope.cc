// Frequencies are rounded to f32 where PyTorch rounds them, since a position multiplies the error.
#include "layertap/models/families/rope.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "layertap/core/errors.h"

namespace layertap::models {
namespace {

constexpr double kMaxTheta = 1e15;
constexpr double kTurn = 2 * std::numbers::pi;

// How far a model was stretched, and from which length.
struct Stretch {
  double factor;
  double trained;
};

// Slow channels are slowed further, fast ones stay, and those between are blended.
void StretchAsLlama3(Config& parameters, Stretch stretch, std::vector<float>& frequencies) {
  const double low = parameters.Real("low_freq_factor", 1);
  const double high = parameters.Real("high_freq_factor", 4);
  if (high <= low) return parameters.Invalid("high_freq_factor", "above low_freq_factor");
  for (float& frequency : frequencies) {
    const double turns = stretch.trained * frequency / kTurn;
    const auto kept = static_cast<float>(std::clamp((turns - low) / (high - low), 0.0, 1.0));
    frequency = (1 - kept) * frequency / static_cast<float>(stretch.factor) + kept * frequency;
  }
}

// The same, blended by the channel's number. Returns the amplitude.
double StretchAsYarn(Config& parameters, Stretch stretch, double theta,
                     std::vector<float>& frequencies) {
  const auto pairs = static_cast<double>(frequencies.size());
  const auto pair_that_turns = [&](double turns) {
    return pairs * std::log(stretch.trained / (turns * kTurn)) / std::log(theta);
  };
  double first = pair_that_turns(parameters.Real("beta_fast", 32));
  double last = pair_that_turns(parameters.Real("beta_slow", 1));
  if (parameters.Flag("truncate", true)) {
    first = std::floor(first);
    last = std::ceil(last);
  }
  first = std::max(first, 0.0);
  last = std::min(last, 2 * pairs - 1);
  if (first == last) last += 0.001;
  for (size_t i = 0; i < frequencies.size(); ++i) {
    const double ramp = (static_cast<double>(i) - first) / (last - first);
    const auto slowed = static_cast<float>(std::clamp(ramp, 0.0, 1.0));
    frequencies[i] = frequencies[i] / static_cast<float>(stretch.factor) * slowed +
                     frequencies[i] * (1 - slowed);
  }
  const auto gain = [&](double scale) {
    return 1 + 0.1 * scale * std::log(std::max(1.0, stretch.factor));
  };
  const bool has_scales = parameters.Has("mscale") && parameters.Has("mscale_all_dim");
  const double amplitude =
      has_scales ? gain(parameters.Real("mscale", 1)) / gain(parameters.Real("mscale_all_dim", 1))
                 : gain(1);
  return parameters.Real("attention_factor", amplitude);
}

}  // namespace

Rotary Rope::At(const Scope& scope, std::string_view name, int64_t tokens) const {
  const Value positions = Unsqueeze(Range(scope, tokens), {1});
  return HalfRotary(positions * scope.Constant(name, frequencies), amplitude);
}

Rope ReadRope(Config& config, Config parameters, const RopeDefaults& defaults) {
  config.Require("partial_rotary_factor", {"1"});
  parameters.Require("partial_rotary_factor", {"1"});
  const int64_t width = defaults.head_width;
  if (width < 2 || width % 2 != 0) {
    config.Fail(InvalidArgument("rotary positions need heads of an even width, not ", width));
    return {};
  }
  const double theta = parameters.Has("rope_theta")
                           ? parameters.Real("rope_theta", defaults.theta, kMaxTheta)
                           : config.Real(defaults.theta_key, defaults.theta, kMaxTheta);
  std::vector<float> frequencies;
  for (int64_t i = 0; i < width; i += 2) {
    const double exponent = static_cast<float>(i) / static_cast<float>(width);
    frequencies.push_back(1 / static_cast<float>(std::pow(theta, exponent)));
  }

  enum class Kind { kPlain, kLinear, kLlama3, kYarn };
  const Kind kind =
      parameters.Choice(parameters.Has("rope_type") ? "rope_type" : "type", Kind::kPlain,
                        {{"default", Kind::kPlain},
                         // It changes only texts beyond max_position_embeddings, which are cut.
                         {"dynamic", Kind::kPlain},
                         {"linear", Kind::kLinear},
                         {"llama3", Kind::kLlama3},
                         {"yarn", Kind::kYarn}});
  Rope rope;
  if (kind != Kind::kPlain) {
    constexpr std::string_view kTrained = "original_max_position_embeddings";
    const auto positions = static_cast<double>(defaults.positions);
    const double trained = config.Real(kTrained, parameters.Real(kTrained, positions));
    const Stretch stretch = {parameters.Real("factor", positions / trained), trained};
    if (kind == Kind::kLlama3) StretchAsLlama3(parameters, stretch, frequencies);
    if (kind == Kind::kYarn)
      rope.amplitude = StretchAsYarn(parameters, stretch, theta, frequencies);
    if (kind == Kind::kLinear) {
      for (float& frequency : frequencies) frequency /= static_cast<float>(stretch.factor);
    }
  }
  const absl::StatusOr<Tensor> tensor = Tensor::FromVector({width / 2}, frequencies);
  config.Fail(tensor.status());
  rope.frequencies = tensor.value_or(Tensor());
  return rope;
}

std::vector<bool> ReadWindowedBlocks(Config& config, int64_t depth) {
  std::vector<bool> windowed;
  for (const std::string_view type : config.Texts("layer_types")) {
    windowed.push_back(type == "sliding_attention");
    if (!windowed.back() && type != "full_attention") config.Refuse("layer_types");
  }
  if (!windowed.empty() && std::ssize(windowed) != depth) {
    config.Invalid("layer_types", absl::StrCat("a list of ", depth, " names"));
  }
  return windowed;
}

}  // namespace layertap::models
