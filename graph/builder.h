// Defining a model in C++. docs/defining-models.md is the guide, and layers.h has the layers.
//
//   GraphBuilder b;
//   Scope root = b.root();
//   Value x = b.Input("x", DType::kF32, {kBatch, 16});
//   x = Relu(Linear(root / "fc1", x, {.out = 32}));   // asks for "fc1.weight" and "fc1.bias"
//   b.Output("y", Linear(root / "fc2", x, {.out = 4}));
//   LAYERTAP_ASSIGN_OR_RETURN(Model model, std::move(b).Build(weights));
//
// Nothing here fails on the spot. The builder keeps its first error, with the scope, the operands'
// shapes and the caller's line, and Build returns it. Use a builder from one thread at a time.
#ifndef LAYERTAP_GRAPH_BUILDER_H_
#define LAYERTAP_GRAPH_BUILDER_H_

#include <cstdint>
#include <memory>
#include <source_location>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "layertap/core/status_macros.h"
#include "layertap/graph/model.h"
#include "layertap/graph/weights.h"

namespace layertap {

class Draft;
class Value;

// The caller's line, for errors.
using Where = std::source_location;

// A place in the model's hierarchy. Its path is both the prefix of its weights in a checkpoint and
// the name that a tap selects.
class Scope {
 public:
  Scope operator/(std::string_view name) const;
  Scope operator/(int64_t index) const;

  // "layer2.0", or "" for the root.
  const std::string& path() const { return path_; }

  // A constant that Build finds in the weights as PATH.NAME. Asking again gives the same constant.
  Value Param(std::string_view name, Shape shape, Where where = Where::current()) const;
  // `tensor` as a constant named PATH.NAME.
  Value Constant(std::string_view name, Tensor tensor, Where where = Where::current()) const;

  // Declares `value` as what this scope returns, which is what a tap of its path gives. Without
  // this, such a tap is refused unless the scope clearly ends with one value.
  Value Output(const Value& value, Where where = Where::current()) const;
  // The same value, but nameless ops on it are named in this scope. That is needed only when a
  // scope starts with such an op.
  Value Enter(const Value& value) const;

 private:
  friend class Draft;
  Scope(std::shared_ptr<Draft> draft, std::string path)
      : draft_(std::move(draft)), path_(std::move(path)) {}

  std::shared_ptr<Draft> draft_;
  std::string path_;
};

// A cheap handle to one value of a model that is being built.
class Value {
 public:
  // No value. Using it is an error.
  Value() = default;

  // After an error the type is that of a scalar, and every size is 1.
  ValueType type() const;
  Dims dims() const { return type().dims; }
  // The sizes and the number of elements, for a batch of one row.
  Shape shape() const { return Resolve(dims(), 1); }
  int64_t count() const { return ElementCount(shape()); }
  int64_t rank() const { return std::ssize(dims()); }
  // The size of an axis, counted from the end if it is negative. For the batch, its factor.
  int64_t size(int64_t axis, Where where = Where::current()) const;

 private:
  friend class Draft;
  friend class Scope;

  std::shared_ptr<Draft> draft_;
  int node_ = -1;
  // In place of a node, what an importer's draft knows about the value.
  std::shared_ptr<void> deferred_;
  // The scope in which a nameless op on this value is named.
  std::string home_;
  // Whether Scope::Enter chose it.
  bool entered_ = false;
};

// The outputs of a model that was added to a builder.
class ValueList {
 public:
  // An unknown name or position is an error of the builder.
  Value Get(std::string_view name, Where where = Where::current()) const;
  Value Get(size_t position, Where where = Where::current()) const;
  size_t size() const { return values_.size(); }

 private:
  friend class Draft;

  std::shared_ptr<Draft> draft_;
  std::vector<std::string> names_;
  std::vector<Value> values_;
};

class GraphBuilder {
 public:
  GraphBuilder();
  GraphBuilder(const GraphBuilder&) = delete;
  GraphBuilder& operator=(const GraphBuilder&) = delete;

  Scope root() const;

  // kBatch is the first size, or else the input is shared by all rows.
  Value Input(std::string_view name, DType dtype, Dims dims, Roles roles = {},
              Where where = Where::current());
  // The input "images", f32 [batch, 3, height, width]. The model carries `preprocessing`.
  Value ImageInput(const Preprocessing& preprocessing, Where where = Where::current());
  // Starts from `model`: its inputs, nodes, names, preprocessing and metadata become this
  // builder's.
  ValueList Import(const Model& model, Where where = Where::current());

  // Without any call, the outputs are the values that nothing uses.
  void Output(std::string_view name, const Value& value, Where where = Where::current());

  // Gives `value` an @ name: "@embedding", "@block.3". Numbered names can also be counted from the
  // end ("@block.-1"). "@norm" marks the LayerNorm that the `norm` pool applies.
  void Name(std::string_view name, const Value& value, Where where = Where::current());
  // Gives an @ name to the probabilities inside `attention`, which is what Attention returned.
  void NameAttentionMap(std::string_view name, const Value& attention,
                        Where where = Where::current());

  void SetMetadata(const std::string& key, std::string value);

  // What Param has asked for so far.
  std::vector<Parameter> parameters() const;

  // Binds the parameters as BindWeights does. A dropped key prefix is told in the model's notes.
  absl::StatusOr<Model> Build(const TensorMap& weights = {}) &&;

 private:
  std::shared_ptr<Draft> draft_;
};

// Applies `model` to `inputs`, whose shapes must be those of its own. Its nodes are named under
// `scope`, and its constants keep their identities.
ValueList Apply(const Scope& scope, const Model& model, const std::vector<Value>& inputs,
                Where where = Where::current());

}  // namespace layertap

#endif  // LAYERTAP_GRAPH_BUILDER_H_
