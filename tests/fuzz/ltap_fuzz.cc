// Loads the input as an .ltap file, once as it is and once with its checksums made right, so that
// mutations reach the graph's parser, the shape rules and the passes.
#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <cstring>
#include <string>

#include "layertap/core/file.h"
#include "layertap/core/hash.h"
#include "layertap/graph/model_file.h"
#include "layertap/graph/summary.h"
#include "layertap/runtime/passes.h"
#include "layertap/tests/fuzz/read_tensors.h"

namespace layertap {
namespace {

void Load(std::string_view bytes) {
  const Descriptor file(memfd_create("fuzz", MFD_CLOEXEC));
  if (!WriteAll(file.get(), bytes, "memory").ok()) std::abort();
  const absl::StatusOr<Model> model = LoadModelFile("/proc/self/fd/" + std::to_string(file.get()));
  if (!model.ok()) return;
  testing::ReadTensors(model->constants());
  Summarize(*model);
  FindRowMixer(model->graph());
  // Whatever loads must also lower.
  if (!Lower(model->graph(), true).ok()) std::abort();
}

}  // namespace
}  // namespace layertap

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  std::string bytes(reinterpret_cast<const char*>(data), size);
  layertap::Load(bytes);
  std::array<uint64_t, 6> header{};
  if (size < sizeof(header)) return 0;
  std::memcpy(header.data(), data, sizeof(header));
  header[2] = size;
  header[4] = layertap::Hash64(std::string_view(bytes).substr(sizeof(header), header[3]));
  header[5] = layertap::Hash64(std::as_bytes(std::span(header).first(5)));
  std::memcpy(bytes.data(), header.data(), sizeof(header));
  layertap::Load(bytes);
  return 0;
}
