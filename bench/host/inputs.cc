#include "bench/host/inputs.h"

#include <archive.h>
#include <archive_entry.h>

#include <cstring>
#include <memory>
#include <utility>

#include "absl/strings/str_cat.h"
#include "layertap/core/errors.h"
#include "layertap/data/file_io.h"
#include "layertap/data/paths.h"

namespace layertap {
namespace {

// A BMP of 4×4 pixels, the first of which hold the number.
std::string Picture(int64_t number) {
  std::string bytes(54 + 4 * 4 * 3, '\0');
  for (const auto& [at, value] :
       {std::pair<int, int>(0, 'B'), {1, 'M'}, {10, 54}, {14, 40}, {18, 4}, {22, 4}, {28, 24}}) {
    bytes[at] = static_cast<char>(value);
  }
  std::memcpy(&bytes[54], &number, sizeof number);
  return bytes;
}

std::string KeyOf(int64_t number) { return absl::StrCat(absl::Dec(number, absl::kZeroPad9)); }

bool AddMember(archive* tar, const std::string& name, const std::string& bytes) {
  const std::unique_ptr<archive_entry, void (*)(archive_entry*)> entry(archive_entry_new(),
                                                                       archive_entry_free);
  archive_entry_set_pathname(entry.get(), name.c_str());
  archive_entry_set_mode(entry.get(), AE_IFREG | 0444);
  archive_entry_set_size(entry.get(), std::ssize(bytes));
  // The fraction gives each member an extended header, as in the shards that WebDataset writes.
  archive_entry_set_mtime(entry.get(), 1'700'000'000, 500);
  return archive_write_header(tar, entry.get()) == ARCHIVE_OK &&
         archive_write_data(tar, bytes.data(), bytes.size()) == std::ssize(bytes);
}

}  // namespace

absl::Status WritePictures(const std::string& folder, int64_t begin, int64_t end) {
  for (int64_t i = begin; i < end; ++i) {
    const std::string parent = PathIn(folder, KeyOf(i / 1000));
    if (i == begin || i % 1000 == 0) LAYERTAP_RETURN_IF_ERROR(MakeFolders(parent));
    LAYERTAP_ASSIGN_OR_RETURN(const File file, File::Create(PathIn(parent, KeyOf(i) + ".bmp")));
    LAYERTAP_RETURN_IF_ERROR(file.WriteAt(0, Picture(i)));
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<std::string>> WriteArchives(const std::string& folder, int64_t count) {
  constexpr int kArchives = 16;
  // More than the listing reads at once, so that it seeks past each picture as it does past a
  // photo.
  constexpr size_t kPictureBytes = 17'000;
  std::vector<std::string> paths;
  for (int number = 0; number < kArchives; ++number) {
    const std::string& path = paths.emplace_back(PathIn(folder, KeyOf(number) + ".tar"));
    const std::unique_ptr<archive, int (*)(archive*)> tar(archive_write_new(), archive_write_free);
    archive_write_set_format_pax(tar.get());
    bool written = archive_write_open_filename(tar.get(), path.c_str()) == ARCHIVE_OK;
    for (int64_t i = count * number / kArchives; i < count * (number + 1) / kArchives; ++i) {
      std::string picture = Picture(i);
      picture.resize(kPictureBytes);
      written = written && AddMember(tar.get(), KeyOf(i) + ".bmp", picture) &&
                AddMember(tar.get(), KeyOf(i) + ".cls", "7");
    }
    if (!written || archive_write_close(tar.get()) != ARCHIVE_OK) return FileError("write", path);
  }
  return paths;
}

}  // namespace layertap
