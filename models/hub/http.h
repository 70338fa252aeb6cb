// One HTTP request, with libcurl.
#ifndef LAYERTAP_MODELS_HUB_HTTP_H_
#define LAYERTAP_MODELS_HUB_HTTP_H_

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace layertap::models {

struct HttpResponse {
  // The value of a header, by its name in lower case, or "".
  std::string_view Header(std::string_view name) const;

  int status = 0;
  std::map<std::string, std::string, std::less<>> headers;
  std::string redirect;             // The absolute URL that a 3xx status points to.
  int64_t retry_after_seconds = 0;  // From Retry-After, which may also be a date.
};

struct HttpRequest {
  std::string url;
  std::string token;        // Sent as a bearer token, unless empty.
  int64_t first_byte = 0;   // Above 0, only the rest is asked for. The server may send it all.
  int timeout_seconds = 0;  // For connecting, and for a transfer that stalls.
  // Gets the body of a 2xx response, piece by piece. Without it, the request is a HEAD.
  std::function<absl::Status(const HttpResponse&, std::string_view)> on_body;
};

// Redirects are not followed, and any HTTP status is a success. A failure that may pass by itself,
// such as a cut connection, has the code kUnavailable.
absl::StatusOr<HttpResponse> Send(const HttpRequest& request);

// "https://host:443", or "" if `url` is not one.
std::string Origin(const std::string& url);

}  // namespace layertap::models

#endif  // LAYERTAP_MODELS_HUB_HTTP_H_
