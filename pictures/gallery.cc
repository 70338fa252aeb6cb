#include "layertap/pictures/gallery.h"

#include <algorithm>
#include <cmath>

#include "layertap/core/errors.h"
#include "layertap/core/text.h"
#include "layertap/data/number_text.h"
#include "layertap/data/sources/arrays.h"
#include "layertap/data/sources/listing.h"
#include "layertap/extract/pixels.h"
#include "layertap/graph/graph.h"
#include "layertap/pictures/paint.h"
#include "layertap/stream/feature_stream.h"

namespace layertap::pictures {
namespace {

absl::StatusOr<ItemList> ListPhotos(const GalleryOptions& options) {
  if (std::ranges::any_of(options.inputs, IsArrayInput)) {
    return InvalidArgument("a page shows photos, and takes no .npy arrays");
  }
  const auto check_count = [](int64_t found) {
    if (found <= kMaxPhotos) return absl::OkStatus();
    return InvalidArgument("a page shows at most ", kMaxPhotos,
                           " photos, and there are more: name some of them");
  };
  LAYERTAP_ASSIGN_OR_RETURN(Listing listing,
                            ListImages(options.inputs, {.member = options.member,
                                                        .column = options.column,
                                                        .box = options.box,
                                                        .table_name = options.table_name,
                                                        .on_file = check_count}));
  LAYERTAP_RETURN_IF_ERROR(check_count(listing.items.size()));
  if (listing.items.size() == 0) return NotFound("there is no image in the inputs");
  return std::move(listing.items);
}

absl::Status CheckAmount(int64_t amount, int64_t most, std::string_view what) {
  if (amount <= most) return absl::OkStatus();
  return InvalidArgument("the page would need ", FormatCount(amount), " ", what,
                         ", and the limit is ", FormatCount(most),
                         ": give fewer photos, or fewer or smaller taps");
}

absl::Status CheckSize(const Gallery& gallery, int64_t photos) {
  int64_t values = 0;
  int64_t pictures = 1;
  for (const auto& [layout, unused] : gallery.taps) {
    values += layout.cells() * layout.channels;
    if (layout.kind == TapLayout::Kind::kMap) pictures += 3;
    if (layout.kind == TapLayout::Kind::kAttention) pictures += 1;
  }
  LAYERTAP_RETURN_IF_ERROR(CheckAmount(photos * values, kMaxValues, "feature values"));
  return CheckAmount(photos * pictures * gallery.height * gallery.width, kMaxPixels, "pixels");
}

// Attention is far larger than what is kept of it.
absl::StatusOr<int64_t> PhotosAtOnce(const Model& model) {
  int64_t values = 0;
  for (const Port& port : model.outputs()) values += ElementCount(Resolve(port.type.dims, 1));
  LAYERTAP_RETURN_IF_ERROR(CheckAmount(values, kMaxValues, "feature values for one photo"));
  return kMaxValues / values;
}

absl::Status AddBatch(const ItemList& items, std::span<const int32_t> positions,
                      const StreamedBatch& batch, const GalleryOptions& options, Gallery& gallery) {
  const TensorMap& features = batch.features;
  int64_t next_row = 0;
  for (const StreamedItem& item : batch.items) {
    std::string path = items.ShownPath(items[positions[item.number]]);
    if (!item.status.ok()) {
      gallery.skipped.emplace_back(std::move(path), options.respell(item.status.message()));
      continue;
    }
    const int64_t row = next_row++;
    for (auto& [layout, values] : gallery.taps) {
      LAYERTAP_ASSIGN_OR_RETURN(const Tensor own, features.Find(layout.name)->Rows(row, row + 1));
      const size_t before = values.size();
      layout.Keep(own.ToFloats(), values);
      // The bound leaves room to sum the squares into a length that is still a float.
      if (!std::all_of(values.begin() + before, values.end(),
                       [](float x) { return std::abs(x) < 1e30; })) {
        return InvalidArgument("the tap ", Quote(layout.name), " of ", Quote(path),
                               " has a value that is NaN, infinite or beyond 1e30");
      }
    }
    LAYERTAP_ASSIGN_OR_RETURN(const Tensor pixels, batch.inputs.begin()->second.Rows(row, row + 1));
    LAYERTAP_ASSIGN_OR_RETURN(std::string url,
                              PhotoUrl(pixels.values<uint8_t>(), gallery.height, gallery.width));
    gallery.photos.push_back({std::move(path), std::move(url)});
  }
  return absl::OkStatus();
}

absl::Status AddPhotos(const ItemList& items, const Model& model, const GalleryOptions& options,
                       Gallery& gallery) {
  LAYERTAP_ASSIGN_OR_RETURN(const int64_t at_once, PhotosAtOnce(model));
  LAYERTAP_ASSIGN_OR_RETURN(
      const FeatureStream stream,
      FeatureStream::Start(model, {MakeRecipe(*model.preprocessing(), {options.apply_exif})},
                           options.executor));
  for (const std::string& note : stream.executor().notes()) options.on_message(note);
  for (auto& [layout, values] : gallery.taps)
    values.reserve(items.size() * layout.cells() * layout.channels);
  std::vector<int32_t> all;
  for (int32_t i = 0; i < items.size(); ++i) {
    const Item item = items[i];
    if (item.problem) {
      gallery.skipped.emplace_back(items.ShownPath(item), *item.problem);
    } else {
      all.push_back(i);
    }
  }
  ListReader reader(items, all, model.inputs());
  const StreamPass pass = {
      .on_batch =
          [&](const StreamedBatch& batch) { return AddBatch(items, all, batch, options, gallery); },
      .on_progress =
          [&](int64_t done) {
            options.on_progress(done, reader.size());
            return absl::OkStatus();
          },
      .stop = options.stop};
  return stream.WithBatchesOfAtMost(at_once / kBatchesInFlight).Run(reader, pass).status();
}

}  // namespace

std::vector<std::string> UsualTaps(const Model& model) {
  std::vector<std::string> taps;
  for (const char* name : {"@block.-1", "@block.-1.attention"}) {
    if (model.graph().aliases.contains(name)) taps.emplace_back(name);
  }
  taps.emplace_back("@embedding");
  return taps;
}

absl::StatusOr<Gallery> MakeGallery(const Extractor& extractor, const GalleryOptions& options) {
  const std::optional<Preprocessing>& preprocessing = extractor.model.preprocessing();
  if (!preprocessing) {
    return InvalidArgument(
        "the model has no preprocessing: give options.preprocess_like=MODEL, or all of "
        "options.mean, options.std, "
        "options.interpolation and options.fit");
  }
  if (std::ssize(extractor.origins) > kMaxTaps) {
    return InvalidArgument("a page shows at most ", kMaxTaps, " taps, and there are ",
                           extractor.origins.size());
  }
  LAYERTAP_RETURN_IF_ERROR(CheckOneRowEach(extractor.model));
  LAYERTAP_RETURN_IF_ERROR(FindImagePort(extractor.model).status());
  LAYERTAP_ASSIGN_OR_RETURN(std::vector<TapLayout> layouts, LayOutTaps(extractor.model));
  Gallery gallery = {.height = preprocessing->height, .width = preprocessing->width};
  for (TapLayout& layout : layouts) gallery.taps.push_back({std::move(layout)});
  LAYERTAP_ASSIGN_OR_RETURN(const ItemList items, ListPhotos(options));
  LAYERTAP_RETURN_IF_ERROR(CheckSize(gallery, items.size()));
  LAYERTAP_RETURN_IF_ERROR(AddPhotos(items, extractor.model, options, gallery));
  if (gallery.photos.empty()) {
    const auto& [path, reason] = gallery.skipped[0];
    return InvalidArgument("no photo could be read; the first was ", Quote(path), ": ",
                           Printable(reason));
  }
  return gallery;
}

}  // namespace layertap::pictures
