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
#include "layertap/kernels/cpu/simd/simd.h"

namespace layertap::cpu {

inline const float* In(const KernelArgs& args, size_t operand) {
  return reinterpret_cast<const float*>(args.operands[operand]);
}
inline float* Out(const KernelArgs& args) { return reinterpret_cast<float*>(args.result); }
inline Word* Scratch(const KernelArgs& args) { return reinterpret_cast<Word*>(args.scratch); }
inline const Word* PackedWeight(const KernelArgs& args) {
  return reinterpret_cast<const Word*>(args.operands[1]);
}
// Null if the epilogue has none.
inline const float* Bias(const op::Epilogue& epilogue, const KernelArgs& args) {
  return epilogue.HasBias(args.operands.size()) ? In(args, 2) : nullptr;
}
inline const float* Residual(const op::Epilogue& epilogue, const KernelArgs& args) {
  return epilogue.residual ? In(args, args.operands.size() - 1) : nullptr;
}

struct Int8Loops;

// The instruction set, the threads and the precision of a kernel.
struct Context {
  // The most threads in one op, and so the number of private scratch areas.
  int max_threads() const { return std::min(pool.cores(), 16); }
  // The threads worth using now for about this many elements of simple work.
  int FreeThreads(int64_t work) const {
    // Less than this takes about as long as handing it over.
    constexpr int64_t kWorthAThread = 1 << 15;
    return static_cast<int>(
        std::min<int64_t>({1 + pool.FreeCores(), max_threads(), CeilDiv(work + 1, kWorthAThread)}));
  }

  void ForEach(int64_t tasks, absl::FunctionRef<void(int64_t task, int thread)> body) const {
    pool.ParallelFor(tasks, max_threads(), body);
  }
  // Covers [0, items) with ranges. `item_work` is as for FreeThreads.
  void ForRanges(int64_t items, int64_t item_work,
                 absl::FunctionRef<void(int64_t begin, int64_t end)> body) const {
    const int64_t parts = std::min<int64_t>(items, FreeThreads(items * item_work));
    ForEach(parts,
            [&](int64_t part, int) { body(items * part / parts, items * (part + 1) / parts); });
  }

  const Simd& simd;
  ThreadPool& pool;
  Precision precision;
  // Only in int8. `precision` is then f32, which the products that do not suit bytes follow.
  const Int8Loops* int8 = nullptr;
};

struct CpuKernel {
  std::function<absl::Status(const KernelArgs&)> run;
  int64_t scratch_words = 0;
  // For the second operand. `run` always gets it packed.
  std::optional<Packing> weight_packing;
  // As Kernel::may_overwrite_last.
  bool may_overwrite_last = false;
  // Whether `run` gets the first operand, a constant, as with Packing::as_tensor.
  bool table_as_tensor = false;
};

// For work that cannot fail.
template <typename Body>
CpuKernel KernelOf(Body body, int64_t scratch_words = 0) {
  return {[body = std::move(body)](const KernelArgs& args) {
            body(args);
            return absl::OkStatus();
          },
          scratch_words};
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
// indexing.cc
CpuKernel Make(const op::Gather& op, const KernelSpec& spec, Context context);
CpuKernel Make(const op::TakeAlongAxis& op, const KernelSpec& spec, Context context);
CpuKernel Make(const op::ArgSort& op, const KernelSpec& spec, Context context);
// products.cc
CpuKernel Make(const op::Linear& op, const KernelSpec& spec, Context context);
CpuKernel Make(const op::MatMul& op, const KernelSpec& spec, Context context);
// attention.cc
CpuKernel Make(const op::Attention& op, const KernelSpec& spec, Context context);
// conv/conv.cc
absl::StatusOr<CpuKernel> Make(const op::Conv& op, const KernelSpec& spec, Context context);
// reductions.cc
CpuKernel Make(const op::Pool& op, const KernelSpec& spec, Context context);
CpuKernel Make(const op::Resize& op, const KernelSpec& spec, Context context);
CpuKernel Make(const op::LayerNorm& op, const KernelSpec& spec, Context context);
CpuKernel Make(const op::Softmax& op, const KernelSpec& spec, Context context);
CpuKernel Make(const op::Reduce& op, const KernelSpec& spec, Context context);

}  // namespace layertap::cpu

#endif  // LAYERTAP_KERNELS_CPU_KERNEL_H_
