#include "layertap/graph/model_file.h"

#include <array>
#include <atomic>
#include <bit>
#include <cstring>

#include "layertap/core/errors.h"
#include "layertap/core/file.h"
#include "layertap/core/hash.h"
#include "layertap/core/memory.h"
#include "layertap/core/own_file.h"
#include "layertap/core/text.h"
#include "layertap/graph/marks.h"
#include "layertap/graph/serialize.h"

namespace layertap {
namespace {

static_assert(std::endian::native == std::endian::little, "the format is little-endian");

constexpr std::array<char, 8> kMagic = {'\x89', 'L', 'T', 'A', 'P', '\r', '\n', '\x1a'};
constexpr uint64_t kAlignment = 64;
constexpr uint64_t kMaxIndexBytes = uint64_t{256} << 20;

struct Header {
  std::array<char, 8> magic = kMagic;
  uint64_t version = kFormatVersion;
  uint64_t file_bytes = 0;
  uint64_t index_bytes = 0;
  uint64_t index_checksum = 0;
  // Of the fields above.
  uint64_t checksum = 0;

  std::span<const std::byte> bytes() const { return std::as_bytes(std::span(this, 1)); }
  uint64_t OwnChecksum() const { return Hash64(bytes().first(offsetof(Header, checksum))); }
};

uint64_t Aligned(uint64_t offset) { return (offset + kAlignment - 1) / kAlignment * kAlignment; }

// One tensor of a mapped file, which is checked against its checksum before its first use.
class CheckedRange final : public Storage {
 public:
  CheckedRange(std::shared_ptr<const MappedFile> file, std::span<const std::byte> bytes,
               uint64_t checksum, std::string name)
      : file_(std::move(file)), bytes_(bytes), checksum_(checksum), name_(std::move(name)) {}

  absl::Status Check(std::span<const std::byte> bytes) const override {
    LAYERTAP_RETURN_IF_ERROR(file_->Check(bytes));
    if (!intact_) intact_ = Hash64(bytes_) == checksum_;
    if (intact_) return absl::OkStatus();
    return DataLoss(Quote(file_->path()), " is damaged: the checksum of ", Quote(name_),
                    " does not match");
  }
  void Evict(std::span<const std::byte> bytes) const override { file_->Evict(bytes); }
  bool is_mapped() const override { return true; }

 private:
  std::shared_ptr<const MappedFile> file_;
  std::span<const std::byte> bytes_;
  uint64_t checksum_;
  std::string name_;
  mutable std::atomic<bool> intact_ = false;
};

struct Layout {
  std::string index;
  std::vector<Tensor> tensors;
  uint64_t data_bytes = 0;
};

absl::StatusOr<Layout> LayOut(const Model& model) {
  Layout layout;
  const auto place = [&](const Tensor& tensor) -> absl::StatusOr<TensorPlace> {
    LAYERTAP_RETURN_IF_ERROR(tensor.Check());
    const TensorPlace where = {layout.data_bytes, Hash64(tensor.bytes())};
    tensor.Evict();
    layout.tensors.push_back(tensor);
    layout.data_bytes += Aligned(tensor.bytes().size());
    return where;
  };
  LAYERTAP_ASSIGN_OR_RETURN(layout.index, SerializeGraph(model.graph(), place));
  return layout;
}

absl::Status AppendPadded(AtomicFile& file, std::span<const std::byte> bytes, uint64_t offset = 0) {
  LAYERTAP_RETURN_IF_ERROR(file.Append(bytes));
  const uint64_t end = offset + bytes.size();
  return file.Append(std::string(Aligned(end) - end, '\0'));
}

absl::StatusOr<Header> ReadHeader(const MappedFile& file) {
  const std::span<const std::byte> bytes = file.bytes();
  const std::string name = Quote(file.path());
  if (bytes.size() < kMagic.size() || std::memcmp(bytes.data(), &kMagic, kMagic.size()) != 0) {
    return InvalidArgument(name, " is not an .ltap file");
  }
  Header header;
  if (bytes.size() < sizeof(header)) return DataLoss(name, " is cut off inside its header");
  std::memcpy(&header, bytes.data(), sizeof(header));
  if (header.checksum != header.OwnChecksum() || header.version == 0) {
    return DataLoss(name, " is damaged: the checksum of its header does not match");
  }
  if (header.version > kFormatVersion) {
    return Unimplemented(name, " has format version ", header.version,
                         ", and this Layertap reads up to ", kFormatVersion, ": upgrade Layertap");
  }
  if (bytes.size() != header.file_bytes) {
    return DataLoss(name, bytes.size() < header.file_bytes ? " is cut off" : " is damaged",
                    ": it has ", bytes.size(), " bytes instead of ", header.file_bytes);
  }
  if (header.index_bytes > kMaxIndexBytes ||
      Aligned(sizeof(header) + header.index_bytes) > bytes.size() ||
      Hash64(bytes.subspan(sizeof(header), header.index_bytes)) != header.index_checksum) {
    return DataLoss(name, " is damaged: the checksum of its graph does not match");
  }
  return header;
}

}  // namespace

absl::Status SaveModel(const Model& model, const std::string& path) try {
  LAYERTAP_ASSIGN_OR_RETURN(const Layout layout, LayOut(model));
  if (layout.index.size() > kMaxIndexBytes) {
    return InvalidArgument("the graph and metadata are over the limit of ",
                           FormatBytes(kMaxIndexBytes));
  }
  Header header{.file_bytes = Aligned(sizeof(Header) + layout.index.size()) + layout.data_bytes,
                .index_bytes = layout.index.size(),
                .index_checksum = Hash64(layout.index)};
  header.checksum = header.OwnChecksum();

  LAYERTAP_ASSIGN_OR_RETURN(AtomicFile file, AtomicFile::Create(path));
  LAYERTAP_RETURN_IF_ERROR(file.Append(header.bytes()));
  LAYERTAP_RETURN_IF_ERROR(
      AppendPadded(file, std::as_bytes(std::span(layout.index)), sizeof(Header)));
  for (const Tensor& tensor : layout.tensors) {
    LAYERTAP_RETURN_IF_ERROR(AppendPadded(file, tensor.bytes()));
    tensor.Evict();
  }
  LAYERTAP_RETURN_IF_ERROR(CheckReplaceable(path, kModelFileMark));
  return file.Commit();
} catch (const std::bad_alloc&) {
  return OutOfMemory();
}

absl::StatusOr<Model> LoadModelFile(const std::string& path) try {
  LAYERTAP_ASSIGN_OR_RETURN(const std::shared_ptr<const MappedFile> file, MappedFile::Open(path));
  LAYERTAP_ASSIGN_OR_RETURN(const Header header, ReadHeader(*file));
  const auto data = file->bytes().subspan(Aligned(sizeof(Header) + header.index_bytes));
  const auto find = [&](const std::string& name, DType dtype, const Shape& shape,
                        TensorPlace place) -> absl::StatusOr<Tensor> {
    const uint64_t size = ElementCount(shape) * ByteSize(dtype);
    if (place.offset > data.size() || size > data.size() - place.offset) {
      return DataLoss("its tensor lies outside the file");
    }
    // It would be copied, so a small file could ask for any amount of memory.
    if (place.offset % kAlignment != 0) return DataLoss("its tensor is not aligned");
    const auto bytes = data.subspan(place.offset, size);
    return Tensor::View(dtype, shape, bytes,
                        std::make_shared<CheckedRange>(file, bytes, place.checksum, name));
  };
  absl::StatusOr<Model> model =
      ParseModel(file->bytes().subspan(sizeof(Header), header.index_bytes), find);
  if (!model.ok()) return WithContext(model.status(), "cannot load ", Quote(path));
  return model;
} catch (const std::bad_alloc&) {
  return OutOfMemory();
}

absl::StatusOr<std::string> Fingerprint(const Model& model) try {
  LAYERTAP_ASSIGN_OR_RETURN(const Model unmarked, Model::FromGraph(WithoutMarks(model.graph())));
  LAYERTAP_ASSIGN_OR_RETURN(const Layout layout, LayOut(unmarked));
  return HexDigest(layout.index);
} catch (const std::bad_alloc&) {
  return OutOfMemory();
}

}  // namespace layertap
