// Writes parts of an ONNX graph in protobuf's text format, and imports them. Its output is "y".
#ifndef LAYERTAP_TESTS_MODELS_ONNX_TEXT_GRAPH_H_
#define LAYERTAP_TESTS_MODELS_ONNX_TEXT_GRAPH_H_

#include <string>

#include "absl/strings/str_cat.h"
#include "google/protobuf/text_format.h"
#include "layertap/extract/extract.h"
#include "layertap/models/onnx/import.h"
#include "layertap/models/onnx/layertap_onnx.pb.h"
#include "layertap/parallel/executor.h"
#include "layertap/tests/support/scratch.h"
#include "layertap/tests/support/status.h"
#include "layertap/tests/support/tensors.h"

namespace layertap::testing::text_graph {

// A size of 0 is the symbol "n" on the first axis, and "t" on another.
inline std::string Input(const std::string& name, const Shape& shape, int type = 1) {
  std::string dims;
  for (const int64_t size : shape) {
    dims += size > 0 ? absl::StrCat("dim { dim_value: ", size, " }")
                     : absl::StrCat("dim { dim_param: '", dims.empty() ? "n" : "t", "' }");
  }
  return absl::StrCat("input { name: '", name, "' type { tensor_type { elem_type: ", type,
                      " shape {", dims, "} } } }");
}
inline std::string Node(const std::string& output, const std::string& type,
                        const std::string& inputs, const std::string& more = "") {
  return absl::StrCat("node { output: '", output, "' op_type: '", type, "' input: [", inputs, "] ",
                      more, "}");
}
inline std::string Int(const std::string& name, int64_t value) {
  return absl::StrCat("attribute { name: '", name, "' type: INT i: ", value, " }");
}
inline std::string Ints(const std::string& name, const Shape& values) {
  return absl::StrCat("initializer { name: '", name, "' data_type: 7 dims: ", values.size(),
                      " int64_data: ", ToString(values), " }");
}
inline std::string IntList(const std::string& name, const Shape& values) {
  return absl::StrCat("attribute { name: '", name, "' type: INTS ints: ", ToString(values), " }");
}
inline std::string Weight(const std::string& name, const Shape& shape, const std::string& rest) {
  return absl::StrCat("initializer { name: '", name, "' data_type: 1 dims: ", ToString(shape), rest,
                      " }");
}

inline std::string Bytes(const std::string& graph, int opset = 17) {
  onnx_schema::ModelProto model;
  EXPECT_TRUE(google::protobuf::TextFormat::ParseFromString(
      absl::StrCat("opset_import { version: ", opset, " } graph { output { name: 'y' } ", graph,
                   "}"),
      &model));
  return model.SerializeAsString();
}

inline absl::StatusOr<Model> ImportBytes(const std::string& bytes,
                                         const onnx::ImportOptions& options = {}) {
  static const std::string kFolder = NewFolder();
  return onnx::Import(WriteFile(kFolder + "/model.onnx", bytes), options);
}
inline absl::StatusOr<Model> Import(const std::string& graph,
                                    const onnx::ImportOptions& options = {}) {
  return ImportBytes(Bytes(graph), options);
}

inline absl::StatusOr<Model> TapY(const std::string& graph) {
  return Extract(Must(Import(graph)), {"y"});
}

inline Tensor Compute(const Model& model, const Tensor& x) {
  return Must(Must(Must(Executor::Create(model, {.devices = "cpu:0"})).Run({{"x", x}})).Get("y"));
}

}  // namespace layertap::testing::text_graph

#endif  // LAYERTAP_TESTS_MODELS_ONNX_TEXT_GRAPH_H_
