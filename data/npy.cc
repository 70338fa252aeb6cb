#include "layertap/data/npy.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "layertap/core/errors.h"
#include "layertap/core/text.h"

namespace layertap {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr int64_t kMaxHeaderBytes = 1 << 16;

char KindOf(DType dtype) {
  return IsFloat(dtype) ? 'f' : dtype == DType::kU8 ? 'u' : dtype == DType::kBool ? 'b' : 'i';
}

// The text that follows `'KEY':` in the header's dictionary.
std::string_view ValueOf(std::string_view header, std::string_view key) {
  const size_t colon = header.find(':', header.find(key));
  if (colon == std::string_view::npos) return {};
  return absl::StripLeadingAsciiWhitespace(header.substr(colon + 1));
}

absl::StatusOr<Shape> ParseShape(std::string_view text) {
  const size_t end = text.find(')');
  if (!text.starts_with('(') || end == std::string_view::npos) return DataLoss("it has no shape");
  Shape shape;
  for (const auto size : absl::StrSplit(text.substr(1, end - 1), ',', absl::SkipWhitespace())) {
    // Python 2 wrote long numbers as "3L".
    if (!absl::SimpleAtoi(absl::StripSuffix(size, "L"), &shape.emplace_back())) {
      return DataLoss("its shape is damaged");
    }
  }
  LAYERTAP_RETURN_IF_ERROR(CheckShape(shape));
  return shape;
}

absl::StatusOr<NpyArray::Type> ParseHeader(std::string_view header) {
  const std::string_view descr = ValueOf(header, "descr");
  constexpr std::string_view kKnown = "f2 f4 f8 i1 i2 i4 i8 u1 u2 u4 u8 b1 ";
  if (descr.size() < 5 || descr[0] != descr[4] ||
      kKnown.find(absl::StrCat(descr.substr(2, 2), " ")) == std::string_view::npos) {
    return InvalidArgument("its elements are not plain numbers: ",
                           Printable(descr.substr(0, descr.find(','))));
  }
  LAYERTAP_ASSIGN_OR_RETURN(Shape shape, ParseShape(ValueOf(header, "shape")));
  const std::string_view order = ValueOf(header, "fortran_order");
  if (!order.starts_with("True") && !order.starts_with("False")) return DataLoss("it has no order");
  return NpyArray::Type{std::move(shape), descr[2], descr[3] - '0', descr[1] == '>',
                        order[0] == 'T'};
}

template <typename T>
T Load(const char* bytes) {
  T value;
  std::memcpy(&value, bytes, sizeof value);
  return value;
}

void ConvertFloats(int size, const char* source, int64_t count, DType dtype, std::byte* target) {
  if (dtype == DType::kF32) {
    ConvertToFloat(size == 2 ? DType::kF16 : DType::kF64, source, count,
                   reinterpret_cast<float*>(target));
    return;
  }
  for (int64_t i = 0; i < count; ++i, source += size) {
    const double value = size == 2 ? F16ToFloat(Load<uint16_t>(source)) : Load<float>(source);
    std::memcpy(target + 8 * i, &value, 8);
  }
}

absl::Status ConvertIntegers(const NpyArray::Type& type, const char* source, int64_t count,
                             DType dtype, std::byte* target) {
  const int spare_bits = 64 - 8 * type.size;
  const int64_t target_size = ByteSize(dtype);
  for (int64_t i = 0; i < count; ++i) {
    int64_t value = 0;
    std::memcpy(&value, source + i * type.size, type.size);
    if (type.kind == 'i') value = value << spare_bits >> spare_bits;
    const bool fits = dtype == DType::kBool  ? value == 0 || value == 1
                      : dtype == DType::kU8  ? std::in_range<uint8_t>(value)
                      : dtype == DType::kI32 ? std::in_range<int32_t>(value)
                                             : true;
    if (!fits || (type.kind == 'u' && value < 0)) {
      return InvalidArgument("it holds a number that does not fit in ", DTypeName(dtype));
    }
    std::memcpy(target + i * target_size, &value, target_size);
  }
  return absl::OkStatus();
}

}  // namespace

std::string NpyHeader(DType dtype, const Shape& shape) {
  std::string text =
      absl::StrCat("{'descr': '", ByteSize(dtype) == 1 ? "|" : "<", std::string(1, KindOf(dtype)),
                   ByteSize(dtype), "', 'fortran_order': False, 'shape': (",
                   absl::StrJoin(shape, ", "), shape.size() == 1 ? "," : "", "), }");
  // With the 10 bytes before it and its line end, the header fills whole blocks of 64.
  text.append(63 - (10 + text.size()) % 64, ' ').push_back('\n');
  const std::string start = {1, 0, static_cast<char>(text.size()),
                             static_cast<char>(text.size() >> 8)};
  return absl::StrCat(kMagic, start, text);
}

absl::StatusOr<NpyArray> NpyArray::Open(const std::string& path) {
  LAYERTAP_ASSIGN_OR_RETURN(File file, File::Open(path));
  LAYERTAP_ASSIGN_OR_RETURN(const struct stat status, file.Stat());
  std::string head(std::min(status.st_size, kMaxHeaderBytes), '\0');
  LAYERTAP_RETURN_IF_ERROR(file.ReadAt(0, head));
  if (head.size() < 12 || !head.starts_with(kMagic) || head[6] < 1 || head[6] > 3) {
    return InvalidArgument(Quote(path), " is not an .npy file: write it with numpy.save");
  }
  const int64_t start = head[6] == 1 ? 10 : 12;
  const int64_t offset =
      start + (head[6] == 1 ? Load<uint16_t>(&head[8]) : Load<uint32_t>(&head[8]));
  if (offset > std::ssize(head)) return DataLoss(Quote(path), " has a cut-off or overlong header");
  absl::StatusOr<Type> type = ParseHeader(std::string_view(head).substr(start, offset - start));
  if (!type.ok()) return WithContext(type.status(), "cannot read ", Quote(path));
  const int64_t needed = offset + ElementCount(type->shape) * type->size;
  if (needed > status.st_size) {
    return DataLoss(Quote(path), " is cut off: its shape ", ToString(type->shape), " needs ",
                    needed, " bytes, and it has ", status.st_size);
  }
  NpyArray array(std::move(file), *std::move(type), offset);
  if (array.type_.fortran_order) {
    LAYERTAP_ASSIGN_OR_RETURN(array.mapping_, MappedFile::Open(path));
  }
  return array;
}

std::string NpyArray::type_name() const {
  if (type_.kind == 'b') return "bool";
  return absl::StrCat(type_.kind == 'f'   ? "float"
                      : type_.kind == 'u' ? "uint"
                                          : "int",
                      8 * type_.size);
}

bool NpyArray::ConvertsTo(DType dtype) const {
  if (type_.kind != 'f') return !IsFloat(dtype);
  return dtype == DType::kF32 || dtype == DType::kF64 || (dtype == DType::kF16 && type_.size == 2);
}

absl::Status NpyArray::ReadStoredRow(int64_t row, std::span<char> target) const {
  if (mapping_ == nullptr) return file_.ReadAt(offset_ + row * target.size(), target);
  LAYERTAP_RETURN_IF_ERROR(mapping_->Check(mapping_->bytes()));
  const Shape& shape = type_.shape;
  std::array<int64_t, kMaxRank> strides = {type_.size};
  for (size_t axis = 1; axis < shape.size(); ++axis)
    strides[axis] = strides[axis - 1] * shape[axis - 1];
  std::array<int64_t, kMaxRank> index{};
  int64_t offset = offset_ + row * type_.size;
  for (size_t done = 0; done < target.size(); done += type_.size) {
    std::memcpy(&target[done], &mapping_->bytes()[offset], type_.size);
    for (size_t axis = shape.size() - 1; axis > 0; --axis) {
      offset += strides[axis];
      if (++index[axis] < shape[axis]) break;
      offset -= strides[axis] * std::exchange(index[axis], 0);
    }
  }
  return absl::OkStatus();
}

absl::Status NpyArray::ReadRow(int64_t row, DType dtype, std::byte* target) const {
  if (shape().empty() || row < 0 || row >= shape()[0] || !ConvertsTo(dtype)) {
    return InvalidArgument(Quote(file_.path()), " has no row ", row, " of ", DTypeName(dtype));
  }
  const int64_t count = ElementCount(shape()) / shape()[0];
  const bool same_type = type_.kind == KindOf(dtype) && type_.size == ByteSize(dtype);
  std::vector<char> buffer(same_type ? 0 : count * type_.size);
  const std::span<char> stored(same_type ? reinterpret_cast<char*>(target) : buffer.data(),
                               count * type_.size);
  LAYERTAP_RETURN_IF_ERROR(ReadStoredRow(row, stored));
  for (int64_t i = 0; i < count && type_.big_endian; ++i) {
    std::ranges::reverse(stored.subspan(i * type_.size, type_.size));
  }
  if (same_type) return absl::OkStatus();
  if (type_.kind != 'f') {
    return WithContext(ConvertIntegers(type_, stored.data(), count, dtype, target), "row ", row,
                       " of ", Quote(file_.path()));
  }
  ConvertFloats(type_.size, stored.data(), count, dtype, target);
  return absl::OkStatus();
}

}  // namespace layertap
