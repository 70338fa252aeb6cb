#include <algorithm>
#include <array>
#include <csetjmp>
#include <cstdio>
#include <cstring>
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
// libjpeg upsamples the colours at the edge of a crop as if the picture ended there.
constexpr int64_t kCropMargin = 16;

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

  absl::Status Open(std::string_view bytes, const DecodeOptions& options) {
    LAYERTAP_RETURN_IF_ERROR(Guarded([&] { ReadHeader(bytes); }));
    if (ran_out_) return DataLoss(kCutOff);
    info_.out_color_space = has_inks() ? JCS_CMYK : JCS_RGB;
    return CheckPictureSize(width(), height(), options);
  }

  // These are before any scaling.
  int64_t width() const { return info_.image_width; }
  int64_t height() const { return info_.image_height; }
  int orientation() const {
    return FindOrientation(Marker("Exif"), Marker("http://ns.adobe.com/xap/1.0/"));
  }
  // Whether libjpeg holds all coefficients at once.
  bool has_many_scans() const { return has_many_scans_; }
  // libjpeg can neither scale nor crop such a picture.
  bool is_lossless() const { return is_lossless_; }

  // Will decode at 1 / `scale` of the size, and at least these columns of that.
  absl::Status Start(int scale, int64_t left, int64_t right) {
    info_.scale_num = 1;
    info_.scale_denom = scale;
    LAYERTAP_RETURN_IF_ERROR(Guarded([&] {
      jpeg_start_decompress(&info_);
      if (!may_skip()) return;
      first_column_ = std::max<int64_t>(left - kCropMargin, 0);
      JDIMENSION count = std::min<int64_t>(right + kCropMargin, info_.output_width) - first_column_;
      jpeg_crop_scanline(&info_, &first_column_, &count);
    }));
    spare_row_.resize(size_t{4} * info_.output_width);
    return absl::OkStatus();
  }

  // Of the rows that it decodes.
  int64_t first_column() const { return first_column_; }
  int64_t stride() const { return int64_t{3} * info_.output_width; }

  // Decodes the rows from `first`, which it has not passed yet, up to `end`.
  absl::Status Read(int64_t first, int64_t end, uint8_t* target) {
    return Guarded([&] {
      PassTo(first);
      while (info_.output_scanline < end) {
        uint8_t* row = target + (info_.output_scanline - first) * stride();
        has_inks() ? ReadInkRow(row) : ReadRows(row, end);
      }
    });
  }

  absl::Status Finish() {
    // Asked to skip the last row too, libjpeg would not look at the rest of the file.
    LAYERTAP_RETURN_IF_ERROR(Guarded([&] {
      PassTo(info_.output_height - 1);
      if (info_.output_scanline < info_.output_height) ReadSpareRow();
    }));
    return ran_out_ && !HasEveryScan() ? DataLoss(kCutOff) : absl::OkStatus();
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
    has_many_scans_ = jpeg_has_multiple_scans(&info_) != 0;
    // Where a sequential scan has 0, a lossless one has its predictor.
    is_lossless_ = info_.progressive_mode == 0 && info_.Ss != 0;
  }

  bool has_inks() const { return info_.num_components == 4; }
  // Files of other kinds spend their time before the first row, and may smooth across blocks.
  bool may_skip() const { return !has_many_scans_ && !is_lossless_ && info_.arith_code == 0; }

  void PassTo(int64_t row) {
    if (may_skip() && info_.output_scanline < row) {
      jpeg_skip_scanlines(&info_, row - info_.output_scanline);
    }
    while (info_.output_scanline < row) ReadSpareRow();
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

  void ReadRows(uint8_t* target, int64_t end) {
    std::array<uint8_t*, 16> rows{};
    const int count = std::min<int>(rows.size(), end - info_.output_scanline);
    for (int i = 0; i < count; ++i) rows[i] = target + i * stride();
    jpeg_read_scanlines(&info_, rows.data(), count);
  }

  void ReadSpareRow() {
    uint8_t* row = spare_row_.data();
    jpeg_read_scanlines(&info_, &row, 1);
  }

  // Adobe's programs store inks inverted, and so does nearly every other.
  void ReadInkRow(uint8_t* target) {
    ReadSpareRow();
    const uint8_t* inks = spare_row_.data();
    for (int64_t x = 0; x < info_.output_width; ++x) {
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
  bool has_many_scans_ = false;
  bool is_lossless_ = false;
  JDIMENSION first_column_ = 0;
  std::vector<uint8_t> spare_row_;
};

absl::Status Named(const absl::Status& status) {
  return status.ok() ? status : WithContext(status, "cannot decode this JPEG");
}

// Holds only the rows that were last asked for.
class JpegRows final : public PictureRows {
 public:
  explicit JpegRows(const DecodeOptions& options) : options_(options) {}

  absl::Status Open(std::string_view bytes) {
    LAYERTAP_RETURN_IF_ERROR(Named(reader_.Open(bytes, options_)));
    columns_ = reader_.width();
    rows_ = reader_.height();
    if (options_.apply_exif) turn_ = Turn::Of(reader_.orientation());
    return absl::OkStatus();
  }

  void Shrink(int64_t least_width, int64_t least_height) override {
    if (reader_.is_lossless()) return;
    const int64_t most = std::min(width() / least_width, height() / least_height);
    while (scale_ < 8 && 2 * int64_t{scale_} <= most) scale_ *= 2;
    columns_ = (columns_ + scale_ - 1) / scale_;
    rows_ = (rows_ + scale_ - 1) / scale_;
  }

  absl::Status Start(int64_t first_column, int64_t columns) override {
    if (reader_.has_many_scans()) Announce(reader_.width() * reader_.height());
    first_column_ = first_column;
    return Named(reader_.Start(scale_, first_column, first_column + columns));
  }

  absl::StatusOr<Band> Read(int64_t first_row, int64_t rows) override {
    const int64_t stride = reader_.stride();
    const int64_t end = first_row + rows;
    if (end > end_) {
      const int64_t kept = std::max<int64_t>(end_ - first_row, 0);
      if (kept > 0)
        std::memmove(held_.data(), &held_[(first_row - first_) * stride], kept * stride);
      if (std::ssize(held_) < rows * stride) {
        Announce(rows * stride / 3);
        held_.resize(rows * stride);
      }
      LAYERTAP_RETURN_IF_ERROR(Named(reader_.Read(first_row + kept, end, &held_[kept * stride])));
      first_ = first_row;
      end_ = end;
    }
    return Band{
        &held_[(first_row - first_) * stride + 3 * (first_column_ - reader_.first_column())],
        stride};
  }

  absl::Status Finish() override { return Named(reader_.Finish()); }

 private:
  void Announce(int64_t pixels) const {
    if (options_.before_allocation) options_.before_allocation(pixels);
  }

  const DecodeOptions& options_;
  JpegReader reader_;
  int scale_ = 1;
  int64_t first_column_ = 0;
  // The rows from `first_` up to `end_`.
  std::vector<uint8_t> held_;
  int64_t first_ = 0;
  int64_t end_ = 0;
};

}  // namespace

absl::StatusOr<StoredImage> DecodeJpeg(std::string_view bytes, const DecodeOptions& options) {
  JpegReader reader;
  LAYERTAP_RETURN_IF_ERROR(reader.Open(bytes, options));
  LAYERTAP_ASSIGN_OR_RETURN(Image image, Image::Allocate(reader.width(), reader.height(), options));
  const int orientation = reader.orientation();
  LAYERTAP_RETURN_IF_ERROR(reader.Start(1, 0, image.width()));
  LAYERTAP_RETURN_IF_ERROR(reader.Read(0, image.height(), image.row(0)));
  LAYERTAP_RETURN_IF_ERROR(reader.Finish());
  return StoredImage{std::move(image), orientation};
}

absl::StatusOr<std::unique_ptr<PictureRows>> OpenJpeg(std::string_view bytes,
                                                      const DecodeOptions& options) {
  auto rows = std::make_unique<JpegRows>(options);
  LAYERTAP_RETURN_IF_ERROR(rows->Open(bytes));
  return rows;
}

}  // namespace layertap
