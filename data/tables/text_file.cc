#include "layertap/data/tables/text_file.h"

#include <algorithm>
#include <span>

#include "layertap/core/errors.h"
#include "layertap/core/text.h"

namespace layertap {
namespace {

bool IsLineEnd(char c) { return c == '\n' || c == '\r'; }

}  // namespace

absl::StatusOr<TextFile> TextFile::Open(const std::string& path) {
  LAYERTAP_ASSIGN_OR_RETURN(File file, File::Open(path));
  LAYERTAP_ASSIGN_OR_RETURN(const struct stat status, file.Stat());
  TextFile text(std::move(file), status.st_size);
  LAYERTAP_RETURN_IF_ERROR(text.Fill());
  if (text.buffer_.starts_with("\xff\xfe") || text.buffer_.starts_with("\xfe\xff")) {
    return InvalidArgument("it is UTF-16: save it as UTF-8");
  }
  return text;
}

absl::Status TextFile::Fill() {
  constexpr int64_t kBlockBytes = 1 << 18;
  buffer_.erase(0, std::exchange(taken_, 0));
  const int64_t count = std::min(kBlockBytes, size_ - offset_);
  buffer_.resize(buffer_.size() + count);
  LAYERTAP_RETURN_IF_ERROR(file_.ReadAt(offset_, std::span(buffer_).last(count)));
  if (offset_ == 0 && buffer_.starts_with("\xef\xbb\xbf")) taken_ = 3;
  offset_ += count;
  if (offset_ == size_ && !buffer_.empty() && !IsLineEnd(buffer_.back())) buffer_ += '\n';
  return absl::OkStatus();
}

absl::StatusOr<std::string_view> TextFile::Peek(size_t beyond) {
  for (size_t end = beyond;;) {
    const std::string_view rest = std::string_view(buffer_).substr(taken_);
    while (end < rest.size() && !IsLineEnd(rest[end])) ++end;
    if (end - beyond > kMaxLineBytes) {
      return InvalidArgument("line ", line_, " is longer than the limit of 64 MiB");
    }
    // One more byte tells CR from CR LF.
    if (end + 1 < rest.size()) return rest.substr(0, end + (rest.substr(end, 2) == "\r\n" ? 2 : 1));
    if (offset_ == size_) return rest;
    LAYERTAP_RETURN_IF_ERROR(Fill());
  }
}

absl::Status TextFile::Take(size_t bytes) {
  const std::string_view text = std::string_view(buffer_).substr(taken_, bytes);
  const int64_t first = line_;
  for (size_t i = 0; i < text.size(); ++i)
    line_ += IsLineEnd(text[i]) && text.substr(i, 2) != "\r\n";
  taken_ += bytes;
  if (IsUtf8(text)) return absl::OkStatus();
  return InvalidArgument("line ", first, " is not UTF-8: save the table as UTF-8");
}

void TextFile::Rewind() {
  offset_ = 0;
  buffer_.clear();
  taken_ = 0;
  line_ = 1;
}

}  // namespace layertap
