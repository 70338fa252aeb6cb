// Slow devices, failures and cancellation, staged with the reference backend's hooks.
#include "layertap/parallel/executor.h"

#include <atomic>
#include <future>
#include <latch>
#include <optional>
#include <thread>

#include "layertap/core/device_name.h"
#include "layertap/core/thread_pool.h"
#include "layertap/extract/extract.h"
#include "layertap/kernels/reference/reference_backend.h"
#include "layertap/tests/support/small_models.h"
#include "layertap/tests/support/status.h"
#include "layertap/tests/support/tensors.h"

namespace layertap::testing {
namespace {

ExecutorOptions Hooked(const std::string& devices, ReferenceOptions hooks) {
  return {.devices = devices, .batch_size = 1, .backends = {NewReferenceBackend(std::move(hooks))}};
}

// Holds back kernels until it is opened.
struct Gate {
  absl::Status Pass() {
    reached = true;
    reached.notify_all();
    open.wait(false);
    return absl::OkStatus();
  }
  void Open() {
    open = true;
    open.notify_all();
  }

  std::atomic<bool> reached = false;
  std::atomic<bool> open = false;
};

TEST(Executor, AVitOnTwoDevicesGivesTheSameBytesAsOnOne) {
  const Model model = Must(Extract(SmallVit(), {"blocks.0", "blocks.1:cls"}));
  const TensorMap inputs = RandomInputs(model, 9);
  for (const std::string kind : {"cpu", "reference"}) {
    const TensorMap one = Must(Must(Executor::Create(model, {.devices = kind + ":0"})).Run(inputs));
    std::string both = kind + ":0,";
    const Executor two = Must(Executor::Create(model, {.devices = both += kind + ":1"}));
    while (two.stats()[0].rows == 0 || two.stats()[1].rows == 0) {
      ASSERT_TRUE(HasSameBytes(Must(two.Run(inputs)), one));
    }
  }
}

TEST(Executor, WrongInputsAreNamed) {
  const Executor executor = Must(Executor::Create(SmallVit()));
  EXPECT_TRUE(FailsWith(executor.Run({{"images", RandomTensor({2, 3, 9, 8}, 1)}}),
                        {"'images'", "f32[batch, 3, 8, 8]", "f32[2, 3, 9, 8]"}));
  EXPECT_TRUE(FailsWith(executor.Run({{"images", Tensor::Scalar(1)}}), {"but is f32[]"}));
  EXPECT_TRUE(FailsWith(executor.Run({{"image", Tensor()}}), {"no input 'image'", "'images'"}));
  EXPECT_TRUE(FailsWith(executor.Run({}), {"'images'", "missing"}));

  GraphBuilder b;
  b.Output("y", b.Input("a", DType::kF32, {kBatch}) + b.Input("b", DType::kF32, {kBatch}));
  EXPECT_TRUE(FailsWith(Must(Executor::Create(Seeded(b)))
                            .Run({{"a", RandomTensor({2}, 1)}, {"b", RandomTensor({3}, 1)}}),
                        {"rows, but", "has 2", "has 3"}));
}

TEST(Executor, WrongOptionsAreNamed) {
  const Model model = SmallMlp();
  EXPECT_TRUE(FailsWith(Executor::Create(model, {.devices = "tpu"}), {"'tpu'"}));
  EXPECT_TRUE(FailsWith(Executor::Create(model, {.devices = "cpu:0,"}), {"'' is not a device"}));
  EXPECT_TRUE(FailsWith(Executor::Create(model, {.devices = "cpu:-1"}), {"'cpu:-1'"}));
  EXPECT_TRUE(FailsWith(Executor::Create(model, {.devices = "cpu,cpu:1"}), {"all its devices"}));
  EXPECT_TRUE(FailsWith(Executor::Create(model, {.devices = "cpu:0,cpu:1", .threads = 1}),
                        {"2 CPU devices", "not 1"}));
  EXPECT_TRUE(FailsWith(Executor::Create(model, {.batch_size = -1}), {"batch size", "-1"}));
  EXPECT_EQ(Must(ParseDevices("cuda:1, cpu ,cuda:1")),
            (std::vector<DeviceGroup>{{"cuda", {1, 1}}, {"cpu", {}}}));
}

TEST(Executor, AFastDeviceTakesTheRowsThatASlowOneCannot) {
  Gate slow;
  const Model model = SmallMlp();
  const auto hook = [&](int ordinal) {
    if (ordinal == 1) return slow.Pass();
    slow.reached.wait(false);
    return absl::OkStatus();
  };
  const Executor executor =
      Must(Executor::Create(model, Hooked("reference:0,reference:1", {hook})));
  const TensorMap inputs = RandomInputs(model, 20);
  const PendingRun run = Must(executor.Submit(inputs));
  // The slow device holds at most the two chunks that it has under way.
  while (executor.stats()[0].rows < 18) std::this_thread::yield();
  EXPECT_FALSE(run.done());
  slow.Open();
  EXPECT_TRUE(IsClose(Must(run.Wait()), Expected(model, inputs)));
}

TEST(Executor, DevicesOfTwoKindsShareABatch) {
  const Model model = SmallMlp();
  const Executor executor = Must(Executor::Create(model, {.devices = "cpu:0,reference:0"}));
  EXPECT_EQ(executor.backend(), "cpu+reference");
  const TensorMap inputs = RandomInputs(model, 300);
  while (executor.stats()[0].rows == 0 || executor.stats()[1].rows == 0) {
    ASSERT_TRUE(IsClose(Must(executor.Run(inputs)), Expected(model, inputs)));
  }
}

TEST(Executor, AFailureNamesItsDeviceAndLaterRunsWork) {
  std::atomic<bool> broken = true;
  std::atomic<bool> has_failed = false;
  const auto hook = [&](int ordinal) {
    if (ordinal == 1 && broken) {
      has_failed = true;
      has_failed.notify_all();
      return absl::InternalError("it caught fire");
    }
    has_failed.wait(false);
    return absl::OkStatus();
  };
  const Model model = SmallMlp();
  const Executor executor =
      Must(Executor::Create(model, Hooked("reference:0,reference:1", {hook})));
  const TensorMap inputs = RandomInputs(model, 9);
  EXPECT_TRUE(FailsWith(executor.Run(inputs), {"reference:1", "it caught fire"}));
  broken = false;
  EXPECT_TRUE(IsClose(Must(executor.Run(inputs)), Expected(model, inputs)));
}

TEST(Executor, AFailureInAnyKernelNeverGivesAWrongRow) {
  const Model model = SmallMlp();
  const TensorMap inputs = RandomInputs(model, 1);
  // Bit i of `failing` fails the ith kernel.
  for (int failing = 1; failing < 64; ++failing) {
    int kernels = 0;
    const auto hook = [&](int) {
      return (failing >> kernels++) % 2 == 1 ? absl::InternalError("fault") : absl::OkStatus();
    };
    const Executor executor = Must(Executor::Create(model, Hooked("reference:0", {hook})));
    std::vector<PendingRun> runs;
    runs.reserve(3);
    for (int i = 0; i < 3; ++i) runs.push_back(Must(executor.Submit(inputs)));
    for (int i = 0; i < 3; ++i) {
      const absl::StatusOr<TensorMap> result = runs[i].Wait();
      ASSERT_EQ(result.ok(), (failing >> 2 * i) % 4 == 0) << failing << " " << i;
      if (result.ok()) {
        EXPECT_TRUE(IsClose(*result, Expected(model, inputs)));
      }
    }
  }
}

TEST(Executor, AnUpdateThatOneDeviceHasNoRoomForChangesNone) {
  std::atomic<bool> full = false;
  const auto hook = [&](int ordinal, int64_t) {
    return ordinal == 1 && full ? absl::ResourceExhaustedError("no room") : absl::OkStatus();
  };
  const ExecutorOptions options = Hooked("reference:0,reference:1", {.before_allocation = hook});
  const Model model = SmallMlp();
  Executor executor = Must(Executor::Create(model, options));
  full = true;
  EXPECT_TRUE(
      FailsWith(executor.Update({{"fc2.bias", RandomTensor({3}, 1)}}), {"reference:1", "no room"}));
  const TensorMap inputs = RandomInputs(model, 9);
  EXPECT_TRUE(IsClose(Must(executor.Run(inputs)), Expected(model, inputs)));
  EXPECT_TRUE(FailsWith(Executor::Create(model, options), {"reference:1", "no room"}));
}

TEST(Executor, ASharedOneHasItsOwnConstantsAndOutlivesTheFirst) {
  const TensorMap inputs = RandomInputs(SmallMlp(), 9);
  std::optional first = Must(Executor::Create(SmallMlp(), {.devices = "reference:0,reference:1"}));
  Executor second = Must(first->Share());
  Must(second.Update(SmallMlp(2).constants()));
  EXPECT_TRUE(IsClose(Must(first->Run(inputs)), Expected(SmallMlp(), inputs)));
  first.reset();
  EXPECT_TRUE(IsClose(Must(second.Run(inputs)), Expected(SmallMlp(2), inputs)));
  EXPECT_EQ(second.stats()[0].rows + second.stats()[1].rows, 18);
}

TEST(Executor, SubmitWaitsForRoomWhichCancellingMakes) {
  Gate gate;
  ExecutorOptions options = Hooked("reference:0", {[&](int) { return gate.Pass(); }});
  options.max_pending = 2;
  const Model model = SmallMlp();
  const Executor executor = Must(Executor::Create(model, options));
  const TensorMap inputs = RandomInputs(model, 5);
  const PendingRun running = Must(executor.Submit(inputs));
  const PendingRun queued = Must(executor.Submit(inputs));
  auto third = std::async(std::launch::async, [&] { return Must(executor.Submit(inputs)); });
  EXPECT_EQ(third.wait_for(std::chrono::milliseconds(50)), std::future_status::timeout);

  queued.Cancel();
  EXPECT_TRUE(absl::IsCancelled(queued.Wait().status()));
  const PendingRun last = third.get();
  gate.reached.wait(false);
  running.Cancel();
  EXPECT_FALSE(running.done()) << "a device still reads its inputs";
  gate.Open();
  EXPECT_TRUE(absl::IsCancelled(running.Wait().status()));
  EXPECT_TRUE(IsClose(Must(last.Wait()), Expected(model, inputs)));
  EXPECT_EQ(executor.stats()[0].rows, 2 + 5);
}

TEST(Executor, AQueuedBatchKeepsTheConstantsOfItsSubmission) {
  Gate gate;
  const Model model = SmallMlp();
  Executor executor =
      Must(Executor::Create(model, Hooked("reference:0", {[&](int) { return gate.Pass(); }})));
  const TensorMap inputs = RandomInputs(model, 5);
  const PendingRun early = Must(executor.Submit(inputs));
  Must(executor.Update({{"fc1.weight", RandomTensor({9, 6}, 4)}}));
  gate.Open();
  EXPECT_TRUE(IsClose(Must(early.Wait()), Expected(model, inputs)));
}

TEST(Executor, ARunMayOutliveItsExecutor) {
  const Model model = SmallMlp();
  const TensorMap inputs = RandomInputs(model, 5000);
  for (int i = 0; i < 20; ++i) {
    const PendingRun run = Must(
        Must(Executor::Create(model, {.devices = "cpu:0,cpu:1", .batch_size = 1})).Submit(inputs));
    EXPECT_TRUE(run.done());
    EXPECT_TRUE(run.Wait().ok() || absl::IsCancelled(run.Wait().status()));
  }
}

TEST(ReferenceBackend, RefusesAnotherDevicesMemory) {
  const auto devices = Must(NewReferenceBackend()->Open({.ordinals = {0, 1}}));
  const Buffer own = Must(devices[0]->Allocate(4));
  const Buffer foreign = Must(devices[1]->Allocate(4));
  const auto stream = Must(devices[0]->NewStream());
  const auto kernel = Must(devices[0]->Compile({op::Unary{}, {{}}, {}}));
  const std::byte* operand = foreign.get();
  Must(kernel->Launch(*stream, {{&operand, 1}, own.get()}));
  EXPECT_TRUE(FailsWith(stream->Synchronize(), {"reference:0", "not this device's"}));
}

TEST(ThreadPool, LendsOnlyTheCoresThatNobodyHasTaken) {
  ThreadPool pool(3);
  pool.TakeCore();
  // All three tasks must be running at once for any of them to end.
  std::latch together(3);
  std::atomic<int> threads = 0;
  pool.ParallelFor(3, 3, [&](int64_t, int thread) {
    together.arrive_and_wait();
    threads |= 1 << thread;
  });
  EXPECT_EQ(threads, 0b111);

  pool.TakeCore();
  pool.TakeCore();
  const std::thread::id caller = std::this_thread::get_id();
  pool.ParallelFor(1000, 3, [&](int64_t, int) { EXPECT_EQ(std::this_thread::get_id(), caller); });
}

}  // namespace
}  // namespace layertap::testing
