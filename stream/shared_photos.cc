#include "layertap/stream/shared_photos.h"

#include <algorithm>
#include <mutex>
#include <optional>
#include <utility>

#include "layertap/core/status_macros.h"
#include "layertap/data/sources/boxes.h"

namespace layertap {
namespace {

using Contents = absl::StatusOr<std::vector<Content>>;

absl::StatusOr<std::shared_ptr<Photo>> PhotoFrom(const SharedPhotos::Fetch& whole) {
  LAYERTAP_ASSIGN_OR_RETURN(std::vector<Content> contents, whole());
  return std::make_shared<Photo>(std::get<std::string>(std::move(contents[0])));
}

Contents Cut(const absl::StatusOr<std::shared_ptr<Photo>>& photo, const Box& box) {
  LAYERTAP_RETURN_IF_ERROR(photo.status());
  return std::vector<Content>{Cutout{*photo, box}};
}

}  // namespace

// The first thread to ask reads the file.
class SharedPhotos::Reading {
 public:
  explicit Reading(Fetch whole) : whole_(std::move(whole)) {}

  absl::StatusOr<std::shared_ptr<Photo>> Get() {
    const std::lock_guard lock(mutex_);
    if (!photo_) photo_ = PhotoFrom(whole_);
    return *photo_;
  }

 private:
  const Fetch whole_;
  std::mutex mutex_;
  std::optional<absl::StatusOr<std::shared_ptr<Photo>>> photo_;
};

SharedPhotos::Fetch SharedPhotos::Start(int64_t item, Fetch whole) {
  const Item listed = items_[positions_[item]];
  const Box box = *listed.box;
  if (items_.sources()[listed.source].kind == Source::Kind::kCells) {
    absl::StatusOr<std::shared_ptr<Photo>> photo = PhotoFrom(whole);
    if (photo.ok() && last_cell_ && last_cell_->digest() == (*photo)->digest()) photo = last_cell_;
    last_cell_ = photo.value_or(nullptr);
    return [photo, box] { return Cut(photo, box); };
  }
  auto awaited = awaited_.extract(item);
  const auto reading = awaited ? awaited.mapped() : std::make_shared<Reading>(std::move(whole));
  const int64_t end = std::min(item + 1 + kMaxOpenPhotos, std::ssize(positions_));
  for (int64_t later = item + 1; later < end; ++later) {
    if (!ShareAPhoto(listed, items_[positions_[later]])) continue;
    awaited_[later] = reading;
    break;
  }
  return [reading, box] { return Cut(reading->Get(), box); };
}

}  // namespace layertap
