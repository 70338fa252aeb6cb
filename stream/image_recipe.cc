#include "layertap/stream/image_recipe.h"

#include <charconv>
#include <cmath>
#include <cstring>
#include <mutex>
#include <nlohmann/json.hpp>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "layertap/core/errors.h"
#include "layertap/core/text.h"
#include "layertap/data/image/decode.h"
#include "layertap/data/image/preprocess.h"
#include "layertap/extract/pixels.h"
#include "layertap/graph/sizes.h"

namespace layertap {
namespace {

constexpr int64_t kLargePicture = 64'000'000;

// The shortest digits that give the same numbers again.
template <typename T, size_t kCount>
std::string Join(const std::array<T, kCount>& values) {
  return absl::StrJoin(values, ",", [](std::string* text, T value) {
    std::array<char, 32> digits{};
    text->append(digits.data(), std::to_chars(digits.begin(), digits.end(), value).ptr);
  });
}

std::string ToString(const Preprocessing::PixelRange& range) {
  return range.of_image ? "image" : Join(std::array{range.low, range.high});
}

template <typename Picture>
ItemSize SizeOf(const Picture& image, const std::optional<Box>& box) {
  return {static_cast<int32_t>(image.width()), static_cast<int32_t>(image.height()),
          image.adjusted(), box};
}

DType PixelType(const Preprocessing& preprocessing) {
  const bool rounds = preprocessing.resize_order != Preprocessing::ResizeOrder::kUnrounded;
  return rounds ? DType::kU8 : DType::kF32;
}

absl::StatusOr<Model> TakingPixels(const Model& model, DType dtype) {
  LAYERTAP_ASSIGN_OR_RETURN(Model adapted, WithPixelInput(model, dtype));
  if (adapted.preprocessing()->fit != Preprocessing::Fit::kNative ||
      SizeRanges(adapted).size() == 2) {
    return adapted;
  }
  return InvalidArgument("options.fit=native needs a model of any size, and this one takes only ",
                         ToString(model.inputs()[0].type));
}

class ImageRecipe : public Recipe {
 public:
  ImageRecipe(const Preprocessing& preprocessing, const RecipeOptions& options)
      : p_(preprocessing), options_(options) {}

  std::string_view kind() const override { return "images"; }
  bool may_skip() const override { return true; }
  absl::StatusOr<Model> Adapt(const Model& model) const override {
    return TakingPixels(model, PixelType(p_));
  }
  bool keeps_sizes() const override { return native(); }

  absl::StatusOr<ItemSize> Prepare(const Content& content,
                                   std::span<std::byte> row) const override {
    return Decode(content, [&](PictureRows& image) { return Write(image, p_, row); });
  }

  absl::StatusOr<PreparedItem> PrepareAtOwnSize(const Content& content,
                                                bool /*with_own_columns*/) const override {
    PreparedItem item;
    const auto write = [&](PictureRows& image) -> absl::Status {
      const Preprocessing own = ForPicture(p_, image.width(), image.height());
      LAYERTAP_ASSIGN_OR_RETURN(TensorBuffer row, AllocateRow(own.height, own.width));
      LAYERTAP_RETURN_IF_ERROR(Write(image, own, row.bytes()));
      item.row = std::move(row).Freeze();
      return absl::OkStatus();
    };
    LAYERTAP_ASSIGN_OR_RETURN(item.size, Decode(content, write));
    return item;
  }

  std::vector<Fact> Facts() const override {
    const bool floor = p_.crop_rounding == Preprocessing::CropRounding::kFloor;
    const auto if_native = [&](std::string_view name, int value) {
      return Fact{name, native() ? absl::StrCat(value) : "none", !native()};
    };
    return {
        {"image size", native() ? "any" : absl::StrCat(p_.height, "x", p_.width)},
        {"fit", std::string(kFitNames[static_cast<int>(p_.fit)])},
        {"resize", crops() ? absl::StrCat(p_.resize_height, "x", p_.resize_width) : "none"},
        {"interpolation", std::string(kInterpolationNames[static_cast<int>(p_.interpolation)])},
        {"crop rounding", !crops() ? "none"
                          : floor  ? "floor"
                                   : "half-to-even"},
        {"scaling",
         p_.scaling == Preprocessing::Scaling::kDivideF32 ? "divide-f32" : "multiply-f64"},
        {"mean", Join(p_.mean)},
        {"std", Join(p_.std)},
        {"exif", options_.apply_exif ? "apply" : "ignore"},
        {"resize order", std::string(kResizeOrderNames[static_cast<int>(p_.resize_order)]),
         p_.resize_order == Preprocessing::ResizeOrder::kPillow12},
        {"order of channels", std::string(kChannelNames[static_cast<int>(p_.channels)]),
         p_.channels == Preprocessing::Channels::kRgb},
        {"pixel range", p_.pixel_range ? ToString(*p_.pixel_range) : "not set", !p_.pixel_range},
        {"background", p_.background ? Join(*p_.background) : "not set", !p_.background},
        if_native("max side", p_.max_side),
        if_native("min side", p_.min_side),
        if_native("side multiple", p_.side_multiple),
        {"jpeg draft", p_.jpeg_draft ? "on" : "off", !p_.jpeg_draft}};
  }

  void AddToManifest(Json& fields) const override {
    fields = {{"image_size", native() ? Json() : Json{p_.height, p_.width}},
              {"fit", kFitNames[static_cast<int>(p_.fit)]},
              {"resize", crops() ? Json{p_.resize_height, p_.resize_width} : Json()},
              {"interpolation", kInterpolationNames[static_cast<int>(p_.interpolation)]},
              {"mean", p_.mean},
              {"std", p_.std},
              {"resize_order", kResizeOrderNames[static_cast<int>(p_.resize_order)]},
              {"channels", kChannelNames[static_cast<int>(p_.channels)]},
              {"pixel_range", p_.pixel_range ? Json(ToString(*p_.pixel_range)) : Json()},
              {"background", p_.background ? Json(*p_.background) : Json()},
              {"exif", options_.apply_exif ? "apply" : "ignore"},
              {"jpeg_draft", p_.jpeg_draft}};
    if (!native()) return;
    fields["max_side"] = p_.max_side;
    fields["min_side"] = p_.min_side;
    fields["side_multiple"] = p_.side_multiple;
  }

  void AddToItem(const ItemSize& size, Json& fields) const override {
    fields["width"] = size.width;
    fields["height"] = size.height;
    if (size.box) fields["box"] = size.box->edges();
    const Box box = size.box.value_or(Box{0, 0, size.width, size.height});
    std::array<double, 4> crop = CropBox(box.width(), box.height(), p_);
    for (size_t i = 0; i < crop.size(); ++i) {
      if (size.box) crop[i] += i % 2 == 0 ? box.left : box.top;
      fields["crop"].push_back(std::nearbyint(100 * crop[i]) / 100);
    }
    if (!native()) return;
    const Preprocessing own = ForPicture(p_, box.width(), box.height());
    fields["input_size"] = {own.height, own.width};
  }

 private:
  virtual absl::StatusOr<TensorBuffer> AllocateRow(int height, int width) const {
    return TensorBuffer::Allocate(PixelType(p_), {height, width, 3});
  }

  // `own` has the row's size.
  virtual absl::Status Write(PictureRows& image, const Preprocessing& own,
                             std::span<std::byte> row) const {
    return PixelType(own) == DType::kU8
               ? Preprocess(image, own, reinterpret_cast<uint8_t*>(row.data()))
               : Preprocess(image, own, reinterpret_cast<float*>(row.data()));
  }

  // Gives `use` the picture, or its part in the item's box.
  absl::StatusOr<ItemSize> Decode(const Content& content,
                                  absl::FunctionRef<absl::Status(PictureRows&)> use) const {
    std::unique_lock large(large_picture_, std::defer_lock);
    const DecodeOptions decoding = {options_.max_pixels, options_.apply_exif, p_.pixel_range,
                                    p_.background, [&](int64_t pixels) {
                                      if (pixels > kLargePicture && !large) large.lock();
                                    }};
    if (const auto* cutout = std::get_if<Cutout>(&content)) {
      const absl::StatusOr<Image>& whole = cutout->photo->Decode(decoding);
      LAYERTAP_RETURN_IF_ERROR(whole.status());
      LAYERTAP_ASSIGN_OR_RETURN(const Image part, Crop(*whole, cutout->box, decoding));
      ImageRows<const Image&> rows(part);
      LAYERTAP_RETURN_IF_ERROR(use(rows));
      return SizeOf(*whole, cutout->box);
    }
    std::unique_ptr<PictureRows> picture;
    if (const auto* pixels = std::get_if<Tensor>(&content)) {
      LAYERTAP_ASSIGN_OR_RETURN(Image image, ImageFromPixels(*pixels, decoding));
      picture = std::make_unique<ImageRows<Image>>(std::move(image));
    } else {
      LAYERTAP_ASSIGN_OR_RETURN(picture, OpenImage(BytesOf(content), decoding));
    }
    // Before a draft makes it smaller.
    ItemSize size = SizeOf(*picture, std::nullopt);
    LAYERTAP_RETURN_IF_ERROR(use(*picture));
    return size;
  }

  bool native() const { return p_.fit == Preprocessing::Fit::kNative; }
  bool crops() const {
    return p_.fit == Preprocessing::Fit::kCrop || p_.fit == Preprocessing::Fit::kStretchCrop;
  }

  const Preprocessing p_;
  const RecipeOptions options_;
  // Very large pictures are decoded one at a time.
  mutable std::mutex large_picture_;
};

class HostImageRecipe final : public ImageRecipe {
 public:
  HostImageRecipe(const Preprocessing& preprocessing, const ImagePort& port,
                  const RecipeOptions& options)
      : ImageRecipe(preprocessing, options),
        port_(port),
        table_(PixelTable(preprocessing)),
        is_bgr_(preprocessing.channels == Preprocessing::Channels::kBgr) {}

  absl::StatusOr<Model> Adapt(const Model& model) const override { return model; }

 private:
  absl::StatusOr<TensorBuffer> AllocateRow(int height, int width) const override {
    Shape shape = {height, width};
    if (port_.layout == ImagePort::Layout::kChannelsFirst)
      shape.insert(shape.begin(), port_.channels);
    if (port_.layout == ImagePort::Layout::kChannelsLast) shape.push_back(port_.channels);
    return TensorBuffer::Allocate(port_.dtype, shape);
  }

  absl::Status Write(PictureRows& image, const Preprocessing& own,
                     std::span<std::byte> row) const override {
    if (PixelType(own) == DType::kU8) {
      return WriteAs<uint8_t>(
          image, own, row, [&](int colour, uint8_t byte) { return table_[256 * colour + byte]; });
    }
    return WriteAs<float>(image, own, row, [scale = PixelScale::Of(own)](int colour, float level) {
      return level * scale.factors[colour] + scale.offsets[colour];
    });
  }

  template <typename Level, typename Scaled>
  absl::Status WriteAs(PictureRows& image, const Preprocessing& own, std::span<std::byte> row,
                       const Scaled& scaled) const {
    std::vector<Level> rgb(size_t{3} * own.height * own.width);
    LAYERTAP_RETURN_IF_ERROR(Preprocess(image, own, rgb.data()));
    switch (port_.dtype) {
      case DType::kF32:
        Arrange(rgb, row, scaled);
        break;
      case DType::kF64:
        Arrange(rgb, row, [&](int colour, Level level) { return double{scaled(colour, level)}; });
        break;
      case DType::kF16:
        Arrange(rgb, row,
                [&](int colour, Level level) { return FloatToF16(scaled(colour, level)); });
        break;
      case DType::kU8:
        Arrange(rgb, row, [](int, uint8_t byte) { return byte; });
        break;
      case DType::kI32:
        Arrange(rgb, row, [](int, uint8_t byte) { return int32_t{byte}; });
        break;
      case DType::kI64:
        Arrange(rgb, row, [](int, uint8_t byte) { return int64_t{byte}; });
        break;
      case DType::kBF16:
      case DType::kBool:
        return Unimplemented("pictures cannot be given to an input of ", DTypeName(port_.dtype));
    }
    return absl::OkStatus();
  }

  template <typename Level, typename Convert>
  void Arrange(const std::vector<Level>& rgb, std::span<std::byte> row,
               const Convert& convert) const {
    const size_t pixels = rgb.size() / 3;
    const bool first = port_.layout == ImagePort::Layout::kChannelsFirst;
    const size_t step = first ? 1 : port_.channels;
    for (int channel = 0; channel < port_.channels; ++channel) {
      const int colour = is_bgr_ ? 2 - channel : channel;
      const size_t start = first ? channel * pixels : channel;
      for (size_t i = 0; i < pixels; ++i) {
        const auto value = convert(colour, rgb[3 * i + colour]);
        std::memcpy(&row[(start + i * step) * sizeof value], &value, sizeof value);
      }
    }
  }

  const ImagePort port_;
  const std::vector<float> table_;
  const bool is_bgr_;
};

}  // namespace

std::shared_ptr<const Recipe> MakeImageRecipe(const Preprocessing& preprocessing,
                                              const RecipeOptions& options) {
  return std::make_shared<ImageRecipe>(preprocessing, options);
}

absl::StatusOr<std::shared_ptr<const Recipe>> MakeHostImageRecipe(const Model& model,
                                                                  const RecipeOptions& options) {
  const DType dtype = PixelType(model.preprocessing().value_or(Preprocessing()));
  LAYERTAP_ASSIGN_OR_RETURN(const Model checked, TakingPixels(model, dtype));
  LAYERTAP_ASSIGN_OR_RETURN(const ImagePort port, FindImagePort(model));
  return std::make_shared<HostImageRecipe>(*checked.preprocessing(), port, options);
}

absl::StatusOr<Preprocessing::PixelRange> ParsePixelRange(std::string_view text) {
  Preprocessing::PixelRange range = {.of_image = text == "image"};
  const std::vector<std::string_view> ends = absl::StrSplit(text, ',');
  if (range.of_image || (ends.size() == 2 && absl::SimpleAtod(ends[0], &range.low) &&
                         absl::SimpleAtod(ends[1], &range.high) && range.low < range.high &&
                         std::isfinite(range.high - range.low))) {
    return range;
  }
  return InvalidArgument(
      "options.pixel_range takes a number and a higher one, such as 0,4095, or 'image', not ",
      Quote(text));
}

absl::StatusOr<std::array<uint8_t, 3>> ParseBackground(std::string_view text) {
  const std::string name = absl::AsciiStrToLower(text);
  std::string_view numbers = name;
  if (name == "white") numbers = "255,255,255";
  if (name == "black") numbers = "0,0,0";
  const bool hexadecimal = numbers.size() == 7 && numbers[0] == '#';
  std::vector<std::string_view> parts = absl::StrSplit(numbers, ',');
  if (hexadecimal) parts = absl::StrSplit(numbers.substr(1), absl::ByLength(2));
  std::array<uint8_t, 3> colour{};
  for (size_t c = 0; c < 3; ++c) {
    uint32_t value = 0;
    if (parts.size() != 3 ||
        !(hexadecimal ? absl::SimpleHexAtoi(parts[c], &value)
                      : absl::SimpleAtoi(parts[c], &value)) ||
        value > 255) {
      return InvalidArgument(
          "options.background takes white, black, #RRGGBB or three whole numbers from 0 to 255, "
          "not ",
          Quote(text));
    }
    colour[c] = value;
  }
  return colour;
}

}  // namespace layertap
