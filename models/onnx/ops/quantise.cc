// ONNX's QuantizeLinear and DequantizeLinear. The integers between them are held as f32, so the
// numbers are those of the quantised model, and the speed is that of an ordinary one.
#include "absl/strings/str_cat.h"
#include "layertap/models/onnx/ops/pieces.h"

namespace layertap::onnx {
namespace {

constexpr IntegerRange kByte = {0, 255};

// A scale or a zero point, so that it broadcasts against `x`.
Value Spread(Call& c, const Value& x, const Value& given) {
  const Value parameter = AsFloats(given);
  const int64_t block = c.Int("block_size", 0);
  const int64_t stated = c.Int("axis", 1);
  if (parameter.count() == 1) return Reshape(parameter, {});
  const int64_t axis = AxisOf(x, stated);
  const int64_t size = x.size(axis);
  if (block == 0 && parameter.shape() == Shape{size}) return Along(parameter, axis, x.rank());
  if (block > 0 && parameter.dims() == Resized(x, axis, (size + block - 1) / block))
    return Pick(parameter, axis, size, [&](int64_t i) { return i / block; });
  return c.Invalid(absl::StrCat("a scale or a zero point of ", ToString(parameter.shape()),
                                " does not fit ", ToString(x.shape())));
}

// The integers that its result can hold.
std::optional<IntegerRange> TargetRange(Call& c) {
  const int64_t type = c.Int("output_dtype", 0);
  if (c.Has(2)) return TermOf(c.In(2)).dtype == DType::kU8 ? kByte : TermOf(c.In(2)).range;
  return type == 0 || ToDType(type) == DType::kU8 ? kByte : ToNarrowRange(type);
}

Value Quantise(Call& c) {
  c.Ignore({"saturate"});
  const std::optional<IntegerRange> range = TargetRange(c);
  if (!range) return c.Unsupported("the type to which it quantises");
  const Value x = AsFloats(c.In(0));
  // A quotient that is rounded to 16 bits may end on another integer.
  const int64_t precision = c.Int("precision", 0);
  if ((precision != 0 ? ToDType(precision) : TermOf(c.In(1)).dtype) != DType::kF32)
    return c.Unsupported("a division in other than f32");
  Value y = Round(x / Spread(c, x, c.In(1)));
  if (c.Has(2) && !Is(c.In(2), 0)) y = y + Spread(c, x, c.In(2));
  y = Clamp(y, range->low, range->high);
  const bool is_byte = range->low == kByte.low && range->high == kByte.high;
  return is_byte ? c.draft.Retype(y, DType::kU8) : c.draft.WithRange(y, range);
}

Value Dequantise(Call& c) {
  Value x = AsFloats(c.In(0));
  if (c.Has(2) && !Is(c.In(2), 0)) x = x - Spread(c, x, c.In(2));
  const int64_t type = c.Int("output_dtype", 0);
  const std::optional<DType> dtype = type != 0 ? ToDType(type) : TermOf(c.In(1)).dtype;
  if (!dtype || !IsFloat(*dtype)) return c.Unsupported("the type of its result");
  return c.draft.Retype(x * Spread(c, x, c.In(1)), *dtype);
}

constexpr OpRule kQuantiseTable[] = {{"DequantizeLinear", Dequantise},
                                     {"QuantizeLinear", Quantise}};

}  // namespace

std::span<const OpRule> QuantiseOps() { return kQuantiseTable; }

}  // namespace layertap::onnx
