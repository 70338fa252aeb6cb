#include "layertap/pictures/view.h"

#include <utility>

#include "layertap/core/errors.h"
#include "layertap/graph/graph.h"
#include "layertap/pictures/gallery.h"
#include "layertap/pictures/page.h"
#include "layertap/pictures/passages.h"
#include "layertap/pictures/text_page.h"
#include "layertap/stream/feature_stream.h"

namespace layertap::pictures {

std::vector<std::string> UsualTaps(const Model& model) {
  std::vector<std::string> taps;
  for (const char* name : {"@block.-1", "@block.-1.attention"}) {
    if (model.graph().aliases.contains(name)) taps.emplace_back(name);
  }
  taps.emplace_back("@embedding");
  return taps;
}

absl::StatusOr<Page> MakePage(const Extractor& extractor, const ViewOptions& options,
                              std::string_view title) {
  const Model& model = extractor.model;
  if (!model.preprocessing() && !model.text_preprocessing()) {
    return InvalidArgument(
        "the model has no preprocessing: give options.preprocess_like=MODEL, or all of "
        "options.mean, options.std, options.interpolation and options.fit");
  }
  if (std::ssize(extractor.origins) > kMaxTaps) {
    return InvalidArgument("a page shows at most ", kMaxTaps, " taps, and there are ",
                           extractor.origins.size());
  }
  LAYERTAP_RETURN_IF_ERROR(CheckOneRowEach(model));
  if (model.text_preprocessing()) {
    LAYERTAP_ASSIGN_OR_RETURN(Passages passages, MakePassages(model, options));
    return Page{RenderTextPage(passages, title), std::move(passages.skipped)};
  }
  LAYERTAP_ASSIGN_OR_RETURN(Gallery gallery, MakeGallery(model, options));
  LAYERTAP_ASSIGN_OR_RETURN(std::string html, RenderPage(gallery, title));
  return Page{std::move(html), std::move(gallery.skipped)};
}

}  // namespace layertap::pictures
