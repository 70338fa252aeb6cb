// Assertions on absl::Status and absl::StatusOr.
#ifndef LAYERTAP_TESTS_SUPPORT_STATUS_H_
#define LAYERTAP_TESTS_SUPPORT_STATUS_H_

#include <gtest/gtest.h>

#include <initializer_list>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>

#include "layertap/core/status_macros.h"

namespace layertap::testing {

inline absl::Status StatusOf(const absl::Status& status) { return status; }
template <typename T>
absl::Status StatusOf(const absl::StatusOr<T>& result) {
  return result.status();
}

// EXPECT_TRUE(IsOk(result))
template <typename Result>
::testing::AssertionResult IsOk(const Result& result) {
  if (result.ok()) return ::testing::AssertionSuccess();
  return ::testing::AssertionFailure() << StatusOf(result).ToString();
}

// EXPECT_TRUE(FailsWith(result, {"layer9", "nearest"})): an error that says all of these.
template <typename Result>
::testing::AssertionResult FailsWith(const Result& result,
                                     std::initializer_list<std::string_view> parts) {
  if (result.ok()) return ::testing::AssertionFailure() << "there was no error";
  const std::string message(StatusOf(result).message());
  for (const std::string_view part : parts) {
    if (message.find(part) == std::string_view::npos) {
      return ::testing::AssertionFailure() << '"' << part << "\" is not in: " << message;
    }
  }
  return ::testing::AssertionSuccess();
}

// The value. An error fails the test with its message, also from inside a helper.
template <typename T>
T Must(absl::StatusOr<T> result) {
  if (!result.ok()) throw std::runtime_error(result.status().ToString());
  return *std::move(result);
}

inline void Must(const absl::Status& status) {
  if (!status.ok()) throw std::runtime_error(status.ToString());
}

}  // namespace layertap::testing

#endif  // LAYERTAP_TESTS_SUPPORT_STATUS_H_
