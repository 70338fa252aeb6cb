// The input is a checkpoint's pickle alone, so that it can change length without a zip around it.
#include <cstdint>
#include <string_view>

#include "layertap/models/checkpoint/torch.h"
#include "layertap/tests/fuzz/read_tensors.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  alignas(8) static constexpr char kStorage[192] = {};
  layertap::models::ZipMembers members = {
      {"a/data.pkl", {{reinterpret_cast<const char*>(data), size}}}};
  for (const char* name : {"a/data/0", "a/data/1", "a/data/2", "a/data/3", "a/data/4", "a/data/5",
                           "a/data/6", "a/data/7", "a/data/8", "a/data/9"}) {
    members[name].bytes = {kStorage, sizeof kStorage};
  }
  layertap::testing::ReadStoredTensors(layertap::models::ParseTorchMembers(members, nullptr));
  return 0;
}
