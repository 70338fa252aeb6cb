#ifndef LAYERTAP_CORE_VERSION_H_
#define LAYERTAP_CORE_VERSION_H_

#include <string_view>

namespace layertap {

inline constexpr std::string_view kVersion = "0.1.0";

}  // namespace layertap

#endif  // LAYERTAP_CORE_VERSION_H_
