#include "layertap/models/hub/failures.h"

#include <algorithm>
#include <cstdint>
#include <string_view>

#include "absl/strings/ascii.h"
#include "absl/strings/cord.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "layertap/core/errors.h"
#include "layertap/core/text.h"

namespace layertap::models {
namespace {

// The hub counts requests in windows of this length.
constexpr std::chrono::seconds kLongestWait = std::chrono::minutes(5);
constexpr std::string_view kAskedSeconds = "layertap/asked-seconds";

// The number after `key` in a list of parameters such as `"api";r=0;t=55`, or 0.
int64_t Parameter(std::string_view parameters, std::string_view key) {
  for (std::string_view parameter : absl::StrSplit(parameters, ';')) {
    const std::pair<std::string_view, std::string_view> sides = absl::StrSplit(parameter, '=');
    uint32_t number = 0;
    if (absl::StripAsciiWhitespace(sides.first) == key && absl::SimpleAtoi(sides.second, &number)) {
      return number;
    }
  }
  return 0;
}

// RateLimit lists quotas, each with the requests that remain (r) and the seconds until it is
// renewed (t). The hub sends it with every answer, so it only explains a 429.
int64_t AskedSeconds(const HttpResponse& response) {
  int64_t seconds = response.retry_after_seconds;
  if (response.status != 429) return seconds;
  for (const std::string_view quota : absl::StrSplit(response.Header("ratelimit"), ',')) {
    if (Parameter(quota, "r") == 0) seconds = std::max(seconds, Parameter(quota, "t"));
  }
  return seconds;
}

absl::Status Meaning(const HttpResponse& response) {
  const int code = response.status;
  const std::string_view cause = response.Header("x-error-code");
  if (cause == "RevisionNotFound") return InvalidArgument("the model has no such revision");
  if (cause == "GatedRepo") {
    return absl::PermissionDeniedError(
        "the model is gated: accept its terms on its hub page, and set HF_TOKEN");
  }
  if (code == 401 || code == 403 || cause == "RepoNotFound") {
    return absl::PermissionDeniedError(absl::StrCat(
        "the hub has no such model, or it is private and needs a valid HF_TOKEN (HTTP ", code,
        ")"));
  }
  if (code == 404) return NotFound("the hub has no such model or file (HTTP 404)");
  if (code == 429) return absl::UnavailableError("the hub has had too many requests (HTTP 429)");
  const bool passing = code == 408 || code >= 500;
  return absl::Status(passing ? absl::StatusCode::kUnavailable : absl::StatusCode::kUnknown,
                      absl::StrCat("the server answered HTTP ", code));
}

}  // namespace

absl::Status HttpError(const HttpResponse& response) {
  absl::Status error = Meaning(response);
  if (const std::string_view text = response.Header("x-error-message"); !text.empty()) {
    error = {error.code(), absl::StrCat(error.message(), "; it says ", Quote(text))};
  }
  if (const int64_t seconds = AskedSeconds(response); seconds > 0) {
    error.SetPayload(kAskedSeconds, absl::Cord(absl::StrCat(seconds)));
  }
  return error;
}

bool Retries::Again(absl::Status& status) {
  if (!absl::IsUnavailable(status)) return false;
  std::chrono::milliseconds wait{};
  std::string plan = "trying again";
  const std::string asked(status.GetPayload(kAskedSeconds).value_or(absl::Cord()));
  if (int64_t seconds = 0; absl::SimpleAtoi(asked, &seconds)) {
    if (seconds > (kLongestWait - waited_).count()) {
      status = absl::UnavailableError(absl::StrCat(
          status.message(), "; it asks to wait ", seconds, " s", waited_.count() > 0 ? " more" : "",
          ", and a download waits five minutes at most: try again later",
          options_.token.empty() ? ", or set HF_TOKEN for a higher limit" : ""));
      return false;
    }
    // One more, since the server rounds down.
    const std::chrono::seconds rounded(seconds + 1);
    waited_ += rounded;
    wait = rounded;
    plan = absl::StrCat("waiting ", seconds, " s, as it asks");
  } else {
    if (++failures_ >= options_.attempts) return false;
    wait = options_.first_wait * (1 << std::min(failures_ - 1, 8));
  }
  options_.Tell(absl::StrCat(name_, ": ", status.message(), "; ", plan));
  options_.sleep(wait);
  return true;
}

void Retries::Reset() {
  failures_ = 0;
  waited_ = {};
}

}  // namespace layertap::models
