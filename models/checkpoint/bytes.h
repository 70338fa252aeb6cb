// Reading fields out of a file's bytes without leaving them.
#ifndef LAYERTAP_MODELS_CHECKPOINT_BYTES_H_
#define LAYERTAP_MODELS_CHECKPOINT_BYTES_H_

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

namespace layertap::models {

inline std::string_view AsText(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

// A cursor. Reading past the end gives zero or nothing, and is remembered.
class ByteReader {
 public:
  explicit ByteReader(std::string_view bytes) : rest_(bytes) {}

  std::string_view Take(uint64_t count) {
    if (count > rest_.size()) {
      overrun_ = true;
      rest_ = {};
      return {};
    }
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return taken;
  }
  // An unsigned little-endian number of up to 8 bytes.
  uint64_t Number(int width) {
    const std::string_view bytes = Take(width);
    uint64_t value = 0;
    for (size_t i = bytes.size(); i-- > 0;) value = value << 8 | static_cast<uint8_t>(bytes[i]);
    return value;
  }
  // Up to the next newline, which is passed over.
  std::string_view Line() {
    const std::string_view line = Take(rest_.find('\n'));
    Take(1);
    return line;
  }

  std::string_view rest() const { return rest_; }
  bool overrun() const { return overrun_; }

 private:
  std::string_view rest_;
  bool overrun_ = false;
};

}  // namespace layertap::models

#endif  // LAYERTAP_MODELS_CHECKPOINT_BYTES_H_
