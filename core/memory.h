// A lack of memory as an error.
//
// Inside Layertap, std::bad_alloc travels as an exception. It becomes a status at the top of each
// thread, and in each public function that returns one:
//
//   absl::StatusOr<Model> LoadSomething(const std::string& path) try {
//     ...
//   } catch (const std::bad_alloc&) {
//     return OutOfMemory();
//   }
#ifndef LAYERTAP_CORE_MEMORY_H_
#define LAYERTAP_CORE_MEMORY_H_

#include <cstdint>
#include <functional>
#include <new>
#include <thread>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace layertap {

// "out of memory", with the code kResourceExhausted. It allocates nothing, nor does a copy of it.
absl::Status OutOfMemory();

// The absl::Status or absl::StatusOr that `work` returns, or OutOfMemory() if it runs out.
template <typename Work>
auto CatchOutOfMemory(const Work& work) -> decltype(work()) {
  try {
    return work();
  } catch (const std::bad_alloc&) {
    return OutOfMemory();
  }
}

// Whether the process could take this much more memory right now. Ask before calling a library that
// crashes when it gets none.
bool HasRoomFor(int64_t bytes);

// A running thread, or an error with the code kResourceExhausted. `main` must let no exception out,
// so it does its work in CatchOutOfMemory. Reserve the thread's place in a vector beforehand, since
// dropping a running thread aborts.
absl::StatusOr<std::thread> StartThread(std::function<void()> main);

}  // namespace layertap

#endif  // LAYERTAP_CORE_MEMORY_H_
