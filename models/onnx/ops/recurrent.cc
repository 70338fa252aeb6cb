// ONNX's RNN, GRU and LSTM. One product covers the inputs of all steps, and the steps are unrolled.
#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "layertap/core/text.h"
#include "layertap/models/onnx/ops/pieces.h"

namespace layertap::onnx {
namespace {

constexpr int64_t kMaxSteps = 4096;
// What a step counts for in the limit on shape arithmetic, which so bounds the graph's size too.
constexpr int64_t kStepCost = 1024;

enum RecurrentInput {
  kX,
  kWeights,
  kRecurrent,
  kBiases,
  kSequenceLengths,
  kHidden,
  kMemory,
  kPeepholes
};

// Both are [batch, hidden]. Only an LSTM has a memory.
struct State {
  Value hidden;
  Value memory;
};

Value Activate(Call& c, const std::string& name, const Value& x) {
  const std::string lower = absl::AsciiStrToLower(name);
  if (lower == "sigmoid") return Sigmoid(x);
  if (lower == "tanh") return Tanh(x);
  if (lower == "relu") return Relu(x);
  if (lower == "softsign") return Softsign(x);
  if (lower == "softplus") return Softplus(x);
  return c.Unsupported("the activation " + Quote(name));
}

// A linear layer whose result is the gates, side by side.
struct Projection {
  Value operator()(const Value& x) const {
    return AddNameless(op::Linear{}, bias ? std::vector{x, weight, *bias} : std::vector{x, weight});
  }
  Projection Outputs(int64_t start, int64_t stop) const {
    return {Slice(weight, 0, start, stop),
            bias ? std::optional(Slice(*bias, 0, start, stop)) : std::nullopt};
  }

  Value weight;
  std::optional<Value> bias;
};

// The weights and settings of one direction.
struct Direction {
  Value Gate(const Value& all, int64_t i) const { return Slice(all, -1, i * size, (i + 1) * size); }
  // Applies the direction's activation number `which`.
  Value Open(size_t which, const Value& x) const {
    const float* clip = c.Find<float>("clip");
    return Activate(c, activations[which], clip != nullptr ? Clamp(x, -*clip, *clip) : x);
  }

  Call& c;
  int64_t index;
  int64_t size;
  Projection recurrent;
  std::span<const std::string> activations;
};

// Each cell takes the projected input of a step, and gives the next state.

struct PlainCell {
  static constexpr int64_t kGates = 1;
  static constexpr std::array kActivations = {"Tanh"};

  State operator()(const Value& x, const State& old) const {
    return {d.Open(0, x + d.recurrent(old.hidden)), old.memory};
  }

  const Direction& d;
};

struct GruCell {
  static constexpr int64_t kGates = 3;
  static constexpr std::array kActivations = {"Sigmoid", "Tanh"};

  State operator()(const Value& x, const State& old) const {
    const Value both = d.Open(0, Slice(x, -1, 0, 2 * d.size) + gates(old.hidden));
    const Value update = d.Gate(both, 0);
    const Value reset = d.Gate(both, 1);
    const Value recalled =
        resets_last ? reset * candidate(old.hidden) : candidate(reset * old.hidden);
    const Value fresh = d.Open(1, d.Gate(x, 2) + recalled);
    return {fresh + update * (old.hidden - fresh), old.memory};
  }

  const Direction& d;
  bool resets_last = d.c.Int("linear_before_reset", 0) != 0;
  Projection gates = d.recurrent.Outputs(0, 2 * d.size);
  Projection candidate = d.recurrent.Outputs(2 * d.size, 3 * d.size);
};

struct LstmCell {
  static constexpr int64_t kGates = 4;
  static constexpr std::array kActivations = {"Sigmoid", "Tanh", "Tanh"};

  State operator()(const Value& x, const State& old) const {
    const Value all = x + d.recurrent(old.hidden);
    const auto gate = [&](int64_t i, const Value& memory) {
      if (!d.c.Has(kPeepholes)) return d.Open(0, d.Gate(all, i));
      return d.Open(0, d.Gate(all, i) + d.Gate(Select(d.c.In(kPeepholes), 0, d.index), i) * memory);
    };
    const Value input = gate(0, old.memory);
    const Value forget = couples ? 1 - input : gate(2, old.memory);
    const Value memory = forget * old.memory + input * d.Open(1, d.Gate(all, 3));
    return {gate(1, memory) * Activate(d.c, d.activations[2], memory), memory};
  }

  const Direction& d;
  bool couples = d.c.Int("input_forget", 0) != 0;
};

// Gives the hidden state of each step as [steps, batch, hidden], and leaves the last in `state`.
// Beyond a row's length its state stands still, and its result is 0.
template <typename Cell>
Value Unroll(Call& c, const Cell& cell, const Value& projected, bool backwards, State& state) {
  const int64_t steps = projected.size(0);
  std::optional<Value> lengths;
  if (c.Has(kSequenceLengths)) {
    // A length beyond the steps is an index out of range.
    lengths =
        Reshape(LookUp(Counting(c.draft, steps + 1), 0, Relu(c.In(kSequenceLengths))), {-1, 1});
    const auto is_full = [&](double length) { return length == static_cast<double>(steps); };
    if (TermOf(*lengths).known() && std::ranges::all_of(ReadNumbers(*lengths), is_full))
      lengths.reset();
  }
  std::vector<Value> results;
  for (int64_t i = 0; i < steps && c.draft.Spend(kStepCost); ++i) {
    const int64_t step = backwards ? steps - 1 - i : i;
    State next = cell(Select(projected, 0, step), state);
    Value result = next.hidden;
    if (lengths) {
      const Value live = Less(static_cast<double>(step), *lengths);
      result = Mask(result, live);
      next.hidden = result + Mask(state.hidden, Not(live));
      if (std::is_same_v<Cell, LstmCell>) next.memory = IfElse(live, next.memory, state.memory);
    }
    state = next;
    results.push_back(Unsqueeze(result, {0}));
  }
  if (backwards) std::ranges::reverse(results);
  return c.ok() ? Concat(results, 0) : projected;
}

template <typename Cell>
Value Recurrent(Call& c) {
  const bool batch_first = c.Int("layout", 0) != 0;
  const auto swapped = [&](const Value& y) { return batch_first ? Transpose(y, {1, 0, 2}) : y; };
  const Value x = swapped(c.In(kX));
  const std::string way = c.Text("direction", "forward");
  const int64_t directions = way == "bidirectional" ? 2 : 1;
  if (directions == 1 && way != "forward" && way != "reverse") return c.Unsupported(Quote(way));
  if (x.rank() != 3 || x.count() == 0) return c.Invalid("its input needs three axes");
  if (x.size(0) > kMaxSteps)
    return c.Unsupported(absl::StrCat("a sequence of more than ", kMaxSteps, " steps"));

  const int64_t size = c.In(kRecurrent).size(2);
  const int64_t width = Cell::kGates * size;
  const int64_t rows = x.size(1);
  const Shape states = batch_first ? Shape{rows, directions, size} : Shape{directions, rows, size};
  const std::pair<RecurrentInput, Shape> shapes[] = {{kWeights, {directions, width, x.size(2)}},
                                                     {kRecurrent, {directions, width, size}},
                                                     {kBiases, {directions, 2 * width}},
                                                     {kSequenceLengths, {rows}},
                                                     {kHidden, states},
                                                     {kMemory, states},
                                                     {kPeepholes, {directions, 3 * size}}};
  for (const auto& [input, shape] : shapes) {
    if (c.Has(input) && c.In(input).shape() != shape) {
      return c.Invalid(absl::StrCat("its input ", input, " must be ", ToString(shape), ", not ",
                                    ToString(c.In(input).shape())));
    }
  }
  if (c.Int("hidden_size", size) != size) return c.Invalid("its hidden_size is not its weights'");

  constexpr size_t kEach = Cell::kActivations.size();
  std::vector<std::string> activations;
  for (int64_t i = 0; i < directions; ++i)
    activations.insert(activations.end(), Cell::kActivations.begin(), Cell::kActivations.end());
  if (const auto* given = c.Find<std::vector<std::string>>("activations")) {
    if (given->size() < activations.size()) return c.Invalid("it has too few activations");
    std::copy_n(given->begin(), activations.size(), activations.begin());
  }

  std::vector<Value> sequences, hidden, memory;
  for (int64_t i = 0; i < directions; ++i) {
    const auto projection = [&](RecurrentInput weights, int64_t first_bias) {
      Projection made = {Select(c.In(weights), 0, i)};
      if (c.Has(kBiases))
        made.bias = Slice(Select(c.In(kBiases), 0, i), 0, first_bias, first_bias + width);
      return made;
    };
    const auto initial = [&](RecurrentInput input) {
      return c.Has(input) ? Select(swapped(c.In(input)), 0, i)
                          : Broadcast(c.draft.Scalar(0), {rows, size});
    };
    const Direction direction = {c, i, size, projection(kRecurrent, width),
                                 std::span(activations).subspan(i * kEach, kEach)};
    State state = {initial(kHidden), initial(kMemory)};
    const Value sequence =
        Unroll(c, Cell{direction}, projection(kWeights, 0)(x), i == 1 || way == "reverse", state);
    sequences.push_back(Unsqueeze(sequence, {1}));
    hidden.push_back(Unsqueeze(state.hidden, {0}));
    if (std::is_same_v<Cell, LstmCell>) memory.push_back(Unsqueeze(state.memory, {0}));
  }
  const Value all = Concat(sequences, 1);
  std::vector results = {batch_first ? Transpose(all, {2, 0, 1, 3}) : all,
                         swapped(Concat(hidden, 0))};
  if (!memory.empty()) results.push_back(swapped(Concat(memory, 0)));
  return c.Results(results);
}

constexpr OpRule kRecurrentTable[] = {
    {"GRU", Recurrent<GruCell>},
    {"LSTM", Recurrent<LstmCell>},
    {"RNN", Recurrent<PlainCell>},
};

}  // namespace

std::span<const OpRule> RecurrentOps() { return kRecurrentTable; }

}  // namespace layertap::onnx
