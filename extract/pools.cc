#include "layertap/extract/pools.h"

#include <algorithm>
#include <cfloat>
#include <charconv>
#include <cmath>

#include "layertap/core/errors.h"
#include "layertap/core/text.h"
#include "layertap/graph/draft.h"
#include "layertap/graph/layers.h"

namespace layertap {
namespace {

using Kind = Roles::Kind;

constexpr std::string_view kPools[] = {"mean", "max", "gem",  "cls", "last",
                                       "norm", "map", "flat", "l2"};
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
  return InvalidArgument(
      "it needs ", what, ", but the value is ", ToString(x.type()), " ",
      roles.empty() ? "with no axis roles: state them with options.roles" : roles);
}

absl::StatusOr<Value> Patches(const Value& tokens) {
  const int64_t prefix = tokens.type().roles.prefix_tokens;
  if (prefix == tokens.size(1)) return Needs("patch tokens", tokens);
  return prefix == 0 ? tokens : Slice(tokens, 1, prefix, tokens.size(1));
}

// A value between two pools.
struct Pooled {
  Value x;
  // Set while `x` has padded positions: 0 there and 1 elsewhere, in one channel, with its roles.
  std::optional<Value> real;
};

// A row that is all padding gives zeros.
absl::StatusOr<Value> OverPositions(std::string_view pool, Pooled in) {
  auto& [x, real] = in;
  const ReduceOptions positions = {PositionAxes(x.type().roles)};
  if (positions.axes.empty()) return Needs("a map or tokens", x);
  if (x.type().roles.kind == Kind::kTokens) {
    LAYERTAP_ASSIGN_OR_RETURN(x, Patches(x));
    if (real) {
      LAYERTAP_ASSIGN_OR_RETURN(real, Patches(*real));
    }
  }
  if (pool == "max") {
    if (!real) return Max(x, positions);
    return Mask(Max(Mask(x, *real) + (*real - 1) * FLT_MAX, positions), Max(*real, positions));
  }
  const auto mean = [&](const Value& y) {
    if (!in.real) return Mean(y, positions);
    return Sum(Mask(y, *in.real), positions) / Maximum(Sum(*in.real, positions), 1);
  };
  if (pool == "mean") return mean(x);
  // The generalised mean of image retrieval, with its usual power and floor.
  const Value positive = Maximum(x, 1e-6);
  return Pow(mean(positive * positive * positive), 1.0 / 3);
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

// Each cell is the mean of its real positions, or 0 if it has none.
Pooled OnGrid(int size, const Pooled& map) {
  const ResizeOptions cells = {.size = size, .mode = ResizeMode::kArea};
  if (!map.real) return {Resize(map.x, cells)};
  const Value share = Resize(*map.real, cells);
  const Value real = Mask(share / share, share);
  return {Mask(Resize(Mask(map.x, *map.real), cells) / share, real), real};
}

absl::StatusOr<Pooled> ApplyPool(std::string_view pool, Pooled in, const FinalNorm& final_norm) {
  auto& [x, real] = in;
  if (x.type().dtype != DType::kF32) x = ToFloat(x);
  if (pool == "norm" || pool == "l2") {
    LAYERTAP_ASSIGN_OR_RETURN(x, pool == "norm" ? final_norm(x) : UnitLength(x));
    return in;
  }
  if (pool == "flat") {
    if (x.dims().empty()) return Needs("an axis of rows", x);
    return Pooled{Flatten(real ? Mask(x, *real) : x)};
  }
  if (pool == "cls") {
    const Roles roles = x.type().roles;
    if (roles.kind != Kind::kTokens || !roles.class_token) return Needs("a class token", x);
    return Pooled{Select(x, 1, 0)};
  }
  if (pool == "last") {
    if (x.type().roles.kind != Kind::kTokens) return Needs("tokens", x);
    return Pooled{real ? LastToken(x, Squeeze(*real, {2})) : Select(x, 1, -1)};
  }
  if (pool == "map" || GridSize(pool) > 0) {
    LAYERTAP_ASSIGN_OR_RETURN(x, ToMap(x));
    if (real) {
      LAYERTAP_ASSIGN_OR_RETURN(real, ToMap(*real));
    }
    return pool == "map" ? in : OnGrid(GridSize(pool), in);
  }
  LAYERTAP_ASSIGN_OR_RETURN(const Value vector, OverPositions(pool, in));
  return Pooled{vector};
}

// The rows may take turns among fewer biases.
Value WithBias(const Value& scores, const Value& bias) {
  Dims turns = scores.dims();
  // The builder has then failed.
  if (turns.empty()) return scores;
  turns[0] = bias.dims()[0];
  if (turns[0].batched || turns[0].size == 1) return scores + bias;
  turns.insert(turns.begin(), -1);
  return Reshape(Reshape(scores, turns) + bias, scores.dims());
}

Value WithoutHiddenKeys(const Value& scores, const op::Attention& attention) {
  const int64_t count = scores.size(3);
  const Value keys = Range(Draft::HomeOf({scores}), count);
  const Value ahead = keys - Unsqueeze(Slice(keys, 0, count - scores.size(2), count), {1});
  const double reach = attention.window > 0 ? static_cast<double>(attention.window) : HUGE_VAL;
  const Value hidden = Greater(ahead, attention.causal ? 0 : reach) + Less(ahead, -reach);
  return IfElse(hidden, -HUGE_VAL, scores);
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

std::vector<int> PositionAxes(const Roles& roles) {
  switch (roles.kind) {
    case Kind::kMap:
      return {2, 3};
    case Kind::kMapChannelsLast:
      return {1, 2};
    case Kind::kTokens:
      return {1};
    case Kind::kNone:
      break;
  }
  return {};
}

bool CombinesPositions(const std::vector<std::string>& pools) {
  for (auto pool = pools.begin(); pool != pools.end() && *pool != "cls"; ++pool) {
    // It only joins the positions, but a length that is taken afterwards covers them all.
    if (*pool == "flat") return std::find(pool, pools.end(), "l2") != pools.end();
    if (*pool != "norm" && *pool != "l2" && *pool != "map") return true;
  }
  return false;
}

bool FlattensPositions(const std::vector<std::string>& pools) {
  const auto first = std::ranges::find_if(pools, [](const std::string& pool) {
    return pool != "norm" && pool != "l2" && pool != "map";
  });
  return first != pools.end() && *first == "flat";
}

absl::StatusOr<Value> ApplyPools(const std::vector<std::string>& pools, const Value& x,
                                 const std::optional<Value>& real, const FinalNorm& final_norm) {
  Pooled pooled = {x};
  if (real) {
    const ValueType type = x.type();
    Dims dims = real->dims();
    for (const int axis : PositionAxes(type.roles)) dims[axis] = type.dims[axis];
    pooled.real = AddNameless(op::Reshape{dims, type.roles},
                              {dims == real->dims() ? *real : Broadcast(*real, dims)});
  }
  for (const std::string& pool : pools) {
    absl::StatusOr<Pooled> next = ApplyPool(pool, pooled, final_norm);
    if (!next.ok()) return WithContext(next.status(), "pool ", Quote(pool));
    pooled = *std::move(next);
  }
  return pooled.x;
}

Value AttentionMap(const op::Attention& attention, const std::vector<Value>& operands) {
  const Value& q = operands[0];
  const int64_t size = q.size(2) / attention.heads;
  const auto split = [&](const Value& x, const std::vector<int>& order) {
    Value heads = x;
    if (const int64_t group = q.size(2) / x.size(2); group > 1) {
      Dims dims = {x.dims()[0], x.size(1), attention.heads / group, 1, size};
      heads = Reshape(x, dims);
      dims[3] = group;
      heads = Broadcast(heads, dims);
    }
    return Transpose(Reshape(heads, {x.dims()[0], x.size(1), attention.heads, size}), order);
  };
  Value scores = MatMul(split(q, {0, 2, 1, 3}), split(operands[1], {0, 2, 3, 1})) * attention.scale;
  if (operands.size() > 2) scores = WithBias(scores, operands[2]);
  if (attention.HidesKeys()) scores = WithoutHiddenKeys(scores, attention);
  return Softmax(scores, -1);
}

}  // namespace layertap
