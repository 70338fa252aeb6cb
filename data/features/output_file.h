// A large file that is written once.
#ifndef LAYERTAP_DATA_FEATURES_OUTPUT_FILE_H_
#define LAYERTAP_DATA_FEATURES_OUTPUT_FILE_H_

#include <cstdint>
#include <future>
#include <memory>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "layertap/data/digest.h"
#include "layertap/data/file_io.h"

struct XXH3_state_s;

namespace layertap {

// It is hashed and goes to the disk while it is written, so that little of either is left for the
// end. Use it from one thread, and write no byte twice.
class OutputFile {
 public:
  static absl::StatusOr<std::unique_ptr<OutputFile>> Create(const std::string& path);
  explicit OutputFile(File file);
  ~OutputFile();

  int64_t size() const { return size_; }
  absl::Status WriteAt(int64_t offset, std::string_view bytes);
  absl::Status Append(std::string_view bytes) { return WriteAt(size_, bytes); }
  // Returns when the file is on the disk. Its hash is unknown unless it was written front to back.
  absl::StatusOr<Digest> Finish();

 private:
  File file_;
  int64_t size_ = 0;
  int64_t unsynced_ = 0;
  // Null once a write has left a gap.
  std::unique_ptr<XXH3_state_s> hash_;
  // Last, since its destructor waits for a task that uses the file.
  std::future<absl::Status> sync_;
};

}  // namespace layertap

#endif  // LAYERTAP_DATA_FEATURES_OUTPUT_FILE_H_
