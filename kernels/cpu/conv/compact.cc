// Winograd's convolution of small maps, from untransformed filters. See simd/compact-inl.h.
//
// A block of tiles is transformed. Then kCompactFilters output channels at a time are computed for
// all its points, and transformed back.
#include "layertap/kernels/cpu/conv/conv.h"
#include "layertap/kernels/cpu/conv/winograd_grid.h"

namespace layertap::cpu {
namespace {

// A block's transform should stay in the L2 cache, though it is never less than one group.
constexpr int64_t kBlockFloats = 160'000;

class CompactWinograd {
 public:
  CompactWinograd(const op::Conv& op, const KernelSpec& spec, Context context)
      : epilogue_(op.epilogue),
        grid_(op, spec),
        context_(context),
        channels_(spec.operands[0].shape[3]),
        filters_(spec.result.shape[3]),
        groups_(CeilDiv(grid_.tiles(), kGroupTiles)),
        blocks_(CeilDiv(groups_, std::max<int64_t>(1, kBlockFloats / TransformFloats(1)))),
        block_groups_(CeilDiv(groups_, blocks_)) {}

  // A block's transform, and then each thread's sums.
  int64_t scratch_words() const {
    return TransformFloats(block_groups_) + context_.max_threads() * sum_floats();
  }

  void operator()(const KernelArgs& args) const {
    for (int64_t block = 0; block < blocks_; ++block) {
      const int64_t first = groups_ * block / blocks_ * kGroupTiles;
      const int64_t end = groups_ * (block + 1) / blocks_ * kGroupTiles;
      const int64_t count = std::min(end, grid_.tiles()) - first;
      TransformInputs(args, first, count);
      Multiply(args, first, count);
    }
  }

 private:
  int64_t TransformFloats(int64_t groups) const {
    return channels_ / kGroupChannels * groups * kGroupFloats;
  }
  int64_t sum_floats() const {
    return kCompactFilters / kGroupChannels * block_groups_ * kGroupFloats;
  }
  // Where the first point of a block's tile lies in its groups.
  static int64_t Start(int64_t tile) {
    return tile / kGroupTiles * kGroupFloats + tile % kGroupTiles * kGroupChannels;
  }
  // Gives a tile's transform the strides of a block with this many groups.
  static WinogradTile InGroups(WinogradTile tile, int64_t groups) {
    tile.transform_stride = kGroupTiles * kGroupChannels;
    tile.spread = groups * kGroupFloats / kGroupChannels;
    return tile;
  }

  void TransformInputs(const KernelArgs& args, int64_t first, int64_t count) const {
    const int64_t groups = CeilDiv(count, kGroupTiles);
    const int64_t work = kWinogradPoints * channels_;
    context_.ForRanges(groups * kGroupTiles, work, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        // The last group is filled up with tiles that have no pixels, and so become zeros.
        const WinogradTile tile =
            i < count ? grid_.Input(first + i) : WinogradTile{.channels = channels_};
        context_.simd.f32.winograd_in(InGroups(tile, groups), In(args, 0),
                                      Scratch(args) + Start(i));
      }
    });
  }

  void Multiply(const KernelArgs& args, int64_t first, int64_t count) const {
    const int64_t groups = CeilDiv(count, kGroupTiles);
    const float* biases = Bias(epilogue_, args);
    const float* residual = Residual(epilogue_, args);
    context_.ForEach(filters_ / kCompactFilters, [&](int64_t panel, int thread) {
      const int64_t filter = panel * kCompactFilters;
      const float* bias = biases != nullptr ? biases + filter : nullptr;
      float* sums =
          AsFloats(Scratch(args)) + TransformFloats(block_groups_) + thread * sum_floats();
      context_.simd.winograd_compact(AsFloats(Scratch(args)), groups, channels_,
                                     In(args, 1) + filter * channels_ * 9, sums);
      for (int64_t i = 0; i < count; ++i) {
        WinogradTile tile = grid_.Output(first + i);
        tile.offset += filter;
        tile.channels = kCompactFilters;
        context_.simd.winograd_out(InGroups(tile, groups), sums + Start(i), bias, residual,
                                   epilogue_.activation == op::Unary::Kind::kRelu, Out(args));
      }
    });
  }

  op::Epilogue epilogue_;
  WinogradGrid grid_;
  Context context_;
  int64_t channels_;
  int64_t filters_;
  int64_t groups_;
  int64_t blocks_;
  int64_t block_groups_;
};

// From [filters, channels, 3, 3] to the order that Simd::winograd_compact reads.
void Interleave(const float* plain, int64_t filters, int64_t channels, float* packed) {
  const int64_t depth = channels * 9;
  for (int64_t first = 0; first < filters; first += kCompactFilters) {
    for (int64_t chunk = 0; chunk < depth; chunk += kGroupChannels * 9) {
      for (int64_t i = 0; i < kGroupChannels * 9; ++i) {
        const int64_t line = i / (3 * kGroupChannels);
        const int64_t channel = i / 3 % kGroupChannels;
        const float* from = plain + first * depth + chunk + channel * 9 + line * 3 + i % 3;
        for (int64_t n = 0; n < kCompactFilters; ++n) *packed++ = from[n * depth];
      }
    }
  }
}

}  // namespace

CpuKernel MakeCompactWinogradConv(const op::Conv& op, const KernelSpec& spec, Context context) {
  const int64_t filters = spec.operands[1].shape[0];
  const int64_t channels = spec.operands[1].shape[1];
  const CompactWinograd winograd(op, spec, context);
  CpuKernel kernel = KernelOf(winograd, winograd.scratch_words());
  kernel.weight_packing = {"winograd/compact", filters * channels * 9 * 4,
                           [=](const float* plain, std::byte* packed) {
                             Interleave(plain, filters, channels, reinterpret_cast<float*>(packed));
                             return absl::OkStatus();
                           }};
  return kernel;
}

}  // namespace layertap::cpu
