#include "layertap/models/adapt.h"

#include <algorithm>
#include <cmath>
#include <initializer_list>
#include <optional>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "layertap/core/errors.h"
#include "layertap/core/text.h"

namespace layertap::models {
namespace {

// One call of AdaptToWeights.
class Adapter {
 public:
  Adapter(const Network& network, WeightSource source, Architecture& architecture)
      : network_(network), source_(source), architecture_(architecture) {}

  absl::Status Run() {
    std::visit(
        [&](auto& family) {
          Adapt(family);
          AdaptHead(family.names.head, family.classes);
        },
        architecture_.family);
    if (!taken_.empty()) Note("taken from the weights: " + absl::StrJoin(taken_, ", "));
    return doubt_;
  }

 private:
  bool Has(std::string_view name) const { return network_.Find(name) != nullptr; }

  // The size of an axis, if the weight exists, has this rank and is not empty.
  std::optional<int64_t> SizeOf(std::string_view name, size_t rank, int axis) const {
    const StoredTensor* tensor = network_.Find(name);
    if (tensor == nullptr || tensor->shape.size() != rank || ElementCount(tensor->shape) == 0) {
      return std::nullopt;
    }
    return tensor->shape[axis];
  }

  bool IsTimm() const { return architecture_.library == Library::kTimm; }

  // Whether the weights may decide what these options would. transformers' configs leave nothing
  // out.
  bool IsOpen(std::initializer_list<std::string_view> options) const {
    const bool bound = source_ == WeightSource::kWithConfig;
    return (IsTimm() || !bound) && std::ranges::none_of(options, [&](std::string_view option) {
             return architecture_.stated.contains(option) ||
                    (bound && architecture_.configured.contains(option));
           });
  }

  void Note(std::string note) { architecture_.notes.push_back(std::move(note)); }

  // Returns whether it changed anything.
  bool Take(bool& option, bool value, std::string_view what) {
    if (option == value) return false;
    option = value;
    taken_.push_back(absl::StrCat(value ? "" : "no ", what));
    return true;
  }

  void AdaptChannels(std::string_view first_conv) {
    const auto channels = SizeOf(absl::StrCat(first_conv, ".weight"), 4, 1);
    if (!channels || *channels == architecture_.channels || !IsOpen({"in_chans", "num_channels"})) {
      return;
    }
    architecture_.channels = *channels;
    taken_.push_back(absl::StrCat(*channels, " input channel", *channels == 1 ? "" : "s"));
  }

  void AdaptHead(std::string_view head, int64_t& classes) {
    if (architecture_.stated.contains("num_classes")) return;
    const auto* vit = std::get_if<VitConfig>(&architecture_.family);
    const bool has_bias = vit == nullptr || vit->head != VitConfig::Head::kProjection;
    const StoredTensor* weight = network_.Find(absl::StrCat(head, ".weight"));
    const bool is_linear = weight != nullptr && weight->dtype.ok() && IsFloat(*weight->dtype) &&
                           !weight->shape.empty() &&
                           (!has_bias || Has(absl::StrCat(head, ".bias")));
    if (is_linear) {
      classes = std::max<int64_t>(1, weight->shape[0]);
    } else if (source_ == WeightSource::kSeparate && classes > 0) {
      classes = 0;
      Note(absl::StrCat("the weights have no ", weight != nullptr ? "plain linear layer " : "",
                        Quote(head), ", so the model ends before it"));
    }
  }

  void Adapt(const ResNetConfig& resnet) {
    AdaptChannels(absl::StrCat(resnet.names.stem.conv, resnet.stem_widths.size() > 1 ? ".0" : ""));
  }

  void Adapt(ConvNextConfig& convnext) {
    AdaptChannels("stem.0");
    if (IsOpen({"ls_init_value"})) {
      Take(convnext.layer_scale, Has("stages.0.blocks.0.gamma"), "layer scale");
    }
  }

  void Adapt(VitConfig& vit) {
    const VitNames& names = vit.names;
    const std::string block = absl::StrCat(names.block, "0.");
    AdaptChannels(names.patch_conv);
    AdaptMlp(block, vit);
    if (IsTimm()) {
      if (IsOpen({"init_values"})) Take(vit.layer_scale, Has(block + "ls1.gamma"), "layer scale");
      if (IsOpen({"qkv_bias"})) Take(vit.qkv_bias, Has(block + "attn.qkv.bias"), "bias in qkv");
      if (vit.head != VitConfig::Head::kDistilled) {
        AdaptRegisters(vit);
        AdaptFinalNorm(vit);
      }
    }
    if (IsOpen({})) AdaptPositions(vit);
    vit.pooler_width = SizeOf("pooler.dense.weight", 2, 0).value_or(0);
  }

  void AdaptMlp(const std::string& block, VitConfig& vit) {
    const auto size = [&](std::string_view layer, int axis) {
      return SizeOf(absl::StrCat(block, layer, ".weight"), 2, axis).value_or(0);
    };
    const int64_t both_halves = size(vit.names.gated[0], 0);
    const bool gated = both_halves > 0 && both_halves == 2 * size(vit.names.gated[1], 1);
    const int64_t width = gated ? both_halves : size(vit.names.fc1, 0);
    if (!gated && (width == 0 || width != size(vit.names.fc2, 1))) return;
    if (IsOpen({"mlp_layer", "use_swiglu_ffn"}) && Take(vit.gated, gated, "packed SwiGLU") &&
        !architecture_.stated.contains("act_layer") &&
        !architecture_.configured.contains("act_layer")) {
      vit.activation = gated ? Activation::kSilu : Activation::kGelu;
    }
    if (width != vit.mlp_width && IsOpen({"mlp_ratio", "intermediate_size"})) {
      vit.mlp_width = width;
      taken_.push_back(absl::StrCat("an MLP width of ", width));
    }
  }

  void AdaptRegisters(VitConfig& vit) {
    const int64_t count = SizeOf(vit.names.extra_tokens, 3, 1).value_or(0);
    if (count == vit.extra_tokens || !IsOpen({"reg_tokens"})) return;
    vit.extra_tokens = count;
    if (vit.prefix_positions > 0) vit.prefix_positions = 1 + count;
    taken_.push_back(absl::StrCat(count, " register tokens"));
  }

  void AdaptFinalNorm(VitConfig& vit) {
    const bool after = Has(absl::StrCat(vit.names.norm_after_pool, ".weight"));
    if (after == Has(absl::StrCat(vit.names.norm, ".weight")) || !IsOpen({"fc_norm"}) ||
        !Take(vit.norm_after_pool, after, "fc_norm")) {
      return;
    }
    // timm adds an fc_norm of its own accord only where it pools the patches.
    if (after && vit.head == VitConfig::Head::kClassToken && IsOpen({"global_pool"})) {
      vit.head = VitConfig::Head::kPatches;
      taken_.back() += " (so global_pool=avg is assumed)";
    }
  }

  // The positions are those of some leading tokens and of a grid, and only their sum is stored.
  void AdaptPositions(VitConfig& vit) {
    const auto count =
        vit.names.squeezed ? SizeOf(vit.names.positions, 2, 0) : SizeOf(vit.names.positions, 3, 1);
    if (!count) return;
    std::vector<int64_t> prefixes = {vit.prefix_positions};
    const StoredTensor* registers = network_.Find(vit.names.extra_tokens);
    if (registers != nullptr && registers->name.ends_with("register_tokens")) {
      // DINOv2's own files have a position for the class token, and none for the registers.
      prefixes = {1};
    } else if (IsTimm() && IsOpen({"no_embed_class"})) {
      prefixes.insert(prefixes.end(), {0, 1 + vit.extra_tokens});
    }
    const auto adopt = [&](int64_t prefix, Size2d grid) {
      if (grid.height < 1 || prefix + grid.height * grid.width != *count) return false;
      if (grid.height != vit.position_grid.height || grid.width != vit.position_grid.width) {
        Note(absl::StrCat("the weights were trained at an image size of ",
                          grid.height * vit.patch.height, "x", grid.width * vit.patch.width));
      }
      vit.position_grid = grid;
      vit.prefix_positions = prefix;
      return true;
    };
    const auto adopt_square = [&](int64_t prefix) {
      return *count > prefix && adopt(prefix, std::llround(std::sqrt(*count - prefix)));
    };
    const Preprocessing& input = architecture_.preprocessing;
    const Size2d own = vit.position_grid;
    const Size2d asked = {input.height / vit.patch.height, input.width / vit.patch.width};
    if (source_ == WeightSource::kSeparate && IsOpen({"img_size", "image_size"}) &&
        own.height != asked.height && own.height * own.width == asked.height * asked.width &&
        prefixes[0] + own.height * own.width == *count) {
      doubt_ = InvalidArgument(
          "the weights' positions suit training at ", own.height * vit.patch.height, "x",
          own.width * vit.patch.width, " or at ", input.height, "x", input.width,
          ": say which with --model-arg ",
          architecture_.library == Library::kTransformers ? "image_size" : "img_size",
          "=[HEIGHT,WIDTH]");
    }
    const auto adopt_known = [&](int64_t prefix) {
      return adopt(prefix, own) || adopt(prefix, asked);
    };
    if (adopt_known(prefixes[0]) || adopt_square(prefixes[0])) return;
    // Without registers, one more or less would also make a square of a grid such as 6×8.
    if (std::ranges::none_of(prefixes, adopt_known) && vit.extra_tokens > 0) {
      for (const int64_t prefix : prefixes) {
        if (adopt_square(prefix)) return;
      }
    }
  }

  const Network& network_;
  WeightSource source_;
  Architecture& architecture_;
  std::vector<std::string> taken_;
  absl::Status doubt_;
};

}  // namespace

absl::Status AdaptToWeights(const Network& network, WeightSource source,
                            Architecture& architecture) {
  return Adapter(network, source, architecture).Run();
}

}  // namespace layertap::models
