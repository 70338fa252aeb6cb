// Early returns for absl::Status and absl::StatusOr.
#ifndef LAYERTAP_CORE_STATUS_MACROS_H_
#define LAYERTAP_CORE_STATUS_MACROS_H_

#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

// Returns the absl::Status that the expression gives, unless it is OK.
#define LAYERTAP_RETURN_IF_ERROR(...)                                          \
  do {                                                                         \
    if (absl::Status layertap_status = (__VA_ARGS__); !layertap_status.ok()) { \
      return layertap_status;                                                  \
    }                                                                          \
  } while (false)

// Returns the error of an absl::StatusOr, or else moves its value into `target`:
//
//   LAYERTAP_ASSIGN_OR_RETURN(Model model, LoadModel("timm/resnet50.a1_in1k"));
#define LAYERTAP_ASSIGN_OR_RETURN(target, ...) \
  LAYERTAP_INTERNAL_ASSIGN(LAYERTAP_INTERNAL_JOIN(layertap_result_, __LINE__), target, __VA_ARGS__)

// NOLINTBEGIN(bugprone-macro-parentheses): `target` may be a declaration.
#define LAYERTAP_INTERNAL_ASSIGN(result, target, ...)  \
  auto result = (__VA_ARGS__);                         \
  if (!result.ok()) return std::move(result).status(); \
  target = *std::move(result)
// NOLINTEND(bugprone-macro-parentheses)
#define LAYERTAP_INTERNAL_JOIN(a, b) LAYERTAP_INTERNAL_PASTE(a, b)
#define LAYERTAP_INTERNAL_PASTE(a, b) a##b

#endif  // LAYERTAP_CORE_STATUS_MACROS_H_
