#include <cstdint>

#include "layertap/models/checkpoint/torch.h"
#include "layertap/tests/fuzz/read_tensors.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  layertap::testing::ReadStoredTensors(
      layertap::models::ParseOldTorchFile({reinterpret_cast<const char*>(data), size}, nullptr));
  return 0;
}
