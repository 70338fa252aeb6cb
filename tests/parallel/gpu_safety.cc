// What the executor does about faulty and full GPUs. The reference backend plays their part.
#include <gmock/gmock.h>

#include <atomic>
#include <cmath>
#include <cstring>
#include <functional>
#include <map>
#include <numeric>

#include "layertap/kernels/reference/reference_backend.h"
#include "layertap/parallel/executor.h"
#include "layertap/parallel/jumps.h"
#include "layertap/tests/support/small_models.h"
#include "layertap/tests/support/status.h"
#include "layertap/tests/support/tensors.h"

namespace layertap::testing {
namespace {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

struct Cards {
  int count = 2;
  // This card's activations are wrong in batches of this many rows.
  int wrong_card = -1;
  int64_t wrong_rows = 0;
  // The largest allocation that a card grants.
  std::map<int, int64_t> room;
  // Launches fail for lack of memory above this many rows.
  int64_t most_rows_launched = 1 << 20;
  // Whether any card turns down an allocation of so many bytes.
  std::function<bool(int64_t)> refuses = [](int64_t) { return false; };
};

class Starved final : public Kernel {
  absl::Status Launch(Stream&, const KernelArgs&) override {
    return absl::ResourceExhaustedError("cannot load a kernel");
  }
};

class Card final : public Device {
 public:
  Card(std::unique_ptr<Device> inner, int ordinal, Cards cards)
      : inner(std::move(inner)), ordinal_(ordinal), cards_(std::move(cards)) {}

  const DeviceInfo& info() const override { return inner->info(); }
  std::vector<int64_t> BatchSizes(int64_t row_bytes, int64_t limit) const override {
    return inner->BatchSizes(row_bytes, limit);
  }
  absl::StatusOr<Buffer> Allocate(int64_t bytes) override { return inner->Allocate(bytes); }
  absl::StatusOr<Buffer> AllocateStaging(int64_t bytes) override { return AllocateHost(bytes); }
  absl::StatusOr<std::unique_ptr<Stream>> NewStream() override { return inner->NewStream(); }
  absl::StatusOr<std::unique_ptr<Event>> NewEvent() override { return inner->NewEvent(); }
  absl::StatusOr<std::unique_ptr<Kernel>> Compile(const KernelSpec& spec) override {
    const int64_t rows = spec.result.shape[0];
    if (rows > cards_.most_rows_launched) return std::make_unique<Starved>();
    KernelSpec changed = spec;
    auto* unary = std::get_if<op::Unary>(&changed.op);
    if (unary != nullptr && ordinal_ == cards_.wrong_card && rows == cards_.wrong_rows) {
      unary->kind = op::Unary::Kind::kNeg;
    }
    return inner->Compile(changed);
  }

  const std::unique_ptr<Device> inner;

 private:
  const int ordinal_;
  const Cards cards_;
};

class CardBackend final : public Backend {
 public:
  explicit CardBackend(Cards cards) : cards_(std::move(cards)) {}

  std::string_view name() const override { return "cuda"; }
  absl::StatusOr<std::vector<std::unique_ptr<Device>>> Open(const OpenOptions& options) override {
    OpenOptions all = options;
    all.precision = Precision::kF32;
    if (all.ordinals.empty()) {
      all.ordinals.resize(cards_.count);
      std::iota(all.ordinals.begin(), all.ordinals.end(), 0);
    }
    std::vector<std::unique_ptr<Device>> devices = Must(inner_->Open(all));
    for (size_t i = 0; i < devices.size(); ++i) {
      devices[i] = std::make_unique<Card>(std::move(devices[i]), all.ordinals[i], cards_);
    }
    return devices;
  }
  absl::StatusOr<std::vector<Buffer>> Replicate(int64_t bytes,
                                                const std::function<absl::Status(std::byte*)>& fill,
                                                std::span<const Device* const> devices) override {
    std::vector<const Device*> inner;
    inner.reserve(devices.size());
    for (const Device* card : devices) inner.push_back(static_cast<const Card*>(card)->inner.get());
    return inner_->Replicate(bytes, fill, inner);
  }

 private:
  const Cards cards_;
  const std::shared_ptr<Backend> inner_ =
      NewReferenceBackend({.before_allocation = [cards = cards_](int ordinal, int64_t bytes) {
        const auto room = cards.room.find(ordinal);
        return cards.refuses(bytes) || (room != cards.room.end() && bytes > room->second)
                   ? absl::ResourceExhaustedError("no room")
                   : absl::OkStatus();
      }});
};

ExecutorOptions On(std::string devices, Cards cards) {
  return {.devices = std::move(devices),
          .batch_size = 8,
          .backends = {std::make_shared<CardBackend>(std::move(cards))}};
}

// A row is 1 KB, and the weight has 16 KB.
Model Wide(bool mixes_rows = false) {
  GraphBuilder b;
  const Value x = Abs(b.Input("x", DType::kF32, {kBatch, 256}));
  b.Output("y", Linear(b.root() / "fc", mixes_rows ? x + Mean(x, {.axes = {0}}) : x, {.out = 16}));
  return Seeded(b);
}

Model WithoutWeights() {
  GraphBuilder b;
  b.Output("y", Abs(b.Input("x", DType::kF32, {kBatch, 256})));
  return Seeded(b);
}

::testing::AssertionResult RunsRight(const Executor& executor, int64_t rows) {
  const TensorMap inputs = RandomInputs(executor.model(), rows);
  const absl::StatusOr<TensorMap> outputs = executor.Run(inputs);
  return outputs.ok() ? IsClose(*outputs, Expected(executor.model(), inputs)) : IsOk(outputs);
}

TEST(FirstRows, AFaultAtAnyBatchSizeIsFoundBeforeTheFirstRowIsReturned) {
  EXPECT_TRUE(RunsRight(Must(Executor::Create(Wide(), On("cuda:0", {}))), 1));
  for (const int64_t rows : {1, 2, 4, 8}) {
    ExecutorOptions options = On("cuda:0", {.wrong_card = 0, .wrong_rows = rows});
    const Executor executor = Must(Executor::Create(Wide(), options));
    const TensorMap inputs = RandomInputs(executor.model(), 1);
    const absl::Status status = executor.Run(inputs).status();
    EXPECT_TRUE(absl::IsDataLoss(status));
    EXPECT_TRUE(FailsWith(status, {"reference:0", "'y' differs from the CPU's",
                                   "of a batch of " + std::to_string(rows)}));
    EXPECT_EQ(executor.Submit(inputs).status(), status);
    options.check_gpus = false;
    EXPECT_EQ(RunsRight(Must(Executor::Create(Wide(), options)), 1), rows != 1);
  }
}

TEST(FirstRows, NoRowOfOneFaultyCardAmongSoundOnesIsReturned) {
  const Executor executor =
      Must(Executor::Create(Wide(), On("cuda", {.count = 3, .wrong_card = 2, .wrong_rows = 8})));
  const TensorMap inputs = RandomInputs(executor.model(), 48);
  const TensorMap expected = Expected(executor.model(), inputs);
  absl::StatusOr<TensorMap> outputs;
  while ((outputs = executor.Run(inputs)).ok()) ASSERT_TRUE(IsClose(*outputs, expected));
  EXPECT_TRUE(FailsWith(outputs, {"reference:2", "wrong rows"}));
}

TEST(FirstRows, AWarmUpWithZerosDoesNotUseUpTheCheck) {
  const Executor executor =
      Must(Executor::Create(Wide(), On("cuda:0", {.wrong_card = 0, .wrong_rows = 8})));
  EXPECT_TRUE(IsOk(executor.Run({{"x", Floats({1, 256}, std::vector<float>(256))}})));
  EXPECT_TRUE(FailsWith(executor.Run(RandomInputs(executor.model(), 1)), {"wrong rows"}));
}

TEST(FirstRows, AModelThatMixesRowsIsCheckedAtEachNewSize) {
  const Executor executor =
      Must(Executor::Create(Wide(true), On("cuda:0", {.wrong_card = 0, .wrong_rows = 5})));
  EXPECT_TRUE(RunsRight(executor, 3));
  EXPECT_TRUE(FailsWith(executor.Run(RandomInputs(executor.model(), 5)), {"wrong rows"}));
}

TEST(FirstRows, ANanInTheInputIsNoFault) {
  const Executor executor = Must(Executor::Create(Wide(), On("cuda:0", {})));
  std::vector<float> values = RandomTensor({2, 256}, 1).ToFloats();
  values[3] = NAN;
  const Tensor y = Must(Must(executor.Run({{"x", Floats({2, 256}, values)}})).Get("y"));
  EXPECT_TRUE(std::isnan(y.ToFloats().front()));
  EXPECT_TRUE(std::isfinite(y.ToFloats().back()));
}

TEST(FirstRows, OnlyWhatFollowsAProductCanJump) {
  GraphBuilder b;
  const Value x = b.Input("x", DType::kF32, {kBatch, 256});
  const Value y = Linear(b.root() / "fc", x, {.out = 16});
  b.Output("smooth", Relu(y));
  b.Output("order_of_input", ArgSort(x, 1, true));
  b.Output("quantised", Round(y) / 4);
  b.Output("order", ArgSort(y, 1, true));
  b.Output("winner", Equal(y, Max(y, {.axes = {1}, .keep_axes = true})));
  const Model model = Seeded(b);
  EXPECT_THAT(JumpsOfOutputs(model.graph()),
              ElementsAre(Jump::kNone, Jump::kNone, Jump::kStep, Jump::kChoice, Jump::kChoice));
}

TEST(FirstRows, AnotherOrderGivesANoteUnlessTheSortedValuesDifferToo) {
  for (const bool with_scores : {false, true}) {
    GraphBuilder b;
    const Value x = Abs(b.Input("x", DType::kF32, {kBatch, 256}));
    const Value scores = Linear(b.root() / "fc", x, {.out = 16});
    b.Output("order", ArgSort(scores, 1, true));
    if (with_scores) b.Output("scores", scores);
    const Executor executor =
        Must(Executor::Create(Seeded(b), On("cuda:0", {.wrong_card = 0, .wrong_rows = 8})));
    const absl::Status status = executor.Run(RandomInputs(executor.model(), 1)).status();
    EXPECT_EQ(absl::IsDataLoss(status), with_scores) << status;
    EXPECT_THAT(executor.notes(), ElementsAre(HasSubstr("'order' on reference:0 differs")));
  }
}

TEST(FullCards, OnlyTheOneThatIsShortOfMemoryTakesSmallerBatches) {
  const Executor executor =
      Must(Executor::Create(WithoutWeights(), On("cuda", {.room = {{1, 5000}}})));
  EXPECT_EQ(executor.stats()[0].batch_size, 8);
  EXPECT_EQ(executor.stats()[1].batch_size, 2);
  EXPECT_THAT(executor.notes(),
              ElementsAre("lowered the batch size of reference:1 to 2 (no room)"));
  EXPECT_TRUE(RunsRight(executor, 50));
}

TEST(FullCards, MemoryThatAFirstLaunchNeedsIsFoundMissingBeforeAnyBatch) {
  const Executor executor = Must(Executor::Create(Wide(), On("cuda:0", {.most_rows_launched = 5})));
  EXPECT_EQ(executor.stats()[0].batch_size, 4);
  EXPECT_TRUE(RunsRight(executor, 20));
}

TEST(FullCards, GoOnWithTheMemoryThatRowsInF32LeaveThem) {
  std::atomic<bool> refuse_once = false;
  std::atomic<int64_t> room = 1 << 20;
  const auto refuses = [&](int64_t bytes) { return refuse_once.exchange(false) || bytes > room; };
  ExecutorOptions options = On("cuda:0", {.refuses = refuses});
  options.precision = Precision::kF16;
  const Executor executor = Must(Executor::Create(WithoutWeights(), options));
  refuse_once = true;
  room = 6000;
  // A second chunk of 8 rows is under way when the first needs f32.
  std::vector<float> values = RandomTensor({16, 256}, 1).ToFloats();
  values[0] = NAN;
  EXPECT_TRUE(IsOk(executor.Run({{"x", Floats({16, 256}, values)}})));
  EXPECT_EQ(executor.stats()[0].rows_in_f32, 1);
  EXPECT_EQ(executor.stats()[0].batch_size, 2);
  EXPECT_TRUE(RunsRight(executor, 16));
}

TEST(FullCards, AreLeftOutUnlessTheUserNamedThem) {
  // One has no room for the weight, and one none for a row.
  for (const Model& model : {Wide(), WithoutWeights()}) {
    const Cards cards = {.count = 3, .room = {{0, 1000}}};
    const Executor executor = Must(Executor::Create(model, On("auto", cards)));
    ASSERT_EQ(executor.stats().size(), 2);
    EXPECT_THAT(executor.notes(), ElementsAre("leaving out reference:0: no room",
                                              HasSubstr("every usable GPU: reference:1 (")));
    EXPECT_TRUE(RunsRight(executor, 40));
    EXPECT_TRUE(
        FailsWith(Executor::Create(model, On("cuda:0,cuda:1", cards)), {"reference:0", "no room"}));
  }
}

TEST(FullCards, IfAllAreFullAutoTakesTheCpuAndCudaFails) {
  const Cards cards = {.room = {{0, 1000}, {1, 1000}}};
  const Executor executor = Must(Executor::Create(Wide(), On("auto", cards)));
  EXPECT_EQ(executor.backend(), "cpu");
  EXPECT_THAT(executor.notes(), Contains(HasSubstr("no room")));
  EXPECT_TRUE(RunsRight(executor, 5));
  EXPECT_TRUE(FailsWith(Executor::Create(Wide(), On("cuda", cards)), {"no room"}));
}

TEST(Precisions, TheCpuRunsF32InPlaceOfTf32AndSaysSo) {
  const Executor executor =
      Must(Executor::Create(Wide(), {.devices = "cpu:0", .precision = Precision::kTF32}));
  EXPECT_EQ(executor.precision(), Precision::kF32);
  EXPECT_THAT(executor.notes(), ElementsAre(HasSubstr("running in f32")));
}

TEST(InputMemory, GivesTheSameRowsWithPaddingAndOutlivesItsExecutor) {
  const TensorMap inputs = RandomInputs(Wide(), 11);
  const Tensor x = Must(inputs.Get("x"));
  for (const char* devices : {"cuda", "cpu:0"}) {
    std::shared_ptr<std::byte> memory;
    const Executor executor = Must(Executor::Create(Wide(), On(devices, {})));
    memory = Must(executor.AllocateInput(std::ssize(x.bytes())));
    std::memcpy(memory.get(), x.bytes().data(), x.bytes().size());
    const Tensor view =
        Must(Tensor::View(DType::kF32, x.shape(), {memory.get(), x.bytes().size()}, nullptr));
    EXPECT_TRUE(HasSameBytes(Must(executor.Run({{"x", view}})), Must(executor.Run(inputs))));
    EXPECT_TRUE(FailsWith(executor.AllocateInput(-1), {"-1 bytes"}));
  }
}

}  // namespace
}  // namespace layertap::testing
