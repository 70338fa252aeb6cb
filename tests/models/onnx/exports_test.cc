// PyTorch's exports and a graph of every op, against ONNX Runtime and PyTorch.
#include <cmath>
#include <fstream>
#include <map>

#include "layertap/extract/extract.h"
#include "layertap/graph/graph.h"
#include "layertap/graph/model_file.h"
#include "layertap/models/checkpoint/checkpoint.h"
#include "layertap/models/onnx/import.h"
#include "layertap/parallel/executor.h"
#include "layertap/runtime/passes.h"
#include "layertap/tests/support/scratch.h"
#include "layertap/tests/support/status.h"
#include "layertap/tests/support/tensors.h"

namespace layertap::testing {
namespace {

const std::string kData = "tests/models/onnx/data/";

// tools/references/onnx_models.py says what it is.
struct Sketch {
  int64_t size = 0;
  double length = 0;
  std::array<double, 6> products{};
};

std::map<std::string, Sketch> ReadSketches(const std::string& file, const std::string& wanted) {
  std::map<std::string, Sketch> sketches;
  std::ifstream in(kData + file + ".txt");
  Sketch sketch;
  for (std::string kind, name; in >> kind >> name >> sketch.size >> sketch.length;) {
    for (double& product : sketch.products) in >> product;
    if (kind == wanted) sketches[name] = sketch;
  }
  EXPECT_TRUE(in.eof()) << file;
  return sketches;
}

::testing::AssertionResult Matches(const Tensor& tensor, Sketch sketch) {
  if (tensor.size() != sketch.size || tensor.shape()[0] != 3) {
    return ::testing::AssertionFailure() << ToString(tensor.shape()) << " for " << sketch.size;
  }
  constexpr uint64_t kGolden = 0x9E3779B97F4A7C15;
  uint64_t state = 0;
  for (const float value : tensor.ToFloats()) {
    for (double& product : sketch.products) {
      state += kGolden;
      product -= ((state ^ state >> 32) * kGolden >> 63) != 0 ? -value : value;
    }
  }
  double square = 0;
  for (const double product : sketch.products) square += product * product / sketch.products.size();
  if (std::sqrt(square) <= 1e-4 * sketch.length) return ::testing::AssertionSuccess();
  return ::testing::AssertionFailure() << "relative error " << std::sqrt(square) / sketch.length;
}

Model Load(const std::string& file) { return Must(onnx::Import(kData + file + ".onnx")); }

// A result folder is continued only under the fingerprint that it was begun with.
TEST(OnnxFingerprints, StayAsEarlierVersionsComputedThem) {
  const std::map<std::string, std::string> earlier = {
      {"ops_9", "eda69fca43ca4886586a429550c18382"},
      {"ops_23", "a0187ecf1b516729e8e8160b4e1c8422"},
      {"swin_torchscript", "2907cc19b23441bc7271d3c260493925"},
      {"convnext_dynamo", "e576a617a90c07d24547ab400fe708ef"},
      {"case_pad_id", "dd9c76a8725fe5cee0abcf7de97ccbc3"},
      {"case_indexed", "f1882f1758bb5273defffda2f4bce94f"},
  };
  for (const auto& [file, fingerprint] : earlier) {
    EXPECT_EQ(Must(Fingerprint(Load(file))), fingerprint) << file;
  }
}

TensorMap Compute(const Model& model) {
  const TensorMap all = Must(ReadCheckpoint(kData + "inputs.safetensors")).tensors;
  TensorMap inputs;
  for (const Port& port : model.inputs()) inputs.Set(port.name, Must(all.Get(port.name)));
  return Must(Must(Executor::Create(model, {.devices = "cpu:0", .batch_size = 2})).Run(inputs));
}

void ExpectMatches(const Model& model, const std::map<std::string, Sketch>& sketches) {
  std::vector<std::string> taps;
  taps.reserve(sketches.size());
  for (const auto& entry : sketches) taps.push_back(entry.first);
  for (const auto& [name, tensor] : Compute(Must(Extract(model, taps)))) {
    EXPECT_TRUE(Matches(tensor, sketches.at(name))) << name;
  }
}

// How many kernels of each kind a model runs.
std::map<std::string, int> Kernels(const Model& model) {
  const Graph lowered = Must(Lower(model.graph(), true));
  const std::vector<bool> invariant = lowered.Invariant();
  std::map<std::string, int> counts;
  for (NodeId id = 0; id < lowered.size(); ++id) {
    const Node& node = lowered.nodes[id];
    if (!invariant[id] && !node.As<op::Reshape>()) ++counts[std::string(OpLabel(node.op))];
  }
  return counts;
}

class Export : public ::testing::TestWithParam<std::tuple<const char*, const char*>> {
 protected:
  const std::string file_ = std::string(get<0>(GetParam())) + "_" + get<1>(GetParam());
};

TEST_P(Export, EachTensorMatchesOnnxRuntimeAndSoDoesTheOutputAlone) {
  const Model model = Load(file_);
  const auto sketches = ReadSketches(file_, "tensor");
  ExpectMatches(model, sketches);
  EXPECT_TRUE(Matches(Must(Compute(model).Get("output")), sketches.at("output")));
  EXPECT_EQ(FindRowMixer(model.graph()), kNoNode);
}

TEST_P(Export, AModulePathGivesWhatPyTorchReturnsOrIsRefused) {
  const Model model = Load(file_);
  auto sketches = ReadSketches(file_, "module");
  const size_t all = sketches.size();
  std::erase_if(sketches,
                [&](const auto& entry) { return !ResolveTaps(model, {entry.first}).ok(); });
  // The rest are dropouts, identities, and the convolutions and batch norms that were folded.
  EXPECT_GE(sketches.size() * 3, all);
  ExpectMatches(model, sketches);
}

INSTANTIATE_TEST_SUITE_P(
    Onnx, Export,
    ::testing::Combine(::testing::Values("resnet", "block", "unfolded_block", "vit", "timm_vit",
                                         "mobilenetv3", "efficientnet", "densenet", "convnext",
                                         "swin", "unet"),
                       ::testing::Values("torchscript", "dynamo")),
    [](const auto& info) { return std::string(get<0>(info.param)) + "_" + get<1>(info.param); });

TEST(Onnx, EachOpMatchesOnnxRuntimeInEachOpset) {
  for (const std::string file : {"ops_9", "ops_11", "ops_13", "ops_18", "ops_21", "ops_23"}) {
    SCOPED_TRACE(file);
    ExpectMatches(Load(file), ReadSketches(file, "tensor"));
  }
}

TEST(Onnx, AConvolutionWithAFoldedBatchNormIsRefusedUnlessExportedAsTheErrorSays) {
  for (const std::string exporter : {"torchscript", "dynamo"}) {
    const Model model = Load("block_" + exporter);
    const std::string tensor = exporter == "dynamo" ? "getitem" : "/conv1/Conv_output_0";
    EXPECT_TRUE(FailsWith(Extract(model, {"conv1"}), {"'conv1'", "batch norm", tensor}));
    EXPECT_TRUE(FailsWith(Extract(model, {"layer1.0.conv*"}), {"layer1.0.conv2", "batch norm"}));
    const auto modules = ReadSketches("block_" + exporter, "module");
    ExpectMatches(model, {{tensor, modules.at("bn1")},
                          {"layer1.0", modules.at("layer1.0")},
                          {"layer1.0.relu#1", modules.at("layer1.0.relu#1")}});
    ExpectMatches(Load("unfolded_block_" + exporter), modules);
  }
}

TEST(Onnx, ATransformerLowersToWholeLayers) {
  for (const std::string file :
       {"vit_torchscript", "vit_dynamo", "timm_vit_torchscript", "timm_vit_dynamo"}) {
    std::map<std::string, int> kernels = Kernels(Load(file));
    kernels.erase("slice");
    // The one transpose puts the image's channels last, and the one sum adds the positions.
    const std::map<std::string, int> expected = {
        {"input", 1}, {"transpose", 1},  {"conv", 1},   {"broadcast", 1}, {"concat", 1},
        {"add", 1},   {"layer_norm", 5}, {"linear", 9}, {"attention", 2}};
    EXPECT_EQ(kernels, expected) << file;
  }
}

TEST(Onnx, ActivationsJoinTheirConvolutions) {
  // What is left are the gates of the two squeeze-and-excitation layers.
  EXPECT_EQ(Kernels(Load("efficientnet_torchscript"))["mul"], 2);
  EXPECT_EQ(Kernels(Load("mobilenetv3_torchscript"))["mul"], 2);
  EXPECT_EQ(Kernels(Load("convnext_torchscript"))["erf"], 0);
}

TEST(Onnx, StatedRolesLetPoolsWork) {
  const Model model = Load("timm_vit_dynamo");
  EXPECT_TRUE(FailsWith(Extract(model, {"blocks.0:cls"}), {"no axis roles", "options.roles"}));
  const TensorMap out = Compute(Must(Extract(model, {"blocks.0", "blocks.0:cls", "blocks.0:map"},
                                             {.roles = {"tokens,cls,grid=4x4"}})));
  const std::vector<float> tokens = Must(out.Get("blocks.0")).ToFloats();
  EXPECT_EQ(Must(out.Get("blocks.0:cls")).ToFloats()[12 + 5], tokens[17 * 12 + 5]);
  EXPECT_EQ(Must(out.Get("blocks.0:map")).ToFloats()[5 * 16 + 7], tokens[(1 + 7) * 12 + 5]);

  const auto pooled = [&](const std::vector<std::string>& roles) {
    return Extract(model, {"patch_embed:mean"}, {.roles = roles});
  };
  EXPECT_TRUE(IsOk(pooled({"tokens,cls,grid=4x4", "patch_embed:tokens,grid=4x4"})));
  EXPECT_TRUE(FailsWith(pooled({"tokens,cls,grid=4x4"}), {"[batch, 16, 12] cannot have"}));
  EXPECT_TRUE(FailsWith(pooled({"tokens,grid=4"}), {"grid=HxW", "'tokens,grid=4'"}));
  EXPECT_TRUE(FailsWith(pooled({"patch:nchw"}), {"nothing in the model is named 'patch'"}));
  EXPECT_TRUE(FailsWith(pooled({"nchw", "nhwc"}), {"contradict"}));
}

TEST(Onnx, AnImportedModelCanBeSaved) {
  const Model model = Load("swin_dynamo");
  const std::string path = NewFolder() + "/swin.ltap";
  Must(SaveModel(model, path));
  EXPECT_TRUE(HasSameBytes(Compute(Must(LoadModelFile(path))), Compute(model)));
}

}  // namespace
}  // namespace layertap::testing
