// Runs a kernel's threads. Where they cooperate, each is a fiber, and each warp runs as far as it
// can before the next one starts, so a missing barrier always shows.
#include <ucontext.h>

#include <algorithm>
#include <array>
#include <numeric>

#include "layertap/tests/cuda/sim/machine.h"
// After the standard headers, which use some of the names that it defines.
#include "layertap/tests/cuda/sim/threads.h"

uint3 threadIdx;
uint3 blockIdx;

// NOLINTBEGIN(bugprone-reserved-identifier): ASan must be told of each change of stack.
extern "C" [[gnu::weak]] void __sanitizer_start_switch_fiber(void**, const void*, size_t);
extern "C" [[gnu::weak]] void __sanitizer_finish_switch_fiber(void*, const void**, size_t*);
// NOLINTEND(bugprone-reserved-identifier)

namespace layertap::sim {
namespace {

constexpr unsigned kLanes = 32;
constexpr unsigned kMaxThreads = 1024;
constexpr size_t kStackBytes = 32 << 10;

struct Fiber {
  enum class State { kReady, kAtShuffle, kAtBarrier, kDone };

  ucontext_t context;
  const void* stack = nullptr;
  size_t stack_bytes = 0;
  State state = State::kDone;
  // Of the barrier in the source, or the distance of the shuffle.
  unsigned line = 0;
  float value = 0;
};
using State = Fiber::State;

// The kernel that is running, under the machine's lock.
struct Running {
  const std::function<void()>* thread = nullptr;
  int gpu = 0;
  bool cooperative = false;
  Fiber scheduler;
  std::array<Fiber, kMaxThreads> fibers;
};

Running& Now() {
  static auto* const running = new Running;
  return *running;
}

void Switch(Fiber& from, Fiber& to) {
  void* fake_stack = nullptr;
  const bool sanitized = __sanitizer_start_switch_fiber != nullptr;
  if (sanitized) __sanitizer_start_switch_fiber(&fake_stack, to.stack, to.stack_bytes);
  swapcontext(&from.context, &to.context);
  if (sanitized) __sanitizer_finish_switch_fiber(fake_stack, &to.stack, &to.stack_bytes);
}

void Fail(const char* what) {
  TheMachine().Violation(what);
  TheMachine().lost.insert(Now().gpu);
}

Fiber& Park(State state, unsigned line = 0, float value = 0) {
  Fiber& fiber = Now().fibers[threadIdx.x];
  if (!Now().cooperative) {
    Fail("a kernel has a barrier or a shuffle, but was not started as cooperative");
    return fiber;
  }
  fiber.state = state;
  fiber.line = line;
  fiber.value = value;
  Switch(fiber, Now().scheduler);
  return fiber;
}

void FiberMain() {
  if (Fiber& back = Now().scheduler; __sanitizer_finish_switch_fiber != nullptr) {
    __sanitizer_finish_switch_fiber(nullptr, &back.stack, &back.stack_bytes);
  }
  while (true) {
    (*Now().thread)();
    Park(State::kDone);
  }
}

void Resume(unsigned thread) {
  Fiber& fiber = Now().fibers[thread];
  if (fiber.stack == nullptr) {
    getcontext(&fiber.context);
    fiber.stack = fiber.context.uc_stack.ss_sp = new std::byte[kStackBytes];
    fiber.stack_bytes = fiber.context.uc_stack.ss_size = kStackBytes;
    makecontext(&fiber.context, FiberMain, 0);
  }
  threadIdx = {thread, 0, 0};
  Switch(Now().scheduler, fiber);
}

// Whether any of `fibers` is in `state`. Then all must be, at the same place.
bool Meet(std::span<Fiber> fibers, State state) {
  const auto first = std::ranges::find(fibers, state, &Fiber::state);
  if (first == fibers.end()) return false;
  for (Fiber& fiber : fibers) {
    if (fiber.state != state || fiber.line != first->line) {
      Fail("not all threads reach the same barrier or shuffle");
    }
    if (fiber.state == state) fiber.state = State::kReady;
  }
  return true;
}

// Forward, backward or shuffled, as the schedule is lazy, eager or random.
std::vector<unsigned> Order(unsigned count) {
  std::vector<unsigned> order(count);
  std::iota(order.begin(), order.end(), 0);
  Machine& machine = TheMachine();
  if (machine.setup.schedule == Schedule::kEager) std::ranges::reverse(order);
  if (machine.setup.schedule == Schedule::kRandom) std::ranges::shuffle(order, machine.random);
  return order;
}

void RunWarp(unsigned warp, const std::vector<unsigned>& lane_order) {
  const std::span lanes(&Now().fibers[warp * kLanes], kLanes);
  while (true) {
    for (const unsigned lane : lane_order) {
      if (lanes[lane].state == State::kReady) Resume(warp * kLanes + lane);
    }
    if (!Meet(lanes, State::kAtShuffle)) return;
    std::array<float, kLanes> sent;
    std::ranges::transform(lanes, sent.begin(), &Fiber::value);
    for (unsigned lane = 0; lane < kLanes; ++lane)
      lanes[lane].value = sent[(lane ^ lanes[lane].line) % kLanes];
  }
}

void RunBlock(unsigned threads) {
  if (!Now().cooperative) {
    for (threadIdx = {}; threadIdx.x < threads; ++threadIdx.x) (*Now().thread)();
    return;
  }
  const std::span fibers(Now().fibers.data(), threads);
  const std::vector<unsigned> lane_order = Order(kLanes);
  for (Fiber& fiber : fibers) fiber.state = State::kReady;
  do {
    for (const unsigned warp : Order(threads / kLanes)) RunWarp(warp, lane_order);
  } while (Meet(fibers, State::kAtBarrier));
}

}  // namespace

void* Access(const void* address, size_t bytes, size_t alignment) {
  if (void* host = TheMachine().Resolve(address, bytes, Now().gpu, alignment)) return host;
  TheMachine().lost.insert(Now().gpu);
  alignas(16) static std::byte dummy[256];
  return dummy;
}

cudaError_t StartKernel(std::function<void()> thread, unsigned blocks, unsigned threads,
                        bool cooperative, cudaStream_t stream) {
  const Lock machine;
  if (const cudaError_t error = machine->Admit(stream)) return error;
  if (blocks == 0 || blocks > INT32_MAX || threads == 0 || threads > kMaxThreads ||
      threads % kLanes != 0) {
    return machine->Violation("a grid or a block has a bad size", cudaErrorInvalidConfiguration);
  }
  ++machine->counts.own_kernels;
  machine->EnqueueKernel(stream, [=, thread = std::move(thread)] {
    Now().thread = &thread;
    Now().gpu = stream->gpu;
    Now().cooperative = cooperative;
    for (const unsigned block : Order(blocks)) {
      blockIdx = {block, 0, 0};
      RunBlock(threads);
    }
  });
  return cudaSuccess;
}

}  // namespace layertap::sim

// NOLINTBEGIN(bugprone-reserved-identifier): these are CUDA's names.

void __syncthreads(std::source_location where) {
  if (layertap::sim::TheMachine().setup.faults.drop_barriers) return;
  layertap::sim::Park(layertap::sim::State::kAtBarrier, where.line());
}

float __shfl_xor_sync(unsigned mask, float value, int distance) {
  if (mask != 0xffffffffU) layertap::sim::Fail("a shuffle leaves out some lanes");
  return layertap::sim::Park(layertap::sim::State::kAtShuffle, distance, value).value;
}

// NOLINTEND(bugprone-reserved-identifier)
