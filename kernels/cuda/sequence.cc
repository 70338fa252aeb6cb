#include "layertap/kernels/cuda/sequence.h"

#include <cmath>
#include <cstring>

#include "hwy/base.h"
#include "layertap/core/errors.h"
#include "layertap/kernels/cuda/device/helpers.h"
#include "layertap/kernels/geometry.h"

namespace layertap::cuda {
namespace {

static_assert(Walk::kMaxAxes >= kMaxRank);

// Rounds to nearest even. In 16 bits, every NaN loses its payload.
void Put(float value, DType dtype, std::byte* to) {
  if (dtype == DType::kF32) {
    std::memcpy(to, &value, sizeof(value));
    return;
  }
  const uint16_t narrow =
      dtype == DType::kF16
          ? FloatToF16(value)
          : hwy::BitCastScalar<uint16_t>(hwy::BF16FromF32(std::isnan(value) ? NAN : value));
  std::memcpy(to, &narrow, sizeof(narrow));
}

Alarms AlarmsOf(const Call& call, int64_t rows) {
  return {reinterpret_cast<uint32_t*>(call.args.alarms), rows};
}

}  // namespace

Array Call::operator[](const Ref& ref) const {
  switch (ref.area) {
    case Ref::Area::kNone:
      break;
    case Ref::Area::kOperand:
      // Array serves for reading and for writing. No kernel writes an operand.
      return {const_cast<std::byte*>(args.operands[ref.operand]) + ref.offset, ref.dtype};
    case Ref::Area::kResult:
      return {args.result + ref.offset, ref.dtype};
    case Ref::Area::kSum:
      return {args.sum + ref.offset, ref.dtype};
    case Ref::Area::kScratch:
      return {args.scratch + ref.offset, ref.dtype};
  }
  return {};
}

Walk MakeWalk(const Shape& shape, const Shape& a, const Shape& b) {
  Walk walk;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) continue;
    int at = walk.axes - 1;
    if (at < 0 || walk.a[at] != a[axis] * shape[axis] || walk.b[at] != b[axis] * shape[axis]) {
      at = walk.axes++;
      walk.size[at] = 1;
    }
    walk.size[at] *= shape[axis];
    walk.a[at] = a[axis];
    walk.b[at] = b[axis];
  }
  return walk.axes > 0 ? walk : Walk{1, {1}, {1}, {1}};
}

Shape Sequence::StridesOf(int operand) const {
  Shape whole = ShapeOf(operand);
  if (spec_.operands[operand].pitch > 0) whole.back() = spec_.operands[operand].pitch;
  return DenseStrides(whole);
}

Ref Sequence::Temporary(DType dtype, int64_t count) {
  const Ref ref = {Ref::Area::kScratch, dtype, 0, scratch_bytes_};
  // Never empty, so that its address is inside the arena.
  scratch_bytes_ += RoundUp(std::max<int64_t>(count, 1) * ByteSize(dtype), kDeviceAlignment);
  return ref;
}

Ref Sequence::Pack(int operand, DType dtype, std::string_view layout, int64_t count,
                   std::function<int64_t(int64_t)> place) {
  const int64_t size = ByteSize(dtype);
  packings_[operand] = {absl::StrCat("cuda ", DTypeName(dtype), layout), count * size,
                        [=, place = std::move(place), plain_count = ElementCount(ShapeOf(operand))](
                            const float* plain, std::byte* packed) {
                          std::memset(packed, 0, count * size);
                          for (int64_t i = 0; i < plain_count; ++i) {
                            Put(plain[i], dtype, packed + (place ? place(i) : i) * size);
                          }
                          return absl::OkStatus();
                        }};
  return {Ref::Area::kOperand, dtype, operand};
}

Ref Sequence::As(int operand, DType dtype) {
  const ArraySpec& array = spec_.operands[operand];
  const int64_t count = ElementCount(array.shape);
  if (array.dtype == dtype) return Operand(operand);
  if (array.constant) return Pack(operand, dtype, "", count, nullptr);
  const Ref copy = Temporary(dtype, count);
  AddMove(Operand(operand), StridesOf(operand), copy, array.shape);
  return copy;
}

Ref Sequence::FoldedFilter() {
  const Shape& shape = ShapeOf(1);
  const int64_t height = (shape[2] + 1) / 2;
  const int64_t width = (shape[3] + 1) / 2;
  return Pack(1, dtype(), " folded", shape[0] * height * width * 16, [=](int64_t i) {
    const int64_t x = i % shape[3];
    const int64_t y = i / shape[3] % shape[2];
    const int64_t plane = i / shape[3] / shape[2];
    const int64_t square = (plane / shape[1] * height + y / 2) * width + x / 2;
    return square * 16 + y % 2 * 8 + x % 2 * 4 + plane % shape[1];
  });
}

Ref Sequence::Filter(int64_t channels) {
  const Shape& shape = ShapeOf(1);
  const int64_t outputs = shape[0];
  const int64_t inputs = shape[1];
  const int64_t positions = shape[2] * shape[3];
  if (positions == 1 && channels == inputs) return Multiplicand(1);
  if (spec_.operands[1].constant) {
    return Pack(1, dtype(), absl::StrCat(" channels last ", channels),
                outputs * positions * channels, [=](int64_t i) {
                  const int64_t plane = i / positions;
                  return (plane / inputs * positions + i % positions) * channels + plane % inputs;
                });
  }
  const Ref turned = Temporary(dtype(), ElementCount(shape));
  AddMove(Operand(1), {inputs * positions, 1, positions}, turned, {outputs, positions, inputs});
  if (channels == inputs) return turned;
  const Ref padded = Temporary(dtype(), outputs * positions * channels);
  Add([=](const Call& call) {
    return call.Start(PadMaps{call[turned],
                              call[padded],
                              outputs,
                              {1, positions, inputs},
                              {1, positions, channels},
                              0,
                              0});
  });
  return padded;
}

Ref Sequence::Product() {
  return Result().dtype == dtype() ? Result()
                                   : Temporary(dtype(), ElementCount(spec_.result.shape));
}

void Sequence::AddMove(Ref from, Shape from_strides, Ref to, const Shape& shape, Shape to_strides) {
  if (from_strides.empty()) from_strides = DenseStrides(shape);
  if (to_strides.empty()) to_strides = DenseStrides(shape);
  Add([=, walk = MakeWalk(shape, from_strides, to_strides)](const Call& call) {
    return call.Start(Move{call[from], call[to], walk});
  });
}

void Sequence::AddFinish(Ref x, std::optional<op::UnaryKind> function, Ref bias, Ref residual) {
  AddApply(x, function, bias, residual, /*strict=*/false);
}

void Sequence::AddEpilogue(Ref x, std::optional<op::UnaryKind> function, Ref bias, Ref residual) {
  AddApply(x, function, bias, residual, /*strict=*/function && dtype() == DType::kF16);
}

void Sequence::AddApply(Ref x, std::optional<op::UnaryKind> function, Ref bias, Ref residual,
                        bool strict) {
  const Ref out = Result();
  if (x == out && !function && !bias.present() && !residual.present()) return;
  const int64_t count = ElementCount(spec_.result.shape);
  const int64_t channels = bias.present() ? spec_.result.shape.back() : 0;
  Add([=](const Call& call) {
    return call.Start(Apply{call[x], call[out], count, function.has_value(),
                            function.value_or(op::UnaryKind{}), call[bias], call[residual],
                            channels, strict});
  });
}

void Sequence::AddPlan(const SharedChoice& choice, const PlanRefs& refs, float scale) {
  Add([=, card = context_->gpu().card.get(),
       workspace = Temporary(DType::kU8, choice->plan->workspace_bytes())](const Call& call) {
    PlanArgs args = {.workspace = call[workspace].data, .scale = scale};
    for (int place = 0; place < kPlaces; ++place) args.arrays[place] = call[refs[place]].data;
    return card->Run(*choice->plan, args, call.stream);
  });
}

void Sequence::AddScan(const std::vector<Reading>& readings) {
  std::vector<ScanPart> parts;
  for (const auto& [operand, array, count] : readings) {
    if (!array.present()) continue;
    const ArraySpec& spec = spec_.operands[operand];
    scanned_.insert(operand);
    // What was finite may have overflowed when it was copied to f16.
    if (spec.scanned && (array.dtype != DType::kF16 || spec.dtype == DType::kF16)) continue;
    if (array == Operand(operand) && !packings_.contains(operand)) {
      parts.push_back({array, count, spec.row_stride, spec.shape.back(), spec.pitch});
    } else {
      // A copy may be padded or turned. Then its rows are known only if they come first.
      const bool rows_first = spec.row_stride * spec_.rows == ElementCount(spec.shape);
      parts.push_back({array, count, rows_first ? count / spec_.rows : 0});
    }
  }
  AddScanOfParts(parts);
}

void Sequence::AddScanOfResults() {
  std::vector<ScanPart> parts;
  const auto add = [&](Ref array, const ArraySpec& spec) {
    if (spec.scanned) parts.push_back({array, ElementCount(spec.shape), spec.row_stride});
  };
  add(Result(), spec_.result);
  if (spec_.sum) add(Sum(), *spec_.sum);
  AddScanOfParts(parts);
}

void Sequence::AddScanOfParts(const std::vector<ScanPart>& parts) {
  if (parts.empty()) return;
  Add([parts, rows = spec_.rows](const Call& call) {
    Scan scan = {.alarms = AlarmsOf(call, rows)};
    for (size_t i = 0; i < parts.size(); ++i) {
      const ScanPart& part = parts[i];
      scan.parts[i] = {call[part.array], part.count, part.row_stride,
                       part.pitch > 0 ? part.width : 0, part.pitch};
    }
    return call.Start(scan);
  });
}

std::optional<Packing> Sequence::packing(int operand) const {
  const auto found = packings_.find(operand);
  return found == packings_.end() ? std::nullopt : std::optional(found->second);
}

absl::Status Sequence::Launch(Stream& stream, const KernelArgs& args) {
  const Call call = {args, static_cast<GpuStream&>(stream).get()};
  for (const auto& step : steps_) LAYERTAP_RETURN_IF_ERROR(step(call));
  return absl::OkStatus();
}

std::unique_ptr<Kernel> NewAlarmKernel(int64_t rows, const std::optional<ArraySpec>& output,
                                       std::shared_ptr<Context> context) {
  auto sequence = std::make_unique<Sequence>(KernelSpec{.result = output.value_or(ArraySpec())},
                                             std::move(context));
  sequence->Add([rows, output, out = sequence->Result()](const Call& call) {
    if (!output) {
      return Check(cudaMemsetAsync(call.args.alarms, 0, AlarmBytes(rows), call.stream),
                   "clear the alarms");
    }
    return call.Start(SpoilRows{call[out], ElementCount(output->shape), output->row_stride,
                                AlarmsOf(call, rows)});
  });
  return sequence;
}

}  // namespace layertap::cuda
