// What the file system says about a file, which tells without reading it that it is unchanged.
#ifndef LAYERTAP_DATA_STAMP_H_
#define LAYERTAP_DATA_STAMP_H_

#include <sys/stat.h>

#include <cstdint>
#include <string>
#include <string_view>

#include "layertap/data/digest.h"

namespace layertap {

struct Stamp {
  bool operator==(const Stamp&) const = default;
  // Leaves out the inode, which some network file systems number anew on each machine.
  bool HasSizeAndTimesOf(const Stamp& other) const {
    return size == other.size && modified_ns == other.modified_ns && changed_ns == other.changed_ns;
  }

  // -1 for a file that could not be reached.
  int64_t size = -1;
  int64_t modified_ns = 0;
  // A program can set the modification time, but not this one.
  int64_t changed_ns = 0;
  uint64_t inode = 0;
};

// File times advance in ticks, and two writes within one tick may leave the same stamp. So these
// wait until the tick of the last change is over: what is read afterwards belongs to the stamp.
Stamp StampOf(const struct stat& status);
Stamp StampOf(const std::string& path);

inline Digest DigestOf(const Stamp& stamp) {
  return DigestOf(std::string_view(reinterpret_cast<const char*>(&stamp), sizeof stamp));
}

}  // namespace layertap

#endif  // LAYERTAP_DATA_STAMP_H_
