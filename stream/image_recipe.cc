#include "layertap/stream/image_recipe.h"

#include <charconv>
#include <cmath>
#include <cstring>
#include <mutex>
#include <nlohmann/json.hpp>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "layertap/core/errors.h"
#include "layertap/core/text.h"
#include "layertap/data/image/decode.h"
#include "layertap/data/image/preprocess.h"
#include "layertap/extract/pixels.h"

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

ItemSize SizeOf(const Image& image, const std::optional<Box>& box) {
  return {static_cast<int32_t>(image.width()), static_cast<int32_t>(image.height()),
          image.adjusted(), box};
}

class ImageRecipe : public Recipe {
 public:
  ImageRecipe(const Preprocessing& preprocessing, const RecipeOptions& options)
      : p_(preprocessing), options_(options) {}

  std::string_view kind() const override { return "images"; }
  bool may_skip() const override { return true; }
  absl::StatusOr<Model> Adapt(const Model& model) const override { return WithPixelInput(model); }

  absl::StatusOr<ItemSize> Prepare(const Content& content,
                                   std::span<std::byte> row) const override {
    std::unique_lock large(large_picture_, std::defer_lock);
    const DecodeOptions decoding = {options_.max_pixels, options_.apply_exif, p_.pixel_range,
                                    p_.background, [&](int64_t pixels) {
                                      if (pixels > kLargePicture && !large) large.lock();
                                    }};
    if (const auto* cutout = std::get_if<Cutout>(&content)) {
      const absl::StatusOr<Image>& whole = cutout->photo->Decode(decoding);
      LAYERTAP_RETURN_IF_ERROR(whole.status());
      LAYERTAP_ASSIGN_OR_RETURN(const Image part, Crop(*whole, cutout->box, decoding));
      Preprocess(part, p_, reinterpret_cast<uint8_t*>(row.data()));
      return SizeOf(*whole, cutout->box);
    }
    const auto* pixels = std::get_if<Tensor>(&content);
    LAYERTAP_ASSIGN_OR_RETURN(const Image image, pixels != nullptr ? ImageFromPixels(*pixels, decoding)
                                                                   : DecodeImage(BytesOf(content), decoding));
    Preprocess(image, p_, reinterpret_cast<uint8_t*>(row.data()));
    return SizeOf(image, std::nullopt);
  }

  std::vector<Fact> Facts() const override {
    const bool floor = p_.crop_rounding == Preprocessing::CropRounding::kFloor;
    return {
        {"image size", absl::StrCat(p_.height, "x", p_.width)},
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
        {"background", p_.background ? Join(*p_.background) : "not set", !p_.background}};
  }

  void AddToManifest(Json& fields) const override {
    fields = {{"image_size", {p_.height, p_.width}},
              {"fit", kFitNames[static_cast<int>(p_.fit)]},
              {"resize", crops() ? Json{p_.resize_height, p_.resize_width} : Json()},
              {"interpolation", kInterpolationNames[static_cast<int>(p_.interpolation)]},
              {"mean", p_.mean},
              {"std", p_.std},
              {"resize_order", kResizeOrderNames[static_cast<int>(p_.resize_order)]},
              {"channels", kChannelNames[static_cast<int>(p_.channels)]},
              {"pixel_range", p_.pixel_range ? Json(ToString(*p_.pixel_range)) : Json()},
              {"background", p_.background ? Json(*p_.background) : Json()},
              {"exif", options_.apply_exif ? "apply" : "ignore"}};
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
  }

 protected:
  const Preprocessing p_;

 private:
  bool crops() const {
    return p_.fit == Preprocessing::Fit::kCrop || p_.fit == Preprocessing::Fit::kStretchCrop;
  }

  const RecipeOptions options_;
  // Very large pictures are decoded one at a time.
  mutable std::mutex large_picture_;
};

class HostImageRecipe final : public ImageRecipe {
 public:
  HostImageRecipe(const Preprocessing& preprocessing, const ImagePort& port,
                  const RecipeOptions& options)
      : ImageRecipe(preprocessing, options), port_(port), table_(PixelTable(preprocessing)) {}

  absl::StatusOr<Model> Adapt(const Model& model) const override { return model; }

  absl::StatusOr<ItemSize> Prepare(const Content& content,
                                   std::span<std::byte> row) const override {
    std::vector<uint8_t> rgb(size_t{3} * p_.height * p_.width);
    LAYERTAP_ASSIGN_OR_RETURN(
        const ItemSize size, ImageRecipe::Prepare(content, std::as_writable_bytes(std::span(rgb))));
    const auto scaled = [&](int colour, uint8_t byte) { return table_[256 * colour + byte]; };
    switch (port_.dtype) {
      case DType::kF32:
        Arrange(rgb, row, scaled);
        break;
      case DType::kF64:
        Arrange(rgb, row, [&](int colour, uint8_t byte) { return double{scaled(colour, byte)}; });
        break;
      case DType::kF16:
        Arrange(rgb, row,
                [&](int colour, uint8_t byte) { return FloatToF16(scaled(colour, byte)); });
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
    return size;
  }

 private:
  template <typename Convert>
  void Arrange(std::span<const uint8_t> rgb, std::span<std::byte> row,
               const Convert& convert) const {
    const size_t pixels = rgb.size() / 3;
    const bool first = port_.layout == ImagePort::Layout::kChannelsFirst;
    const size_t step = first ? 1 : port_.channels;
    for (int channel = 0; channel < port_.channels; ++channel) {
      const int colour = p_.channels == Preprocessing::Channels::kBgr ? 2 - channel : channel;
      const size_t start = first ? channel * pixels : channel;
      for (size_t i = 0; i < pixels; ++i) {
        const auto value = convert(colour, rgb[3 * i + colour]);
        std::memcpy(&row[(start + i * step) * sizeof value], &value, sizeof value);
      }
    }
  }

  const ImagePort port_;
  const std::vector<float> table_;
};

}  // namespace

std::shared_ptr<const Recipe> MakeImageRecipe(const Preprocessing& preprocessing,
                                              const RecipeOptions& options) {
  return std::make_shared<ImageRecipe>(preprocessing, options);
}

absl::StatusOr<std::shared_ptr<const Recipe>> MakeHostImageRecipe(const Model& model,
                                                                  const RecipeOptions& options) {
  LAYERTAP_ASSIGN_OR_RETURN(const Model checked, WithPixelInput(model));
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
