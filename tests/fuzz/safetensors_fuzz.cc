#include <cstdint>
#include <span>

#include "layertap/models/checkpoint/safetensors.h"
#include "layertap/tests/fuzz/read_tensors.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  layertap::testing::ReadStoredTensors(
      layertap::models::ParseSafetensors(std::as_bytes(std::span(data, size)), nullptr));
  return 0;
}
