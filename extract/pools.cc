#include "layertap/extract/pools.h"

#include <algorithm>
#include <charconv>

#include "layertap/core/errors.h"
#include "layertap/core/text.h"
#include "layertap/graph/layers.h"

namespace layertap {
namespace {

using Kind = Roles::Kind;

constexpr std::string_view kPools[] = {"mean", "max", "gem", "cls", "norm", "map", "flat", "l2"};
constexpr int kMaxGrid = 1024;

// The N of "gridN", or 0.
int GridSize(std::string_view pool) {
  if (!pool.starts_with("grid")) return 0;
  int size = 0;
  const char* end = std::from_chars(pool.data() + 4, pool.end(), size).ptr;
  return end == pool.end() && size >= 1 && size <= kMaxGrid ? size : 0;
}

absl::Status Needs(std::string_view what, const Value& x) {
  const std::string roles = ToString(x.type().roles);
  return InvalidArgument("it needs ", what, ", but the value is ", ToString(x.type()), " ",
                         roles.empty() ? "with no axis roles: state them with --roles" : roles);
}

absl::StatusOr<Value> Patches(const Value& tokens) {
  const int64_t prefix = tokens.type().roles.prefix_tokens;
  if (prefix == tokens.size(1)) return Needs("patch tokens", tokens);
  return prefix == 0 ? tokens : Slice(tokens, 1, prefix, tokens.size(1));
}

absl::StatusOr<Value> OverPositions(std::string_view pool, Value x) {
  ReduceOptions positions;
  switch (x.type().roles.kind) {
    case Kind::kNone:
      return Needs("a map or tokens", x);
    case Kind::kMap:
      positions.axes = {2, 3};
      break;
    case Kind::kMapChannelsLast:
      positions.axes = {1, 2};
      break;
    case Kind::kTokens:
      positions.axes = {1};
      LAYERTAP_ASSIGN_OR_RETURN(x, Patches(x));
  }
  if (pool == "mean") return Mean(x, positions);
  if (pool == "max") return Max(x, positions);
  // The generalised mean of image retrieval, with its usual power and floor.
  const Value positive = Maximum(x, 1e-6);
  return Pow(Mean(positive * positive * positive, positions), 1.0 / 3);
}

absl::StatusOr<Value> ToMap(Value x) {
  const Roles roles = x.type().roles;
  if (roles.kind == Kind::kMap) return x;
  if (roles.kind == Kind::kMapChannelsLast) return Transpose(x, {0, 3, 1, 2});
  if (roles.kind != Kind::kTokens || roles.grid_height == 0) {
    return Needs("a map, or tokens on a grid", x);
  }
  LAYERTAP_ASSIGN_OR_RETURN(x, Patches(x));
  x = Reshape(x, {x.dims()[0], roles.grid_height, roles.grid_width, x.size(2)});
  return AsMap(Transpose(x, {0, 3, 1, 2}));
}

// As torch.nn.functional.normalize: along the channels, or along the only axis of a vector.
absl::StatusOr<Value> UnitLength(const Value& x) {
  const Kind kind = x.type().roles.kind;
  if (kind == Kind::kNone && x.dims().size() != 2) {
    return Needs("vectors, a map or tokens (put `flat` before it)", x);
  }
  const int channels = kind == Kind::kMap ? 1 : -1;
  return x / Maximum(Sqrt(Sum(x * x, {.axes = {channels}, .keep_axes = true})), 1e-12);
}

}  // namespace

absl::Status CheckPoolName(std::string_view pool) {
  if (GridSize(pool) > 0 || std::ranges::find(kPools, pool) != std::end(kPools)) {
    return absl::OkStatus();
  }
  std::string known;
  for (const std::string_view name : kPools) absl::StrAppend(&known, name, ", ");
  return InvalidArgument("there is no pool ", Quote(pool), "; the pools are ", known,
                         "and grid1 to grid", kMaxGrid);
}

absl::StatusOr<Value> ApplyPool(std::string_view pool, const Value& x,
                                const FinalNorm& final_norm) {
  if (x.type().dtype != DType::kF32) return ApplyPool(pool, ToFloat(x), final_norm);
  if (pool == "norm") return final_norm(x);
  if (pool == "map") return ToMap(x);
  if (pool == "l2") return UnitLength(x);
  if (pool == "flat") {
    if (x.dims().empty()) return Needs("an axis of rows", x);
    return Flatten(x);
  }
  if (pool == "cls") {
    const Roles roles = x.type().roles;
    if (roles.kind != Kind::kTokens || !roles.class_token) return Needs("a class token", x);
    return Select(x, 1, 0);
  }
  if (const int size = GridSize(pool); size > 0) {
    LAYERTAP_ASSIGN_OR_RETURN(const Value map, ToMap(x));
    return Resize(map, {.size = size, .mode = ResizeMode::kArea});
  }
  return OverPositions(pool, x);
}

Value AttentionMap(const Value& queries, const Value& keys, int64_t heads, float scale) {
  const auto split = [&](const Value& x) {
    return Reshape(x, {x.dims()[0], x.size(1), heads, -1});
  };
  const Value scores =
      MatMul(Transpose(split(queries), {0, 2, 1, 3}), Transpose(split(keys), {0, 2, 3, 1}));
  return Softmax(scores * scale, -1);
}

}  // namespace layertap
