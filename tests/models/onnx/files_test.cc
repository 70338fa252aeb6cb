// Small files written by the test: batch sizes, unsupported ops, external data and damage.
#include <unistd.h>

#include <random>

#include "layertap/core/file.h"
#include "layertap/graph/model_file.h"
#include "layertap/tests/models/onnx/text_graph.h"

namespace layertap::testing::text_graph {
namespace {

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

TEST(OnnxBatch, WhatMixesAnOpenFirstAxisIsRefusedByName) {
  const std::string x = Input("x", {0, 2}) + Node("early", "Relu", "'x'") + Ints("zero", {0}) +
                        Ints("one", {1}) + Node("shape", "Shape", "'x'") +
                        Node("n", "Slice", "'shape', 'zero', 'one'");
  for (const std::string& mixer : {
           Node("y", "Softmax", "'early'", Int("axis", 0)),
           Node("y", "ReduceMean", "'early'"),
           Node("t", "Transpose", "'early'") + Node("y", "MatMul", "'x', 't'"),
           // The first row, alone and as a part of each.
           Node("y", "Gather", "'early', 'zero'"),
           Node("first", "Gather", "'early', 'zero'") + Node("y", "Sub", "'x', 'first'"),
           // The rows in reverse.
           Ints("back", {-1}) + Ints("end", {INT64_MIN}) +
               Node("y", "Slice", "'early', 'back', 'end', 'zero', 'back'"),
           // Their number, and a weight for each position.
           Node("count", "Cast", "'n'", Int("to", 1)) + Node("y", "Div", "'early', 'count'"),
           Weight("w", {4, 1}, "float_data: [1, 1, 2, 3]") +
               Node("p", "Slice", "'w', 'zero', 'n'") + Node("y", "Add", "'early', 'p'"),
       }) {
    const Model model = Must(Import(x + mixer));
    EXPECT_TRUE(FailsWith(Extract(model, {"y"}), {"at 'y'", "first axis is open"})) << mixer;
    EXPECT_TRUE(IsOk(Extract(model, {"early"})));
  }
}

TEST(OnnxBatch, AnOpenAxisIsCheckedBesideAnInputThatHasABatchOfOne) {
  EXPECT_TRUE(FailsWith(
      TapY(Input("query", {1, 2}) + Input("x", {0, 2}) + Node("s", "Mul", "'query', 'x'") +
           Node("y", "Softmax", "'s'", Int("axis", 0))),
      {"at 'y'", "first axis is open"}));
}

TEST(OnnxBatch, ABatchHiddenInAReshapeIsRefusedWhateverItsSize) {
  for (const int hidden : {2, 3, 4}) {
    EXPECT_TRUE(
        FailsWith(TapY(Input("x", {0, 12}) + Ints("rows", {hidden, -1}) +
                       Node("flat", "Reshape", "'x', 'rows'") + Node("p", "Softmax", "'flat'") +
                       Node("shape", "Shape", "'x'") + Node("y", "Reshape", "'p', 'shape'")),
                  {"first axis is open", "len(x)"}))
        << hidden;
  }
}

TEST(OnnxBatch, AFileThatRunsWithOnlyOneRowHasABatchOfOne) {
  const Model model = Must(
      TapY(Input("x", {0, 2}) + Ints("row", {1, -1}) + Weight("w", {2, 1}, "float_data: [1, 10]") +
           Node("flat", "Reshape", "'x', 'row'") + Node("y", "MatMul", "'flat', 'w'")));
  EXPECT_TRUE(IsClose(Compute(model, Floats({2, 2}, {1, 2, 3, 4})), Floats({2, 1}, {21, 43})));
}

TEST(OnnxNames, ATensorThatAModuleDisplacesLeavesTheFingerprintAsItWas) {
  const auto fingerprint = [](const std::string& scopes, const std::string& tap) {
    const std::string record =
        "metadata_props { key: 'pkg.torch.onnx.name_scopes' value: \"" + scopes + "\" }";
    const Model model = Must(Import(Input("x", {0, 2}) + Node("relu", "Relu", "'x'") +
                                    Node("y", "Neg", "'relu'", record)));
    return Must(Fingerprint(Must(Extract(model, {tap}))));
  };
  EXPECT_EQ(fingerprint("['', 'relu', 'neg']", "y"), fingerprint("['', 'neg']", "y"));
  EXPECT_NE(fingerprint("['', 'relu', 'neg']", "relu"), fingerprint("['', 'neg']", "relu"));
}

TEST(OnnxNames, AModuleThatOnlyItsWeightsShowDoesNotSelectAnotherLayer) {
  const std::string in_fc =
      "metadata_props { key: 'pkg.torch.onnx.name_scopes' value: \"['', 'fc', 'linear']\" }";
  const Model model = Must(Import(Input("x", {0, 1}) + Weight("linear.bias", {1}, "float_data: 1") +
                                  Node("linear", "Neg", "'x'", in_fc) +
                                  Node("y", "Add", "'linear', 'linear.bias'")));
  EXPECT_TRUE(FailsWith(Extract(model, {"linear"}), {"'tensor:linear' is another layer's"}));
  EXPECT_TRUE(IsClose(Compute(Must(Extract(model, {"y=tensor:linear"})), Floats({1, 1}, {3})),
                      Floats({1, 1}, {-3})));
}

TEST(OnnxFile, NodesMayComeInAnyOrderAlsoAroundABranch) {
  const auto branch = [](const std::string& name) {
    return "attribute { name: '" + name + "' type: GRAPH g { output { name: 'out' } " +
           Node("out", "Relu", "'inner'") + Node("inner", "Add", "'negated', 'x2'") + "} }";
  };
  const Model model =
      Must(TapY(Input("x", {0, 2}) + Ints("yes", {1}) +
                Node("y", "If", "'yes'", branch("then_branch") + branch("else_branch")) +
                Node("x2", "Mul", "'negated', 'negated'") + Node("negated", "Neg", "'x'")));
  EXPECT_TRUE(IsClose(Compute(model, Floats({1, 2}, {0.5, 3})), Floats({1, 2}, {0, 6})));
}

TEST(OnnxInputs, AnImageSizeFitsEachLayoutAndType) {
  const auto input_type = [](const std::string& graph) {
    return ToString(Must(Import(graph, {.image_size = {{4, 6}}})).inputs()[0].type);
  };
  const std::string cast = Node("y", "Cast", "'x'", Int("to", 1));
  EXPECT_EQ(input_type(Input("x", {0, 0, 0, 3}, 2) + cast), "u8[batch, 4, 6, 3]");
  EXPECT_EQ(input_type(Input("x", {0, 0, 0, 1}) + cast), "f32[batch, 4, 6, 1]");
  EXPECT_EQ(input_type(Input("x", {1, 1, 0, 0}, 10) + cast), "f16[batch, 1, 4, 6]");
  EXPECT_EQ(input_type(Input("x", {0, 0, 0, 0}) + cast), "f32[batch, 3, 4, 6]");
  // With all sizes open, only the convolution shows the layout.
  EXPECT_EQ(input_type(Input("x", {0, 0, 0, 0}) + Weight("w", {1, 1, 1, 1}, "float_data: 1") +
                       Node("t", "Transpose", "'x'", IntList("perm", {0, 3, 1, 2})) +
                       Node("y", "Conv", "'t', 'w'")),
            "f32[batch, 4, 6, 1]");
  EXPECT_TRUE(FailsWith(Import(Input("x", {0, 8, 8, 3}) + cast, {.image_size = {{4, 6}}}),
                        {"cannot take [1, 4, 6, 3]", "options.image_size"}));
}

TEST(OnnxInputs, AShapeFixesTheOpenSizesAndThoseOfTheSameName) {
  const std::string graph = Input("a", {0, 0}) + Input("b", {0, 0}) + Node("y", "Add", "'a', 'b'");
  EXPECT_EQ(ToString(Must(Import(graph, {{{"a", {9, 7}}}})).inputs()[1].type), "f32[batch, 7]");
  EXPECT_TRUE(
      FailsWith(Import(graph), {"input 'a' ['n', 't'] has open sizes", "options.input_shapes"}));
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
  EXPECT_TRUE(FailsWith(Extract(model, {"@embedding"}), {"options.taps", "'y'"}));
}

TEST(OnnxOps, AnIndexOutOfRangeIsAnError) {
  const std::string table = Input("x", {0, 1}, 7) + Weight("w", {2}, "float_data: [1, 2]");
  const Executor executor = Must(
      Executor::Create(Must(TapY(table + Node("y", "Gather", "'w', 'x'"))), {.devices = "cpu:0"}));
  EXPECT_TRUE(FailsWith(executor.Run({{"x", Must(Tensor::FromVector<int64_t>({1, 1}, {2}))}}),
                        {"input 'x' holds the index 2"}));
  EXPECT_TRUE(FailsWith(TapY(table + Ints("i", {-3}) + Node("y", "Gather", "'w', 'i'")),
                        {"the index -3 is outside"}));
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

TEST(OnnxFile, WhatFollowsTheExportersSharedBiasIsRefused) {
  const Model model = Must(
      Import(Input("x", {0, 1, 2, 2}) + Weight("v", {1, 1, 1, 1}, "float_data: 1") +
             Weight("w", {1, 1, 1, 1}, "float_data: 2") + Weight("x_bias", {1}, "float_data: 3") +
             Node("a", "Conv", "'x', 'v', 'x_bias'") + Node("y", "Conv", "'x', 'w', 'x_bias'")));
  for (const char* tap : {"a", "y"}) {
    EXPECT_TRUE(FailsWith(Extract(model, {tap}), {"share the bias 'x_bias'", "optimize=False"}));
  }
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
  EXPECT_TRUE(FailsWith(ImportBytes(Bytes(x + y, 6)), {"opset 6"}));
  EXPECT_TRUE(FailsWith(ImportBytes(Bytes(x + y, 26)), {"opset 26"}));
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
}  // namespace layertap::testing::text_graph
