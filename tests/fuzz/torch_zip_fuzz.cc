#include <cstdint>

#include "layertap/models/checkpoint/torch.h"
#include "layertap/tests/fuzz/read_tensors.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const auto checkpoint =
      layertap::models::ParseTorchZip({reinterpret_cast<const char*>(data), size}, nullptr);
  if (checkpoint.ok()) layertap::testing::ReadTensors(checkpoint->tensors);
  return 0;
}
