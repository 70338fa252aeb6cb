// HEIC through the system's libheif, which is loaded on demand. It is never bundled, because its
// HEVC decoder is under patents. The few names of its stable C interface are declared here, so that
// the build does not need it either.
#include <dlfcn.h>

#include <cstring>
#include <memory>
#include <type_traits>

#include "layertap/core/errors.h"
#include "layertap/data/image/codecs/codecs.h"

namespace layertap {
namespace {

struct Error {
  int code;
  int subcode;
  const char* message;
};

constexpr int kErrorOfMemory = 6;
constexpr int kErrorOfPlugin = 11;
constexpr int kSuberrorEndOfData = 100;
constexpr int kSuberrorUnsupportedCodec = 3000;
constexpr int kColourSpaceRgb = 1;
constexpr int kChromaRgb = 10;
constexpr int kChromaRgba = 11;
constexpr int kChannelInterleaved = 10;

constexpr std::string_view kWhatToInstall =
    "install libheif with its HEVC decoder (on Debian and Ubuntu, libheif1 and, where it is a "
    "package of its own, libheif-plugin-libde265), or convert the file to JPEG";

struct Library {
  void* (*new_context)();
  void (*free_context)(void* context);
  Error (*read)(void* context, const void* data, size_t size, const void* options);
  Error (*primary_handle)(void* context, void** handle);
  void (*release_handle)(void* handle);
  int (*handle_width)(const void* handle);
  int (*handle_height)(const void* handle);
  int (*has_alpha)(const void* handle);
  Error (*decode)(const void* handle, void** picture, int space, int chroma, const void* options);
  void (*release_picture)(void* picture);
  int (*width)(const void* picture, int channel);
  int (*height)(const void* picture, int channel);
  int (*bits)(const void* picture, int channel);
  const uint8_t* (*plane)(const void* picture, int channel, int* stride);
  // These are null in versions before 1.13 or so.
  Error (*init)(void* parameters);
  void (*set_threads)(void* context, int threads);
};

// The library is never unloaded.
absl::StatusOr<Library> LoadLibrary() {
  void* file = dlopen("libheif.so.1", RTLD_NOW | RTLD_LOCAL);
  if (file == nullptr) return absl::UnavailableError(absl::StrCat(dlerror(), "; ", kWhatToInstall));
  const auto find = [&](const char* name, auto& function) {
    function = reinterpret_cast<std::remove_reference_t<decltype(function)>>(dlsym(file, name));
    return function != nullptr;
  };
  Library heif{};
  if (!find("heif_context_alloc", heif.new_context) ||
      !find("heif_context_free", heif.free_context) ||
      !find("heif_context_read_from_memory_without_copy", heif.read) ||
      !find("heif_context_get_primary_image_handle", heif.primary_handle) ||
      !find("heif_image_handle_release", heif.release_handle) ||
      !find("heif_image_handle_get_width", heif.handle_width) ||
      !find("heif_image_handle_get_height", heif.handle_height) ||
      !find("heif_image_handle_has_alpha_channel", heif.has_alpha) ||
      !find("heif_decode_image", heif.decode) ||
      !find("heif_image_release", heif.release_picture) ||
      !find("heif_image_get_width", heif.width) || !find("heif_image_get_height", heif.height) ||
      !find("heif_image_get_bits_per_pixel_range", heif.bits) ||
      !find("heif_image_get_plane_readonly", heif.plane)) {
    return absl::UnavailableError(
        absl::StrCat("the system's libheif is too old; ", kWhatToInstall));
  }
  find("heif_context_set_max_decoding_threads", heif.set_threads);
  // This loads the plugins. One that fails matters only if a file needs it, and is reported then.
  if (find("heif_init", heif.init)) heif.init(nullptr);
  return heif;
}

absl::Status ToStatus(const Error& error) {
  if (error.code == 0) return absl::OkStatus();
  const char* message = error.message != nullptr ? error.message : "it is damaged";
  if (error.code == kErrorOfPlugin || error.subcode == kSuberrorUnsupportedCodec) {
    return absl::UnavailableError(absl::StrCat(message, "; ", kWhatToInstall));
  }
  if (error.code == kErrorOfMemory && error.subcode == 0)
    return absl::ResourceExhaustedError(message);
  return DataLoss(error.subcode == kSuberrorEndOfData ? kCutOff : message);
}

using Owned = std::unique_ptr<void, void (*)(void*)>;

absl::StatusOr<StoredImage> DecodeHandle(const Library& heif, const void* handle,
                                         const DecodeOptions& options) {
  LAYERTAP_ASSIGN_OR_RETURN(
      Image image, Image::Allocate(heif.handle_width(handle), heif.handle_height(handle), options));
  const bool has_alpha = heif.has_alpha(handle) != 0;
  void* picture = nullptr;
  // libheif turns the picture upright itself, and in this format the EXIF block does not count.
  const Error error =
      heif.decode(handle, &picture, kColourSpaceRgb, has_alpha ? kChromaRgba : kChromaRgb, nullptr);
  const Owned owner(picture, heif.release_picture);
  LAYERTAP_RETURN_IF_ERROR(ToStatus(error));
  int stride = 0;
  const uint8_t* pixels = heif.plane(picture, kChannelInterleaved, &stride);
  if (pixels == nullptr || heif.bits(picture, kChannelInterleaved) != 8) {
    return Unimplemented("the system's libheif does not convert it to 8 bits");
  }
  if (heif.width(picture, kChannelInterleaved) != image.width() ||
      heif.height(picture, kChannelInterleaved) != image.height()) {
    return DataLoss("its frame is not of the size that its header gives");
  }
  StoredImage stored = {std::move(image)};
  if (has_alpha) {
    LAYERTAP_RETURN_IF_ERROR(stored.FillFromRgba(pixels, stride));
    return stored;
  }
  for (int64_t y = 0; y < stored.image.height(); ++y) {
    std::memcpy(stored.image.row(y), pixels + y * stride, stored.image.stride());
  }
  return stored;
}

}  // namespace

absl::StatusOr<StoredImage> DecodeHeif(std::string_view bytes, const DecodeOptions& options) {
  static const auto& library = *new absl::StatusOr<Library>(LoadLibrary());
  LAYERTAP_RETURN_IF_ERROR(library.status());
  const Library& heif = *library;
  const Owned context(heif.new_context(), heif.free_context);
  if (context == nullptr) return absl::ResourceExhaustedError("out of memory");
  // The caller already decodes one picture on each core.
  if (heif.set_threads != nullptr) heif.set_threads(context.get(), 0);
  LAYERTAP_RETURN_IF_ERROR(ToStatus(heif.read(context.get(), bytes.data(), bytes.size(), nullptr)));
  void* handle = nullptr;
  const Error error = heif.primary_handle(context.get(), &handle);
  const Owned owner(handle, heif.release_handle);
  LAYERTAP_RETURN_IF_ERROR(ToStatus(error));
  return DecodeHandle(heif, handle, options);
}

}  // namespace layertap
