// The benchmark's pictures. They are tiny, since decoding is not what it measures.
#ifndef LAYERTAP_BENCH_HOST_INPUTS_H_
#define LAYERTAP_BENCH_HOST_INPUTS_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace layertap {

// Writes the pictures numbered [begin, end) below `folder`, a thousand to a subfolder.
absl::Status WritePictures(const std::string& folder, int64_t begin, int64_t end);

// Writes 16 WebDataset shards with `count` pictures in all, and returns their paths.
absl::StatusOr<std::vector<std::string>> WriteArchives(const std::string& folder, int64_t count);

}  // namespace layertap

#endif  // LAYERTAP_BENCH_HOST_INPUTS_H_
