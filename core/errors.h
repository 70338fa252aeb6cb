// Short ways to write an error whose message is joined from several pieces.
#ifndef LAYERTAP_CORE_ERRORS_H_
#define LAYERTAP_CORE_ERRORS_H_

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "layertap/core/status_macros.h"

namespace layertap {

template <typename... Pieces>
absl::Status InvalidArgument(const Pieces&... pieces) {
  return absl::InvalidArgumentError(absl::StrCat(pieces...));
}

template <typename... Pieces>
absl::Status NotFound(const Pieces&... pieces) {
  return absl::NotFoundError(absl::StrCat(pieces...));
}

template <typename... Pieces>
absl::Status FailedPrecondition(const Pieces&... pieces) {
  return absl::FailedPreconditionError(absl::StrCat(pieces...));
}

template <typename... Pieces>
absl::Status DataLoss(const Pieces&... pieces) {
  return absl::DataLossError(absl::StrCat(pieces...));
}

template <typename... Pieces>
absl::Status Unimplemented(const Pieces&... pieces) {
  return absl::UnimplementedError(absl::StrCat(pieces...));
}

template <typename... Pieces>
absl::Status Internal(const Pieces&... pieces) {
  return absl::InternalError(absl::StrCat(pieces...));
}

// Puts "CONTEXT: " before the message of an error, and keeps its code. OK stays OK.
template <typename... Pieces>
absl::Status WithContext(const absl::Status& status, const Pieces&... context) {
  if (status.ok()) return status;
  return absl::Status(status.code(), absl::StrCat(context..., ": ", status.message()));
}

}  // namespace layertap

#endif  // LAYERTAP_CORE_ERRORS_H_
