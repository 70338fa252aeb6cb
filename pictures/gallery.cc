#include "layertap/pictures/gallery.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

#include "layertap/core/errors.h"
#include "layertap/core/text.h"
#include "layertap/extract/pixels.h"
#include "layertap/graph/sizes.h"
#include "layertap/pictures/inputs.h"
#include "layertap/pictures/paint.h"
#include "layertap/stream/columns.h"
#include "layertap/stream/feature_stream.h"

namespace layertap::pictures {
namespace {

using Kind = TapLayout::Kind;

class GalleryMaker {
 public:
  GalleryMaker(const Model& model, const ViewOptions& options)
      : model_(model),
        options_(options),
        recipes_{MakeRecipe(*model.preprocessing(), {options.apply_exif})},
        gallery_{.sizes_vary = SizesVary(model, recipes_)} {}

  absl::StatusOr<Gallery> Make() && {
    LAYERTAP_ASSIGN_OR_RETURN(std::vector<TapLayout> usual, LayOutTaps(model_));
    for (TapLayout& layout : usual) gallery_.taps.push_back({std::move(layout)});
    LAYERTAP_ASSIGN_OR_RETURN(inputs_, ListInputs(model_, options_));
    gallery_.skipped = inputs_.skipped;
    if (!gallery_.sizes_vary) {
      LAYERTAP_RETURN_IF_ERROR(Reserve(std::vector<Shape>(inputs_.items.size(), FixedSize())));
    }
    LAYERTAP_ASSIGN_OR_RETURN(const Model shown, WithShownAttention(model_));
    LAYERTAP_ASSIGN_OR_RETURN(const FeatureStream stream,
                              FeatureStream::Start(shown, recipes_, options_.executor));
    for (const std::string& note : stream.executor().notes()) options_.on_message(note);
    if (gallery_.sizes_vary) {
      LAYERTAP_ASSIGN_OR_RETURN(const std::vector<Shape> sizes, FindSizes(stream));
      LAYERTAP_RETURN_IF_ERROR(Reserve(sizes));
    }
    LAYERTAP_RETURN_IF_ERROR(AddPhotos(stream));
    if (gallery_.photos.empty()) return NoneWasRead("photo", gallery_.skipped);
    return std::move(gallery_);
  }

 private:
  Shape FixedSize() const {
    return {model_.preprocessing()->height, model_.preprocessing()->width};
  }

  absl::StatusOr<const std::vector<TapLayout>*> LayoutsAt(const Shape& size) {
    if (const auto known = layouts_.find(size); known != layouts_.end()) return &known->second;
    LAYERTAP_ASSIGN_OR_RETURN(const Model sized, gallery_.sizes_vary ? AtSize(model_, size) : model_);
    LAYERTAP_ASSIGN_OR_RETURN(std::vector<TapLayout> layouts, LayOutTaps(sized));
    for (size_t i = 0; i < layouts.size(); ++i) {
      const TapLayout& usual = gallery_.taps[i].layout;
      if (layouts[i].channels == usual.channels &&
          (usual.kind != Kind::kVector || layouts[i].cells() == 1)) {
        continue;
      }
      return InvalidArgument("cannot show the tap ", Quote(usual.name),
                             ": it is a vector whose length follows the photo's size");
    }
    return &(layouts_[size] = std::move(layouts));
  }

  // Only decoding tells a photo's size. The model does not run.
  absl::StatusOr<std::vector<Shape>> FindSizes(const FeatureStream& stream) const {
    std::vector<Shape> sizes;
    const auto add = [&](const StreamedBatch& batch) {
      for (const StreamedItem& item : batch.items) {
        if (item.status.ok()) sizes.push_back(item.size.model_size);
      }
      return absl::OkStatus();
    };
    ListReader reader(inputs_.items, inputs_.positions, model_.inputs());
    const StreamPass pass = {.on_batch = add,
                             .stop = options_.stop,
                             .only_prepare = [](std::string_view) { return true; }};
    LAYERTAP_RETURN_IF_ERROR(stream.Run(reader, pass).status());
    return sizes;
  }

  // Checks the limits for photos of these sizes, and makes room for their values.
  absl::Status Reserve(const std::vector<Shape>& sizes) {
    int64_t pictures = 1;
    for (const Gallery::Tap& tap : gallery_.taps) {
      if (tap.layout.kind == Kind::kMap) pictures += 3;
      if (tap.layout.kind == Kind::kAttention) pictures += 1;
    }
    std::vector<int64_t> of_taps(gallery_.taps.size());
    int64_t values = 0;
    int64_t pixels = 0;
    for (const Shape& size : sizes) {
      LAYERTAP_ASSIGN_OR_RETURN(const std::vector<TapLayout>* layouts, LayoutsAt(size));
      for (size_t i = 0; i < of_taps.size(); ++i) {
        const int64_t own = (*layouts)[i].cells() * (*layouts)[i].channels;
        of_taps[i] += own;
        values += own;
      }
      pixels += pictures * size[0] * size[1];
    }
    const std::string_view remedy =
        gallery_.sizes_vary ? "fewer photos, fewer or smaller taps, or a smaller options.max_side"
                            : "fewer photos, or fewer or smaller taps";
    LAYERTAP_RETURN_IF_ERROR(CheckAmount(values, kMaxValues, "feature values", remedy));
    LAYERTAP_RETURN_IF_ERROR(CheckAmount(pixels, kMaxPixels, "pixels", remedy));
    for (size_t i = 0; i < of_taps.size(); ++i) gallery_.taps[i].values.reserve(of_taps[i]);
    return absl::OkStatus();
  }

  absl::Status AddPhotos(const FeatureStream& stream) {
    ListReader reader(inputs_.items, inputs_.positions, model_.inputs());
    const auto add = [&](const StreamedBatch& batch) {
      int64_t row = 0;
      for (const StreamedItem& item : batch.items) {
        std::string path = inputs_.items.ShownPath(inputs_.items[inputs_.positions[item.number]]);
        if (item.status.ok()) {
          LAYERTAP_RETURN_IF_ERROR(AddPhoto(std::move(path), batch, item, row++));
        } else {
          gallery_.skipped.emplace_back(std::move(path), options_.respell(item.status.message()));
        }
      }
      return absl::OkStatus();
    };
    const auto show = [&](int64_t done) {
      options_.on_progress(done, reader.size());
      return absl::OkStatus();
    };
    const StreamPass pass = {
        .on_batch = add, .on_progress = show, .stop = options_.stop, .keep_inputs = true};
    return stream.Run(reader, pass).status();
  }

  // `row` is the item's in `batch`.
  absl::Status AddPhoto(std::string path, const StreamedBatch& batch, const StreamedItem& item,
                        int64_t row) {
    const Shape size = gallery_.sizes_vary ? item.size.model_size : FixedSize();
    LAYERTAP_ASSIGN_OR_RETURN(const std::vector<TapLayout>* layouts, LayoutsAt(size));
    for (size_t i = 0; i < layouts->size(); ++i) {
      const TapLayout& layout = (*layouts)[i];
      Gallery::Tap& tap = gallery_.taps[i];
      const Tensor* ragged = item.ragged.Find(layout.name);
      LAYERTAP_ASSIGN_OR_RETURN(
          const Tensor own,
          ragged != nullptr ? *ragged : batch.features.Find(layout.name)->Rows(row, row + 1));
      const size_t before = tap.values.size();
      layout.Keep(own.ToFloats(), tap.values);
      LAYERTAP_RETURN_IF_ERROR(
          CheckValues(std::span(tap.values).subspan(before), layout.name, path));
      tap.grids.push_back(layout.grid);
      tap.starts.push_back(tap.starts.back() + layout.cells());
    }
    LAYERTAP_ASSIGN_OR_RETURN(
        const Tensor pixels,
        gallery_.sizes_vary ? item.input : batch.inputs.begin()->second.Rows(row, row + 1));
    const auto height = static_cast<int>(size[0]);
    const auto width = static_cast<int>(size[1]);
    std::vector<uint8_t> bytes;
    for (const float level : pixels.ToFloats()) {
      bytes.push_back(static_cast<uint8_t>(std::lround(std::clamp(level, 0.0F, 255.0F))));
    }
    LAYERTAP_ASSIGN_OR_RETURN(std::string url, PhotoUrl(bytes, height, width));
    gallery_.photos.push_back({std::move(path), std::move(url), height, width});
    return absl::OkStatus();
  }

  const Model& model_;
  const ViewOptions& options_;
  const Recipes recipes_;
  Gallery gallery_;
  ListedInputs inputs_;
  // By the height and width of a photo.
  std::map<Shape, std::vector<TapLayout>> layouts_;
};

}  // namespace

absl::StatusOr<Gallery> MakeGallery(const Model& extractor, const ViewOptions& options) {
  LAYERTAP_RETURN_IF_ERROR(FindImagePort(extractor).status());
  return GalleryMaker(extractor, options).Make();
}

}  // namespace layertap::pictures
