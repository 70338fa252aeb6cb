#include <algorithm>
#include <array>
#include <csetjmp>
#include <cstdio>
#include <vector>

// jpeglib.h needs <cstdio> first, and jerror.h needs jpeglib.h.
#include <jpeglib.h>
//
#include <jerror.h>

#include "layertap/core/errors.h"
#include "layertap/data/image/codecs/codecs.h"

namespace layertap {
namespace {

// Each scan passes over the whole picture, so a small file with very many could take hours.
constexpr int kMaxScans = 500;

// libjpeg reports errors by a long jump, so Guarded's steps hold nothing that needs a destructor.
class JpegReader {
 public:
  JpegReader() {
    info_.err = jpeg_std_error(&errors_);
    info_.client_data = this;
    errors_.error_exit = OnError;
    errors_.emit_message = OnMessage;
    progress_.progress_monitor = OnProgress;
  }
  JpegReader(const JpegReader&) = delete;
  JpegReader& operator=(const JpegReader&) = delete;
  ~JpegReader() { jpeg_destroy_decompress(&info_); }

  absl::StatusOr<StoredImage> Read(std::string_view bytes, const DecodeOptions& options) {
    LAYERTAP_RETURN_IF_ERROR(Guarded([&] { ReadHeader(bytes); }));
    if (ran_out_) return DataLoss(kCutOff);
    LAYERTAP_ASSIGN_OR_RETURN(Image image,
                              Image::Allocate(info_.image_width, info_.image_height, options));
    const int orientation = FindOrientation(Marker("Exif"), Marker("http://ns.adobe.com/xap/1.0/"));
    const bool inks = info_.num_components == 4;
    info_.out_color_space = inks ? JCS_CMYK : JCS_RGB;
    std::vector<uint8_t> ink_row(inks ? 4 * image.width() : 0);
    LAYERTAP_RETURN_IF_ERROR(Guarded([&] {
      jpeg_start_decompress(&info_);
      while (info_.output_scanline < info_.output_height) {
        inks ? ReadInkRow(ink_row.data(), image) : ReadRows(image);
      }
    }));
    if (ran_out_ && !HasEveryScan()) return DataLoss(kCutOff);
    return StoredImage{std::move(image), orientation};
  }

 private:
  template <typename Step>
  absl::Status Guarded(const Step& step) {
    if (setjmp(jump_) != 0) return DataLoss(reason_ != nullptr ? reason_ : message_.data());
    step();
    return absl::OkStatus();
  }

  void ReadHeader(std::string_view bytes) {
    jpeg_create_decompress(&info_);
    info_.progress = &progress_;
    jpeg_mem_src(&info_, reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size());
    jpeg_save_markers(&info_, JPEG_APP0 + 1, 0xffff);
    jpeg_read_header(&info_, TRUE);
  }

  // For a file without an end marker. OnMessage has caught any Huffman scan that stops short, but
  // an arithmetic one may rightly do so, and whole scans may be missing.
  bool HasEveryScan() const {
    if (info_.arith_code != 0) return false;
    for (int c = 0; c < info_.num_components; ++c) {
      // A component gets its table with its first scan.
      if (info_.comp_info[c].quant_table == nullptr) return false;
      if (info_.progressive_mode != 0 && std::ranges::count(info_.coef_bits[c], 0) != DCTSIZE2) {
        return false;
      }
    }
    return true;
  }

  std::string_view Marker(std::string_view prefix) const {
    for (auto* marker = info_.marker_list; marker != nullptr; marker = marker->next) {
      const std::string_view data(reinterpret_cast<const char*>(marker->data), marker->data_length);
      if (data.starts_with(prefix)) return data;
    }
    return {};
  }

  void ReadRows(Image& image) {
    std::array<uint8_t*, 16> rows{};
    const int count = std::min<int>(rows.size(), info_.output_height - info_.output_scanline);
    for (int i = 0; i < count; ++i) rows[i] = image.row(info_.output_scanline + i);
    jpeg_read_scanlines(&info_, rows.data(), count);
  }

  // Adobe's programs store inks inverted, and so does nearly every other.
  void ReadInkRow(uint8_t* inks, Image& image) {
    uint8_t* target = image.row(info_.output_scanline);
    jpeg_read_scanlines(&info_, &inks, 1);
    for (int64_t x = 0; x < image.width(); ++x) {
      for (int c = 0; c < 3; ++c) {
        target[3 * x + c] = InkToLight(255 - inks[4 * x + c], 255 - inks[4 * x + 3]);
      }
    }
  }

  static JpegReader& Of(j_common_ptr info) { return *static_cast<JpegReader*>(info->client_data); }

  [[noreturn]] static void OnError(j_common_ptr info) {
    JpegReader& reader = Of(info);
    if (reader.ran_out_) reader.reason_ = kCutOff;
    info->err->format_message(info, reader.message_.data());
    std::longjmp(reader.jump_, 1);
  }

  // After these warnings libjpeg would invent pixels. Others, such as stray bytes, do no harm.
  static void OnMessage(j_common_ptr info, int level) {
    const int code = info->err->msg_code;
    if (code == JWRN_JPEG_EOF) Of(info).ran_out_ = true;
    if (level < 0 &&
        (code == JWRN_HIT_MARKER || code == JWRN_HUFF_BAD_CODE || code == JWRN_MUST_RESYNC)) {
      OnError(info);
    }
  }

  static void OnProgress(j_common_ptr info) {
    JpegReader& reader = Of(info);
    if (reader.info_.input_scan_number <= kMaxScans) return;
    reader.reason_ = "it has more than 500 scans";
    std::longjmp(reader.jump_, 1);
  }

  jpeg_decompress_struct info_{};
  jpeg_error_mgr errors_{};
  jpeg_progress_mgr progress_{};
  std::jmp_buf jump_{};
  std::array<char, JMSG_LENGTH_MAX> message_{};
  const char* reason_ = nullptr;
  // Whether libjpeg has read past the end of the file, where it finds an end marker of its own.
  bool ran_out_ = false;
};

}  // namespace

absl::StatusOr<StoredImage> DecodeJpeg(std::string_view bytes, const DecodeOptions& options) {
  return JpegReader().Read(bytes, options);
}

}  // namespace layertap
