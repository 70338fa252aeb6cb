#include "layertap/models/onnx/external_data.h"

#include <cstdlib>

#include "absl/strings/numbers.h"
#include "layertap/core/errors.h"
#include "layertap/core/text.h"

namespace layertap::onnx {
namespace {

// With its final slash, or "" for a bare name.
std::string FolderOf(const std::string& path) { return path.substr(0, path.rfind('/') + 1); }

absl::StatusOr<std::string> RealPath(const std::string& path) {
  const std::unique_ptr<char, decltype(&std::free)> real(realpath(path.c_str(), nullptr),
                                                         &std::free);
  if (real == nullptr) return FileError("open", path);
  return real.get();
}

absl::Status Outside(const std::string& location) {
  return InvalidArgument("its external data ", Quote(location),
                         " is outside the model's folder, which is not allowed");
}

absl::StatusOr<int64_t> ReadCount(const std::map<std::string, std::string>& entries,
                                  const std::string& key, int64_t count) {
  const auto found = entries.find(key);
  if (found != entries.end() && (!absl::SimpleAtoi(found->second, &count) || count < 0)) {
    return DataLoss("its external data has the ", key, " ", Quote(found->second));
  }
  return count;
}

}  // namespace

absl::StatusOr<std::shared_ptr<const MappedFile>> ExternalData::Open(
    const std::string& location) const {
  if (location.starts_with('/') || location.find('\0') != std::string::npos ||
      ("/" + location + "/").find("/../") != std::string::npos) {
    return Outside(location);
  }
  if (fetch_) LAYERTAP_RETURN_IF_ERROR(fetch_(location));
  LAYERTAP_ASSIGN_OR_RETURN(const std::string data, RealPath(FolderOf(model_path_) + location));
  LAYERTAP_ASSIGN_OR_RETURN(std::string folder, RealPath(FolderOf(model_path_) + "."));
  LAYERTAP_ASSIGN_OR_RETURN(const std::string model, RealPath(model_path_));
  if (!folder.ends_with('/')) folder += '/';
  // In the Hugging Face cache, the model and its data are both links into one other folder.
  if (!data.starts_with(folder) && FolderOf(data) != FolderOf(model)) return Outside(location);
  return MappedFile::Open(data);
}

absl::StatusOr<Tensor> ExternalData::Map(const std::map<std::string, std::string>& entries,
                                         DType dtype, Shape shape) {
  const auto location = entries.find("location");
  if (location == entries.end()) return DataLoss("its external data has no location");
  std::shared_ptr<const MappedFile>& file = files_[location->second];
  if (file == nullptr) {
    LAYERTAP_ASSIGN_OR_RETURN(file, Open(location->second));
    unclaimed_bytes_ += std::ssize(file->bytes());
  }
  const int64_t bytes = ElementCount(shape) * ByteSize(dtype);
  LAYERTAP_ASSIGN_OR_RETURN(const int64_t offset, ReadCount(entries, "offset", 0));
  LAYERTAP_ASSIGN_OR_RETURN(const int64_t length, ReadCount(entries, "length", bytes));
  if (length != bytes || offset > std::ssize(file->bytes()) - bytes) {
    return DataLoss("it needs ", bytes, " bytes, but has ", length, " at offset ", offset, " of ",
                    Quote(location->second), ", whose size is ", file->bytes().size());
  }
  const std::string key = absl::StrCat(offset, DTypeName(dtype), ToString(shape), file->path());
  if (const auto tied = tensors_.find(key); tied != tensors_.end()) return tied->second;
  unclaimed_bytes_ -= bytes;
  if (unclaimed_bytes_ < 0) return DataLoss("its external data overlaps that of others");
  LAYERTAP_ASSIGN_OR_RETURN(
      Tensor tensor,
      Tensor::View(dtype, std::move(shape), file->bytes().subspan(offset, bytes), file));
  return tensors_[key] = std::move(tensor);
}

}  // namespace layertap::onnx
