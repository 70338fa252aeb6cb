// The features of a few photos or texts as one web page, which has no script and refers to no other
// file.
#ifndef LAYERTAP_PICTURES_VIEW_H_
#define LAYERTAP_PICTURES_VIEW_H_

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "layertap/job/extractor.h"
#include "layertap/pictures/view_options.h"

namespace layertap::pictures {

// What every page has near its start.
inline constexpr std::string_view kPageMark = " · Layertap</title>";

struct Page {
  std::string html;
  SkippedInputs skipped;
};

// What to show of a model when the user names nothing: its last block, that block's attention and
// its embedding, as far as it has them.
std::vector<std::string> UsualTaps(const Model& model);

// Checks the limits before the model runs. Fails if no input can be read, and for a feature that is
// not finite.
absl::StatusOr<Page> MakePage(const Extractor& extractor, const ViewOptions& options,
                              std::string_view title);

}  // namespace layertap::pictures

#endif  // LAYERTAP_PICTURES_VIEW_H_
