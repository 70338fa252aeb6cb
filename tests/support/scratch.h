#ifndef LAYERTAP_TESTS_SUPPORT_SCRATCH_H_
#define LAYERTAP_TESTS_SUPPORT_SCRATCH_H_

#include <string>
#include <string_view>

namespace layertap::testing {

// A new, empty folder under the test's temporary folder, without a closing slash.
std::string NewFolder();

// Writes the file in place, creating its folders, and returns `path`.
std::string WriteFile(const std::string& path, std::string_view content);

}  // namespace layertap::testing

#endif  // LAYERTAP_TESTS_SUPPORT_SCRATCH_H_
