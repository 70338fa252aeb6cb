#include "layertap/models/hub/download.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "layertap/core/errors.h"
#include "layertap/core/file.h"
#include "layertap/models/hub/checksum.h"
#include "layertap/models/hub/failures.h"
#include "layertap/models/hub/http.h"

namespace layertap::models {
namespace {

using Clock = std::chrono::steady_clock;

constexpr int kMaxRedirects = 10;
constexpr std::chrono::milliseconds kProgressInterval{100};

// Follows redirects. The hub describes a large file in its redirect, so a HEAD stops there.
absl::StatusOr<HttpResponse> Follow(HttpRequest request, const HubOptions& options) {
  request.timeout_seconds = options.timeout_seconds;
  std::string commit;
  for (int hop = 0; hop <= kMaxRedirects; ++hop) {
    const std::string origin = Origin(request.url);
    request.token = !origin.empty() && origin == Origin(options.endpoint) ? options.token : "";
    LAYERTAP_ASSIGN_OR_RETURN(HttpResponse response, Send(request));
    if (commit.empty()) commit = response.Header("x-repo-commit");
    if (response.redirect.empty() ||
        (!request.on_body && !response.Header("x-linked-etag").empty() &&
         !response.Header("x-linked-size").empty())) {
      response.headers["x-repo-commit"] = commit;
      return response;
    }
    if (origin.starts_with("https:") && !response.redirect.starts_with("https:")) {
      return FailedPrecondition("the server redirects from HTTPS to an insecure address");
    }
    request.url = response.redirect;
  }
  return FailedPrecondition("the server redirects more than ", kMaxRedirects, " times");
}

absl::Status TryDescribe(RemoteFile& file, const HubOptions& options) {
  LAYERTAP_ASSIGN_OR_RETURN(const HttpResponse response, Follow({.url = file.url}, options));
  file.commit = response.Header("x-repo-commit");
  if (response.Header("x-error-code") == "EntryNotFound") return absl::OkStatus();
  if (response.status != 200 && response.redirect.empty()) return HttpError(response);
  std::string_view etag = response.Header("x-linked-etag");
  if (etag.empty()) etag = response.Header("etag");
  file.etag = absl::StripSuffix(absl::StripPrefix(absl::StripPrefix(etag, "W/"), "\""), "\"");
  std::string_view size = response.Header("x-linked-size");
  if (size.empty() && response.status == 200) size = response.Header("content-length");
  if (!absl::SimpleAtoi(size, &file.size)) file.size = -1;
  file.exists = true;
  return absl::OkStatus();
}

// The file that a download is written to.
class PartialFile {
 public:
  PartialFile(const RemoteFile& remote, const std::string& path, const HubOptions& options)
      : remote_(remote), path_(path), options_(options) {}

  absl::Status Open() {
    descriptor_ = Descriptor(open(path_.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666));
    if (descriptor_.get() < 0) return FileError("create", path_);
    size_ = lseek(descriptor_.get(), 0, SEEK_END);
    return size_ > remote_.size ? Restart() : absl::OkStatus();
  }

  absl::Status TryToComplete() {
    if (remote_.size < 0) LAYERTAP_RETURN_IF_ERROR(Restart());
    if (size_ != remote_.size) LAYERTAP_RETURN_IF_ERROR(FetchRest());
    if (size_ < remote_.size) {
      return absl::UnavailableError(
          absl::StrCat("the download ended after ", size_, " of ", remote_.size, " bytes"));
    }
    LAYERTAP_RETURN_IF_ERROR(Verify());
    if (fsync(descriptor_.get()) != 0) return FileError("write", path_);
    Report(true);
    return absl::OkStatus();
  }

  int64_t size() const { return size_; }

 private:
  absl::Status Restart() {
    size_ = 0;
    return ftruncate(descriptor_.get(), 0) == 0 ? absl::OkStatus() : FileError("write", path_);
  }
  // Forgets what was downloaded, and asks for another try.
  absl::Status Discard(std::string_view why) {
    LAYERTAP_RETURN_IF_ERROR(Restart());
    return absl::UnavailableError(why);
  }

  absl::Status FetchRest() {
    bool first = true;
    const auto on_body = [&](const HttpResponse& response, std::string_view bytes) {
      if (std::exchange(first, false)) LAYERTAP_RETURN_IF_ERROR(Align(response));
      return Append(bytes);
    };
    LAYERTAP_ASSIGN_OR_RETURN(
        const HttpResponse response,
        Follow({.url = remote_.url, .first_byte = size_, .on_body = on_body}, options_));
    if (response.status == 416) return Discard("the server cannot resume the download");
    return response.status / 100 == 2 ? absl::OkStatus() : HttpError(response);
  }

  // Makes the file end where the response's body starts.
  absl::Status Align(const HttpResponse& response) {
    if (response.status != 206) return Restart();
    if (response.Header("content-range").starts_with(absl::StrCat("bytes ", size_, "-"))) {
      return absl::OkStatus();
    }
    return Discard("the server sent another range than was asked for");
  }

  absl::Status Append(std::string_view bytes) {
    if (remote_.size >= 0 && std::ssize(bytes) > remote_.size - size_) {
      return Discard("the server sent more bytes than it announced");
    }
    // A full disk must not look like a passing failure of the network.
    if (absl::Status status = WriteAll(descriptor_.get(), bytes, path_); !status.ok()) {
      return absl::ResourceExhaustedError(status.message());
    }
    size_ += std::ssize(bytes);
    if (Clock::now() >= next_report_) Report(false);
    return absl::OkStatus();
  }

  absl::Status Verify() {
    LAYERTAP_ASSIGN_OR_RETURN(const bool matches, MatchesEtag(path_, remote_.etag));
    if (matches) return absl::OkStatus();
    return Discard(absl::StrCat("the download does not match its ", ChecksumKind(remote_.etag)));
  }

  void Report(bool finished) {
    next_report_ = Clock::now() + kProgressInterval;
    if (!options_.callbacks.on_download) return;
    options_.callbacks.on_download({.name = remote_.name,
                                    .done_bytes = size_,
                                    .total_bytes = std::max<int64_t>(remote_.size, 0),
                                    .finished = finished});
  }

  const RemoteFile& remote_;
  const std::string& path_;
  const HubOptions& options_;
  Descriptor descriptor_;
  int64_t size_ = 0;
  Clock::time_point next_report_;
};

}  // namespace

absl::StatusOr<RemoteFile> Describe(const std::string& name, const std::string& url,
                                    const HubOptions& options) {
  RemoteFile file{.name = name, .url = url};
  Retries retries(name, options);
  absl::Status status;
  do {
    status = TryDescribe(file, options);
  } while (retries.Again(status));
  LAYERTAP_RETURN_IF_ERROR(status);
  return file;
}

absl::Status Download(const RemoteFile& file, const std::string& path, const HubOptions& options) {
  PartialFile partial(file, path, options);
  LAYERTAP_RETURN_IF_ERROR(partial.Open());
  Retries retries(file.name, options);
  int64_t furthest = partial.size();
  absl::Status status;
  do {
    status = partial.TryToComplete();
    if (partial.size() > furthest) retries.Reset();
    furthest = std::max(furthest, partial.size());
  } while (retries.Again(status));
  return status;
}

}  // namespace layertap::models
