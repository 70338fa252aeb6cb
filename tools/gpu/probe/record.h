// How a probe tells what it found: see ../records.py.
#ifndef LAYERTAP_TOOLS_GPU_PROBE_RECORD_H_
#define LAYERTAP_TOOLS_GPU_PROBE_RECORD_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

namespace layertap::probe {

using Field =
    std::pair<std::string, std::variant<bool, int64_t, double, std::string, std::vector<double>>>;

// Prints one line at once. A number that is not finite becomes text.
void Record(std::string_view kind, const std::vector<Field>& fields);

}  // namespace layertap::probe

#endif  // LAYERTAP_TOOLS_GPU_PROBE_RECORD_H_
