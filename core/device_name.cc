#include "layertap/core/device_name.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "layertap/core/errors.h"
#include "layertap/core/text.h"

namespace layertap {

absl::StatusOr<std::vector<DeviceGroup>> ParseDevices(std::string_view list) {
  if (std::ranges::count(list, ',') >= kMaxDevices) {
    return InvalidArgument("a list has at most ", kMaxDevices, " devices");
  }
  std::vector<DeviceGroup> groups;
  for (const std::string_view entry : absl::StrSplit(list, ',')) {
    const std::string_view name = absl::StripAsciiWhitespace(entry);
    const std::string kind(name.substr(0, name.find(':')));
    const bool numbered = kind.size() < name.size();
    int ordinal = 0;
    if (kind.empty() || !std::ranges::all_of(kind, absl::ascii_islower) ||
        (numbered && (!absl::SimpleAtoi(name.substr(kind.size() + 1), &ordinal) || ordinal < 0 ||
                      ordinal >= kMaxDevices))) {
      return InvalidArgument(Quote(name), " is not a device: write KIND or KIND:N with N below ",
                             kMaxDevices, ", as in cpu or cpu:0,cpu:1");
    }
    auto group = std::ranges::find(groups, kind, &DeviceGroup::kind);
    if (group == groups.end()) {
      group = groups.insert(group, {kind});
    } else if (!numbered || group->ordinals.empty()) {
      return InvalidArgument(Quote(kind), " means all its devices, and cannot be listed again");
    }
    if (numbered) group->ordinals.push_back(ordinal);
  }
  return groups;
}

}  // namespace layertap
