// Lets each allocation of a call fail in turn, on whichever thread makes it.
#include <atomic>
#include <cstdlib>
#include <functional>
#include <latch>

#include "layertap/core/memory.h"
#include "layertap/core/thread_pool.h"
#include "layertap/extract/extract.h"
#include "layertap/extract/graft.h"
#include "layertap/graph/model_file.h"
#include "layertap/models/load.h"
#include "layertap/parallel/executor.h"
#include "layertap/tests/models/fixtures.h"
#include "layertap/tests/support/scratch.h"
#include "layertap/tests/support/small_models.h"
#include "layertap/tests/support/status.h"

namespace {

constexpr int64_t kPlenty = int64_t{1} << 60;
std::atomic<int64_t> allocations_left = kPlenty;
// Whether all allocations after the first failure fail too.
std::atomic<bool> lasting = false;

}  // namespace

void* operator new(size_t size) {
  const int64_t left = allocations_left--;
  void* memory = left == 0 || (left < 0 && lasting) ? nullptr : std::malloc(size + (size == 0));
  if (memory == nullptr) throw std::bad_alloc();
  return memory;
}
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, size_t /*size*/) noexcept { std::free(memory); }

namespace layertap::testing {
namespace {

// Calls `call` with memory that ends at each of up to 400 points in it. It must either say so, or
// give a result whose `describe` is the usual one.
template <typename Call, typename Describe>
void ExpectErrorOrSameResult(const Call& call, const Describe& describe) {
  // The first call also makes what the process keeps.
  const auto usual = describe(Must(call()));
  allocations_left = kPlenty;
  Must(call());
  const int64_t needed = kPlenty - allocations_left;
  int errors = 0;
  for (const bool lasts : {false, true}) {
    lasting = lasts;
    for (int64_t allowed = 0; allowed < needed; allowed += 1 + needed / 400) {
      allocations_left = allowed;
      const auto result = call();
      allocations_left = kPlenty;
      if (result.ok()) {
        ASSERT_EQ(describe(*result), usual) << allowed;
        continue;
      }
      ++errors;
      ASSERT_TRUE(absl::IsResourceExhausted(result.status())) << result.status();
      ASSERT_TRUE(FailsWith(result, {"out of memory"}));
    }
  }
  EXPECT_GT(errors, 0);
  EXPECT_EQ(describe(Must(call())), usual);
}

std::string Print(const Model& model) { return Must(Fingerprint(model)); }
std::vector<float> Values(const TensorMap& map) { return map.begin()->second.ToFloats(); }

TensorMap InputsOf(const Model& model, int64_t rows) {
  const Port port = model.inputs()[0];
  const Shape shape = Resolve(port.type.dims, rows);
  std::vector<float> values(ElementCount(shape));
  for (size_t i = 0; i < values.size(); ++i) values[i] = static_cast<float>(i % 7) - 3;
  return {{port.name, Must(Tensor::FromVector(shape, values))}};
}

TEST(OutOfMemory, InLoading) {
  const std::string saved = NewFolder() + "/model.ltap";
  Must(SaveModel(SmallMlp(), saved));
  const std::string tiny = std::string(kModelData) + "tiny/";
  for (const std::string& spec : {saved, tiny + "hf_vit_sharded", tiny + "timm_resnet",
                                  std::string("tests/models/onnx/data/block_dynamo.onnx")}) {
    SCOPED_TRACE(spec);
    const LoadOptions options;
    ExpectErrorOrSameResult([&] { return LoadModel(spec, options); }, Print);
  }
}

TEST(OutOfMemory, InSaving) {
  const Model model = SmallMlp();
  const std::string path = NewFolder() + "/model.ltap";
  ExpectErrorOrSameResult(
      [&]() -> absl::StatusOr<Model> {
        LAYERTAP_RETURN_IF_ERROR(SaveModel(model, path));
        return LoadModelFile(path);
      },
      Print);
}

TEST(OutOfMemory, InExtractingAndGrafting) {
  const Model model = SmallMlp();
  const std::vector<std::string> taps = {"fc1"};
  ExpectErrorOrSameResult([&] { return Extract(model, taps); }, Print);
  const GraftOptions graft = {.scope = "fc2", .onto = "fc1", .under = "head"};
  ExpectErrorOrSameResult([&] { return Graft(model, model, graft); }, Print);
}

TEST(OutOfMemory, InAnExecutorsWholeLife) {
  const Model model = SmallMlp();
  const TensorMap inputs = InputsOf(model, 5);
  const TensorMap constants = SmallMlp(2).constants();
  for (const char* devices : {"cpu:0,cpu:1", "reference:0,reference:1"}) {
    const ExecutorOptions options = {.devices = devices, .threads = 3, .batch_size = 2};
    ExpectErrorOrSameResult(
        [&]() -> absl::StatusOr<TensorMap> {
          LAYERTAP_ASSIGN_OR_RETURN(Executor executor, Executor::Create(model, options));
          LAYERTAP_RETURN_IF_ERROR(executor.Update(constants));
          LAYERTAP_RETURN_IF_ERROR(executor.Submit(inputs).status());
          return executor.Run(inputs);
        },
        Values);
  }
}

TEST(OutOfMemory, LeavesAnExecutorUsable) {
  const Model model = SmallVit();
  const TensorMap inputs = InputsOf(model, 3);
  for (const char* devices : {"cpu", "reference:0,reference:1"}) {
    const Executor executor = Must(Executor::Create(model, {.devices = devices, .threads = 2}));
    ExpectErrorOrSameResult([&] { return executor.Run(inputs); }, Values);
  }
}

TEST(OutOfMemory, InAHelperReachesTheLoopsCaller) {
  ThreadPool pool(2);
  pool.TakeCore();
  std::latch both(2);
  const auto fail_in_helper = [&](int64_t, int thread) {
    both.arrive_and_wait();
    if (thread != 0) throw std::bad_alloc();
  };
  EXPECT_THROW(pool.ParallelFor(2, 2, fail_in_helper), std::bad_alloc);
  EXPECT_EQ(pool.FreeCores(), 1);
}

}  // namespace
}  // namespace layertap::testing
