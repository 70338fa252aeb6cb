// Integers are exact, or else refused: at the load if that is certain, and otherwise by the batch.
#include "layertap/graph/model_file.h"
#include "layertap/tests/models/onnx/text_graph.h"

namespace layertap::testing::text_graph {
namespace {

constexpr int64_t kLimit = 1 << 24;
constexpr int kFloat = 1, kByte = 2, kInt32 = 6, kInt64 = 7, kDouble = 11;

using Integers = std::vector<int64_t>;

// "y" for one row.
template <typename T>
absl::StatusOr<Integers> RunRow(const Model& model, const std::vector<T>& row) {
  const Tensor x = Must(Tensor::FromVector<T>({1, std::ssize(row)}, row));
  LAYERTAP_ASSIGN_OR_RETURN(const TensorMap out,
                            Must(Executor::Create(model, {.devices = "cpu:0"})).Run({{"x", x}}));
  const std::vector<float> y = Must(out.Get("y")).ToFloats();
  return Integers(y.begin(), y.end());
}

absl::StatusOr<Integers> OnIntegers(const std::string& nodes, const Integers& row) {
  LAYERTAP_ASSIGN_OR_RETURN(const Model model,
                            TapY(Input("x", {0, std::ssize(row)}, kInt64) + nodes));
  return RunRow(model, row);
}

TEST(OnnxIntegers, TheRemainderOfALargeDoubleIsNotThatOfItsRoundedValue) {
  const std::string nodes = Node("d", "Cast", "'x'", Int("to", kDouble)) +
                            Node("square", "Mul", "'d', 'd'") +
                            Node("y", "Mod", "'square', 'd'", Int("fmod", 1));
  EXPECT_EQ(Must(OnIntegers(nodes, {7})), Integers{0});
  EXPECT_TRUE(FailsWith(OnIntegers(nodes, {4097}), {"2^24"}));
}

TEST(OnnxRows, ASliceOfTheOpenAxisIsRefusedThoughASmallBatchPassesItWhole) {
  const std::string first_four =
      Ints("from", {0}) + Ints("to", {4}) + Node("y", "Slice", "'x', 'from', 'to'");
  EXPECT_TRUE(FailsWith(TapY(Input("x", {0, 2}) + first_four), {"rows"}));
  const std::string halves = Ints("from", {0}) + Ints("to", {4}) + Ints("end", {1000}) +
                             Node("head", "Slice", "'x', 'from', 'to'") +
                             Node("tail", "Slice", "'x', 'to', 'end'") +
                             Node("negated", "Neg", "'head'");
  const auto joined = [&](const std::string& first) {
    return TapY(Input("x", {0, 2}) + halves +
                Node("y", "Concat", first + ", 'tail'", Int("axis", 0)));
  };
  EXPECT_TRUE(FailsWith(joined("'negated'"), {"its position"}));
  EXPECT_TRUE(IsOk(joined("'head'")));
}

TEST(OnnxIntegers, AnInputIsExactUpToTheLimitAndRefusedBeyondIt) {
  const std::string minus_one = Ints("k", {1}) + Node("y", "Sub", "'x', 'k'");
  EXPECT_EQ(Must(OnIntegers(minus_one, {kLimit, -7})), (Integers{kLimit - 1, -8}));
  EXPECT_TRUE(FailsWith(OnIntegers(minus_one, {0, kLimit + 1}), {"input 'x' holds 16777217"}));
  EXPECT_TRUE(
      FailsWith(OnIntegers(Node("y", "Identity", "'x'"), {INT64_MIN}), {"input 'x' holds"}));
  EXPECT_TRUE(
      FailsWith(OnIntegers(Node("y", "Cast", "'x'", Int("to", kDouble)), {kLimit + 1}), {"2^24"}));
  const std::string negated = Node("y", "Neg", "'x'");
  EXPECT_TRUE(
      FailsWith(RunRow<int32_t>(Must(TapY(Input("x", {0, 1}, kInt32) + negated)), {-kLimit - 1}),
                {"holds -16777217"}));
  EXPECT_TRUE(
      FailsWith(RunRow<double>(Must(TapY(Input("x", {0, 1}, kDouble) + negated)), {1700000050}),
                {"holds 1700000050"}));
}

TEST(OnnxIntegers, WhatTheFileCastsToFloatMayBeRounded) {
  EXPECT_EQ(
      Must(OnIntegers(Node("f", "Cast", "'x'", Int("to", kFloat)) + Node("y", "Add", "'f', 'f'"),
                      {kLimit + 1})),
      (Integers{2 * kLimit}));
}

TEST(OnnxIntegers, ArithmeticIsRefusedOnceItReachesTheLimitEvenIfTheResultIsSmall) {
  const std::string hash =
      Ints("k", {7}) + Node("square", "Mul", "'x', 'x'") + Node("y", "Mod", "'square', 'k'");
  EXPECT_EQ(Must(OnIntegers(hash, {4095})), (Integers{4095 * 4095 % 7}));
  EXPECT_TRUE(FailsWith(OnIntegers(hash, {4097}), {"integers at 'square'", "2^24"}));
  const std::string sum = Ints("axis", {1}) + Node("y", "ReduceSum", "'x', 'axis'");
  EXPECT_EQ(Must(OnIntegers(sum, {1000, 3, -1000})), (Integers{3}));
  EXPECT_TRUE(FailsWith(OnIntegers(sum, {kLimit, 3, -kLimit}), {"integers at 'y/reduce_sum'"}));
}

TEST(OnnxIntegers, ThoseThatComeFromFloatsAreCheckedToo) {
  const Model model = Must(TapY(Input("x", {0, 1}) + Ints("k", {1}) +
                                Node("whole", "Cast", "'x'", Int("to", kInt64)) +
                                Node("y", "Add", "'whole', 'k'")));
  EXPECT_EQ(Must(RunRow<float>(model, {-2.5})), (Integers{-1}));
  EXPECT_TRUE(FailsWith(RunRow<float>(model, {1e9}), {"integers at 'y'"}));
}

TEST(OnnxIntegers, ALargeConstantIsRefusedWhereItWouldShow) {
  const std::string large = Ints("k", {1700000001});
  EXPECT_TRUE(FailsWith(OnIntegers(large + Node("y", "Sub", "'x', 'k'"), {1}),
                        {"'Sub' at 'y'", "1700000001"}));
  EXPECT_TRUE(
      FailsWith(OnIntegers(large + Node("y", "Max", "'x', 'k'"), {1}), {"integers at 'y'"}));
  EXPECT_TRUE(FailsWith(OnIntegers(large + Node("y", "Identity", "'k'"), {1}), {"1700000001"}));
  EXPECT_EQ(Must(OnIntegers(large + Node("y", "Min", "'x', 'k'"), {5})), (Integers{5}));
  const std::string table = Ints("table", {9, 1700000001}) + Node("y", "Gather", "'table', 'x'");
  EXPECT_EQ(Must(OnIntegers(table, {0})), (Integers{9}));
  EXPECT_TRUE(FailsWith(OnIntegers(table, {1}), {"integers at 'y'"}));
}

TEST(OnnxIntegers, ConstantsAreExactAmongThemselvesAsFarAsDoublesAre) {
  const auto plus_difference = [](int64_t large) {
    return OnIntegers(Ints("a", {large + 1}) + Ints("b", {large}) + Node("d", "Sub", "'a', 'b'") +
                          Node("y", "Add", "'x', 'd'"),
                      {5});
  };
  EXPECT_EQ(Must(plus_difference(int64_t{1} << 50)), (Integers{6}));
  EXPECT_TRUE(FailsWith(plus_difference(int64_t{1} << 60), {"'Sub' at 'd'", "2^53"}));
}

TEST(OnnxIntegers, BytesThatWouldWrapAroundAreRefused) {
  const Model model = Must(TapY(Input("x", {0, 2}, kByte) + Node("y", "Add", "'x', 'x'")));
  EXPECT_EQ(Must(RunRow<uint8_t>(model, {0, 127})), (Integers{0, 254}));
  EXPECT_TRUE(FailsWith(RunRow<uint8_t>(model, {0, 128}), {"bytes at 'y'"}));
}

TEST(OnnxIntegers, TheChecksAreSavedButAreNoOutputsNamesOrPartOfTheFingerprint) {
  const auto square = [](const std::string& operand) {
    return Must(TapY(Input("x", {0, 1}, kInt64) + Node("f", "Cast", "'x'", Int("to", kFloat)) +
                     Node("y", "Mul", operand + ", " + operand)));
  };
  EXPECT_EQ(Must(Fingerprint(square("'x'"))), Must(Fingerprint(square("'f'"))));
  const std::string path = NewFolder() + "/square.ltap";
  Must(SaveModel(square("'x'"), path));
  const Model saved = Must(LoadModelFile(path));
  EXPECT_TRUE(FailsWith(Extract(saved, {"<*"}), {"nothing in the model"}));
  const Executor executor =
      Must(Executor::Create(saved, {.devices = "reference:0,reference:1", .batch_size = 1}));
  const auto run = [&](const Integers& rows) {
    return executor.Run({{"x", Must(Tensor::FromVector({std::ssize(rows), 1}, rows))}});
  };
  EXPECT_TRUE(FailsWith(run({1, 2, 5000}), {"integers at 'y'"}));
  EXPECT_TRUE(IsClose(Must(run({1, 2, 3})), {{"y", Floats({3, 1}, {1, 4, 9})}}));
  EXPECT_TRUE(IsOk(run({})));
}

}  // namespace
}  // namespace layertap::testing::text_graph
