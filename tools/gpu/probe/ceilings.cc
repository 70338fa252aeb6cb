#include <cstring>

#include "layertap/core/errors.h"
#include "layertap/stream/stopwatch.h"
#include "layertap/tools/gpu/probe/machine.h"
#include "layertap/tools/gpu/probe/probes.h"
#include "layertap/tools/gpu/probe/record.h"
#include "layertap/tools/gpu/probe/timeline.h"

namespace layertap::probe {

absl::Status Ceilings(const Arguments& arguments) {
  const int64_t bytes = LargeCopyBytes();
  const auto record = [&](const char* what, double seconds) {
    // Each byte counts once, though it is both read and written.
    Record("ceiling", {{"what", what}, {"bytes", bytes}, {"bytes_per_second", bytes / seconds}});
  };
  LAYERTAP_RETURN_IF_ERROR(cuda::Check(cudaSetDevice(0), "use the GPU"));
  LAYERTAP_ASSIGN_OR_RETURN(const Buffer plain, AllocateHost(bytes));
  LAYERTAP_ASSIGN_OR_RETURN(const Buffer pinned, cuda::AllocatePinned(0, bytes));
  LAYERTAP_ASSIGN_OR_RETURN(const Buffer first, cuda::AllocateOnGpu(0, bytes));
  LAYERTAP_ASSIGN_OR_RETURN(const Buffer second, cuda::AllocateOnGpu(0, bytes));
  LAYERTAP_ASSIGN_OR_RETURN(const auto stream, cuda::GpuStream::Create(0));

  for (int64_t i = 0; i < bytes; ++i) plain.get()[i] = static_cast<std::byte>(i * i >> 5);
  std::vector<double> times;
  for (int i = 0; i < 5; ++i) {
    const Stopwatch stopwatch;
    std::memcpy(pinned.get(), plain.get(), bytes);
    times.push_back(stopwatch.seconds());
  }
  record("memcpy into pinned memory", Median(times));

  const std::pair<const char*, std::function<absl::Status()>> copies[] = {
      {"upload", [&] { return stream->Upload(pinned.get(), first.get(), bytes); }},
      {"copy on the GPU", [&] { return stream->Copy(first.get(), second.get(), bytes); }},
      {"download", [&] { return stream->Download(second.get(), pinned.get(), bytes); }}};
  Timeline timeline(*stream);
  for (const auto& [what, copy] : copies) {
    LAYERTAP_ASSIGN_OR_RETURN(const double seconds, timeline.Time(copy, arguments.seconds / 4));
    record(what, seconds);
  }
  if (std::memcmp(pinned.get(), plain.get(), bytes) == 0) return absl::OkStatus();
  return DataLoss("the bytes that came back are not those that went up");
}

}  // namespace layertap::probe
