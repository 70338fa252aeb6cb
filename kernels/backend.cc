#include "layertap/kernels/backend.h"

#include <sys/mman.h>

#include <cstdlib>

#include "layertap/core/errors.h"
#include "layertap/core/text.h"

namespace layertap {

std::vector<int64_t> DoublingSizes(int64_t largest) {
  std::vector<int64_t> sizes;
  for (int64_t size = 1; size < largest; size *= 2) sizes.push_back(size);
  sizes.push_back(largest);
  return sizes;
}

absl::StatusOr<Buffer> AllocateHost(int64_t bytes) {
  constexpr int64_t kHugePage = 2 << 20;
  const bool huge = bytes >= kHugePage;
  void* memory = nullptr;
  if (posix_memalign(&memory, huge ? kHugePage : kDeviceAlignment, std::max<int64_t>(bytes, 1))) {
    return absl::ResourceExhaustedError(absl::StrCat("out of memory for ", FormatBytes(bytes)));
  }
  if (huge) madvise(memory, bytes / kHugePage * kHugePage, MADV_HUGEPAGE);
  return Buffer(static_cast<std::byte*>(memory), &std::free);
}

}  // namespace layertap
