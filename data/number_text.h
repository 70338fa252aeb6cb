// Writing counts for people to read.
#ifndef LAYERTAP_DATA_NUMBER_TEXT_H_
#define LAYERTAP_DATA_NUMBER_TEXT_H_

#include <cstdint>
#include <string>
#include <string_view>

namespace layertap {

// "12,345"
std::string FormatCount(int64_t count);
// "1 row", "12,345 rows"
std::string Counted(int64_t count, std::string_view noun);
// "25.6 M", "8.18 G"
std::string FormatLarge(double count);

}  // namespace layertap

#endif  // LAYERTAP_DATA_NUMBER_TEXT_H_
