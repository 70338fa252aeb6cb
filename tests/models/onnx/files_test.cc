// Small files written by the test: batch sizes, unsupported ops, external data and damage.
#include <unistd.h>

#include <random>

#include "absl/strings/str_cat.h"
#include "google/protobuf/text_format.h"
#include "layertap/core/file.h"
#include "layertap/extract/extract.h"
#include "layertap/models/onnx/import.h"
#include "layertap/models/onnx/layertap_onnx.pb.h"
#include "layertap/parallel/executor.h"
#include "layertap/tests/support/scratch.h"
#include "layertap/tests/support/status.h"
#include "layertap/tests/support/tensors.h"

namespace layertap::testing {
namespace {

// These give parts of a graph in protobuf's text format.

// A size of 0 is the symbol "n" on the first axis, and "t" on another.
std::string Input(const std::string& name, const Shape& shape, int type = 1) {
  std::string dims;
  for (const int64_t size : shape) {
    dims += size > 0 ? absl::StrCat("dim { dim_value: ", size, " }")
                     : absl::StrCat("dim { dim_param: '", dims.empty() ? "n" : "t", "' }");
  }
  return absl::StrCat("input { name: '", name, "' type { tensor_type { elem_type: ", type,
                      " shape {", dims, "} } } }");
}
std::string Node(const std::string& output, const std::string& type, const std::string& inputs,
                 const std::string& more = "") {
  return absl::StrCat("node { output: '", output, "' op_type: '", type, "' input: [", inputs, "] ",
                      more, "}");
}
std::string Int(const std::string& name, int64_t value) {
  return absl::StrCat("attribute { name: '", name, "' type: INT i: ", value, " }");
}
std::string Ints(const std::string& name, const Shape& values) {
  return absl::StrCat("initializer { name: '", name, "' data_type: 7 dims: ", values.size(),
                      " int64_data: ", ToString(values), " }");
}
std::string Weight(const std::string& name, const Shape& shape, const std::string& rest) {
  return absl::StrCat("initializer { name: '", name, "' data_type: 1 dims: ", ToString(shape), rest,
                      " }");
}

std::string Bytes(const std::string& graph, int opset = 17) {
  onnx_schema::ModelProto model;
  EXPECT_TRUE(google::protobuf::TextFormat::ParseFromString(
      absl::StrCat("opset_import { version: ", opset, " } graph { output { name: 'y' } ", graph,
                   "}"),
      &model));
  return model.SerializeAsString();
}

absl::StatusOr<Model> ImportBytes(const std::string& bytes,
                                  const onnx::ImportOptions& options = {}) {
  static const std::string kFolder = NewFolder();
  return onnx::Import(WriteFile(kFolder + "/model.onnx", bytes), options);
}
absl::StatusOr<Model> Import(const std::string& graph, const onnx::ImportOptions& options = {}) {
  return ImportBytes(Bytes(graph), options);
}

absl::StatusOr<Model> TapY(const std::string& graph) { return Extract(Must(Import(graph)), {"y"}); }

Tensor Compute(const Model& model, const Tensor& x) {
  return Must(Must(Must(Executor::Create(model, {.devices = "cpu:0"})).Run({{"x", x}})).Get("y"));
}

TEST(OnnxBatch, AnyNumberOfRowsRunsWhateverBatchIsDeclaredOrHidden) {
  const Tensor x = Floats({5, 2, 1}, {1, 2, 3, 4, 5, 6, 7, 8, 9, 10});
  const Tensor y = Floats({5, 2}, {11, 22, 13, 24, 15, 26, 17, 28, 19, 30});
  for (const auto& [declared, hidden] :
       {std::pair(1, 1), {0, 1}, {2, 2}, {0, 2}, {0, 4}, {3, -1}}) {
    const Model model =
        Must(TapY(Input("x", {declared, 2, 1}) + Ints("shape", {hidden, hidden > 0 ? -1 : 2}) +
                  Weight("b", {2}, "float_data: [10, 20]") +
                  Node("flat", "Reshape", "'x', 'shape'") + Node("y", "Add", "'flat', 'b'")));
    EXPECT_TRUE(IsClose(Compute(model, x), y)) << declared << " " << hidden;
  }
}

TEST(OnnxBatch, AHiddenBatchIsFoundBesideAConstantOrAnUnsupportedOutput) {
  const auto body = [](const std::string& end) {
    return Input("x", {0, 2}) + Ints("shape", {2, -1}) + Node("flat", "Reshape", "'x', 'shape'") +
           Node(end, "Softmax", "'flat'");
  };
  const Tensor x = Floats({1, 2}, {3, 3});
  const Tensor halves = Floats({1, 2}, {0.5, 0.5});
  const std::string constant = Weight("w", {3}, "float_data: [1, 2, 3]") + Node("k", "Neg", "'w'");
  EXPECT_TRUE(
      IsClose(Compute(Must(TapY(body("y") + constant + "output { name: 'k' }")), x), halves));
  const Model cut = Must(Extract(Must(Import(body("p") + Node("y", "Foo", "'p'"))), {"y=p"}));
  EXPECT_TRUE(IsClose(Compute(cut, x), halves));
}

TEST(OnnxNames, AParentModuleThatIsCalledTwiceIsRefused) {
  const Model model =
      Must(Import(Input("x", {0, 2}) + Node("a", "Relu", "'x'", "name: '/blk/act/Relu'") +
                  Node("y", "Relu", "'a'", "name: '/blk/act_1/Relu'")));
  EXPECT_TRUE(FailsWith(Extract(model, {"blk"}), {"calls apart"}));
  EXPECT_EQ(Must(ResolveTaps(model, {"blk.act#1"}))[0].node, "y");
}

TEST(OnnxInputs, AFirstAxisWithAnotherAxissSymbolIsNotTheBatch) {
  const std::string positions =
      "input { name: 'p' type { tensor_type { elem_type: 1 shape { dim { dim_param: 't' } } } } }";
  const std::string graph = Input("a", {0, 0}) + positions + Node("y", "Add", "'a', 'p'");
  EXPECT_EQ(ToString(Must(Import(graph, {{{"a", {9, 7}}}})).inputs()[1].type), "f32[7]");
}

TEST(OnnxBatch, WhatMixesTheRowsOfAFixedBatchIsRefusedByName) {
  const std::string x = Input("x", {2, 2}) + Node("early", "Relu", "'x'");
  for (const std::string& mixer :
       {Node("y", "Softmax", "'early'", Int("axis", 0)),
        Node("y", "Concat", "'early', 'x'", Int("axis", 0)),
        Node("t", "Transpose", "'early'") + Node("y", "Add", "'t', 'x'"),
        Node("y", "MatMul", "'early', 'x'"),
        Ints("i", {1, 0}) + Node("y", "Gather", "'early', 'i'"),
        Weight("w", {2, 1}, "float_data: [1, 2]") + Node("y", "Mul", "'early', 'w'")}) {
    const Model model = Must(Import(x + mixer));
    EXPECT_TRUE(FailsWith(Extract(model, {"y"}), {"at 'y'", "fixed at 2"})) << mixer;
    EXPECT_TRUE(IsOk(Extract(model, {"early"})));
  }
  const Model same =
      Must(TapY(x + Weight("w", {2, 1}, "float_data: [3, 3]") + Node("y", "Mul", "'early', 'w'")));
  EXPECT_TRUE(IsClose(Compute(same, Floats({1, 2}, {-1, 2})), Floats({1, 2}, {0, 6})));
}

TEST(OnnxInputs, AShapeFixesTheOpenSizesAndThoseOfTheSameName) {
  const std::string graph = Input("a", {0, 0}) + Input("b", {0, 0}) + Node("y", "Add", "'a', 'b'");
  EXPECT_EQ(ToString(Must(Import(graph, {{{"a", {9, 7}}}})).inputs()[1].type), "f32[batch, 7]");
  EXPECT_TRUE(FailsWith(Import(graph), {"input 'a' ['n', 't'] has open sizes", "--input-shape"}));
  EXPECT_TRUE(FailsWith(Import(graph, {{{"", {9, 7}}}}), {"2 inputs", "NAME="}));
  EXPECT_TRUE(FailsWith(Import(graph, {{{"c", {9, 7}}}}), {"no input 'c'"}));
  EXPECT_TRUE(FailsWith(Import(graph, {{{"a", {9}}}}), {"cannot take [9]"}));
  EXPECT_TRUE(FailsWith(
      Import(Input("x", {1, 3, 8, 8}) + Node("y", "Relu", "'x'"), {.image_size = {{9, 9}}}),
      {"[1, 3, 8, 8] cannot take [1, 3, 9, 9]"}));
}

TEST(OnnxOps, UnsupportedOnesAreListedTogetherAndOnlyIfATapNeedsThem) {
  const Model model =
      Must(Import(Input("x", {0, 2}) + Node("early", "Relu", "'x'") + Node("a", "Foo", "'early'") +
                  Node("y", "Bar", "'a'", "domain: 'com.example'") +
                  Node("side", "Relu", "'x'", Int("odd", 1)) + Node("unused", "Baz", "'x'")));
  EXPECT_TRUE(IsOk(Extract(model, {"early"})));
  const auto both = Extract(model, {"early", "y:flat", "side"});
  EXPECT_TRUE(FailsWith(both, {"'y', 'side'", "'Foo'", "'com.example.Bar'", "attribute 'odd'"}));
  EXPECT_FALSE(FailsWith(both, {"Baz"}));
  EXPECT_FALSE(FailsWith(Extract(model, {"a"}), {"Bar"}));
  ASSERT_EQ(model.notes().size(), 1);
  EXPECT_NE(model.notes()[0].find("before 'y'"), std::string::npos);
  EXPECT_TRUE(FailsWith(Extract(model, {"@embedding"}), {"-t", "'y'"}));
}

TEST(OnnxOps, AnIndexIsCheckedOrElseRefused) {
  const std::string table = Input("x", {0, 1}, 7) + Weight("w", {2}, "float_data: [1, 2]");
  const Executor executor = Must(
      Executor::Create(Must(TapY(table + Node("y", "Gather", "'w', 'x'"))), {.devices = "cpu:0"}));
  EXPECT_TRUE(FailsWith(executor.Run({{"x", Must(Tensor::FromVector<int64_t>({1, 1}, {2}))}}),
                        {"input 'x' holds the index 2"}));
  EXPECT_TRUE(FailsWith(TapY(table + Ints("i", {-3}) + Node("y", "Gather", "'w', 'i'")),
                        {"the index -3 is outside"}));
  EXPECT_TRUE(FailsWith(TapY(table + Node("i", "Neg", "'x'") + Node("y", "Gather", "'w', 'i'")),
                        {"neither a constant nor an input"}));
}

TEST(OnnxOps, AnAverageCountsThePaddingButNotTheOverhang) {
  const Model model = Must(
      TapY(Input("x", {0, 1, 4}) + Node("y", "AveragePool", "'x'",
                                        Int("ceil_mode", 1) + Int("count_include_pad", 1) +
                                            "attribute { name: 'kernel_shape' type: INTS ints: 3 } "
                                            "attribute { name: 'strides' type: INTS ints: 2 } "
                                            "attribute { name: 'pads' type: INTS ints: [1, 1] }")));
  // (0 + 1 + 2) / 3, (2 + 3 + 4) / 3 and (4 + 0) / 2.
  EXPECT_TRUE(
      IsClose(Compute(model, Floats({1, 1, 4}, {1, 2, 3, 4})), Floats({1, 1, 3}, {1, 3, 2})));
}

TEST(OnnxFile, TheExportersSharedBiasIsPointedOut) {
  const Model model = Must(
      Import(Input("x", {0, 1, 2, 2}) + Weight("v", {1, 1, 1, 1}, "float_data: 1") +
             Weight("w", {1, 1, 1, 1}, "float_data: 2") + Weight("x_bias", {1}, "float_data: 3") +
             Node("a", "Conv", "'x', 'v', 'x_bias'") + Node("y", "Conv", "'x', 'w', 'x_bias'")));
  EXPECT_NE(model.notes().at(0).find("share the bias 'x_bias'"), std::string::npos);
}

TEST(OnnxExternalData, IsReadFromTheModelsFolderAndFromNowhereElse) {
  const std::string root = NewFolder();
  const std::array<float, 3> numbers = {1, 2, 3};
  const std::string data(reinterpret_cast<const char*>(numbers.data()), sizeof numbers);
  for (const char* file : {"/model/sub/w.bin", "/model2/w.bin", "/blobs/w"})
    WriteFile(root + file, data);
  const auto link = [&](const char* target, const char* path) {
    ASSERT_EQ(symlink(target, (root + path).c_str()), 0);
  };
  link("../model2/w.bin", "/model/out.bin");
  link("../model2", "/model/out");
  link("sub/w.bin", "/model/in.bin");
  const auto bytes = [](const std::string& location, const std::string& offset) {
    return Bytes(Input("x", {0, 2}) + Node("y", "Mul", "'x', 'w'") +
                 Weight("w", {2},
                        "data_location: EXTERNAL external_data { key: 'location' value: '" +
                            location + "' } external_data { key: 'offset' value: '" + offset +
                            "' }"));
  };
  const auto load = [&](const std::string& location, const std::string& offset = "4") {
    return onnx::Import(WriteFile(root + "/model/m.onnx", bytes(location, offset)));
  };
  for (const char* location : {"sub/w.bin", "./in.bin"}) {
    EXPECT_TRUE(
        IsClose(Compute(Must(load(location)), Floats({1, 2}, {1, 1})), Floats({1, 2}, {2, 3})));
  }
  for (const std::string& location :
       std::vector<std::string>{"../model2/w.bin", "sub/../../model2/w.bin", root + "/model2/w.bin",
                                "out.bin", "out/w.bin"}) {
    EXPECT_TRUE(FailsWith(load(location), {"weight 'w'", "outside the model's folder"}))
        << location;
  }
  EXPECT_TRUE(FailsWith(load("gone.bin"), {"gone.bin"}));
  EXPECT_TRUE(FailsWith(load("sub"), {"sub"}));
  EXPECT_TRUE(FailsWith(load("in.bin", "8"), {"needs 8 bytes"}));
  EXPECT_TRUE(FailsWith(load("in.bin", "9223372036854775807"), {"needs 8 bytes"}));
  EXPECT_TRUE(FailsWith(load("in.bin", "-4"), {"offset '-4'"}));

  // As the Hugging Face cache lays them out.
  WriteFile(root + "/blobs/m", bytes("cached.bin", "0"));
  link("../blobs/m", "/model/cached.onnx");
  link("../blobs/w", "/model/cached.bin");
  EXPECT_TRUE(IsOk(onnx::Import(root + "/model/cached.onnx")));
}

TEST(OnnxFile, AMalformedOneIsRefusedWithTheCause) {
  const std::string x = Input("x", {0, 2});
  const std::string y = Node("y", "Relu", "'x'");
  EXPECT_TRUE(FailsWith(ImportBytes(""), {"not an ONNX file"}));
  EXPECT_TRUE(FailsWith(ImportBytes(Bytes(x + y).substr(0, 20)), {"cut short"}));
  EXPECT_TRUE(FailsWith(ImportBytes(Bytes(x + y, 7)), {"opset 7"}));
  EXPECT_TRUE(
      FailsWith(Import(x + Node("y", "Relu", "'z'") + Node("z", "Relu", "'y'")), {"cycle"}));
  EXPECT_TRUE(FailsWith(Import(x + y + y), {"two tensors are named 'y'"}));
  EXPECT_TRUE(FailsWith(Import(x), {"'y'", "incomplete"}));
  EXPECT_TRUE(FailsWith(Import(x + y + Node("\\x1b[2J", "Relu", "'x'")), {"control characters"}));
  EXPECT_TRUE(FailsWith(Import(x + y + Weight("w", {3}, "float_data: 1")), {"weight 'w'"}));
  EXPECT_TRUE(FailsWith(Import(x + y + Weight("w", {1 << 30, 1 << 30}, "")), {"weight 'w'"}));
  EXPECT_TRUE(FailsWith(Import(Input("x", {1, INT64_MAX, 2}) + y), {"input 'x'"}));
}

TEST(OnnxFile, OneBeyondTheLimitsIsRefused) {
  const std::string x = Input("x", {0, 2});
  std::string nested;
  for (int i = 0; i < 20; ++i) nested = absl::StrCat("node { attribute { g { ", nested, "} } }");
  EXPECT_TRUE(FailsWith(Import(x + nested), {"nests more than 32"}));
  std::string empty_parts;
  for (int i = 0; i < 3 << 20; ++i) empty_parts.append("\x42\x00", 2);
  EXPECT_TRUE(FailsWith(ImportBytes(Bytes(x) + empty_parts), {"more than 2097152 parts"}));
  const std::string endless =
      "attribute { name: 'body' type: GRAPH g { input { name: 'i' } input { name: 'go' } "
      "input { name: 'v' } output { name: 'go' } output { name: 'v' } } }";
  EXPECT_TRUE(FailsWith(Import(x + Node("y", "Loop", "'', '', 'x'", endless)), {"loops unrolled"}));
  EXPECT_TRUE(FailsWith(TapY(x + Ints("n", {INT64_MAX, 2}) + Node("y", "Expand", "'x', 'n'")),
                        {"'Expand' at 'y'"}));
  EXPECT_TRUE(FailsWith(
      TapY(x + Ints("a", {1}) + Ints("n", {INT64_MAX}) + Node("y", "Range", "'a', 'n', 'a'")),
      {"'Range' at 'y'", "elements"}));
}

// Changes wiring, op types, attributes and sizes, which reaches further than flipping bytes does.
void Mutate(onnx_schema::GraphProto& graph, std::mt19937_64& random) {
  constexpr int64_t kNumbers[] = {0, 1, -1, 2, 3, -5, 7, 70000, INT32_MAX, INT64_MAX, INT64_MIN};
  const int64_t number = kNumbers[random() % std::size(kNumbers)];
  const int index = 1 + static_cast<int>(random() % (graph.node_size() - 1));
  auto& node = *graph.mutable_node(index);
  auto& weight = *graph.mutable_initializer(random() % graph.initializer_size());
  const auto& earlier = graph.node(random() % index);
  const uint64_t kind = random() % 7;
  if (kind == 0) node.set_op_type(graph.node(random() % graph.node_size()).op_type());
  if (kind == 1 && node.input_size() > 0) node.mutable_input()->RemoveLast();
  if ((kind == 2 || kind == 3) && node.input_size() > 0) {
    node.set_input(random() % node.input_size(), kind == 2 ? earlier.output(0) : weight.name());
  }
  if (kind == 4 && node.attribute_size() > 0) {
    auto& attribute = *node.mutable_attribute(random() % node.attribute_size());
    attribute.set_i(number);
    if (attribute.ints_size() > 0) attribute.set_ints(random() % attribute.ints_size(), number);
  }
  if (kind >= 5 && weight.data_type() == 7 && weight.raw_data().size() >= 8) {
    weight.mutable_raw_data()->replace(random() % (weight.raw_data().size() / 8) * 8, 8,
                                       reinterpret_cast<const char*>(&number), 8);
  }
}

// Its worth is under the sanitizers. LAYERTAP_ONNX_MUTANTS asks for a longer run.
TEST(OnnxFile, AMutatedOneGivesAModelOrAnError) {
  const char* asked = std::getenv("LAYERTAP_ONNX_MUTANTS");
  const int rounds = asked != nullptr ? std::stoi(asked) : 6;
  std::mt19937_64 random(1);  // NOLINT(bugprone-random-generator-seed): it must be repeatable.
  int loaded = 0;
  for (const auto& [file, changes] : {std::pair("ops_11", 150),
                                      {"ops_21", 150},
                                      {"vit_dynamo", 2},
                                      {"timm_vit_dynamo", 2},
                                      {"convnext_dynamo", 2}}) {
    onnx_schema::ModelProto original;
    ASSERT_TRUE(original.ParseFromString(
        Must(ReadFile(absl::StrCat("tests/models/onnx/data/", file, ".onnx"), 1 << 20))));
    for (int round = 0; round < rounds; ++round) {
      onnx_schema::ModelProto model = original;
      for (int i = 0; i < changes; ++i) Mutate(*model.mutable_graph(), random);
      const absl::StatusOr<Model> imported = ImportBytes(model.SerializeAsString());
      EXPECT_TRUE(imported.ok() || absl::IsResourceExhausted(imported.status()))
          << imported.status();
      loaded += imported.ok();
    }
  }
  EXPECT_GT(loaded, 4 * rounds);
}

}  // namespace
}  // namespace layertap::testing
