#include "layertap/kernels/cpu/chains.h"

#include "layertap/kernels/cpu/conv/depthwise.h"
#include "layertap/kernels/cpu/conv/direct.h"
#include "layertap/kernels/cpu/gemm/strassen.h"
#include "layertap/kernels/cpu/method.h"

namespace layertap::cpu {
namespace {

// The first links of a chain, and how to make their kernel.
struct Match {
  int links = 1;
  std::function<absl::StatusOr<ChainKernel>()> make;
};

// Reads a chain from its start.
class Links {
 public:
  explicit Links(Chain chain) : chain_(chain) {}

  int taken() const { return taken_; }

  // The next link, if it passes the test and nothing else reads what it is passed. Otherwise null.
  template <typename Test>
  const KernelSpec* Take(Test test, bool after_kept = false) {
    if (taken_ == std::ssize(chain_) || (taken_ > 0 && chain_[taken_ - 1].kept && !after_kept)) {
      return nullptr;
    }
    return test(chain_[taken_]) ? &chain_[taken_++] : nullptr;
  }

 private:
  Chain chain_;
  int taken_ = 0;
};

template <typename Op>
bool Is(const KernelSpec& spec) {
  return std::holds_alternative<Op>(spec.op);
}

bool IsBinary(const KernelSpec& spec, BinaryKind kind) {
  return Is<op::Binary>(spec) && std::get<op::Binary>(spec.op).kind == kind;
}

// Whether it is a Conv or a Linear with constant weights, for which this algorithm is chosen.
bool Uses(Algorithm algorithm, const KernelSpec& spec, const Context& context) {
  return (Is<op::Conv>(spec) || Is<op::Linear>(spec)) && spec.operands[1].constant &&
         ChooseMethod(spec, context).algorithm == algorithm;
}

bool IsDirectPointwise(const KernelSpec& spec, const Context& context) {
  return Uses(Algorithm::kDirect, spec, context) && IsPointwise(spec);
}

bool IsWidePointwiseInF32(const KernelSpec& spec, const Context& context) {
  return context.precision == Precision::kF32 && IsPointwise(spec) &&
         (Uses(Algorithm::kGemm, spec, context) || Uses(Algorithm::kStrassen, spec, context));
}

bool EndsInTile(const KernelSpec& spec) {
  return !EpilogueOf(spec).residual && FitsInTile(EpilogueOf(spec).activation);
}

// [expansion] → depthwise convolution → [mean or projection]
Match MatchDepthwiseBlock(Chain chain, const Context& context) {
  Links links(chain);
  DepthwiseBlock block;
  block.expansion = links.Take([&](const KernelSpec& spec) {
    if (!Is<op::Conv>(spec) || std::get<op::Conv>(spec.op).groups > 1) return false;
    const Shape& weight = spec.operands[1].shape;
    return (Uses(Algorithm::kDirect, spec, context) || IsWidePointwiseInF32(spec, context)) &&
           EndsInTile(spec) && ElementCount(weight) / weight[0] <= DirectProduct::kPassTerms;
  });
  block.depthwise = links.Take([&](const KernelSpec& spec) {
    return Uses(Algorithm::kDepthwise, spec, context) && EndsInTile(spec);
  });
  if (block.depthwise == nullptr) return {};
  const auto is_mean = [](const KernelSpec& spec) {
    const auto* reduce = std::get_if<op::Reduce>(&spec.op);
    return reduce != nullptr && reduce->kind == op::Reduce::Kind::kMean &&
           reduce->first_axis == 1 && reduce->last_axis == 2;
  };
  block.mean = block.depthwise->kept && links.Take(is_mean, /*after_kept=*/true) != nullptr;
  // A map of few bands stays in the cache anyway, and threads can then share its channels.
  if (!block.mean && DepthwiseBands(*block.depthwise) >= 4) {
    block.projection =
        links.Take([&](const KernelSpec& spec) { return IsDirectPointwise(spec, context); });
  }
  return {links.taken(), [=] { return MakeDepthwiseBlock(block, context); }};
}

// A direct layer multiplies its weights by the gate, once for each block of an image's pixels.
ChainKernel GateWeights(const KernelSpec& spec, int gate, Context context) {
  const PointwiseLayer layer(spec, context.simd);
  const int64_t images = spec.result.shape[0];
  const int64_t pixels = spec.result.shape[1] * spec.result.shape[2];
  const auto run = [=](std::span<const KernelArgs> links) {
    const int64_t threads = context.FreeThreads(layer.Work(images * pixels));
    const int64_t part = RoundUp(CeilDiv(pixels, CeilDiv(threads, images)), kDirectRowUnit);
    const int64_t parts = CeilDiv(pixels, part);
    context.ForEach(images * parts, [&](int64_t task, int thread) {
      const int64_t image = task / parts;
      const int64_t into = task % parts * part;
      const int64_t first = image * pixels + into;
      layer.Run(links[1], first, std::min(part, pixels - into),
                In(links[0], 1 - gate) + first * layer.terms(),
                Out(links[1]) + first * layer.columns(), In(links[0], gate) + image * layer.terms(),
                AsFloats(Scratch(links[1])) + thread * DirectProduct::kGateFloats);
    });
  };
  return {run,
          context.max_threads() * DirectProduct::kGateFloats,
          {std::nullopt, layer.packing()},
          EpilogueOf(spec).residual};
}

// A wide layer copies its rows anyway, and multiplies them on the way.
absl::StatusOr<ChainKernel> GateRows(const KernelSpec& spec, int gate, Context context) {
  const auto& op = std::get<op::Conv>(spec.op);
  LAYERTAP_ASSIGN_OR_RETURN(const CpuKernel plain, Make(op, spec, context));
  const Shape& weight = spec.operands[1].shape;
  const GemmLayout layout(context.simd, ChooseMethod(spec, context).format, weight[1], weight[0]);
  const int64_t images = spec.result.shape[0];
  const int64_t pixels = spec.result.shape[1] * spec.result.shape[2];
  std::optional<StrassenLayer> strassen;
  if (Uses(Algorithm::kStrassen, spec, context)) strassen.emplace(spec, op.epilogue, context);
  const auto run = [=, scale = BestTiles().scale_columns](std::span<const KernelArgs> links) {
    const int64_t depth = layout.depth();
    const auto read = [&](int64_t row, int64_t rows, int64_t k, int64_t count, Word* to) {
      const int64_t stride = BlockStride(count);
      for (int64_t done = 0; done < rows;) {
        const int64_t image = (row + done) / pixels;
        const int64_t some = std::min(rows - done, (image + 1) * pixels - row - done);
        scale(In(links[0], 1 - gate) + (row + done) * depth + k, depth,
              In(links[0], gate) + image * depth + k, nullptr, some, count,
              AsFloats(to) + done * stride, stride);
        done += some;
      }
      return Block{to, stride};
    };
    if (strassen) return strassen->Run(links[1], read);
    LayerGemm(op.epilogue, links[1], layout, images * pixels).Run(context, read, Scratch(links[1]));
  };
  return ChainKernel{
      run, plain.scratch_words, {std::nullopt, plain.weight_packing}, plain.may_overwrite_last};
}

// A map times a factor for each image and channel → 1×1 convolution
Match MatchGate(Chain chain, const Context& context) {
  if (!IsBinary(chain[0], BinaryKind::kMul) || chain[0].kept || !Is<op::Conv>(chain[1])) return {};
  const ArraySpec& map = chain[0].result;
  // With one row, the shapes would not tell an operand of each row from one that all share.
  const auto has = [&](int operand, const Shape& shape) {
    const ArraySpec& array = chain[0].operands[operand];
    return array.shape == shape && array.row_stride != 0;
  };
  const int gate = has(0, map.shape) ? 1 : 0;
  if (!has(1 - gate, map.shape) || !has(gate, {map.shape[0], 1, 1, map.shape[3]})) return {};
  // Multiplying the weights pays only if many pixels share them.
  if (IsDirectPointwise(chain[1], context) && map.shape[1] * map.shape[2] >= 32) {
    return {2, [=] { return GateWeights(chain[1], gate, context); }};
  }
  if (!IsWidePointwiseInF32(chain[1], context)) return {};
  return {2, [=] { return GateRows(chain[1], gate, context); }};
}

// Ops on each row of channels, in order. The two layers come together, as do the last two.
struct RowOps {
  const KernelSpec* norm = nullptr;
  const KernelSpec* widen = nullptr;
  const KernelSpec* narrow = nullptr;
  const KernelSpec* scale = nullptr;
  const KernelSpec* add = nullptr;
};

// Takes a block of rows through the ops. Each gives the bytes that its own kernel would.
ChainKernel MakeRowOps(const RowOps& ops, const KernelSpec& last, Context context) {
  const int64_t columns = last.result.shape.back();
  const int64_t rows = ElementCount(last.result.shape) / columns;
  ChainKernel kernel;
  std::optional<PointwiseLayer> widen;
  std::optional<PointwiseLayer> narrow;
  std::optional<float> epsilon;
  if (ops.norm != nullptr) {
    epsilon = std::get<op::LayerNorm>(ops.norm->op).epsilon;
    kernel.weight_packings.emplace_back();
  }
  if (ops.widen != nullptr) {
    kernel.weight_packings.emplace_back(widen.emplace(*ops.widen, context.simd).packing());
    kernel.weight_packings.emplace_back(narrow.emplace(*ops.narrow, context.simd).packing());
  }
  const bool adds = ops.add != nullptr;
  // So many rows that the hidden ones stay in the L2 cache.
  const int64_t block =
      kDirectRowUnit * std::clamp<int64_t>(2048 / (widen ? widen->columns() : columns), 4, 11);
  // The hidden rows come first, and then those before or after them.
  const int64_t hidden_floats = widen ? Aligned(block * widen->columns()) : 0;
  const int64_t own_floats =
      widen ? hidden_floats + Aligned(block * std::max(widen->terms(), columns)) : 0;
  const auto run_block = [=, scale = BestTiles().scale_columns](std::span<const KernelArgs> links,
                                                                int64_t first, int64_t count,
                                                                float* hidden) {
    float* const spare = hidden + hidden_floats;
    float* const out = Out(links.back()) + first * columns;
    const int64_t width = widen ? widen->terms() : columns;
    const float* x = In(links[0], 0) + first * width;
    if (epsilon) {
      context.simd.layer_norm(x, In(links[0], 1), In(links[0], 2), *epsilon, spare, width, count);
      x = spare;
      links = links.subspan(1);
    }
    if (widen) {
      widen->Run(links[0], first, count, x, hidden);
      narrow->Run(links[1], first, count, hidden, adds ? spare : out);
      x = spare;
      links = links.subspan(2);
    }
    if (!adds) return;
    scale(x, columns, In(links[0], 1), In(links[1], 1) + first * columns, count, columns, out,
          columns);
  };
  const int64_t blocks = CeilDiv(rows, block);
  const int64_t work = widen ? widen->Work(rows) + narrow->Work(rows) : rows * columns;
  kernel.run = [=](std::span<const KernelArgs> links) {
    const int64_t parts = std::min<int64_t>(blocks, context.FreeThreads(work));
    context.ForEach(parts, [&](int64_t part, int thread) {
      const int64_t end = rows * (part + 1) / parts;
      for (int64_t first = rows * part / parts; first < end; first += block) {
        run_block(links, first, std::min(block, end - first),
                  AsFloats(Scratch(links[0])) + thread * own_floats);
      }
    });
  };
  kernel.scratch_words = context.max_threads() * own_floats;
  kernel.may_overwrite_last = adds || EpilogueOf(last).residual;
  return kernel;
}

// [[layer norm] → wider layer → narrower layer] → [product with a vector → sum]
Match MatchRowOps(Chain chain, const Context& context) {
  Links links(chain);
  RowOps ops;
  ops.norm = links.Take(Is<op::LayerNorm>);
  ops.widen = links.Take([&](const KernelSpec& spec) {
    return IsDirectPointwise(spec, context) &&
           spec.operands[1].shape[0] > spec.operands[1].shape[1];
  });
  if (ops.widen != nullptr) {
    ops.narrow = links.Take([&](const KernelSpec& spec) {
      return IsDirectPointwise(spec, context) &&
             spec.operands[1].shape[0] < spec.operands[1].shape[1];
    });
  }
  if (links.taken() > 0 && ops.narrow == nullptr) return {};
  const int layers = links.taken();
  ops.scale = links.Take([](const KernelSpec& spec) {
    if (!IsBinary(spec, BinaryKind::kMul) || spec.result.shape.empty()) return false;
    const Shape& factors = spec.operands[1].shape;
    return spec.operands[0].shape == spec.result.shape && spec.operands[1].constant &&
           !factors.empty() && factors.back() == spec.result.shape.back() &&
           ElementCount(factors) == factors.back();
  });
  if (ops.scale != nullptr) {
    ops.add = links.Take([](const KernelSpec& spec) {
      return IsBinary(spec, BinaryKind::kAdd) && spec.operands[0].shape == spec.operands[1].shape;
    });
  }
  const int count = ops.add != nullptr ? links.taken() : layers;
  if (count < 2) return {};
  return {count, [=] { return MakeRowOps(ops, chain[count - 1], context); }};
}

Match MatchChain(Chain chain, const Context& context) {
  if (chain.size() < 2) return {};
  for (const auto match : {MatchDepthwiseBlock, MatchGate, MatchRowOps}) {
    if (Match found = match(chain, context); found.links > 1) return found;
  }
  return {};
}

class FusedKernel final : public Kernel {
 public:
  FusedKernel(ChainKernel kernel, Chain chain) : kernel_(std::move(kernel)), args_(chain.size()) {
    kernel_.weight_packings.resize(chain.size());
    for (size_t i = 0; i < chain.size(); ++i) {
      links_.push_back({packings_.size(), chain[i].operands.size(), chain[i].kept});
      packings_.resize(packings_.size() + links_[i].operands);
      if (kernel_.weight_packings[i]) packings_[links_[i].first + 1] = kernel_.weight_packings[i];
    }
  }

  std::optional<Packing> packing(int operand) const override { return packings_[operand]; }
  int64_t scratch_bytes() const override {
    return RoundUp(kernel_.scratch_words * 4, kDeviceAlignment);
  }
  bool may_overwrite_last() const override { return kernel_.may_overwrite_last; }
  absl::Status Launch(Stream&, const KernelArgs& args) override {
    for (size_t i = 0; i < links_.size(); ++i) {
      args_[i] = {args.operands.subspan(links_[i].first, links_[i].operands),
                  links_[i].kept ? args.kept : nullptr, args.scratch};
    }
    args_.back().result = args.result;
    kernel_.run(args_);
    return absl::OkStatus();
  }

 private:
  struct Link {
    // Among the operands of the chain.
    size_t first;
    size_t operands;
    bool kept;
  };

  ChainKernel kernel_;
  std::vector<Link> links_;
  std::vector<std::optional<Packing>> packings_;
  std::vector<KernelArgs> args_;
};

}  // namespace

int LinksToFuse(Chain chain, const Context& context) { return MatchChain(chain, context).links; }

absl::StatusOr<std::unique_ptr<Kernel>> CompileChain(Chain chain, const Context& context) {
  const Match match = MatchChain(chain, context);
  if (!match.make || match.links != std::ssize(chain)) return Internal("a chain has no kernel");
  LAYERTAP_ASSIGN_OR_RETURN(ChainKernel kernel, match.make());
  return std::make_unique<FusedKernel>(std::move(kernel), chain);
}

}  // namespace layertap::cpu
