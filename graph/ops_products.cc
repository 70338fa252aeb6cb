// Convolutions, matrix products and attention.
#include <algorithm>
#include <cmath>

#include "layertap/graph/shape_rules.h"

namespace layertap::op {
namespace {

double Elements(const ValueType& type) {
  return static_cast<double>(ElementCount(Resolve(type.dims, 1)));
}

void VisitEpilogue(const Epilogue& epilogue, AttributeVisitor& visit) {
  if (epilogue.residual) visit.Lowered("residual");
  if (epilogue.activation) visit.Lowered(Unary::KindName(*epilogue.activation));
}

absl::Status ExpectOperands(const Epilogue& epilogue, const Types& in, int weight_rank) {
  const size_t extra = epilogue.residual ? 1 : 0;
  LAYERTAP_RETURN_IF_ERROR(ExpectFloats(in, 2 + extra, 3 + extra));
  if (Rank(in[1]) != weight_rank || BatchAxis(in[1].dims) >= 0) {
    return InvalidArgument("the weight must have ", weight_rank, " fixed axes, unlike ",
                           ToString(in[1].dims));
  }
  return epilogue.HasBias(in.size()) ? ExpectDims("bias", in[2], {in[1].dims[0]})
                                     : absl::OkStatus();
}

absl::Status ExpectResidual(const Epilogue& epilogue, const Types& in, const ValueType& out) {
  return epilogue.residual ? ExpectDims("residual", in.back(), out.dims) : absl::OkStatus();
}

bool IsData(const Epilogue& epilogue, const Types& in, int operand) {
  return operand == 0 || (epilogue.residual && operand == std::ssize(in) - 1);
}

Dims Leading(const ValueType& type) { return {type.dims.begin(), type.dims.end() - 2}; }

}  // namespace

void Conv::Visit(AttributeVisitor& visit) {
  visit("stride", stride);
  visit("pad", pad);
  visit("dilation", dilation);
  visit("groups", groups);
  if (channels_last) visit.Lowered("channels_last");
  VisitEpilogue(epilogue, visit);
}

absl::StatusOr<ValueType> Conv::Infer(const Types& in) const {
  LAYERTAP_RETURN_IF_ERROR(ExpectOperands(epilogue, in, 4));
  LAYERTAP_ASSIGN_OR_RETURN(MapSizes map, MapSizes::Of(in[0], channels_last));
  const Shape weight = Resolve(in[1].dims, 1);
  LAYERTAP_RETURN_IF_ERROR(ExpectWindow("kernel", {weight[2], weight[3]}, 2, 1));
  LAYERTAP_RETURN_IF_ERROR(ExpectWindow("dilation", dilation, 2, 1));
  if (groups < 1 || map.channels % groups != 0 || weight[0] % groups != 0 ||
      weight[1] != map.channels / groups) {
    return InvalidArgument("a weight of ", ToString(weight), " in ", groups,
                           " groups does not fit ", map.channels, " channels");
  }
  const std::array window = {(weight[2] - 1) * dilation[0] + 1, (weight[3] - 1) * dilation[1] + 1};
  LAYERTAP_ASSIGN_OR_RETURN(map.sides, Slide(map.sides, window, stride, pad));
  map.channels = weight[0];
  ValueType out = map.Type(channels_last);
  LAYERTAP_RETURN_IF_ERROR(ExpectResidual(epilogue, in, out));
  return out;
}

int Conv::MapAxis(const Types& in, int operand, int axis) const {
  return IsData(epilogue, in, operand) && axis == 0 ? 0 : kNoAxis;
}

double Conv::Flops(const Types& in, const ValueType& out) const {
  return 2 * Elements(out) * Elements(in[1]) / static_cast<double>(in[1].dims[0].size);
}

void Linear::Visit(AttributeVisitor& visit) { VisitEpilogue(epilogue, visit); }

absl::StatusOr<ValueType> Linear::Infer(const Types& in) const {
  LAYERTAP_RETURN_IF_ERROR(ExpectOperands(epilogue, in, 2));
  if (in[0].dims.empty() || in[0].dims.back() != in[1].dims[1]) {
    return InvalidArgument("the weight takes a last axis of ", in[1].dims[1].size);
  }
  ValueType out = in[0];
  out.dims.back() = in[1].dims[0];
  LAYERTAP_RETURN_IF_ERROR(ExpectResidual(epilogue, in, out));
  return out;
}

int Linear::MapAxis(const Types& in, int operand, int axis) const {
  return IsData(epilogue, in, operand) && axis < Rank(in[0]) - 1 ? axis : kNoAxis;
}

double Linear::Flops(const Types& in, const ValueType& out) const {
  return 2 * Elements(out) * static_cast<double>(in[1].dims[1].size);
}

void MatMul::Visit(AttributeVisitor&) {}

absl::StatusOr<ValueType> MatMul::Infer(const Types& in) const {
  LAYERTAP_RETURN_IF_ERROR(ExpectFloats(in, 2, 2));
  const Dims& a = in[0].dims;
  const Dims& b = in[1].dims;
  if (a.size() < 2 || b.size() < 2 || a.back() != b[b.size() - 2]) {
    return InvalidArgument("it takes [..., M, K] and [..., K, N]");
  }
  ValueType out;
  LAYERTAP_ASSIGN_OR_RETURN(out.dims, BroadcastDims(Leading(in[0]), Leading(in[1])));
  out.dims.insert(out.dims.end(), {a[a.size() - 2], b.back()});
  return out;
}

int MatMul::MapAxis(const Types& in, int operand, int axis) const {
  const Dims leading = *BroadcastDims(Leading(in[0]), Leading(in[1]));
  const int matrix_axis = axis - (Rank(in[operand]) - 2);
  if (matrix_axis < 0) return BroadcastAxis(Leading(in[operand]), axis, leading);
  // The rows of the first operand and the columns of the second survive.
  return matrix_axis == operand ? static_cast<int>(leading.size()) + matrix_axis : kNoAxis;
}

double MatMul::Flops(const Types& in, const ValueType& out) const {
  return 2 * Elements(out) * static_cast<double>(in[0].dims.back().size);
}

void Attention::Visit(AttributeVisitor& visit) {
  visit("heads", heads);
  visit("scale", scale);
  visit("causal", causal);
  visit("window", window);
}

Attention::Keys Attention::Visible(int64_t query, int64_t queries, int64_t keys) const {
  if (!HidesKeys()) return {0, keys};
  const int64_t position = query + keys - queries;
  const int64_t reach = window > 0 ? std::min(window, keys) : keys;
  return {std::max<int64_t>(0, position - reach),
          std::min(keys, position + 1 + (causal ? 0 : reach))};
}

absl::StatusOr<ValueType> Attention::Infer(const Types& in) const {
  LAYERTAP_RETURN_IF_ERROR(ExpectFloats(in, 3, 4));
  const Dims& q = in[0].dims;
  const Dims& k = in[1].dims;
  if (q.size() != 3 || k.size() != 3 || BatchAxis(q) > 0 || BatchAxis(k) > 0) {
    return InvalidArgument("it takes operands of [batch, tokens, channels]");
  }
  LAYERTAP_RETURN_IF_ERROR(ExpectDims("keys", in[1], {q[0], k[1], k[2]}));
  LAYERTAP_RETURN_IF_ERROR(ExpectDims("values", in[2], k));
  if (heads < 1 || q[2].size % heads != 0) {
    return InvalidArgument(q[2].size, " channels do not divide into ", heads, " heads");
  }
  if (k[2].size % (q[2].size / heads) != 0 || q[2].size % k[2].size != 0) {
    return InvalidArgument("the keys must have ", q[2].size, " channels, or those of a divisor of ",
                           heads, " heads, not ", k[2].size);
  }
  if (window < 0) return InvalidArgument("the window cannot be negative");
  if (HidesKeys() && q[1].size > k[1].size) {
    return InvalidArgument("causal or windowed attention takes no more queries than keys");
  }
  if (!std::isfinite(scale)) return InvalidArgument("the scale must be finite");
  if (in.size() == 3) return in[0];
  const Dims& bias = in[3].dims;
  const auto fits = [&](int axis, Dim size) { return bias[axis] == size || bias[axis] == Dim(1); };
  const auto repeats = [&] {
    return q[0].batched && !bias[0].batched && q[0].size % bias[0].size == 0;
  };
  if (bias.size() == 4 && (fits(0, q[0]) || repeats()) && fits(1, heads) && fits(2, q[1]) &&
      bias[3] == k[1]) {
    return in[0];
  }
  return InvalidArgument("the bias must be ", ToString(Dims{q[0], heads, q[1], k[1]}),
                         ", or 1 on some of its first three axes, not ", ToString(bias));
}

int Attention::MapAxis(const Types& in, int operand, int axis) const {
  // Which keys a query sees would change with its position in a slice.
  if (axis > 0 && HidesKeys()) return kNoAxis;
  if (operand == 3) {
    return axis % 2 == 0 && in[3].dims[axis] == in[0].dims[axis / 2] ? axis / 2 : kNoAxis;
  }
  return axis == 0 || (axis == 1 && operand == 0) ? axis : kNoAxis;
}

double Attention::Flops(const Types& in, const ValueType& out) const {
  return 4 * Elements(out) * static_cast<double>(in[1].dims[1].size);
}

}  // namespace layertap::op
