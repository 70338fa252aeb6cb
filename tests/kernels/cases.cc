#include "layertap/tests/kernels/cases.h"

#include <cmath>
#include <functional>

#include "layertap/graph/draft.h"
#include "layertap/tests/support/small_models.h"
#include "layertap/tests/support/tensors.h"

namespace layertap::testing {
namespace {

using Values = std::vector<Value>;

class Table {
 public:
  // One input for each shape, with the batch in front.
  void Add(const std::string& name, const std::vector<Shape>& shapes,
           const std::function<Value(const Scope&, const Values&)>& body,
           DType dtype = DType::kF32) {
    GraphBuilder b;
    Values inputs;
    for (const Shape& shape : shapes) {
      Dims dims = ToDims(shape);
      dims.insert(dims.begin(), kBatch);
      inputs.push_back(b.Input("x" + std::to_string(inputs.size()), dtype, dims));
    }
    b.Output("y", body(b.root() / "layer", inputs));
    cases.push_back({name + " #" + std::to_string(cases.size()), Seeded(b, cases.size())});
  }

  void Add(const std::string& name, const Shape& shape,
           const std::function<Value(const Value&)>& body) {
    Add(name, {shape}, [&](const Scope&, const Values& x) { return body(x[0]); });
  }

  std::vector<ConformanceCase> cases;
};

void AddElementwise(Table& table) {
  for (const auto unary : {Relu, Gelu, GeluTanh, QuickGelu, Silu, Sigmoid, Tanh, Erf, Exp, Abs}) {
    for (const double scale : {0.01, 1.0, 30.0}) {
      table.Add("unary", {3, 37},
                [&](const Value& x) { return unary(x * scale, Where::current()); });
    }
  }
  table.Add("log", {41}, [](const Value& x) { return Log(Abs(x) + 1e-3); });
  table.Add("sqrt and neg", {41}, [](const Value& x) { return -Sqrt(Abs(x)); });
  table.Add("pow", {5, 7}, [](const Value& x) { return Pow(Abs(x) + 0.1, x); });
  const std::vector<std::vector<Shape>> pairs = {
      {{67}, {67}}, {{3, 1, 5}, {1, 4, 5}}, {{1, 1}, {9, 11}}, {{4, 6, 1}, {4, 1, 19}}, {{}, {}}};
  for (const std::vector<Shape>& shapes : pairs) {
    table.Add("binary", shapes, [](const Scope&, const Values& x) {
      return (Maximum(x[0], x[1]) - Minimum(x[1], x[0]) * x[0]) / (Abs(x[1]) + 1);
    });
  }
  table.Add("constant operand", {3, 4, 5},
            [](const Value& x) { return RandomTensor({3, 1, 1}, 5) * x - RandomTensor({5}, 6); });
  for (const auto kind :
       {op::Unary::Kind::kHardSwish, op::Unary::Kind::kRelu6, op::Unary::Kind::kFloor}) {
    table.Add("piecewise unary", {3, 37}, [&](const Value& x) {
      return AddNameless(op::Unary{kind}, {x * 4}, Where::current());
    });
  }
  for (const auto kind :
       {op::Binary::Kind::kEqual, op::Binary::Kind::kLess, op::Binary::Kind::kMask}) {
    const auto compare = [&](const Scope&, const Values& x) {
      return AddNameless(op::Binary{kind}, {ToFloat(x[0]), ToFloat(x[1])}, Where::current());
    };
    table.Add("comparison", {{5, 37}, {1, 37}}, compare, DType::kI32);
  }
  table.Add("mask over NaN", {41}, [](const Value& x) {
    return AddNameless(op::Binary{op::Binary::Kind::kMask}, {Sqrt(x), Relu(x)}, Where::current());
  });
  for (const DType dtype : {DType::kU8, DType::kI32, DType::kI64}) {
    table.Add("cast", {{13}}, [](const Scope&, const Values& x) { return ToFloat(x[0]); }, dtype);
  }
  const auto lookup = [](const Scope& s, const Values& x) {
    return AddLayer(s, op::Lookup{}, {x[0], s.Param("table", {3, 256})}, Where::current());
  };
  table.Add("lookup", {{5, 7, 3}}, lookup, DType::kU8);
}

void AddConvolutions(Table& table) {
  const std::vector<std::pair<Shape, Conv2dOptions>> convolutions = {
      {{1, 1, 1}, {.out = 1}},
      {{3, 17, 19}, {.out = 18, .kernel = 7, .stride = 2, .pad = 3}},
      {{3, 103, 12}, {.out = 7, .kernel = 11, .stride = 4, .pad = 2, .bias = true}},
      {{1, 17, 2}, {.out = 65, .kernel = {5, 2}, .pad = {6, 3}}},
      {{4, 77, 3}, {.out = 3, .kernel = {6, 5}, .stride = {3, 1}, .pad = {0, 2}}},
      {{3, 8, 12}, {.out = 5, .kernel = 4, .stride = 4, .bias = true}},
      {{31, 5, 6}, {.out = 17, .kernel = 3, .pad = 1, .bias = true}},
      {{32, 9, 10}, {.out = 32, .kernel = 3, .pad = 1}},
      {{16, 21, 23}, {.out = 80, .kernel = 3, .pad = {0, 5}, .bias = true}},
      {{272, 7, 7}, {.out = 16, .kernel = 3, .pad = 1}},
      {{128, 7, 8}, {.out = 64, .kernel = 3, .pad = 1, .bias = true}},
      {{80, 9, 15}, {.out = 96, .kernel = 3}},
      {{384, 7, 10}, {.out = 32, .kernel = 3, .pad = 1}},
      {{512, 2, 3}, {.out = 20}},
      {{32, 5, 4}, {.out = 128, .kernel = 3, .stride = 2, .pad = 1}},
      {{5, 19, 17}, {.out = 3, .kernel = 3}},
      {{300, 3, 3}, {.out = 67, .stride = 2}},
      {{4, 9, 8}, {.out = 6, .kernel = {1, 3}, .stride = {2, 1}, .pad = {2, 0}}},
      {{4, 9, 11}, {.out = 6, .kernel = 3, .pad = 2, .dilation = {2, 3}, .bias = true}},
      {{12, 7, 7}, {.out = 9, .kernel = 3, .stride = 2, .pad = 1, .groups = 3, .bias = true}},
      {{6, 7, 9}, {.out = 4, .kernel = {3, 2}, .pad = {4, 0}, .dilation = 2, .groups = 2}},
      {{19, 6, 5}, {.out = 19, .kernel = 7, .pad = 3, .groups = 19, .bias = true}},
      {{4, 6, 5}, {.out = 8, .kernel = 3, .groups = 4}},
  };
  for (const auto& [shape, options] : convolutions) {
    table.Add("conv", {shape},
              [&](const Scope& s, const Values& x) { return Conv2d(s, x[0], options); });
  }
  for (const Conv2dOptions& options :
       {Conv2dOptions{.out = 16, .kernel = 3, .pad = 1, .bias = true},
        Conv2dOptions{.out = 64, .kernel = 3, .pad = 1, .bias = true},
        Conv2dOptions{.out = 16, .kernel = 3, .pad = 1, .groups = 2, .bias = true}}) {
    for (const auto activation : {Relu, Silu}) {
      table.Add("fused conv", {{2 * options.out, 9, 7}, {options.out, 9, 7}},
                [&](const Scope& s, const Values& x) {
                  return activation(x[1] + BatchNorm(s / "bn", Conv2d(s / "conv", x[0], options)),
                                    Where::current());
                });
    }
  }
  table.Add("conv with uneven padding", {{3, 6, 6}}, [](const Scope& s, const Values& x) {
    return AddLayer(s, op::Conv{.stride = {2, 2}, .pad = {0, 1, 1, 2}},
                    {x[0], s.Param("weight", {4, 3, 3, 3})}, Where::current());
  });
}

// Sums in the middle of a model, which a backend may write over the residual.
void AddResiduals(Table& table) {
  using Layer = std::function<Value(const Scope&, const Value&)>;
  const auto conv = [](const Conv2dOptions& options) -> Layer {
    return [=](const Scope& s, const Value& x) { return Conv2d(s, x, options); };
  };
  const auto linear = [](const Scope& s, const Value& x) {
    return Linear(s, x, {.out = x.dims().back().size});
  };
  const std::vector<std::pair<Shape, Layer>> layers = {
      {{3, 25, 4}, conv({.out = 3, .kernel = 5, .pad = 2})},
      {{70, 2, 4}, conv({.out = 70})},
      {{30, 2, 3}, conv({.out = 30, .kernel = 3, .pad = 1})},
      {{16, 22, 19}, conv({.out = 16, .kernel = 3, .pad = 1})},
      {{96, 7, 7}, conv({.out = 96, .kernel = 3, .pad = 1})},
      {{8, 4, 4}, conv({.out = 8, .kernel = 3, .pad = 1, .groups = 2})},
      {{7, 128}, linear},
      {{2, 257}, linear},
  };
  for (const auto& [shape, layer] : layers) {
    table.Add("residuals", {shape}, [&](const Scope& s, const Values& x) {
      const Value input = Abs(x[0]);
      const Value kept = input + layer(s / "over_its_input", input);
      const Value spent = kept + layer(s / "over_a_live_value", x[0]);
      return Abs(spent + layer(s / "over_a_spent_value", x[0])) - kept;
    });
  }
}

void AddProducts(Table& table) {
  for (const auto& [shape, out] : std::vector<std::pair<Shape, int>>{{{1}, 1},
                                                                     {{7}, 65},
                                                                     {{5, 257}, 19},
                                                                     {{2, 3, 16}, 64},
                                                                     {{275, 9}, 5},
                                                                     {{13, 600}, 33},
                                                                     {{5, 288}, 131}}) {
    table.Add("linear", {shape}, [&](const Scope& s, const Values& x) {
      return Linear(s, x[0], {.out = out, .bias = out % 2 == 1});
    });
  }
  for (const auto activation : {Relu, Gelu, Tanh}) {
    table.Add("fused linear", {{7, 300}, {7, 85}}, [&](const Scope& s, const Values& x) {
      return activation(Linear(s, x[0], {.out = 85}) + x[1], Where::current());
    });
  }
  for (const std::vector<Shape>& shapes : std::vector<std::vector<Shape>>{
           {{1, 1}, {1, 1}}, {{3, 7, 5}, {3, 5, 19}}, {{2, 1, 4, 260}, {1, 3, 260, 3}}}) {
    table.Add("matmul", shapes, [](const Scope&, const Values& x) { return MatMul(x[0], x[1]); });
  }
  table.Add("matmul by a constant", {{5}},
            [](const Scope& s, const Values& x) { return MatMul(x[0], s.Param("w", {5, 3})); });
  for (const auto& [queries, keys, width, heads] :
       std::vector<std::array<int, 4>>{{1, 1, 1, 1},
                                       {5, 5, 16, 2},
                                       {1, 19, 39, 3},
                                       {53, 261, 8, 1},
                                       {17, 17, 128, 2},
                                       {50, 3, 90, 2}}) {
    table.Add("attention", {{queries, width}, {keys, width}, {keys, width}},
              [&](const Scope&, const Values& x) {
                return Attention(x[0], x[1], x[2], {.heads = heads});
              });
  }
}

void AddMaps(Table& table) {
  for (const auto pool : {MaxPool2d, AvgPool2d}) {
    for (const Pool2dOptions& options : std::vector<Pool2dOptions>{
             {.kernel = 2},
             {.kernel = 3, .stride = 2, .pad = 1},
             {.kernel = {3, 2}, .stride = 1, .pad = 1, .count_padding = false}}) {
      table.Add("pool", {19, 7, 6},
                [&](const Value& x) { return pool(x, options, Where::current()); });
    }
  }
  using enum ResizeMode;
  for (const ResizeOptions& options :
       std::vector<ResizeOptions>{{{9, 4}, kNearest},
                                  {{9, 4}, kBilinear},
                                  {{9, 4}, kBicubic},
                                  {{2, 3}, kArea},
                                  {{9, 1}, kBilinear, true},
                                  {{3, 11}, kBicubic, false, true}}) {
    table.Add("resize", {9, 5, 7}, [&](const Value& x) { return Resize(x, options); });
  }
}

void AddLines(Table& table) {
  for (const Shape& shape : std::vector<Shape>{{5}, {3, 7}, {5, 3, 4}}) {
    table.Add("batch norm", {shape},
              [](const Scope& s, const Values& x) { return BatchNorm(s, x[0]); });
  }
  for (const Shape& shape : std::vector<Shape>{{1}, {3, 5}, {2, 768}, {4099}}) {
    table.Add("layer norm", {shape, shape},
              [](const Scope& s, const Values& x) { return LayerNorm(s, x[0] + x[1] + 3); });
  }
  for (const int axis : {1, 2, 3}) {
    table.Add("softmax", {3, 5, 37}, [&](const Value& x) { return Softmax(x * 4 - 200, axis); });
  }
  for (const auto reduce : {Sum, Mean, Max}) {
    for (const ReduceOptions& options :
         std::vector<ReduceOptions>{{{1}}, {{3}, true}, {{2, 3}}, {{1, 3}}, {{1, 2}, true}}) {
      table.Add("reduce", {3, 47, 9},
                [&](const Value& x) { return reduce(x - 3, options, Where::current()); });
    }
  }
  table.Add("wide reduce", {3, 300}, [](const Value& x) { return Sum(x, {{1}}); });
}

void AddMovement(Table& table) {
  table.Add("reshape", {4, 6}, [](const Value& x) { return Reshape(x, {kBatch * 2, -1, 3}); });
  for (const std::vector<int>& order :
       std::vector<std::vector<int>>{{0, 2, 3, 1}, {0, 3, 1, 2}, {0, 2, 1, 3}, {0, 1, 2, 3}}) {
    table.Add("transpose", {3, 5, 35}, [&](const Value& x) { return Transpose(x, order); });
  }
  table.Add("batch moved and back", {3, 5}, [](const Value& x) {
    return Transpose(Reshape(Softmax(Transpose(x, {1, 2, 0}), 0), {15, kBatch}), {1, 0});
  });
  for (const int axis : {1, 2, 3}) {
    table.Add("slice", {4, 5, 9}, [&](const Value& x) { return Slice(x, axis, 1, 4); });
    table.Add("concat", {4, 5, 3},
              [&](const Value& x) { return Concat({x, Slice(x, axis, 1, 2), -x}, axis); });
  }
  for (const int axis : {1, 2, 3}) {
    table.Add("gather", {{4, 5, 9}}, [&](const Scope& s, const Values& x) {
      const Value indices = s.Constant("indices", Floats({2, 3}, {3, 0, -1, -4, 1, 1}));
      return AddLayer(s, op::Gather{axis}, {x[0], indices}, Where::current());
    });
  }
  const auto embed = [](const Scope& s, const Values& x) { return Embedding(s, x[0], 4, 19); };
  for (const DType dtype : {DType::kI32, DType::kI64})
    table.Add("gather by an input", {{7}}, embed, dtype);
  table.Add("broadcast", {1, 3, 1}, [](const Value& x) { return Broadcast(x, {kBatch, 2, 3, 5}); });
  table.Add("broadcast over rows", {{2}}, [](const Scope& s, const Values&) {
    return Broadcast(s.Param("p", {3}), {kBatch, 2, 3});
  });
}

void AddUnaryKinds(Table& table) {
  for (const op::UnaryKind kind : op::kUnaryKinds) {
    const std::string name(op::Unary::KindName(kind));
    const bool needs_positive = std::isnan(op::Evaluate(kind, -1.0));
    table.Add(name, {3, 37}, [&](const Value& x) {
      return AddNameless(op::Unary{kind}, {needs_positive ? Abs(x) + 0.5 : x * 4},
                         Where::current());
    });
  }
}

void AddIntegers(Table& table) {
  const auto move = [](const Scope& s, const Values& x) {
    const Value turned = Transpose(x[0], {0, 2, 1});
    const Value repeated = Broadcast(Slice(turned, 1, 2, 3), turned.dims());
    const Value picked = Gather(turned, 1, s.Constant("at", Floats({3}, {4, -1, 0})));
    return Pad(Concat({repeated, picked}, 1), 1, {.before = 1, .after = -1, .value = 200});
  };
  for (const DType dtype : {DType::kU8, DType::kI32, DType::kI64}) {
    for (const int64_t lines : {3, 16}) table.Add("integers moved", {{lines, 9}}, move, dtype);
  }
}

void AddSorting(Table& table) {
  for (const int axis : {1, 2, 3}) {
    for (const bool descending : {false, true}) {
      // With ties, NaN, and both zeros.
      table.Add("arg sort", {4, 1, 37},
                [&](const Value& x) { return ArgSort(Round(Log(x + 1.5)), axis, descending); });
    }
    table.Add("take by computed positions", {{4, 5, 8}, {4, 5, 8}},
              [&](const Scope&, const Values& x) {
                return TakeAlongAxis(x[0], axis, Slice(ArgSort(x[1], axis, true), axis, 0, 3) - 4);
              });
    table.Add("cumulative sum", {1, 4, 37}, [&](const Value& x) { return CumSum(x, axis); });
  }
  for (const DType dtype : {DType::kI32, DType::kI64}) {
    const auto take = [](const Scope&, const Values& x) { return TakeAlongAxis(x[0], 1, x[1]); };
    table.Add("take by an input", {{4, 9}, {7, 8}}, take, dtype);
  }
}

void AddBiasedAttention(Table& table) {
  for (const Shape& bias : std::vector<Shape>{{1, 1, 19}, {3, 1, 19}, {1, 53, 19}, {3, 53, 19}}) {
    table.Add("attention with a bias", {{53, 24}, {19, 24}, bias},
              [](const Scope&, const Values& x) {
                return Attention(x[0], x[1], -x[1], {.heads = 3, .bias = x[2]});
              });
  }
  for (const double low : {-HUGE_VAL, -3.4e38}) {
    table.Add("attention with a mask", {{16, 16}, {1, 16, 16}}, [&](const Scope&, const Values& x) {
      return Attention(x[0], x[0], x[0], {.heads = 2, .bias = Mask(low, Less(x[1], -1))});
    });
  }
  for (const int64_t turns : {1, 2, 4}) {
    table.Add("attention in windows", {{4, 5, 16}}, [&](const Scope& s, const Values& x) {
      const Value windows = Reshape(x[0], {kBatch * 4, 5, 16});
      const Value bias = s.Constant("bias", RandomTensor({turns, 2, 5, 5}, 7));
      return Attention(windows, windows, windows, {.heads = 2, .bias = bias});
    });
  }
  for (const int64_t lines : {1, 7}) {
    table.Add("some queries with a bias", {{7, 16}, {2, lines, 7}},
              [](const Scope&, const Values& x) {
                return Slice(Attention(x[0], x[0], x[0], {.heads = 2, .bias = x[1]}), 1, 3, 5);
              });
  }
}

void AddHiddenKeys(Table& table) {
  // The queries, the keys, their heads, whether it is causal, and the window.
  for (const auto& [queries, keys, heads, causal, window] :
       std::vector<std::array<int, 5>>{{1, 1, 1, 1, 0},
                                       {1, 16, 2, 1, 4},
                                       {9, 9, 1, 0, 0},
                                       {16, 16, 4, 1, 0},
                                       {7, 19, 2, 0, 3},
                                       {5, 5, 4, 0, 99}}) {
    const AttentionOptions options = {.heads = 4, .causal = causal == 1, .window = window};
    table.Add("hidden keys", {{queries, 32}, {keys, 8 * heads}, {keys, 8 * heads}},
              [&](const Scope&, const Values& x) { return Attention(x[0], x[1], x[2], options); });
  }
  for (const int window : {0, 20}) {
    table.Add("keys in several chunks", {{100, 2}, {263, 2}, {1, 1, 263}},
              [&](const Scope&, const Values& x) {
                return Attention(x[0], x[1], -x[1],
                                 {.bias = x[2], .causal = window == 0, .window = window});
              });
  }
  table.Add("some causal queries", {7, 8},
            [](const Value& x) { return Slice(Attention(x, x, x, {.causal = true}), 1, 2, 4); });
  table.Add("folded positions", {{5}}, [](const Scope& s, const Values& x) {
    const Value order = ArgSort(Sin(CumSum(Range(s, 5), 0) + 1), 0, true);
    return x[0] * Gather(s.Param("table", {5}), 0, TakeAlongAxis(order, 0, order));
  });
}

}  // namespace

const std::vector<ConformanceCase>& ConformanceCases() {
  static const std::vector<ConformanceCase> cases = [] {
    Table table;
    for (const auto add :
         {AddElementwise, AddConvolutions, AddResiduals, AddProducts, AddMaps, AddLines,
          AddMovement, AddUnaryKinds, AddIntegers, AddSorting, AddBiasedAttention, AddHiddenKeys}) {
      add(table);
    }
    return table.cases;
  }();
  return cases;
}

}  // namespace layertap::testing
