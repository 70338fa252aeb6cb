// What the CPU's kernels share, and the function that makes each.
#ifndef LAYERTAP_KERNELS_CPU_KERNEL_H_
#define LAYERTAP_KERNELS_CPU_KERNEL_H_

#include <algorithm>
#include <cstdint>
#include <functional>
#include <optional>

#include "absl/functional/function_ref.h"
#include "layertap/core/errors.h"
#include "layertap/core/thread_pool.h"
#include "layertap/kernels/backend.h"
#include "layertap/kernels/cpu/simd.h"

namespace layertap::cpu {

constexpr int64_t CeilDiv(int64_t a, int64_t b) { return (a + b - 1) / b; }

inline const float* In(const KernelArgs& args, size_t operand) {
  return reinterpret_cast<const float*>(args.operands[operand]);
}
inline float* Out(const KernelArgs& args) { return reinterpret_cast<float*>(args.result); }
inline float* Scratch(const KernelArgs& args) { return reinterpret_cast<float*>(args.scratch); }
// Null if the epilogue has none.
inline const float* Bias(const op::Epilogue& epilogue, const KernelArgs& args) {
  return epilogue.HasBias(args.operands.size()) ? In(args, 2) : nullptr;
}
inline const float* Residual(const op::Epilogue& epilogue, const KernelArgs& args) {
  return epilogue.residual ? In(args, args.operands.size() - 1) : nullptr;
}

static_assert(static_cast<int>(UnaryKind::kFloor) == static_cast<int>(op::Unary::Kind::kFloor));
static_assert(static_cast<int>(BinaryKind::kMask) == static_cast<int>(op::Binary::Kind::kMask));
inline UnaryKind ToSimd(op::Unary::Kind kind) { return static_cast<UnaryKind>(kind); }
inline BinaryKind ToSimd(op::Binary::Kind kind) { return static_cast<BinaryKind>(kind); }

class GemmFormat;

// How a matrix product is computed. simd_paired-inl.h and simd_int16-inl.h explain theirs.
enum class Method { kPlain, kPaired, kBF16, kInt16 };

// Whether its operands are words of two 16-bit numbers.
constexpr bool IsInWords(Method method) {
  return method == Method::kBF16 || method == Method::kInt16;
}

// A kernel's instruction set and threads.
struct Context {
  // The most threads in one op, and so the number of private scratch areas.
  int max_threads() const { return std::min(pool.cores(), 16); }
  // The threads worth using now for about this many elements of simple work.
  int FreeThreads(int64_t work) const;

  void ForEach(int64_t tasks, absl::FunctionRef<void(int64_t task, int thread)> body) const {
    pool.ParallelFor(tasks, max_threads(), body);
  }
  // Covers [0, items) with ranges. `item_work` is as for FreeThreads.
  void ForRanges(int64_t items, int64_t item_work,
                 absl::FunctionRef<void(int64_t begin, int64_t end)> body) const;

  const Simd& simd;
  ThreadPool& pool;
  // For the products with weights that are large enough.
  Method method = Method::kPlain;
};

struct CpuKernel {
  std::function<absl::Status(const KernelArgs&)> run;
  int64_t scratch_floats = 0;
  // For the second operand. `run` always gets it packed.
  std::optional<Packing> weight_packing;
  // As Kernel::may_overwrite_last.
  bool may_overwrite_last = false;
};

// For work that cannot fail.
template <typename Body>
CpuKernel KernelOf(Body body, int64_t scratch_floats = 0) {
  return {[body = std::move(body)](const KernelArgs& args) {
            body(args);
            return absl::OkStatus();
          },
          scratch_floats};
}

// elementwise.cc
CpuKernel Make(const op::Cast& op, const KernelSpec& spec, Context context);
CpuKernel Make(const op::Lookup& op, const KernelSpec& spec, Context context);
CpuKernel Make(const op::Unary& op, const KernelSpec& spec, Context context);
CpuKernel Make(const op::Binary& op, const KernelSpec& spec, Context context);
CpuKernel Make(const op::Transpose& op, const KernelSpec& spec, Context context);
CpuKernel Make(const op::Slice& op, const KernelSpec& spec, Context context);
CpuKernel Make(const op::Concat& op, const KernelSpec& spec, Context context);
CpuKernel Make(const op::Broadcast& op, const KernelSpec& spec, Context context);
// gather.cc
CpuKernel Make(const op::Gather& op, const KernelSpec& spec, Context context);
// products.cc
CpuKernel Make(const op::Linear& op, const KernelSpec& spec, Context context);
CpuKernel Make(const op::MatMul& op, const KernelSpec& spec, Context context);
CpuKernel Make(const op::Attention& op, const KernelSpec& spec, Context context);
// conv.cc
absl::StatusOr<CpuKernel> Make(const op::Conv& op, const KernelSpec& spec, Context context);
// conv_compact.cc, only for MakeWinogradConv, which finishes it
CpuKernel MakeCompactWinogradConv(const op::Conv& op, const KernelSpec& spec, Context context);
// conv_onednn.cc
absl::StatusOr<CpuKernel> MakeOneDnnConv(const op::Conv& op, const KernelSpec& spec,
                                         Context context);
// conv_strips.cc
bool SuitsStrips(const op::Conv& op, const KernelSpec& spec);
CpuKernel MakeStripConv(const op::Conv& op, const KernelSpec& spec, const GemmFormat& format,
                        Context context);
// conv_windows.cc
CpuKernel MakeWindowConv(const op::Conv& op, const KernelSpec& spec, const GemmFormat& format,
                         Context context);
bool SuitsWords(const op::Conv& op, const Shape& weight, const GemmFormat& format);
CpuKernel MakeWordConv(const op::Conv& op, const KernelSpec& spec, const GemmFormat& format,
                       Context context);
// conv_winograd.cc
bool SuitsWinograd(const op::Conv& op, const KernelSpec& spec);
CpuKernel MakeWinogradConv(const op::Conv& op, const KernelSpec& spec, Context context);
// reductions.cc
CpuKernel Make(const op::Pool& op, const KernelSpec& spec, Context context);
CpuKernel Make(const op::Resize& op, const KernelSpec& spec, Context context);
CpuKernel Make(const op::LayerNorm& op, const KernelSpec& spec, Context context);
CpuKernel Make(const op::Softmax& op, const KernelSpec& spec, Context context);
CpuKernel Make(const op::Reduce& op, const KernelSpec& spec, Context context);

}  // namespace layertap::cpu

#endif  // LAYERTAP_KERNELS_CPU_KERNEL_H_
