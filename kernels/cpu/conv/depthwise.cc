// The result is computed in bands of lines, and in a band a few vectors of channels at a time.
// Their input is first put into planes that stay in the cache: it is copied, or computed there if
// it is a block's expansion. The bands depend only on the size of an image, and so does the order
// in which a mean is summed.
#include "layertap/kernels/cpu/conv/depthwise.h"

#include "layertap/kernels/cpu/conv/direct.h"

namespace layertap::cpu {
namespace {

struct Range {
  int64_t size() const { return end - begin; }

  int64_t begin = 0;
  int64_t end = 0;
};

Range Part(int64_t size, int64_t parts, int64_t index) {
  return {size * index / parts, size * (index + 1) / parts};
}

class BlockKernel {
 public:
  BlockKernel(const DepthwiseBlock& block, Context context)
      : context_(context),
        tiles_(BestTiles()),
        op_(std::get<op::Conv>(block.depthwise->op)),
        in_(block.depthwise->operands[0].shape),
        out_(block.depthwise->result.shape),
        down_{block.depthwise->operands[1].shape[2], op_.stride[0], op_.dilation[0]},
        across_{block.depthwise->operands[1].shape[3], op_.stride[1], op_.dilation[1]},
        has_mean_(block.mean),
        bands_(DepthwiseBands(*block.depthwise)) {
    const int64_t lanes = tiles_.lanes;
    const int64_t band = CeilDiv(out_[1], bands_);
    const int64_t lines = std::min(in_[1], (band - 1) * down_.stride + Span(down_));
    // Past the end of a line, a tile reads the next one.
    line_stride_ =
        lanes * std::max(op_.pad[1] + in_[2], (out_[2] - 1) * across_.stride + Span(across_));
    plane_stride_ = lines * line_stride_ + (kDepthwiseTile - 1) * across_.stride * lanes;
    work_ = ElementCount(out_) * down_.kernel * across_.kernel / 8;
    if (block.expansion != nullptr) {
      expansion_.emplace(*block.expansion, lines);
      slabs_ = expansion_->product().panels();
      for (int64_t i = 0; i < lines * in_[2]; ++i) {
        places_.push_back(i / in_[2] * line_stride_ + (op_.pad[1] + i % in_[2]) * lanes);
      }
      if (bands_ > 1)
        carry_stride_ = std::clamp<int64_t>(Span(down_) - down_.stride, 0, lines) * line_stride_;
      work_ += ElementCount(in_) * expansion_->product().terms() / 16;
    } else {
      // A cache line of each pixel.
      constexpr int64_t kWidth = 16;
      for (int64_t c = 0; c < in_[3]; c += kWidth)
        slabs_.push_back({c, std::min(kWidth, in_[3] - c)});
    }
    if (block.projection != nullptr) projection_.emplace(*block.projection, context.simd);

    carry_start_ =
        Aligned(std::max(CeilDiv(slabs_[0].columns, lanes), kMaxDirectVectors) * plane_stride_);
    windows_start_ = carry_start_ + Aligned(CeilDiv(in_[3], lanes) * carry_stride_);
    band_start_ = windows_start_ + Aligned(expansion_ ? expansion_->scratch_floats() : 0);
    own_floats_ = band_start_ + Aligned(projection_ ? band * out_[2] * out_[3] : 0);
  }

  // Each thread's own, and then each band's sums.
  int64_t scratch_words() const {
    return context_.max_threads() * own_floats_ + (has_mean_ ? out_[0] * bands_ * out_[3] : 0);
  }

  std::vector<std::optional<Packing>> packings() const {
    std::vector<std::optional<Packing>> all;
    if (expansion_) all.emplace_back(expansion_->packing());
    all.emplace_back(PackFilters());
    if (has_mean_) all.emplace_back();
    if (projection_) all.emplace_back(projection_->packing());
    return all;
  }

  void operator()(std::span<const KernelArgs> links) const {
    float* scratch = AsFloats(Scratch(links[0]));
    float* sums = has_mean_ ? scratch + context_.max_threads() * own_floats_ : nullptr;
    // Threads share the bands of all images, and where those are too few the channels as well.
    const int64_t threads = context_.FreeThreads(work_);
    const int64_t bands = out_[0] * bands_;
    const int64_t band_parts = std::min(threads, bands);
    const int64_t slab_parts = projection_ ? 1 : std::min(threads / band_parts, std::ssize(slabs_));
    context_.ForEach(band_parts * slab_parts, [&](int64_t task, int thread) {
      RunBands(links, Part(bands, band_parts, task / slab_parts),
               Part(std::ssize(slabs_), slab_parts, task % slab_parts),
               scratch + thread * own_floats_, sums);
    });
    if (has_mean_) Average(sums, Out(links.back()));
  }

 private:
  static int64_t Span(const DepthwisePass::Axis& axis) {
    return (axis.kernel - 1) * axis.dilation + 1;
  }

  Packing PackFilters() const {
    const int64_t window = down_.kernel * across_.kernel;
    const int64_t floats = RoundUp(out_[3], tiles_.lanes) * window;
    return {absl::StrCat("depthwise/", tiles_.lanes), floats * 4,
            [=, lanes = tiles_.lanes, channels = out_[3]](const float* plain, std::byte* packed) {
              auto* to = reinterpret_cast<float*>(packed);
              std::fill_n(to, floats, 0.0F);
              for (int64_t c = 0; c < channels; ++c) {
                float* filter = to + c / lanes * lanes * window + c % lanes;
                for (int64_t k = 0; k < window; ++k) filter[k * lanes] = *plain++;
              }
              return absl::OkStatus();
            }};
  }

  // The lines of the input that these lines of the result read.
  Range LinesUnder(Range lines) const {
    const auto inside = [&](int64_t y) { return std::clamp<int64_t>(y - op_.pad[0], 0, in_[1]); };
    return {inside(lines.begin * down_.stride),
            inside((lines.end - 1) * down_.stride + Span(down_))};
  }

  // `bands` counts through the images.
  void RunBands(std::span<const KernelArgs> links, Range bands, Range slabs, float* scratch,
                float* sums) const {
    const KernelArgs& args = links[expansion_ ? 1 : 0];
    const float* bias = Bias(op_.epilogue, args);
    const int64_t window = down_.kernel * across_.kernel;
    const int64_t lanes = tiles_.lanes;
    // The padding is never written again.
    std::fill_n(scratch, carry_start_, 0.0F);
    const Planes planes = {scratch, line_stride_, plane_stride_};
    // The lines of an expansion that a band shares with the one before.
    int64_t carried = 0;
    for (int64_t band = bands.begin; band < bands.end; ++band) {
      const int64_t image = band / bands_;
      const Range lines = Part(out_[1], bands_, band % bands_);
      const Range under = LinesUnder(lines);
      const bool goes_on = band + 1 < bands.end && lines.end < out_[1];
      const int64_t to_carry =
          goes_on ? std::max<int64_t>(under.end - LinesUnder({lines.end, out_[1]}).begin, 0) : 0;
      DirectProduct::Operands product{};
      if (expansion_ && under.size() > carried) {
        product = expansion_->Read(links[0], image, 0, under.begin + carried,
                                   under.size() - carried, scratch + windows_start_);
        product.c = planes.first + carried * line_stride_;
        product.c_places = places_.data();
      }
      const int64_t first_pixel = (image * out_[1] + lines.begin) * out_[2];
      float* out = projection_ ? scratch + band_start_ : Out(args) + first_pixel * out_[3];
      for (int64_t i = slabs.begin; i < slabs.end; ++i) {
        const auto [first, channels] = slabs_[i];
        const float* filters = In(args, 1) + first * window;
        // They arrive while the planes are filled.
        for (int64_t at = 0; at < channels * window; at += 16) __builtin_prefetch(filters + at);
        if (expansion_) {
          float* carry = scratch + carry_start_ + first / lanes * carry_stride_;
          const int64_t vectors = CeilDiv(channels, lanes);
          CopyLines(carry, carry_stride_, carried, vectors, planes.first, plane_stride_);
          // The result is far from the core, and in pieces too small for it to foresee.
          if (!projection_)
            product.ahead_columns = {out + first, lines.size() * out_[2], out_[3], channels};
          if (product.rows > 0) expansion_->product().RunPanel(product, slabs_[i], plane_stride_);
          CopyLines(planes.first + (under.size() - to_carry) * line_stride_, plane_stride_,
                    to_carry, vectors, carry, carry_stride_);
        } else {
          tiles_.to_planes(In(args, 0) + (image * in_[1] + under.begin) * in_[2] * in_[3] + first,
                           under.size(), in_[2], in_[3], channels,
                           {planes.first + op_.pad[1] * lanes, line_stride_, plane_stride_});
        }
        tiles_.depthwise({.planes = planes,
                          .plane_lines = under.size(),
                          .top = lines.begin * down_.stride - op_.pad[0] - under.begin,
                          .down = down_,
                          .across = across_,
                          .weights = filters,
                          .bias = bias != nullptr ? bias + first : nullptr,
                          .activation = ends_in_tile() ? op_.epilogue.activation : std::nullopt,
                          .out = out + first,
                          .lines = lines.size(),
                          .width = out_[2],
                          .pixel_stride = out_[3],
                          .channels = channels,
                          .sums = sums != nullptr ? sums + band * out_[3] + first : nullptr});
        if (!ends_in_tile()) {
          Finish(args, first_pixel * out_[3] + first, lines.size() * out_[2], channels);
        }
      }
      if (projection_) {
        projection_->Run(links.back(), first_pixel, lines.size() * out_[2], out,
                         Out(links.back()) + first_pixel * projection_->columns());
      }
      carried = to_carry;
    }
  }

  void CopyLines(const float* from, int64_t from_stride, int64_t lines, int64_t planes, float* to,
                 int64_t to_stride) const {
    for (int64_t i = 0; i < planes; ++i) {
      std::copy_n(from + i * from_stride, lines * line_stride_, to + i * to_stride);
    }
  }

  bool ends_in_tile() const {
    return !op_.epilogue.residual && FitsInTile(op_.epilogue.activation);
  }

  // Applies any other epilogue to some channels of the pixels from `start` on.
  void Finish(const KernelArgs& args, int64_t start, int64_t pixels, int64_t channels) const {
    float* out = Out(args) + start;
    const float* residual = Residual(op_.epilogue, args);
    for (int64_t at = 0; residual != nullptr && at < pixels * out_[3]; at += out_[3]) {
      context_.simd.binary(BinaryKind::kAdd, out + at, 1, residual + start + at, 1, out + at,
                           channels);
    }
    if (op_.epilogue.activation) {
      context_.simd.unary(*op_.epilogue.activation, out, out, channels, pixels, out_[3]);
    }
  }

  void Average(float* sums, float* means) const {
    const int64_t channels = out_[3];
    const auto pixels = static_cast<float>(out_[1] * out_[2]);
    for (int64_t image = 0; image < out_[0]; ++image, sums += bands_ * channels) {
      // Halving keeps the rounding error of a long sum small.
      for (int64_t left = bands_; left > 1; left -= left / 2) {
        context_.simd.binary(BinaryKind::kAdd, sums, 1, sums + (left - left / 2) * channels, 1,
                             sums, left / 2 * channels);
      }
      context_.simd.binary(BinaryKind::kDiv, sums, 1, &pixels, 0, means + image * channels,
                           channels);
    }
  }

  Context context_;
  const Tiles& tiles_;
  op::Conv op_;
  Shape in_;
  Shape out_;
  DepthwisePass::Axis down_;
  DepthwisePass::Axis across_;
  bool has_mean_;
  int64_t bands_;
  std::optional<DirectConv> expansion_;
  std::optional<PointwiseLayer> projection_;
  // The channels that are in the planes at once.
  std::vector<DirectProduct::Panel> slabs_;
  // Of the pixels in a plane.
  std::vector<int64_t> places_;
  int64_t line_stride_ = 0;
  int64_t plane_stride_ = 0;
  int64_t carry_stride_ = 0;
  int64_t work_ = 0;
  // A thread's scratch has the planes, the carried lines of all channels, what the expansion needs
  // for its windows, and the band that the projection reads.
  int64_t carry_start_ = 0;
  int64_t windows_start_ = 0;
  int64_t band_start_ = 0;
  int64_t own_floats_ = 0;
};

}  // namespace

int64_t DepthwiseBands(const KernelSpec& spec) {
  const auto& op = std::get<op::Conv>(spec.op);
  // A band reads about this many pixels, but at least as many lines as a window has.
  constexpr int64_t kPixels = 448;
  const int64_t window = (spec.operands[1].shape[2] - 1) * op.dilation[0] + 1;
  const int64_t lines = std::max(kPixels / spec.operands[0].shape[2], window);
  return CeilDiv(spec.result.shape[1], CeilDiv(lines, op.stride[0]));
}

ChainKernel MakeDepthwiseBlock(const DepthwiseBlock& block, Context context) {
  const BlockKernel kernel(block, context);
  return {kernel, kernel.scratch_words(), kernel.packings(),
          block.projection != nullptr && EpilogueOf(*block.projection).residual};
}

CpuKernel MakeDepthwiseConv(const KernelSpec& spec, Context context) {
  const BlockKernel block({.depthwise = &spec}, context);
  CpuKernel kernel =
      KernelOf([block](const KernelArgs& args) { block({&args, 1}); }, block.scratch_words());
  kernel.weight_packing = block.packings()[0];
  return kernel;
}

}  // namespace layertap::cpu
