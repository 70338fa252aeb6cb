#include "layertap/models/checkpoint/checkpoint.h"

#include <nlohmann/json.hpp>
#include <string>

#include "absl/strings/str_cat.h"
#include "layertap/core/file.h"
#include "layertap/models/checkpoint/json.h"
#include "layertap/models/checkpoint/pickle.h"
#include "layertap/models/checkpoint/torch.h"
#include "layertap/models/checkpoint/torch_pickle.h"
#include "layertap/tests/models/fixtures.h"
#include "layertap/tests/support/scratch.h"
#include "layertap/tests/support/status.h"

namespace layertap::testing {
namespace {

using std::string_literals::operator""s;  // NOLINT(misc-unused-using-decls)

std::string PathOf(std::string_view name) { return absl::StrCat(kModelData, "checkpoints/", name); }
std::string BytesOf(std::string_view name) { return Must(ReadFile(PathOf(name), 1 << 20)); }
absl::StatusOr<Checkpoint> ReadBytes(std::string_view bytes) {
  static const std::string& folder = *new std::string(NewFolder());
  return ReadCheckpoint(WriteFile(folder + "/weights", bytes));
}

TEST(Safetensors, ReadsEachTypeThatTheLibraryWrote) {
  const TensorMap tensors = Must(ReadCheckpoint(PathOf("views.safetensors"))).tensors;
  std::vector<float> quarters(48);
  for (int i = 0; i < 48; ++i) quarters[i] = static_cast<float>(i) / 4;
  EXPECT_EQ(Must(tensors.Get("matrix")).ToFloats(), quarters);
  EXPECT_EQ(Must(tensors.Get("matrix")).shape(), (Shape{6, 8}));
  EXPECT_EQ(Must(tensors.Get("bfloat")).dtype(), DType::kBF16);
  EXPECT_EQ(Must(tensors.Get("bfloat")).ToFloats(), quarters);
  EXPECT_EQ(Must(tensors.Get("half")).dtype(), DType::kF16);
  EXPECT_EQ(Must(tensors.Get("half")).ToFloats()[1], 2);
  EXPECT_EQ(Must(tensors.Get("count")).values<int64_t>()[0], 70000);
  EXPECT_EQ(Must(tensors.Get("empty")).shape(), (Shape{0, 3}));
}

TEST(Checkpoint, TensorsStayMappedFromTheFile) {
  for (const char* name : {"views.safetensors", "views.pt"}) {
    const std::string path = WriteFile(NewFolder() + "/weights", BytesOf(name));
    const Tensor matrix = Must(Must(ReadCheckpoint(path)).tensors.Get("matrix"));
    EXPECT_TRUE(IsOk(matrix.Check()));
    WriteFile(path, "other");
    EXPECT_TRUE(FailsWith(matrix.Check(), {"changed on disk"})) << name;
  }
}

TEST(Checkpoint, ACutOffFileIsReportedAsSuch) {
  for (const char* name : {"views.safetensors", "views.pt", "legacy.pt"}) {
    const std::string bytes = BytesOf(name);
    for (size_t size = 0; size < bytes.size(); size += size + 40 < bytes.size() ? 13 : 1) {
      ASSERT_TRUE(FailsWith(ReadBytes(bytes.substr(0, size)), {"weights'", "cut off"})) << size;
    }
  }
}

TEST(Checkpoint, SaysWhatAnotherKindOfFileIs) {
  EXPECT_TRUE(FailsWith(ReadBytes("version https://git-lfs.example/spec/v1"), {"git lfs pull"}));
  EXPECT_TRUE(FailsWith(ReadBytes("<!DOCTYPE html><html>"), {"neither"}));
  EXPECT_TRUE(FailsWith(ReadBytes(BytesOf("training.pkl")), {"plain pickle", "torch.save"}));
  EXPECT_TRUE(FailsWith(ReadCheckpoint(PathOf("deflated.pt")), {"compressed"}));
  EXPECT_TRUE(FailsWith(ReadCheckpoint(PathOf("int8.pt")), {"'packed'", "CharStorage"}));
  EXPECT_TRUE(FailsWith(ReadCheckpoint(PathOf("pair.pt")), {"'student', 'teacher'"}));
  EXPECT_TRUE(
      FailsWith(ReadCheckpoint(PathOf("module.pt")), {"whole pickled module", "state_dict()"}));
  EXPECT_TRUE(
      FailsWith(models::ParseTorchMembers({{"a/constants.pkl", {}}}, nullptr), {"TorchScript"}));
  EXPECT_TRUE(
      FailsWith(models::ParseTorchMembers({{"a/byteorder", {"big"}}}, nullptr), {"big-endian"}));
}

TEST(Safetensors, RefusesAHeaderThatContradictsTheData) {
  const auto entry = [](const char* name, const char* dtype, const char* shape, const char* range) {
    return absl::StrCat("\"", name, R"(":{"dtype":")", dtype, R"(","shape":)", shape,
                        R"(,"data_offsets":)", range, "}");
  };
  const auto read = [](const std::string& entries) {
    return ReadBytes(WithHeader("{" + entries + "}", "12345678"));
  };
  const std::string first = entry("a", "F32", "[1]", "[0,4]");
  EXPECT_TRUE(IsOk(read(first + "," + entry("b", "F32", "[1]", "[4,8]"))));
  EXPECT_TRUE(FailsWith(read(first + "," + entry("a", "F32", "[1]", "[4,8]")), {"two tensors"}));
  EXPECT_TRUE(FailsWith(read(first + "," + entry("b", "F32", "[2]", "[0,8]")), {"'b' starts at"}));
  EXPECT_TRUE(FailsWith(read(first), {"4 bytes after"}));
  EXPECT_TRUE(FailsWith(read(entry("a", "F32", "[3]", "[0,8]")), {"'a'", "12 bytes"}));
  EXPECT_TRUE(FailsWith(read(entry("a", "F32", "[-2]", "[0,8]")), {"shape is [-2]"}));
  EXPECT_TRUE(FailsWith(read(entry("a", "F32", "[2]", "[8,0]")), {"not a range"}));
  EXPECT_TRUE(FailsWith(read(entry("a", "F32", "[4294967296,4294967296]", "[0,8]")), {"'a'"}));
  EXPECT_TRUE(FailsWith(read(entry("a", "F8_E4M3", "[8]", "[0,8]")), {"'F8_E4M3'"}));
  EXPECT_TRUE(FailsWith(read(R"("a\u001b":1)"), {"'a\\x1b'"}));
}

TEST(Checkpoint, LeavesOutATypeThatIsNotSupportedAndSaysSo) {
  const Checkpoint checkpoint =
      Must(ReadBytes(WithHeader(R"({"a":{"dtype":"I8","shape":[4],"data_offsets":[0,4]},)"
                                R"("b":{"dtype":"F32","shape":[1],"data_offsets":[4,8]}})",
                                "12345678")));
  EXPECT_EQ(checkpoint.tensors.names(), std::vector<std::string>{"b"});
  EXPECT_EQ(checkpoint.notes,
            std::vector<std::string>{"left out tensors of types that are not supported: 'a'"});
}

TEST(Json, StopsAtItsLimits) {
  EXPECT_TRUE(FailsWith(models::ParseJsonObject(std::string(100000, '[')), {"32 deep"}));
  EXPECT_TRUE(FailsWith(models::ParseJsonObject(std::string(32'000'001, ' ')), {"32.0 MB"}));
  std::string many = "[";
  for (int i = 0; i < models::kMaxJsonValues; ++i) many += "0,";
  EXPECT_TRUE(FailsWith(models::ParseJsonObject(many), {"1000000 JSON values"}));
  EXPECT_TRUE(FailsWith(models::ParseJsonObject("[]"), {"not a JSON object"}));
}

TEST(Json, KeepsTheLastOfTwoMembersAndListsBothKeys) {
  std::vector<std::string> keys;
  const models::Json json =
      *Must(models::ParseJsonObject(R"({"b":1, "a":{"c":2}, "b":[3,"x"]})", &keys));
  EXPECT_EQ(keys, (std::vector<std::string>{"b", "a", "b"}));
  EXPECT_EQ(models::Describe(models::Member(json, "b")), "[3, 'x']");
  const auto nested = [](int depth) {
    return "{\"a\":" + std::string(depth - 1, '[') + std::string(depth - 1, ']') + "}";
  };
  EXPECT_TRUE(IsOk(models::ParseJsonObject(nested(32))));
  EXPECT_TRUE(FailsWith(models::ParseJsonObject(nested(33)), {"32 deep"}));
}

TEST(Shards, MustLieBesideTheIndexAndHoldWhatItSays) {
  const std::string folder = NewFolder();
  WriteFile(folder + "/a", BytesOf("views.safetensors"));
  WriteFile(folder + "/b", BytesOf("views.pt"));
  const auto read = [&](const std::string& map) {
    return ReadCheckpoint(WriteFile(folder + "/i.index.json", R"({"weight_map":{)" + map + "}}"));
  };
  EXPECT_EQ(Must(read(R"("rows":"a", "count":"b")")).tensors.names(),
            (std::vector<std::string>{"rows", "count"}));
  EXPECT_TRUE(FailsWith(read(R"("absent":"a")"), {"'absent'", "does not have it"}));
  EXPECT_TRUE(FailsWith(read(R"("rows":"c")"), {"/c'"}));
  EXPECT_TRUE(FailsWith(read(R"("rows":"../a")"), {"not a file in its own folder"}));
}

TEST(Torch, GivesWhatSafetensorsHoldsForEveryKindOfView) {
  const TensorMap expected = Must(ReadCheckpoint(PathOf("views.safetensors"))).tensors;
  for (const char* file : {"views.pt", "protocol4.pth", "zip64.pt", "training.pth", "legacy.pt"}) {
    const TensorMap tensors = Must(ReadCheckpoint(PathOf(file))).tensors;
    EXPECT_EQ(tensors.size(), expected.size());
    for (const auto& [name, want] : expected) {
      const Tensor got = Must(tensors.Get(name));
      EXPECT_EQ(got.dtype(), want.dtype()) << file << " " << name;
      EXPECT_EQ(got.shape(), want.shape()) << file << " " << name;
      EXPECT_EQ(got.ToFloats(), want.ToFloats()) << file << " " << name;
    }
    EXPECT_EQ(tensors.Find("tied")->identity(), tensors.Find("matrix")->identity());
  }
}

TEST(TorchZip, SaysWhichStateDictItTook) {
  EXPECT_EQ(Must(ReadCheckpoint(PathOf("training.pth"))).notes,
            std::vector<std::string>{"the weights are those under 'state_dict' in the checkpoint, "
                                     "which also has 'optimizer', 'state_dict_ema'"});
}

absl::StatusOr<models::Contents> Unpickle(const std::string& pickle) {
  alignas(4) static constexpr float kStorage[] = {1, 2, 3, 4};
  const std::string_view stored(reinterpret_cast<const char*>(kStorage), sizeof kStorage);
  return models::ParseTorchMembers({{"a/data.pkl", {pickle}}, {"a/data/0", {stored}}}, nullptr);
}

// A view of those 4 floats, as PyTorch 0.3 wrote it. Each argument is the pickle of one number,
// but `part` follows the storage's key.
std::string View(const std::string& offset = "K\1", const std::string& size = "K\2",
                 const std::string& stride = "K\1", const std::string& part = "") {
  return absl::StrCat("ctorch._utils\n_rebuild_tensor\n((U\7storage",
                      "ctorch\nFloatStorage\nU\0010", part, "tQ", offset, size, "\x85", stride,
                      "\x85tR");
}

// Reads `value` from {"w": value}.
absl::StatusOr<Tensor> UnpickleTensor(const std::string& value) {
  return Must(Unpickle("}U\1w" + value + "s.")).tensors.at(0).Read();
}

absl::StatusOr<Tensor> UnpickleView(const std::string& offset, const std::string& size,
                                    const std::string& stride) {
  return UnpickleTensor(View(offset, size, stride));
}

TEST(Torch, ReadsTheTensorsOfPython2AndPyTorch03) {
  const std::string from_the_second = "U\3cpuK\4(U\0011I1\nK\3t";
  EXPECT_EQ(Must(UnpickleTensor(View("K\1", "K\2", "K\1", from_the_second))).ToFloats(),
            (std::vector<float>{3, 4}));
  const std::string parameter = "ctorch.nn.parameter\nParameter\n)R(" + View() + "NN\x88\x89tb";
  EXPECT_EQ(Must(UnpickleTensor(parameter)).ToFloats(), (std::vector<float>{2, 3}));
}

TEST(TorchZip, RefusesAViewBeyondItsStorage) {
  const std::string zero = "K\0"s;
  const std::string huge = "\x8a\5\0\0\0\0\x7f"s;
  EXPECT_TRUE(IsOk(UnpickleView("K\1", "K\2", "K\2")));
  EXPECT_TRUE(FailsWith(UnpickleView("K\2", "K\2", "K\2"), {"'w'", "past the end"}));
  EXPECT_TRUE(FailsWith(UnpickleView(zero, huge, huge), {"past the end"}));
  EXPECT_TRUE(FailsWith(UnpickleView("K\1", "K\2", "J\xff\xff\xff\xff"), {"out of range"}));
  EXPECT_TRUE(FailsWith(UnpickleView(zero, huge, zero), {"expand"}));
}

TEST(Pickle, CallsNothing) {
  const std::string marker = NewFolder() + "/made";
  const std::string argument = absl::StrCat("X", WithHeader(marker).substr(0, 4), marker, "\x85R.");
  EXPECT_TRUE(Must(Unpickle("cos\nmkdir\n" + argument)).tensors.empty());
  EXPECT_TRUE(Must(Unpickle("U\2osU\5mkdir\x93" + argument)).tensors.empty());
  EXPECT_TRUE(FailsWith(Unpickle("(ios\nmkdir\n."), {"opcode 0x69"}));
  EXPECT_TRUE(FailsWith(OpenRegularFile(marker), {"No such file"}));
}

TEST(Pickle, ReportsDamage) {
  EXPECT_TRUE(FailsWith(Unpickle("}"), {"cut off"}));
  EXPECT_TRUE(FailsWith(Unpickle("X\xff\xff\xff\xff."), {"cut off"}));
  EXPECT_TRUE(FailsWith(Unpickle("."), {"stack is empty"}));
  EXPECT_TRUE(FailsWith(Unpickle("t."), {"mark"}));
  EXPECT_TRUE(FailsWith(Unpickle("h\1."), {"never stored"}));
  EXPECT_TRUE(FailsWith(Unpickle("}(Nu."), {"container"}));
}

TEST(Pickle, EndsOnCyclesDeepNestingAndEndlessInput) {
  EXPECT_EQ(Must(Unpickle("}q\1U\5modelh\1sU\1w" + View() + "s.")).tensors.size(), 1);
  EXPECT_TRUE(Must(Unpickle(View() + std::string(100000, '\x85') + ".")).tensors.empty());
  // Each tuple holds the one before it 8 times, which makes 8^15 paths to the tensor.
  std::string shared = View();
  for (int i = 0; i < 15; ++i) shared += "q\1(h\1h\1h\1h\1h\1h\1h\1h\1t";
  EXPECT_EQ(Must(Unpickle(shared + ".")).tensors.size(), 32);
  std::string many = View() + "q\1(";
  for (size_t i = 0; i <= models::kMaxTensors; ++i) many += "h\1";
  EXPECT_TRUE(FailsWith(Unpickle(many + "t."), {"200000 tensors"}));
  EXPECT_TRUE(FailsWith(Unpickle(std::string(models::kMaxPickleSteps + 1, '(')), {"4000000"}));
}

}  // namespace
}  // namespace layertap::testing
