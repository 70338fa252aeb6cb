// A gallery as one web page.
#ifndef LAYERTAP_PICTURES_PAGE_H_
#define LAYERTAP_PICTURES_PAGE_H_

#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "layertap/pictures/gallery.h"

namespace layertap::pictures {

// A table with a row for each photo.
absl::StatusOr<std::string> RenderPage(const Gallery& gallery, std::string_view title);

}  // namespace layertap::pictures

#endif  // LAYERTAP_PICTURES_PAGE_H_
