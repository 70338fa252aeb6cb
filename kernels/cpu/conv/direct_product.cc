#include "layertap/kernels/cpu/conv/direct.h"

namespace layertap::cpu {
namespace {

// Weights up to this size stay in the L2 cache, so prefetching the rows helps more.
constexpr int64_t kCachedFloats = 1 << 15;

}  // namespace

std::vector<int64_t> EvenPlaces(int64_t count, int64_t stride) {
  std::vector<int64_t> places(count);
  for (int64_t i = 0; i < count; ++i) places[i] = i * stride;
  return places;
}

bool IsPointwise(const KernelSpec& spec) {
  const auto* conv = std::get_if<op::Conv>(&spec.op);
  if (conv == nullptr) return std::holds_alternative<op::Linear>(spec.op);
  const Shape& weight = spec.operands[1].shape;
  return weight[2] * weight[3] == 1 && conv->groups == 1 && conv->stride == op::Conv().stride &&
         conv->pad == op::Conv().pad;
}

const op::Epilogue& EpilogueOf(const KernelSpec& spec) {
  const auto* conv = std::get_if<op::Conv>(&spec.op);
  return conv != nullptr ? conv->epilogue : std::get<op::Linear>(spec.op).epilogue;
}

DirectProduct::DirectProduct(int64_t runs, int64_t run, int64_t columns)
    : tiles_(&BestTiles()), runs_(runs), run_(run), columns_(columns) {
  const int64_t runs_at_once = std::max<int64_t>(1, kPassTerms / run);
  const int64_t part = RoundUp(CeilDiv(run, CeilDiv(run, kPassTerms)), 16);
  for (int64_t first = 0; first < runs; first += runs_at_once) {
    for (int64_t k = 0; k < run; k += part) {
      passes_.push_back({first, std::min(runs_at_once, runs - first), k, std::min(part, run - k)});
    }
  }
  for (int64_t first = 0; first < columns; first += panels_.back().columns) {
    // A panel of one vector is slow, so four become two and two.
    const int64_t left = CeilDiv(columns - first, tiles_->lanes);
    const int64_t vectors = left == 4 ? 2 : kMaxDirectVectors;
    panels_.push_back({first, std::min(vectors * tiles_->lanes, columns - first)});
  }
}

std::string DirectProduct::name() const {
  return absl::StrCat("direct/", tiles_->lanes, "/", runs_);
}

int64_t DirectProduct::Place(const Pass& pass, Panel panel) const {
  return FirstTerm(pass) * RoundUp(columns_, tiles_->lanes) + pass.runs * pass.run * panel.first;
}

void DirectProduct::Pack(const float* plain, float* packed) const {
  for (const Pass& pass : passes_) {
    for (const Panel panel : panels_) {
      const float* from = plain + panel.first * terms() + FirstTerm(pass);
      const int64_t width = RoundUp(panel.columns, tiles_->lanes);
      for (int64_t k = 0; k < pass.runs * pass.run; ++k) {
        for (int64_t n = 0; n < width; ++n)
          *packed++ = n < panel.columns ? from[n * terms() + k] : 0;
      }
    }
  }
}

void DirectProduct::RunPass(const Operands& operands, const Pass& pass, Panel panel,
                            int64_t c_start, int64_t vector_stride) const {
  const int64_t terms = pass.runs * pass.run;
  const int64_t width = RoundUp(panel.columns, tiles_->lanes);
  const int64_t start = Place(pass, panel);
  const int64_t size = terms * width;
  const float* b = operands.packed + start;
  std::span<const float> ahead(b + size, std::min(size, floats() - start - size));
  if (floats() <= kCachedFloats) {
    const int64_t all = std::ssize(operands.ahead);
    ahead = operands.ahead.subspan(all * start / floats(), all * size / floats());
  }
  if (operands.gate != nullptr) {
    tiles_->scale_panel(b, operands.gate + FirstTerm(pass), terms, width / tiles_->lanes,
                        operands.scratch);
    b = operands.scratch;
  }
  // The residual comes first, so that the result may take its place.
  const bool first = &pass == &passes_.front();
  const float* addend = first ? operands.residual : operands.c;
  tiles_->direct({.a = operands.a + pass.first_run * operands.run_stride + pass.first_term,
                  .a_places = operands.a_places,
                  .runs = pass.runs,
                  .run = pass.run,
                  .run_stride = operands.run_stride,
                  .b = b,
                  .c = operands.c + c_start,
                  .c_places = operands.c_places,
                  .vector_stride = vector_stride,
                  .rows = operands.rows,
                  .columns = panel.columns,
                  .bias = first && operands.bias != nullptr ? operands.bias + panel.first : nullptr,
                  .addend = addend != nullptr ? addend + c_start : nullptr,
                  .activation = &pass == &passes_.back() ? operands.activation : std::nullopt,
                  .ahead = ahead,
                  .ahead_columns = operands.ahead_columns});
}

void DirectProduct::Run(const Operands& operands) const {
  for (const Pass& pass : passes_) {
    for (const Panel panel : panels_) RunPass(operands, pass, panel, panel.first, tiles_->lanes);
  }
}

void DirectProduct::RunPanel(const Operands& operands, Panel panel, int64_t vector_stride) const {
  for (const Pass& pass : passes_) RunPass(operands, pass, panel, 0, vector_stride);
}

PointwiseLayer::PointwiseLayer(const KernelSpec& spec, const Simd& simd)
    : simd_(&simd),
      epilogue_(EpilogueOf(spec)),
      product_(1, spec.operands[1].shape[1], spec.operands[1].shape[0]),
      a_places_(EvenPlaces(kBlockRows, terms())),
      c_places_(EvenPlaces(kBlockRows, columns())) {}

Packing PointwiseLayer::packing() const {
  return {product_.name(), product_.floats() * 4,
          [product = product_](const float* plain, std::byte* packed) {
            product.Pack(plain, reinterpret_cast<float*>(packed));
            return absl::OkStatus();
          }};
}

void PointwiseLayer::Run(const KernelArgs& args, int64_t first, int64_t rows, const float* a,
                         float* c, const float* gate, float* scratch) const {
  const int64_t block = RoundUp(CeilDiv(rows, CeilDiv(rows, kBlockRows)), kDirectRowUnit);
  const float* residual = Residual(epilogue_, args);
  // A block is one run of floats, over which the longer functions are a little faster.
  const bool fits = FitsInTile(epilogue_.activation) && !IsSmooth(epilogue_.activation);
  for (int64_t row = 0; row < rows; row += block) {
    const int64_t count = std::min(block, rows - row);
    const float* next = a + (row + count) * terms();
    float* to = c + row * columns();
    product_.Run({.a = a + row * terms(),
                  .a_places = a_places_.data(),
                  .rows = count,
                  .packed = In(args, 1),
                  .c = to,
                  .c_places = c_places_.data(),
                  .bias = Bias(epilogue_, args),
                  .residual = residual != nullptr ? residual + (first + row) * columns() : nullptr,
                  .activation = fits ? epilogue_.activation : std::nullopt,
                  .gate = gate,
                  .scratch = scratch,
                  .ahead = {next, next + std::min(block, rows - row - count) * terms()}});
    if (!fits) simd_->unary(*epilogue_.activation, to, to, count * columns(), 1, count * columns());
  }
}

}  // namespace layertap::cpu
