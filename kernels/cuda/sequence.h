#ifndef LAYERTAP_KERNELS_CUDA_SEQUENCE_H_
#define LAYERTAP_KERNELS_CUDA_SEQUENCE_H_

#include <array>
#include <functional>
#include <map>
#include <memory>
#include <set>
#include <vector>

#include "layertap/kernels/cuda/context.h"
#include "layertap/kernels/cuda/device/launchers.h"

namespace layertap::cuda {

// Names an array before its address is known. The default one is absent.
struct Ref {
  enum class Area { kNone, kOperand, kResult, kSum, kScratch };

  bool operator==(const Ref&) const = default;
  bool present() const { return area != Area::kNone; }
  // The array that starts so many elements later.
  Ref operator+(int64_t elements) const {
    return {area, dtype, operand, offset + elements * ByteSize(dtype)};
  }

  Area area = Area::kNone;
  DType dtype = DType::kF32;
  int operand = 0;
  // In bytes.
  int64_t offset = 0;
};

// In the order of Place.
using PlanRefs = std::array<Ref, kPlaces>;

// One launch of a Sequence.
struct Call {
  Array operator[](const Ref& ref) const;
  // Queues one of the kernels of device/launchers.h.
  template <typename Args>
  absl::Status Start(const Args& kernel) const {
    return Check(Launch(kernel, stream), "start a kernel");
  }

  const KernelArgs& args;
  cudaStream_t stream;
};

// Drops axes of size 1, and joins those that both sets of strides run through evenly.
Walk MakeWalk(const Shape& shape, const Shape& a, const Shape& b);

// One op as a list of launches, with the temporary arrays between them.
class Sequence final : public Kernel {
 public:
  Sequence(KernelSpec spec, std::shared_ptr<Context> context)
      : context_(std::move(context)), spec_(std::move(spec)) {}

  const KernelSpec& spec() const { return spec_; }
  const Shape& ShapeOf(int operand) const { return spec_.operands[operand].shape; }
  // In elements. They allow for the operand's pitch.
  Shape StridesOf(int operand) const;
  Context& context() const { return *context_; }
  Precision precision() const { return context_->gpu().precision; }
  const Switches& switches() const { return context_->gpu().switches; }
  // What products read.
  DType dtype() const { return StorageOf(precision()); }
  int LastOperand() const { return static_cast<int>(spec_.operands.size()) - 1; }

  Ref Operand(int operand) const {
    return {Ref::Area::kOperand, spec_.operands[operand].dtype, operand};
  }
  Ref Result() const { return {Ref::Area::kResult, spec_.result.dtype}; }
  Ref Sum() const { return spec_.sum ? Ref{Ref::Area::kSum, spec_.sum->dtype} : Ref{}; }
  Ref Temporary(DType dtype, int64_t count);

  // The operand in `dtype`: itself, a packed constant, or else a dense copy made in each launch.
  Ref As(int operand, DType dtype);
  Ref Multiplicand(int operand) { return As(operand, dtype()); }
  // The same for the weight of a Conv, as [O, KH, KW, channels]. Further channels are zeros.
  Ref Filter(int64_t channels);
  // A constant weight as ConvShape::folded describes it.
  Ref FoldedFilter();
  // Where a product is to write: the result, unless that has another type than dtype().
  Ref Product();

  void Add(std::function<absl::Status(const Call&)> step) { steps_.push_back(std::move(step)); }
  // Copies the positions of `shape`, and converts them. The strides are dense by default.
  void AddMove(Ref from, Shape from_strides, Ref to, const Shape& shape, Shape to_strides = {});
  // result = function(x + bias + residual), unless that leaves nothing to do.
  void AddFinish(Ref x, std::optional<op::UnaryKind> function = {}, Ref bias = {},
                 Ref residual = {});
  // The same after a product. In f16, an infinity there is an overflow, and no function hides it.
  void AddEpilogue(Ref x, std::optional<op::UnaryKind> function, Ref bias, Ref residual = {});
  void AddPlan(const SharedChoice& choice, const PlanRefs& refs, float scale = 1);

  // An operand in the form in which a plan reads it. One whose array is absent is ignored.
  struct Reading {
    int operand;
    Ref array;
    int64_t count;
  };
  // Raises the alarms of up to four operands, in one launch.
  void AddScan(const std::vector<Reading>& readings);
  // The same for the result and the sum, where the spec asks for it.
  void AddScanOfResults();

  std::optional<Packing> packing(int operand) const override;
  int64_t scratch_bytes() const override { return scratch_bytes_; }
  bool scans(int operand) const override { return scanned_.contains(operand); }
  absl::Status Launch(Stream& stream, const KernelArgs& args) override;

 private:
  struct ScanPart {
    Ref array;
    int64_t count, row_stride;
    int64_t width = 0;
    int64_t pitch = 0;
  };

  // Has the constant arrive as `count` elements of `dtype`: element i at place(i), and else zeros.
  Ref Pack(int operand, DType dtype, std::string_view layout, int64_t count,
           std::function<int64_t(int64_t)> place);
  void AddApply(Ref x, std::optional<op::UnaryKind> function, Ref bias, Ref residual, bool strict);
  void AddScanOfParts(const std::vector<ScanPart>& parts);

  // First, since the steps point into it.
  const std::shared_ptr<Context> context_;
  const KernelSpec spec_;
  std::map<int, Packing> packings_;
  std::vector<std::function<absl::Status(const Call&)>> steps_;
  std::set<int> scanned_;
  int64_t scratch_bytes_ = 0;
};

// See Device::CompileAlarms.
std::unique_ptr<Kernel> NewAlarmKernel(int64_t rows, const std::optional<ArraySpec>& output,
                                       std::shared_ptr<Context> context);

}  // namespace layertap::cuda

#endif  // LAYERTAP_KERNELS_CUDA_SEQUENCE_H_
