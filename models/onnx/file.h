// An ONNX file as plain structs, so that only file.cc needs protobuf.
#ifndef LAYERTAP_MODELS_ONNX_FILE_H_
#define LAYERTAP_MODELS_ONNX_FILE_H_

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "absl/status/statusor.h"
#include "layertap/core/tensor.h"
#include "layertap/models/import/integer_range.h"

namespace layertap::onnx {

inline constexpr int64_t kOldestOpset = 7;
inline constexpr int64_t kNewestOpset = 25;

struct Subgraph;

// Integers of a type that DType lacks, such as int8, widened to i32.
struct NarrowTensor {
  Tensor tensor;
  importer::IntegerRange range;
};

// The first alternative stands for a kind of attribute or tensor that is not supported.
using Attribute = std::variant<std::monostate, int64_t, float, std::string, std::vector<int64_t>,
                               std::vector<float>, std::vector<std::string>, Tensor, NarrowTensor,
                               std::shared_ptr<const Subgraph>>;

struct Operation {
  std::string name;
  // "Conv", or outside the default domain "com.microsoft.Attention".
  std::string type;
  // An omitted one is "".
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::map<std::string, Attribute, std::less<>> attributes;
  // As PyTorch's newer exporter records them: "['', 'layer1', 'layer1.0', 'add']".
  std::string name_scopes;
  // From the same exporter: the classes of those modules, and the lines of Python that led here.
  std::string classes;
  std::string stack_trace;
};

// What the file says about an input.
struct Declaration {
  struct Size {
    // 0 if it is open.
    int64_t fixed = 0;
    std::string symbol;
  };

  std::string name;
  // Empty for what is not a tensor of a supported type.
  std::optional<DType> dtype;
  std::optional<std::vector<Size>> sizes;
};

struct Weight {
  std::string name;
  // The code kUnimplemented for a type that is not supported.
  absl::StatusOr<Tensor> tensor;
  // Set as in NarrowTensor.
  std::optional<importer::IntegerRange> range;
};

struct Subgraph {
  // Without those that a weight supplies.
  std::vector<Declaration> inputs;
  std::vector<std::string> outputs;
  std::vector<Weight> weights;
  // Each comes after those whose results it reads.
  std::vector<Operation> operations;
  // Whether the file had them in another order.
  bool reordered = false;
};

struct File {
  int64_t opset = 0;
  // Whether one of PyTorch's exporters wrote it.
  bool from_pytorch = false;
  Subgraph graph;
};

// The DType for a number of ONNX's TensorProto.DataType.
std::optional<DType> ToDType(int64_t data_type);
// The same for the integers of 2, 4, 8 and 16 bits, other than uint8.
std::optional<importer::IntegerRange> ToNarrowRange(int64_t data_type);

// `fetch` is as in ImportOptions, and may be null. Every tensor's name has passed CheckName.
absl::StatusOr<File> ReadOnnxFile(const std::string& path,
                                  const std::function<absl::Status(const std::string&)>& fetch);

}  // namespace layertap::onnx

#endif  // LAYERTAP_MODELS_ONNX_FILE_H_
