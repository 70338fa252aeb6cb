// LoadModel on folders, architectures and saved files. The parity tests check the numbers.
#include "layertap/models/load.h"

#include <fstream>
#include <set>
#include <string>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "layertap/core/file.h"
#include "layertap/extract/extract.h"
#include "layertap/graph/graph.h"
#include "layertap/graph/model_file.h"
#include "layertap/models/assemble.h"
#include "layertap/models/checkpoint/checkpoint.h"
#include "layertap/models/libraries/libraries.h"
#include "layertap/tests/models/fixtures.h"
#include "layertap/tests/support/scratch.h"
#include "layertap/tests/support/status.h"

namespace layertap::testing {
namespace {

std::string Tiny(std::string_view name) { return absl::StrCat(kModelData, "tiny/", name); }
std::string Read(const std::string& path) { return Must(ReadFile(path, 1 << 20)); }
TensorMap WeightsOf(std::string_view name) {
  return Must(ReadCheckpoint(Tiny(name) + "/model.safetensors")).tensors;
}
Tensor Zeros(const Shape& shape) {
  return Must(Tensor::FromVector(shape, std::vector<float>(ElementCount(shape))));
}
std::string Notes(const Model& model) { return absl::StrJoin(model.notes(), "\n"); }
std::string ShapeOf(const Model& model, const std::string& tap) {
  return ToString(Must(Extract(model, {tap})).outputs()[0].type.dims);
}

TensorMap Without(const TensorMap& weights, std::string_view prefix) {
  TensorMap rest;
  for (const auto& [name, tensor] : weights) {
    if (!name.starts_with(prefix)) rest.Set(name, tensor);
  }
  return rest;
}

std::string Save(const TensorMap& weights) {
  return WriteFile(NewFolder() + "/weights.safetensors", ToSafetensors(weights));
}

// A copy of a tiny model's folder.
std::string CopyOf(std::string_view name) {
  std::string folder = NewFolder();
  for (const char* file : {"/config.json", "/preprocessor_config.json", "/model.safetensors"}) {
    if (const auto bytes = ReadFile(Tiny(name) + file, 1 << 20); bytes.ok()) {
      WriteFile(folder + file, *bytes);
    }
  }
  return folder;
}

// Loads a copy in which one JSON file, or its object `within`, ends with `member`, which overrides.
absl::StatusOr<Model> LoadEdited(std::string_view name, const std::string& file,
                                 const std::string& member, const std::string& within = "") {
  const std::string folder = CopyOf(name);
  std::string json = Read(folder + "/" + file);
  const size_t end = within.empty() ? json.rfind('}') : json.find('}', json.find(within));
  WriteFile(folder + "/" + file, json.insert(end, "," + member));
  return LoadModel(folder);
}

std::string Describe(const Preprocessing& p) {
  return absl::StrFormat(
      "%s=%d resize=%d %s mean=%g std=%g", p.fit == Preprocessing::Fit::kCrop ? "crop" : "stretch",
      p.height, p.resize_height,
      p.interpolation == Preprocessing::Interpolation::kBicubic ? "bicubic" : "bilinear", p.mean[0],
      p.std[2]);
}

std::string Describe(const models::Architecture& architecture) {
  const std::vector<Parameter> parameters = models::ParametersOf(architecture);
  uint32_t checksum = 0;
  for (const auto& [name, shape] : parameters) checksum += Fnv1a(name + ToString(shape));
  int64_t heads = 0;
  float epsilon = 0;
  std::string_view gelu;
  const Model model = Must(models::AssembleWithoutWeights(architecture));
  for (const Node& node : model.graph().nodes) {
    if (const auto* attention = node.As<op::Attention>()) heads = attention->heads;
    if (const auto* norm = node.As<op::LayerNorm>()) epsilon = norm->epsilon;
    if (const auto* norm = node.As<op::BatchNorm>()) epsilon = norm->epsilon;
    if (OpLabel(node.op) == "quick_gelu") gelu = " gelu=quick";
    if (OpLabel(node.op) == "gelu_tanh") gelu = " gelu=tanh";
  }
  return absl::StrFormat("weights=%d checksum=%d heads=%d epsilon=%g%s %s", parameters.size(),
                         checksum, heads, epsilon, gelu, Describe(architecture.preprocessing));
}

TEST(Catalogue, EveryArchitectureHasItsLibrarysWeightsAndPreprocessing) {
  std::ifstream catalogue(absl::StrCat(kModelData, "catalogue.txt"));
  std::set<std::string> timm_names;
  for (std::string spec, expected; catalogue >> spec && std::getline(catalogue, expected);) {
    if (spec.starts_with("timm:")) timm_names.insert(spec.substr(5));
    EXPECT_EQ(" " + Describe(Must(models::ArchitectureNamed(spec))), expected) << spec;
  }
  std::set<std::string> own;
  for (const std::string& release : models::TimmReleases()) {
    own.insert(release.substr(0, release.find('.')));
  }
  EXPECT_EQ(own, timm_names);
}

TEST(Catalogue, EveryTagOfTimmHasItsPreprocessing) {
  std::ifstream tags(absl::StrCat(kModelData, "timm_tags.txt"));
  size_t count = 0;
  for (std::string name, expected; tags >> name && std::getline(tags, expected); ++count) {
    EXPECT_EQ(" " + Describe(Must(models::ArchitectureNamed("timm:" + name)).preprocessing),
              expected)
        << name;
  }
  EXPECT_EQ(count, models::TimmReleases().size());
}

TEST(LoadModel, SaysWhichPreprocessingABareArchitectureGets) {
  const auto notes = [](std::string_view spec) {
    return Notes(Must(LoadModel(spec, {.graph_only = true})));
  };
  EXPECT_TRUE(notes("timm:resnet18")
                  .starts_with("assumed the preprocessing of resnet18.a1_in1k: bicubic resize to "
                               "235, crop to 224x224, mean 0.485,0.456,0.406"));
  EXPECT_NE(notes("torchvision:resnet18").find("resnet18.IMAGENET1K_V1"), std::string::npos);
  EXPECT_EQ(notes("timm:resnet18.tv_in1k"), "");
  EXPECT_TRUE(FailsWith(LoadModel("timm:resnet18.tv"), {"resnet18.tv_in1k"}));
}

TEST(LoadModel, GivesAModelWithOneChannelAGreyPreprocessing) {
  TensorMap weights = WeightsOf("timm_resnext");
  weights.Set("conv1.weight", Zeros({64, 1, 7, 7}));
  const Model model = Must(LoadModel(Tiny("timm_resnext"), {.weights = Save(weights)}));
  EXPECT_EQ(ShapeOf(model, "images"), "[batch, 1, 64, 64]");
  EXPECT_EQ(model.preprocessing()->channels, Preprocessing::Channels::kGrey);
  for (int i = 0; i < 3; ++i) {
    EXPECT_FLOAT_EQ(model.preprocessing()->mean[i], 0.449F);
    EXPECT_FLOAT_EQ(model.preprocessing()->std[i], 0.226F);
  }
}

TEST(LoadModel, TellsOfEveryFileThatItReads) {
  const auto files = [](const std::string& spec, LoadOptions options = {}) {
    std::set<std::string> names;
    options.on_file = [&](const std::string& path) {
      EXPECT_TRUE(IsOk(OpenRegularFile(path)));
      names.insert(path.substr(path.rfind('/') + 1));
    };
    Must(LoadModel(spec, options));
    return absl::StrJoin(names, " ");
  };
  EXPECT_EQ(files(Tiny("hf_vit_sharded")),
            "config.json model-00001-of-00003.safetensors model-00002-of-00003.safetensors "
            "model-00003-of-00003.safetensors model.safetensors.index.json "
            "preprocessor_config.json");
  EXPECT_EQ(files(Tiny("timm_vit"), {.weights = Save(WeightsOf("timm_vit"))}),
            "config.json weights.safetensors");
  const std::string folder = CopyOf("hf_deit");
  Must(SaveModel(Must(LoadModel(folder)), folder + "/m.ltap"));
  EXPECT_EQ(files(folder + "/m.ltap"), "m.ltap");

  // An ONNX model: y = x + w, where x is [1, 3, 32, 32] and w is one number in the file "data".
  const auto field = [](int number, const std::string& bytes) {
    return std::string{static_cast<char>(number << 3 | 2), static_cast<char>(bytes.size())} + bytes;
  };
  std::string sizes;
  for (const char size : {1, 3, 32, 32}) sizes += field(1, {8, size});
  const std::string graph =
      field(1, field(1, "x") + field(1, "w") + field(2, "y") + field(4, "Add")) +
      field(5,
            "\x10\1\x70\1" + field(8, "w") + field(13, field(1, "location") + field(2, "data"))) +
      field(11, field(1, "x") + field(2, field(1, "\x08\1" + field(2, sizes)))) +
      field(12, field(1, "y"));
  WriteFile(folder + "/data", std::string(4, '\0'));
  const std::string onnx =
      WriteFile(folder + "/m.onnx", "\x08\x08" + field(7, graph) + field(8, "\x10\x12"));
  EXPECT_EQ(files(onnx, {.preprocess_like = folder}),
            "config.json data m.onnx preprocessor_config.json");
}

TEST(LoadModel, SaysWhatAModelCanBe) {
  EXPECT_TRUE(FailsWith(LoadModel("resnet50"), {"'resnet50'", "hub id", "timm:resnet50"}));
  EXPECT_TRUE(FailsWith(LoadModel(""), {"hub id"}));
  EXPECT_TRUE(FailsWith(LoadModel("out/model.ltap"), {"no such file"}));
  EXPECT_TRUE(FailsWith(LoadModel(NewFolder()), {"has no config.json"}));
  EXPECT_TRUE(FailsWith(LoadModel(Tiny("timm_vit/model.safetensors")), {"options.weights"}));
  EXPECT_TRUE(FailsWith(LoadModel("timm:resnet50"), {"options.weights"}));
  EXPECT_TRUE(
      FailsWith(LoadModel("timm:resnet50.a1_in1k"), {"options.weights", "timm/resnet50.a1_in1k"}));
  EXPECT_TRUE(FailsWith(LoadModel("torchvision:resnet50.V3"), {"resnet50.IMAGENET1K_V1"}));
}

TEST(LoadModel, RefusesAnUnknownArchitectureByName) {
  EXPECT_TRUE(FailsWith(LoadModel("timm:resnet51"), {"'resnet51'", "'resnet50'", "onnx"}));
  EXPECT_TRUE(FailsWith(LoadModel("timm:naflexvit_base_patch16_siglip"), {"not built in"}));
  EXPECT_TRUE(FailsWith(LoadModel("torchvision:swin_t"), {"'swin_t'", "onnx"}));
  EXPECT_TRUE(FailsWith(LoadEdited("hf_deit", "config.json", R"("model_type": "swin")"),
                        {"'swin'", "onnx"}));
  EXPECT_TRUE(FailsWith(LoadEdited("hf_deit", "config.json", R"("model_type": "swin")"),
                        {"'swin' is not built in. Export"}));
}

TEST(LoadModel, RefusesAnOptionThatChangesTheArithmeticByName) {
  const struct {
    const char* model;
    const char* file;
    std::string key;
    const char* value;
    const char* within = "";
  } cases[] = {
      {"hf_deit", "config.json", "hidden_act", R"("laplace")"},
      {"hf_deit", "config.json", "is_causal", "true"},
      {"hf_clip", "config.json", "is_causal", "true"},
      {"hf_deit", "config.json", "configuration_files", R"(["config.4.0.0.json"])"},
      {"hf_deit", "config.json", "per_layer_config", R"({"0": {}})"},
      {"hf_deit", "config.json", "head_dim", "4"},
      {"hf_deit", "config.json", "pruned_heads", R"({"0": [1]})"},
      {"hf_deit", "config.json", "quantization_config", R"({"bits": 4})"},
      {"hf_deit", "config.json", "auto_map", R"({"AutoModel": "own.Model"})"},
      {"hf_resnet_basic", "config.json", "hidden_act", R"("prelu")"},
      {"timm_vit", "config.json", "act_layer", R"("prelu")", "model_args"},
      {"timm_vit", "config.json", "global_pool", R"("prr")", "model_args"},
      {"timm_vit", "config.json", "global_pool", R"("prr")"},
      {"timm_vit", "config.json", "label_offset", "1", "pretrained_cfg"},
      {"timm_resnext", "config.json", "output_stride", "4", "model_args"},
      {"timm_convnext", "config.json", "norm_layer", R"("rmsnorm")", "model_args"},
  };
  for (const auto& c : cases) {
    EXPECT_TRUE(
        FailsWith(LoadEdited(c.model, c.file, absl::StrCat("\"", c.key, "\":", c.value), c.within),
                  {c.key, "not implemented", "onnx"}));
  }
  EXPECT_TRUE(IsOk(LoadEdited("timm_vit", "config.json", R"("drop_rate": 0.1)", "model_args")));
}

TEST(LoadModel, NamesAnOptionWithABadValue) {
  for (const std::string key : {"hidden_size", "num_hidden_layers", "num_attention_heads",
                                "patch_size", "image_size", "layer_norm_eps", "qkv_bias"}) {
    for (const char* value : {"0", "-1", "1e30", "9223372036854775807", "\"x\"", "[]", "{}"}) {
      EXPECT_TRUE(
          FailsWith(LoadEdited("hf_deit", "config.json", absl::StrCat("\"", key, "\":", value)),
                    {key, "must be"}))
          << value;
    }
  }
  EXPECT_TRUE(FailsWith(LoadEdited("hf_deit", "config.json", R"("num_attention_heads": 3)"),
                        {"16", "3 heads"}));
  EXPECT_TRUE(FailsWith(LoadEdited("hf_deit", "config.json", "oops"), {"config.json", "JSON"}));
}

TEST(LoadModel, GivesNoPreprocessingWhereItCannotFollowTheModelsOwnAndSaysWhy) {
  const struct {
    std::string model;
    std::string key;
    const char* value;
    const char* within = "";
  } cases[] = {
      {"hf_deit", "do_resize", "false"},
      {"hf_deit", "crop_size", "64"},
      {"hf_deit", "image_std", "0"},
      {"hf_deit", "image_processor_type", R"("BeitImageProcessor")"},
      {"hf_deit", "auto_map", R"({"AutoImageProcessor": "own.Processor"})"},
      {"hf_clip", "do_center_crop", "null"},
      {"hf_clip", "longest_edge", "99", "\"size\""},
      {"timm_vit", "crop_mode", R"("border")", "pretrained_cfg"},
      {"timm_vit", "crop_pct", "1.15", "pretrained_cfg"},
      {"timm_vit", "interpolation", R"("random")", "pretrained_cfg"},
  };
  for (const auto& c : cases) {
    const char* file = c.model == "timm_vit" ? "config.json" : "preprocessor_config.json";
    const Model model =
        Must(LoadEdited(c.model, file, absl::StrCat("\"", c.key, "\":", c.value), c.within));
    EXPECT_FALSE(model.preprocessing().has_value()) << c.key;
    EXPECT_NE(Notes(model).find(c.key), std::string::npos) << Notes(model);
  }
}

TEST(LoadModel, ListsAllMissingAndMisshapenWeights) {
  TensorMap weights = Without(Without(WeightsOf("timm_vit"), "blocks.1.norm2.bias"), "head.");
  weights.Set("blocks.0.mlp.fc1.weight", Zeros({3, 16}));
  const std::string folder = CopyOf("timm_vit");
  WriteFile(folder + "/model.safetensors", ToSafetensors(weights));
  EXPECT_TRUE(FailsWith(LoadModel(folder), {"blocks.1.norm2.bias", "head.weight", "head.bias",
                                            "blocks.0.mlp.fc1.weight", "[64, 16]", "[3, 16]"}));
}

TEST(LoadModel, ReportsACutOffOrAbsentWeightsFile) {
  const std::string folder = CopyOf("timm_vit");
  const std::string path = folder + "/model.safetensors";
  WriteFile(path, Read(path).substr(0, 20000));
  EXPECT_TRUE(FailsWith(LoadModel(folder), {"model.safetensors", "cut off"}));
  std::remove(path.c_str());
  EXPECT_TRUE(FailsWith(LoadModel(folder), {"has no model.safetensors"}));
}

TEST(LoadModel, RefusesTheWeightsOfALargerVariant) {
  for (const char* name : {"blocks.0.attn.q_norm.weight", "blocks.0.attn.qkv.lora_A",
                           "norm_pre.bias", "dist_token", "fc_norm.weight"}) {
    TensorMap weights = WeightsOf("timm_vit");
    weights.Set(name, Zeros({16}));
    EXPECT_TRUE(FailsWith(LoadModel(Tiny("timm_vit"), {.weights = Save(weights)}),
                          {"another architecture", name}));
  }
  EXPECT_TRUE(FailsWith(LoadEdited("timm_vit", "config.json", R"("depth": 1)", "model_args"),
                        {"another architecture", "blocks.1."}));
  TensorMap gem = WeightsOf("timm_resnext");
  gem.Set("global_pool.p", Zeros({1}));
  EXPECT_TRUE(
      FailsWith(LoadModel(Tiny("timm_resnext"), {.weights = Save(gem)}), {"global_pool.p"}));
}

TEST(LoadModel, TakesTheHeadsSizeFromTheWeights) {
  TensorMap weights = WeightsOf("timm_resnext");
  weights.Set("fc.weight", Zeros({7, 48}));
  weights.Set("fc.bias", Zeros({7}));
  const std::string folder = Tiny("timm_resnext");
  EXPECT_EQ(ShapeOf(Must(LoadModel(folder, {.weights = Save(weights)})), "@logits"), "[batch, 7]");

  TensorMap own_head = Without(weights, "fc.");
  own_head.Set("fc.1.weight", Zeros({2, 48}));
  const Model headless = Must(LoadModel(folder, {.weights = Save(own_head)}));
  EXPECT_EQ(ShapeOf(headless, "@embedding"), "[batch, 48]");
  EXPECT_TRUE(FailsWith(Extract(headless, {"@logits"}), {"@logits"}));
  EXPECT_EQ(Notes(headless),
            "the weights have no 'fc', so the model ends before it\n"
            "left out weights beyond the backbone: 'fc.1.weight'");
}

TEST(LoadModel, FindsTheWeightsUnderAnyPrefixAndSaysSo) {
  for (const char* name : {"timm_resnext", "hf_deit"}) {
    const std::string plain = Must(Fingerprint(Must(LoadModel(Tiny(name)))));
    for (const std::string prefix : {"module.", "module.module.", "_orig_mod.a.", "model.net."}) {
      TensorMap wrapped;
      for (const auto& [key, tensor] : WeightsOf(name)) wrapped.Set(prefix + key, tensor);
      const Model model = Must(LoadModel(Tiny(name), {.weights = Save(wrapped)}));
      EXPECT_TRUE(Notes(model).starts_with("took the weights under '")) << Notes(model);
      EXPECT_EQ(Must(Fingerprint(model)), plain);
    }
  }
}

TEST(LoadModel, ReadsTheStateDictNamesOfTransformers5) {
  TensorMap renamed;
  for (const auto& [key, tensor] : WeightsOf("hf_deit")) {
    renamed.Set(absl::StrReplaceAll(key, {{"encoder.layer.", "layers."},
                                          {"attention.query", "q_proj"},
                                          {"attention.key", "k_proj"},
                                          {"attention.value", "v_proj"},
                                          {"attention.output.dense", "attention.o_proj"},
                                          {"intermediate.dense", "mlp.fc1"},
                                          {"output.dense", "mlp.fc2"}}),
                tensor);
  }
  ASSERT_NE(renamed.Find("deit.layers.1.attention.q_proj.bias"), nullptr);
  EXPECT_EQ(Must(Fingerprint(Must(LoadModel(Tiny("hf_deit"), {.weights = Save(renamed)})))),
            Must(Fingerprint(Must(LoadModel(Tiny("hf_deit"))))));
}

TEST(LoadModel, InterpolatesPositionsFromTrainingAtAnotherSize) {
  TensorMap weights = WeightsOf("timm_vit");
  weights.Set("pos_embed", Zeros({1, 37, 16}));
  const Model model = Must(LoadModel(Tiny("timm_vit"), {.weights = Save(weights)}));
  EXPECT_EQ(ShapeOf(model, "@stem"), "[batch, 17, 16]");
  EXPECT_EQ(Notes(model), "the weights were trained at an image size of 48x48");
}

TEST(LoadModel, ScalesTheResizeWithTheImageSize) {
  const auto resize_for = [](std::string_view name, ImageSize size) {
    const Preprocessing p = *Must(LoadModel(Tiny(name), {.image_size = size})).preprocessing();
    EXPECT_EQ(std::pair(p.height, p.width), std::pair(size.height, size.width));
    return std::pair(p.resize_height, p.resize_width);
  };
  // floor(size / 0.95), and floor(size × 37 / 32).
  EXPECT_EQ(resize_for("timm_resnext", {224, 320}), std::pair(235, 336));
  EXPECT_EQ(resize_for("hf_dinov2_registers", {64, 40}), std::pair(74, 46));

  EXPECT_TRUE(FailsWith(LoadModel(Tiny("timm_vit"), {.image_size = {{0, 32}}}), {"image size"}));
  EXPECT_TRUE(FailsWith(LoadModel(Tiny("timm_vit"), {.image_size = {{4, 32}}}), {"4x32", "8x8"}));
  EXPECT_NE(Notes(Must(LoadModel(Tiny("timm_vit"), {.image_size = {{36, 32}}}))).find("multiple"),
            std::string::npos);
}

TEST(LoadModel, SaysWhenItAssumesThePreprocessing) {
  const std::string folder = CopyOf("hf_clip");
  const std::string processor = Read(folder + "/preprocessor_config.json");
  std::remove((folder + "/preprocessor_config.json").c_str());
  EXPECT_TRUE(Notes(Must(LoadModel(folder))).starts_with("there is no preprocessor_config.json"));
  WriteFile(folder + "/processor_config.json", "{\"image_processor\":" + processor + "}");
  EXPECT_EQ(Notes(Must(LoadModel(folder))), "");
}

TEST(LoadModel, LoadsASavedModelAsItIs) {
  const Model model = Must(LoadModel(Tiny("hf_deit")));
  const std::string path = NewFolder() + "/deit.ltap";
  Must(SaveModel(model, path));
  EXPECT_EQ(Must(Fingerprint(Must(LoadModel(path)))), Must(Fingerprint(model)));
  EXPECT_TRUE(IsOk(LoadModel(path, {.image_size = {{32, 32}}})));
  EXPECT_TRUE(FailsWith(LoadModel(path, {.image_size = {{64, 64}}}), {"fixed"}));
  EXPECT_TRUE(FailsWith(LoadModel(path, {.weights = path}), {"no other weights"}));
}

TEST(LoadModel, MakesRandomWeightsOnlyFromASeedAndSaysSo) {
  const Model model = Must(LoadModel("timm:resnet10t", {.seed = 1}));
  EXPECT_EQ(ShapeOf(model, "@logits"), "[batch, 1000]");
  EXPECT_TRUE(Notes(model).starts_with("the weights are random"));
  EXPECT_TRUE(FailsWith(LoadModel("timm:resnet10t", {.weights = "w.pt", .seed = 1}), {"not both"}));
}

}  // namespace
}  // namespace layertap::testing
