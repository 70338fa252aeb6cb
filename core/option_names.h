// The library's messages name an option as a C++ caller knows it: "options.image_size", or with a
// value "options.format=npy". These respell that for other callers, and leave the user's own text,
// which stands in quotes, as it is.
#ifndef LAYERTAP_CORE_OPTION_NAMES_H_
#define LAYERTAP_CORE_OPTION_NAMES_H_

#include <string>
#include <string_view>

namespace layertap {

// "--image-size", "--format npy"
std::string WithFlags(std::string_view message);

// "image_size=", "format=npy"
std::string WithKeywords(std::string_view message);

}  // namespace layertap

#endif  // LAYERTAP_CORE_OPTION_NAMES_H_
