// A lock that needs nothing but files, for file systems whose locks hold only on one machine.
#ifndef LAYERTAP_JOB_STORE_CLAIM_H_
#define LAYERTAP_JOB_STORE_CLAIM_H_

#include <future>
#include <memory>
#include <string>
#include <thread>

#include "absl/status/statusor.h"

namespace layertap {

// A process puts an empty file of its own name into a folder, and holds the claim if it then finds
// no other. It touches the file every second. The file of a killed process is removed at once on
// the same machine, and by other machines once it is kSecondsToLapse old.
class Claim {
 public:
  static constexpr int kSecondsToLapse = 60;

  // Null if another process holds the claim, or is trying for it at this moment.
  static absl::StatusOr<std::unique_ptr<Claim>> Try(const std::string& folder);
  explicit Claim(std::string path) : path_(std::move(path)) {}
  ~Claim();

  // Fails if this process stood still for so long that another took over.
  absl::Status Check() const;

 private:
  std::string path_;
  std::promise<void> released_;
  std::thread toucher_;
};

}  // namespace layertap

#endif  // LAYERTAP_JOB_STORE_CLAIM_H_
