#ifndef LAYERTAP_CORE_DEVICE_NAME_H_
#define LAYERTAP_CORE_DEVICE_NAME_H_

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace layertap {

inline constexpr int kMaxDevices = 1024;

// The devices of one kind that a list names.
struct DeviceGroup {
  bool operator==(const DeviceGroup&) const = default;

  // "cpu"
  std::string kind;
  // Empty means all. A number may repeat, which gives that device two workers.
  std::vector<int> ordinals;
};

// Reads "cpu", "cpu:0,cpu:1" or "cuda:0, cpu". Kinds come in the order of their first mention.
absl::StatusOr<std::vector<DeviceGroup>> ParseDevices(std::string_view list);

}  // namespace layertap

#endif  // LAYERTAP_CORE_DEVICE_NAME_H_
