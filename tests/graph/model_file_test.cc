#include "layertap/graph/model_file.h"

#include <cstring>
#include <filesystem>

#include "layertap/core/file.h"
#include "layertap/core/hash.h"
#include "layertap/extract/extract.h"
#include "layertap/parallel/executor.h"
#include "layertap/tests/kernels/cases.h"
#include "layertap/tests/support/scratch.h"
#include "layertap/tests/support/small_models.h"
#include "layertap/tests/support/status.h"
#include "layertap/tests/support/tensors.h"

namespace layertap::testing {
namespace {

std::string Saved(const Model& model) {
  std::string path = NewFolder() + "/model.ltap";
  Must(SaveModel(model, path));
  return path;
}

std::string BytesOf(const std::string& path) { return Must(ReadFile(path, 1 << 24)); }

absl::StatusOr<Model> LoadBytes(std::string_view bytes) {
  static const std::string path = NewFolder() + "/bytes.ltap";
  std::filesystem::remove(path);
  return LoadModelFile(WriteFile(path, bytes));
}

absl::StatusOr<TensorMap> RunOnCpu(const Model& model, const TensorMap& inputs) {
  LAYERTAP_ASSIGN_OR_RETURN(const Executor executor, Executor::Create(model, {.devices = "cpu:0"}));
  return executor.Run(inputs);
}

// Makes the header's checksums right again, as docs/ltap-format.md describes them.
void Reseal(std::string& bytes) {
  uint64_t fields[6];
  std::memcpy(fields, bytes.data(), sizeof(fields));
  fields[4] = Hash64(std::string_view(bytes).substr(sizeof(fields), fields[3]));
  fields[5] = Hash64(std::as_bytes(std::span(fields, 5)));
  std::memcpy(bytes.data(), fields, sizeof(fields));
}

TEST(ModelFile, EveryOpSurvivesWithItsAttributes) {
  for (const auto& [name, model] : ConformanceCases()) {
    EXPECT_EQ(ToString(Must(LoadModelFile(Saved(model)))), ToString(model)) << name;
  }
}

TEST(ModelFile, AnExtractorGivesTheSameBytesAndKeepsItsNames) {
  const Model extractor = Must(Extract(SmallVit().WithMetadata("note", std::string("a\0\xff", 3)),
                                       {"mid=@block.0:cls", "@block.1.attention"}));
  const std::string path = Saved(extractor);
  const Model loaded = Must(LoadModelFile(path));
  const TensorMap inputs = RandomInputs(extractor, 3);
  EXPECT_TRUE(HasSameBytes(Must(RunOnCpu(loaded, inputs)), Must(RunOnCpu(extractor, inputs))));
  EXPECT_EQ(loaded.metadata(), extractor.metadata());
  EXPECT_EQ(loaded.preprocessing(), extractor.preprocessing());
  EXPECT_TRUE(IsOk(Extract(loaded, {"@block.0:mean", "@block.0.attention"})));
  EXPECT_EQ(loaded.constants().Find("head.weight"), nullptr);
  EXPECT_EQ(BytesOf(Saved(loaded)), BytesOf(path));
}

TEST(ModelFile, TiesSurviveAndTwoLoadsShareNothing) {
  const Model mlp = SmallMlp();
  GraphBuilder b;
  const Value x = b.Input("x", DType::kF32, {kBatch, 6});
  b.Output("y", Apply(b.root() / "a", mlp, {x}).Get(0) + Apply(b.root() / "b", mlp, {-x}).Get(0));
  const std::string path = Saved(Seeded(b));
  const TensorMap first = Must(LoadModelFile(path)).constants();
  const TensorMap second = Must(LoadModelFile(path)).constants();
  EXPECT_EQ(first.Find("a.fc1.weight")->identity(), first.Find("b.fc1.weight")->identity());
  EXPECT_NE(first.Find("a.fc1.weight")->identity(), second.Find("a.fc1.weight")->identity());
}

TEST(ModelFile, TheFingerprintFollowsValuesAndNotIdentities) {
  EXPECT_EQ(Must(Fingerprint(SmallMlp(1))), Must(Fingerprint(SmallMlp(1))));
  EXPECT_NE(Must(Fingerprint(SmallMlp(1))), Must(Fingerprint(SmallMlp(2))));
}

TEST(ModelFile, EveryCutIsRefused) {
  const std::string bytes = BytesOf(Saved(SmallMlp()));
  for (size_t size = 0; size < bytes.size(); size += 7) {
    EXPECT_TRUE(
        FailsWith(LoadBytes(bytes.substr(0, size)), {size < 8 ? "not an .ltap" : "cut off"}));
  }
}

TEST(ModelFile, NoDamagedByteChangesAFeature) {
  const Model model = SmallMlp();
  const TensorMap inputs = RandomInputs(model, 1);
  const TensorMap expected = Must(RunOnCpu(model, inputs));
  const std::string bytes = BytesOf(Saved(model));
  for (size_t i = 8; i < bytes.size(); i += 3) {
    std::string damaged = bytes;
    damaged[i] ^= 0x10;
    const absl::StatusOr<Model> loaded = LoadBytes(damaged);
    const absl::StatusOr<TensorMap> outputs =
        loaded.ok() ? RunOnCpu(*loaded, inputs) : loaded.status();
    // Only the padding between tensors is free to change.
    EXPECT_TRUE(outputs.ok() ? HasSameBytes(*outputs, expected)
                             : FailsWith(outputs, {"is damaged"}));
  }
}

TEST(ModelFile, ANewerVersionOrAnUnknownFieldAsksForAnUpgrade) {
  const std::string bytes = BytesOf(Saved(SmallMlp()));
  std::string newer = bytes;
  newer[8] = 2;
  Reseal(newer);
  EXPECT_TRUE(FailsWith(LoadBytes(newer), {"format version 2", "upgrade"}));
  // The graph starts with the tag of field 1, which becomes field 15.
  std::string unknown = bytes;
  unknown[48] = 15 << 3;
  Reseal(unknown);
  EXPECT_TRUE(FailsWith(LoadBytes(unknown), {"does not know", "upgrade"}));
}

TEST(ModelFile, AnUpdateThatNeedsAChangedFileFails) {
  const std::string path = Saved(Must(Extract(SmallResNet(), {"bn1"})));
  const Model model = Must(LoadModelFile(path));
  Executor executor = Must(Executor::Create(model));
  const TensorMap inputs = RandomInputs(model, 1);
  const TensorMap before = Must(executor.Run(inputs));
  WriteFile(path, "short");
  // The folded weight is derived again from conv1.weight, which is in the file.
  EXPECT_TRUE(
      FailsWith(executor.Update({{"bn1.weight", RandomTensor({4}, 1)}}), {"changed on disk"}));
  EXPECT_TRUE(HasSameBytes(Must(executor.Run(inputs)), before));
}

TEST(ModelFile, AFailedSaveLeavesNothing) {
  const std::string folder = NewFolder();
  std::filesystem::create_directory(folder + "/taken");
  EXPECT_TRUE(FailsWith(SaveModel(SmallMlp(), folder + "/taken"), {"taken"}));
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder), {}), 1);
}

TEST(ModelFile, KeepsEveryPartOfThePreprocessing) {
  Preprocessing preprocessing = *SmallVit().preprocessing();
  preprocessing.channels = Preprocessing::Channels::kBgr;
  preprocessing.pixel_range = {-0.1, 4095};
  preprocessing.background = {0, 128, 255};
  const Model model = Must(SmallVit().WithPreprocessing(preprocessing));
  EXPECT_EQ(Must(LoadModelFile(Saved(model))).preprocessing(), preprocessing);
  preprocessing.pixel_range = {1, 1};
  EXPECT_TRUE(FailsWith(model.WithPreprocessing(preprocessing), {"pixel range"}));
}

// Never write this file again: it stands for what users have stored.
TEST(ModelFile, OnlyAnInputOfIdsTakesTexts) {
  GraphBuilder b;
  b.Output("y", b.Input("x", DType::kI32, {}));
  Graph graph = Seeded(b).graph();
  graph.recipes["x"] = TextPreprocessing{.tokenizer = std::make_shared<std::string>("{}")};
  EXPECT_TRUE(FailsWith(Model::FromGraph(graph), {"'x' takes texts", "not i32[]"}));
}

TEST(ModelFile, AFileOfVersion1Opens) {
  const Model model = Must(LoadModelFile("tests/graph/data/version1.ltap"));
  EXPECT_EQ(model.metadata().at("made by"), "Layertap 0.1.0");
  EXPECT_EQ(model.preprocessing()->height, 8);
  EXPECT_TRUE(IsOk(Extract(model, {"@block.-1.attention", "blocks.0:norm:map"})));
  // The file has the results for its own sample, as metadata.
  const TensorMap outputs = Must(RunOnCpu(model, {{"images", RandomTensor({1, 3, 8, 8}, 1)}}));
  ASSERT_EQ(outputs.names(), (std::vector<std::string>{"logits", "stem", "pooled"}));
  for (const auto& [name, tensor] : outputs) {
    const auto stored = std::as_bytes(std::span(model.metadata().at(name)));
    EXPECT_TRUE(IsClose(tensor, Must(Tensor::FromBytes(DType::kF32, tensor.shape(), stored))));
  }
}

}  // namespace
}  // namespace layertap::testing
