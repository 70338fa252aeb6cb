#include "layertap/kernels/cuda/sequence.h"

#include <cmath>
#include <cstring>

#include "hwy/base.h"
#include "layertap/core/errors.h"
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

Ref Sequence::Pack(int operand, int64_t outer, int64_t inner, int64_t positions, int64_t width) {
  const DType to = dtype();
  const int64_t bytes = outer * positions * width * ByteSize(to);
  const bool is_plain = positions == 1 && width == inner;
  if (is_plain && to == DType::kF32) return Operand(operand);
  packings_[operand] = {
      absl::StrCat("cuda ", DTypeName(to), is_plain ? "" : absl::StrCat(" channels last ", width)),
      bytes, [=, size = ByteSize(to)](const float* plain, std::byte* packed) {
        std::memset(packed, 0, bytes);
        for (int64_t o = 0; o < outer; ++o) {
          for (int64_t c = 0; c < inner; ++c) {
            for (int64_t p = 0; p < positions; ++p) {
              Put(*plain++, to, packed + ((o * positions + p) * width + c) * size);
            }
          }
        }
        return absl::OkStatus();
      }};
  return {Ref::Area::kOperand, to, operand};
}

Ref Sequence::Multiplicand(int operand) {
  const ArraySpec& array = spec_.operands[operand];
  const int64_t count = ElementCount(array.shape);
  if (array.dtype == dtype()) return Operand(operand);
  if (array.constant) return Pack(operand, 1, count, 1, count);
  const Ref copy = Temporary(dtype(), count);
  AddMove(Operand(operand), StridesOf(operand), copy, array.shape);
  return copy;
}

Ref Sequence::Filter(int64_t channels) {
  const Shape& shape = ShapeOf(1);
  const int64_t outputs = shape[0];
  const int64_t inputs = shape[1];
  const int64_t positions = shape[2] * shape[3];
  if (spec_.operands[1].constant) return Pack(1, outputs, inputs, positions, channels);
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
  const Ref out = Result();
  if (x == out && !function && !bias.present() && !residual.present()) return;
  const int64_t count = ElementCount(spec_.result.shape);
  const int64_t channels = bias.present() ? spec_.result.shape.back() : 0;
  Add([=](const Call& call) {
    return call.Start(Apply{call[x], call[out], count, function.has_value(),
                            function.value_or(op::UnaryKind{}), call[bias], call[residual],
                            channels});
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

}  // namespace layertap::cuda
