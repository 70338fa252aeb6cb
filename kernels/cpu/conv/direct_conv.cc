// Grouped convolutions, and dense ones that are narrow, on a DirectProduct.
#include "layertap/kernels/cpu/conv/direct.h"

namespace layertap::cpu {
namespace {

// The most groups that divide all of them, and whose outputs fit in one vector.
int64_t GroupsInBundle(int64_t groups, int64_t outputs) {
  int64_t bundle = std::max<int64_t>(1, BestTiles().lanes / (outputs / groups));
  while (groups % bundle != 0) --bundle;
  return bundle;
}

CpuKernel MakePointwise(const KernelSpec& spec, Context context) {
  const PointwiseLayer layer(spec, context.simd);
  const int64_t rows = ElementCount(spec.result.shape) / layer.columns();
  CpuKernel kernel = KernelOf([=](const KernelArgs& args) {
    context.ForRanges(
        CeilDiv(rows, kDirectRowUnit), layer.Work(kDirectRowUnit), [&](int64_t begin, int64_t end) {
          const int64_t first = begin * kDirectRowUnit;
          layer.Run(args, first, std::min(rows, end * kDirectRowUnit) - first,
                    In(args, 0) + first * layer.terms(), Out(args) + first * layer.columns());
        });
  });
  kernel.weight_packing = layer.packing();
  return kernel;
}

CpuKernel MakeWindowed(const KernelSpec& spec, Context context) {
  const Shape& out = spec.result.shape;
  const op::Epilogue& epilogue = EpilogueOf(spec);
  // About as many as a band of the result has.
  constexpr int64_t kPixels = 224;
  const int64_t bands = CeilDiv(out[1], std::max<int64_t>(1, kPixels / out[2]));
  const int64_t band = CeilDiv(out[1], bands);
  const DirectConv conv(spec, band);
  const int64_t columns = conv.product().columns();
  const int64_t own_floats = Aligned(conv.scratch_floats());
  const bool fits = FitsInTile(epilogue.activation);
  // A piece is one bundle of one band of one image.
  const auto run_piece = [=, places = EvenPlaces(band * out[2], out[3])](
                             const KernelArgs& args, int64_t piece, float* scratch) {
    const int64_t bundle = piece % conv.bundles();
    const int64_t image = piece / conv.bundles() / bands;
    const int64_t line = piece / conv.bundles() % bands * band;
    DirectProduct::Operands operands =
        conv.Read(args, image, bundle, line, std::min(band, out[1] - line), scratch);
    const int64_t start = (image * out[1] + line) * out[2] * out[3] + bundle * columns;
    float* c = operands.c = Out(args) + start;
    operands.c_places = places.data();
    if (epilogue.residual) operands.residual = Residual(epilogue, args) + start;
    if (!fits) operands.activation.reset();
    conv.product().Run(operands);
    if (!fits) context.simd.unary(*epilogue.activation, c, c, columns, operands.rows, out[3]);
  };
  const int64_t pieces = out[0] * bands * conv.bundles();
  const int64_t work = ElementCount(out) * conv.product().terms() / 16;
  CpuKernel kernel = KernelOf(
      [=](const KernelArgs& args) {
        const int64_t parts = std::min<int64_t>(pieces, context.FreeThreads(work));
        context.ForEach(parts, [&](int64_t part, int thread) {
          for (int64_t i = pieces * part / parts; i < pieces * (part + 1) / parts; ++i) {
            run_piece(args, i, AsFloats(Scratch(args)) + thread * own_floats);
          }
        });
      },
      context.max_threads() * own_floats);
  kernel.weight_packing = conv.packing();
  return kernel;
}

}  // namespace

DirectConv::DirectConv(const KernelSpec& spec, int64_t lines)
    : simd_(&BestSimd()),
      op_(std::get<op::Conv>(spec.op)),
      in_(spec.operands[0].shape),
      weight_(spec.operands[1].shape),
      out_(spec.result.shape),
      bundle_(GroupsInBundle(op_.groups, weight_[0])),
      channels_(bundle_ * weight_[1]),
      source_(ChooseSource()),
      product_(weight_[2], weight_[3] * channels_, weight_[0] / bundles()) {
  // From one window to the next.
  int64_t across = 0;
  int64_t down = 0;
  switch (source_) {
    case Source::kImage:
      run_stride_ = op_.dilation[0] * in_[2] * in_[3];
      across = op_.stride[1] * in_[3];
      down = op_.stride[0] * in_[2] * in_[3];
      break;
    case Source::kPaddedLines:
      run_stride_ = ((out_[2] - 1) * op_.stride[1] + weight_[3]) * channels_;
      across = op_.stride[1] * channels_;
      down = op_.stride[0] * run_stride_;
      scratch_floats_ = (lines - 1) * down + weight_[2] * run_stride_;
      break;
    case Source::kCopiedWindows:
      run_stride_ = weight_[3] * channels_;
      across = product_.terms();
      down = out_[2] * across;
      scratch_floats_ = lines * down;
      break;
  }
  a_places_.reserve(lines * out_[2]);
  for (int64_t y = 0; y < lines; ++y) {
    for (int64_t x = 0; x < out_[2]; ++x) a_places_.push_back(y * down + x * across);
  }
}

DirectConv::Source DirectConv::ChooseSource() const {
  const bool is_undilated = op_.dilation == op::Conv().dilation;
  const bool has_runs = weight_[3] == 1 || (bundles() == 1 && is_undilated);
  if (op_.pad == op::Conv().pad && has_runs) return Source::kImage;
  // The padded lines are then no larger than the windows.
  return is_undilated && op_.stride[0] <= weight_[2] && op_.stride[1] <= weight_[3]
             ? Source::kPaddedLines
             : Source::kCopiedWindows;
}

Packing DirectConv::packing() const {
  const auto pack = [product = product_, weight = weight_, bundles = bundles(), bundle = bundle_](
                        const float* plain, std::byte* packed) -> absl::Status {
    const int64_t window = weight[2] * weight[3];
    const int64_t outputs = product.columns() / bundle;
    const int64_t floats = product.columns() * product.terms();
    LAYERTAP_ASSIGN_OR_RETURN(const Buffer buffer, AllocateHost(floats * 4));
    auto* filters = reinterpret_cast<float*>(buffer.get());
    std::fill_n(filters, floats, 0.0F);
    for (int64_t i = 0; i < bundles; ++i) {
      for (int64_t n = 0; n < product.columns(); ++n) {
        // In the order [ky, kx, channel].
        float* to = filters + n * product.terms() + n / outputs * weight[1];
        for (int64_t c = 0; c < weight[1]; ++c) {
          for (int64_t k = 0; k < window; ++k) to[k * bundle * weight[1] + c] = *plain++;
        }
      }
      product.Pack(filters, reinterpret_cast<float*>(packed) + i * product.floats());
    }
    return absl::OkStatus();
  };
  return {absl::StrCat("groups/", op_.groups, "/", product_.name()),
          bundles() * product_.floats() * 4, pack};
}

DirectProduct::Operands DirectConv::Read(const KernelArgs& args, int64_t image, int64_t bundle,
                                         int64_t first_line, int64_t lines, float* scratch) const {
  const float* from = In(args, 0) + image * in_[1] * in_[2] * in_[3] + bundle * channels_;
  if (source_ == Source::kPaddedLines) PadLines(from, first_line, lines, scratch);
  if (source_ == Source::kCopiedWindows) CopyWindows(from, first_line, lines, scratch);
  // The lines that come next. Each bundle fetches its share of them.
  const int64_t line_floats = in_[2] * in_[3];
  const int64_t next =
      image * in_[1] +
      std::clamp<int64_t>((first_line + lines - 1) * op_.stride[0] + weight_[2] - op_.pad[0], 0,
                          in_[1]);
  const int64_t share =
      std::min(lines * op_.stride[0], in_[0] * in_[1] - next) * line_floats / bundles();
  const float* bias = Bias(op_.epilogue, args);
  return {.a = source_ == Source::kImage ? from + first_line * op_.stride[0] * in_[2] * in_[3]
                                         : scratch,
          .a_places = a_places_.data(),
          .run_stride = run_stride_,
          .rows = lines * out_[2],
          .packed = In(args, 1) + bundle * product_.floats(),
          .bias = bias != nullptr ? bias + bundle * product_.columns() : nullptr,
          .activation = op_.epilogue.activation,
          .ahead = std::span(In(args, 0) + next * line_floats + bundle * share, share)};
}

void DirectConv::PadLines(const float* image, int64_t first_line, int64_t lines, float* to) const {
  const int64_t width = run_stride_ / channels_;
  const int64_t left = std::min(op_.pad[1], width);
  const int64_t inside = std::min(in_[2], width - left);
  const int64_t top = first_line * op_.stride[0] - op_.pad[0];
  const int64_t end = top + (lines - 1) * op_.stride[0] + weight_[2];
  for (int64_t y = top; y < end; ++y, to += run_stride_) {
    if (y < 0 || y >= in_[1]) {
      std::fill_n(to, run_stride_, 0.0F);
      continue;
    }
    const float* from = image + y * in_[2] * in_[3];
    std::fill_n(to, left * channels_, 0.0F);
    if (channels_ == in_[3]) {
      std::copy_n(from, inside * channels_, to + left * channels_);
    } else {
      simd_->copy_rows({AsWords(from), in_[3]}, inside, channels_, AsWords(to + left * channels_),
                       channels_);
    }
    std::fill(to + (left + inside) * channels_, to + run_stride_, 0.0F);
  }
}

void DirectConv::CopyWindows(const float* image, int64_t first_line, int64_t lines,
                             float* to) const {
  const int64_t terms = product_.terms();
  std::fill_n(to, lines * out_[2] * terms, 0.0F);
  for (int64_t i = 0; i < lines * weight_[2]; ++i) {
    const int64_t line = i / weight_[2];
    const int64_t ky = i % weight_[2];
    const int64_t y = (first_line + line) * op_.stride[0] - op_.pad[0] + ky * op_.dilation[0];
    if (y < 0 || y >= in_[1]) continue;
    for (int64_t kx = 0; kx < weight_[3]; ++kx) {
      // The windows in which this pixel is inside the image.
      const int64_t x = kx * op_.dilation[1] - op_.pad[1];
      const int64_t first = CeilDiv(std::max<int64_t>(-x, 0), op_.stride[1]);
      const int64_t end =
          std::min(CeilDiv(std::max<int64_t>(in_[2] - x, 0), op_.stride[1]), out_[2]);
      if (end <= first) continue;
      const float* from = image + (y * in_[2] + first * op_.stride[1] + x) * in_[3];
      simd_->copy_rows(
          {AsWords(from), op_.stride[1] * in_[3]}, end - first, channels_,
          AsWords(to + (line * out_[2] + first) * terms + ky * run_stride_ + kx * channels_),
          terms);
    }
  }
}

CpuKernel MakeDirect(const KernelSpec& spec, Context context) {
  CpuKernel kernel = IsPointwise(spec) ? MakePointwise(spec, context) : MakeWindowed(spec, context);
  kernel.may_overwrite_last = EpilogueOf(spec).residual;
  return kernel;
}

}  // namespace layertap::cpu
