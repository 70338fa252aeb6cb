#include "layertap/tests/parallel/random_graph.h"

#include <algorithm>
#include <random>

#include "layertap/graph/graph.h"
#include "layertap/kernels/reference/compute.h"
#include "layertap/tests/support/small_models.h"
#include "layertap/tests/support/status.h"
#include "layertap/tests/support/tensors.h"

namespace layertap::testing {
namespace {

// Every value is [batch, a, b, c]. Each draw is a statement of its own, so that a seed gives the
// same graph with every compiler.
class Generator {
 public:
  explicit Generator(uint64_t seed) : random_(seed) {}

  RandomJob Run() {
    values_ = {
        builder_.Input("x", DType::kF32, {kBatch, 1 + Below(5), 2 + Below(5), 2 + Below(5)})};
    for (int64_t steps = 4 + Below(14); steps > 0; --steps) {
      const Value x = Below(4) > 0 ? values_.back() : values_[Below(std::ssize(values_))];
      const Value y = Step(builder_.root() / ("n" + std::to_string(steps)), x);
      values_.push_back(y.type().roles.kind == Roles::Kind::kMapChannelsLast ? AsMap(y) : y);
    }
    builder_.Output("y", values_.back());
    RandomJob job = {Seeded(builder_), {}, Below(10), 1 + static_cast<int>(Below(4)), 1 + Below(5)};
    const Graph& graph = job.model.graph();
    job.taps = {graph.nodes[graph.outputs[0].node].name};
    for (int64_t extra = Below(3); extra > 0; --extra) {
      const std::string& name = graph.nodes[Below(graph.size())].name;
      if (std::ranges::count(job.taps, name) == 0) job.taps.push_back(name);
    }
    return job;
  }

 private:
  int64_t Below(int64_t limit) { return static_cast<int64_t>(random_() % limit); }

  // An earlier value of the same shape, which may be `x` itself.
  Value Like(const Value& x) {
    std::vector<Value> same = {x};
    std::ranges::copy_if(values_, std::back_inserter(same),
                         [&](const Value& other) { return other.dims() == x.dims(); });
    return same[Below(std::ssize(same))];
  }

  Value Convolve(const Scope& s, const Value& x) {
    const int64_t kernel = 1 + 2 * Below(2);
    const int64_t groups = Below(4) == 0 ? x.size(1) : 1;
    const int64_t out = Below(2) == 0 ? x.size(1) : groups * (1 + Below(3));
    const Value y = Conv2d(s / "conv", x,
                           {.out = out,
                            .kernel = kernel,
                            .stride = 1 + Below(4) / 3,
                            .pad = kernel / 2,
                            .groups = groups,
                            .bias = Below(2) == 0});
    return Below(3) > 0 ? BatchNorm(s / "bn", y) : y;
  }

  Value Attend(const Scope& s, const Value& x) {
    const int64_t width = x.size(3);
    const Value tokens = Reshape(x, {kBatch, -1, width});
    const Value queries = Tanh(Linear(s / "q", tokens, {.out = width}));
    const Value y = Attention(queries, tokens, tokens, {.heads = width % 2 == 0 ? 2 : 1});
    return Below(2) == 0 ? Reshape(y, x.dims())
                         : Reshape(Slice(y + tokens, 1, 0, 1), {kBatch, 1, 1, width});
  }

  Value Step(const Scope& s, const Value& x) {
    const int axis = 1 + static_cast<int>(Below(3));
    const int64_t size = x.size(axis);
    switch (Below(19)) {
      case 0:
      case 1:
        return Convolve(s, x);
      case 2:
        return Linear(s, x, {.out = 1 + Below(6)});
      case 3:
        return Linear(builder_.root() / "shared" / x.size(3), x, {.out = x.size(3)});
      case 4:
        return Relu(x + 0.25);
      case 5:
        return Gelu(x);
      case 6:
      case 7:
        return Like(x) + x;
      case 8:
        return x *
               RandomTensor(Below(2) == 0 ? Shape{x.size(3)} : Shape{x.size(1), 1, 1}, random_());
      case 9:
        return BatchNorm(s, x);
      case 10:
        return LayerNorm(s, x, {.epsilon = 0.1F});
      case 11:
        return Transpose(x, axis == 1   ? std::vector{0, 2, 3, 1}
                            : axis == 2 ? std::vector{0, 3, 1, 2}
                                        : std::vector{0, 1, 3, 2});
      case 12:
      case 13: {
        const int64_t start = Below(size);
        return Slice(x, axis, start, start + 1 + Below(size - start));
      }
      case 14:
        return size > 8 ? Softmax(x, axis) : Concat({x, Like(x)}, axis);
      case 15:
        return Softmax(x, axis) + Max(x, {.axes = {axis}, .keep_axes = true});
      case 16:
        return x * Sigmoid(Mean(x, {.axes = {axis == 1 ? 1 : 3, 2}, .keep_axes = true}));
      case 17:
        return axis == 1 ? Resize(x, {.size = {3, 4}})
                         : MaxPool2d(x, {.kernel = 3, .stride = 2, .pad = 1});
      default:
        return Attend(s, x);
    }
  }

  std::mt19937_64 random_;
  GraphBuilder builder_;
  std::vector<Value> values_;
};

}  // namespace

RandomJob MakeRandomJob(uint64_t seed) { return Generator(seed).Run(); }

TensorMap ValuesOf(const Model& model, const std::vector<std::string>& nodes,
                   const TensorMap& inputs) {
  Graph graph = model.graph();
  graph.outputs.clear();
  for (const std::string& name : nodes) {
    const auto found = std::ranges::find(graph.nodes, name, &Node::name);
    graph.outputs.push_back({name, static_cast<NodeId>(found - graph.nodes.begin())});
  }
  return Must(reference::Interpret(graph, inputs));
}

}  // namespace layertap::testing
