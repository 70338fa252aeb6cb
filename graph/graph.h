// The dataflow graph inside a Model. Passes and backends work on this; users need only model.h.
#ifndef LAYERTAP_GRAPH_GRAPH_H_
#define LAYERTAP_GRAPH_GRAPH_H_

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "layertap/core/tensor_map.h"
#include "layertap/graph/input_recipe.h"
#include "layertap/graph/ops.h"

namespace layertap {

inline constexpr int kMaxNodes = 1 << 18;
inline constexpr size_t kMaxNameBytes = 1024;

// A position in Graph::nodes.
using NodeId = int;
inline constexpr NodeId kNoNode = -1;

// One value, assigned once.
struct Node {
  template <typename T>
  const T* As() const {
    return std::get_if<T>(&op);
  }

  std::string name;
  Op op;
  std::vector<NodeId> operands;
  ValueType type;
};

// A second name for a node: a scope's path, or an @ name.
struct Alias {
  NodeId node = kNoNode;
  // Whether the name stands for the probabilities inside this Attention node, not for its result.
  bool attention_map = false;
};

struct GraphOutput {
  std::string name;
  NodeId node = kNoNode;
};

// Names that a model knows and cannot compute, such as those behind an op that an importer lacks.
// Selecting one fails with its reasons. They are neither extracted nor saved.
struct UnavailableNames {
  std::vector<std::string> reasons;
  // Positions in `reasons`.
  std::map<std::string, std::vector<int>, std::less<>> names;
};

struct SizeRules;

struct Graph {
  Graph();
  Graph(const Graph&);
  Graph(Graph&&) noexcept;
  Graph& operator=(const Graph&);
  Graph& operator=(Graph&&) noexcept;
  ~Graph();

  // Appends a node, and infers its type. The operands must exist.
  absl::StatusOr<NodeId> Add(std::string name, Op op, std::vector<NodeId> operands);

  int size() const { return static_cast<int>(nodes.size()); }
  Types TypesOf(const std::vector<NodeId>& ids) const;
  // The Input nodes, in order.
  std::vector<NodeId> Inputs() const;
  std::vector<NodeId> OutputNodes() const;
  // How often each node is an operand or an output.
  std::vector<int> UseCounts() const;
  // Whether each node is one of `roots` or needed by one. The search stops at `cuts`.
  std::vector<bool> Needed(const std::vector<NodeId>& roots,
                           const std::vector<NodeId>& cuts = {}) const;
  // Whether each node is the same in every run: it needs no input, and has no batch axis.
  std::vector<bool> Invariant() const;

  // Operands come before their users.
  std::vector<Node> nodes;
  std::vector<GraphOutput> outputs;
  std::map<std::string, Alias, std::less<>> aliases;
  UnavailableNames unavailable;
  // By the input's name. An input that is not here takes ready arrays.
  std::map<std::string, InputRecipe> recipes;
  std::map<std::string, std::string> metadata;
  // Null for a model of one size. The rules name nodes by their positions.
  std::shared_ptr<const SizeRules> sizes;
};

// Checks the order of nodes, each type against its shape rule, and that all references exist.
absl::Status VerifyStructure(const Graph& graph);
// Also checks what a Model promises: valid and distinct names, and at least one output.
absl::Status Verify(const Graph& graph);
absl::Status CheckName(std::string_view name);

// The input that a preprocessing is for, where none is named: the first that has its height and
// width, or else the first.
std::string ImageInputOf(const Graph& graph, const Preprocessing& preprocessing);

// One line for each node, then one for each output.
std::string ToString(const Graph& graph);

// The first node at which a row's result depends on other rows, or kNoNode.
NodeId FindRowMixer(const Graph& graph);

// The node whose elements `id` holds, every one, through casts, reshapes, transposes and repeats.
NodeId Unmoved(const Graph& graph, NodeId id);

// A node that looks up the numbers of an input, as Unmoved finds it, among `size` places.
struct IndexedInput {
  bool operator==(const IndexedInput&) const = default;

  std::string input;
  std::string node;
  int64_t size = 0;
};
std::vector<IndexedInput> IndexedInputs(const Graph& graph);
// Fails if one of `inputs` has an index out of range.
absl::Status CheckIndices(const std::vector<IndexedInput>& indexed, const TensorMap& inputs);

}  // namespace layertap

#endif  // LAYERTAP_GRAPH_GRAPH_H_
