#include "layertap/models/hub/http.h"

#include <curl/curl.h>
#include <unistd.h>

#include <cstdlib>
#include <memory>
#include <utility>

#include "absl/strings/ascii.h"
#include "layertap/core/errors.h"
#include "layertap/core/installed_file.h"
#include "layertap/core/memory.h"
#include "layertap/core/text.h"
#include "layertap/core/version.h"

namespace layertap::models {
namespace {

using Url = std::unique_ptr<CURLU, decltype(&curl_url_cleanup)>;

// Null if `text` is not a URL.
Url ParseUrl(const std::string& text) {
  Url url(curl_url(), curl_url_cleanup);
  if (curl_url_set(url.get(), CURLUPART_URL, text.c_str(), 0) != CURLUE_OK) url.reset();
  return url;
}

std::string UrlPart(const Url& url, CURLUPart part, unsigned flags = 0) {
  char* text = nullptr;
  if (curl_url_get(url.get(), part, &text, flags) != CURLUE_OK) return "";
  const std::unique_ptr<char, decltype(&curl_free)> owner(text, curl_free);
  return text;
}

// Where `link` leads from `base`, or "".
std::string Join(const std::string& base, const std::string& link) {
  const Url url = ParseUrl(base);
  if (url == nullptr || link.empty()) return "";
  if (curl_url_set(url.get(), CURLUPART_URL, link.c_str(), 0) != CURLUE_OK) return "";
  return UrlPart(url, CURLUPART_URL);
}

struct Transfer {
  const HttpRequest& request;
  CURL* curl;
  HttpResponse response;
  // Why a callback stopped the transfer. An exception must not pass through libcurl.
  absl::Status failure;
};

int ResponseCode(CURL* curl) {
  long code = 0;
  curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &code);
  return static_cast<int>(code);
}

absl::Status AddHeader(std::string_view line, HttpResponse& response) {
  // A proxy's own response may come first.
  if (line.starts_with("HTTP/")) response.headers.clear();
  if (const size_t colon = line.find(':'); colon != std::string_view::npos) {
    response.headers[absl::AsciiStrToLower(line.substr(0, colon))] =
        absl::StripAsciiWhitespace(line.substr(colon + 1));
  }
  return absl::OkStatus();
}

size_t OnHeader(char* data, size_t /*one*/, size_t size, void* context) {
  Transfer& transfer = *static_cast<Transfer*>(context);
  transfer.failure = CatchOutOfMemory([&] { return AddHeader({data, size}, transfer.response); });
  return transfer.failure.ok() ? size : CURL_WRITEFUNC_ERROR;
}

size_t OnBody(char* data, size_t /*one*/, size_t size, void* context) {
  Transfer& transfer = *static_cast<Transfer*>(context);
  transfer.response.status = ResponseCode(transfer.curl);
  // The body of an error or a redirect is of no use, and might never end.
  if (transfer.response.status / 100 != 2) return CURL_WRITEFUNC_ERROR;
  transfer.failure =
      CatchOutOfMemory([&] { return transfer.request.on_body(transfer.response, {data, size}); });
  return transfer.failure.ok() ? size : CURL_WRITEFUNC_ERROR;
}

// A libcurl from conda knows only its own bundle, which lacks the certificates that an
// organisation adds to its machines. An installed Layertap has a copy, for machines with none.
std::string CertificateBundle() {
  for (const char* variable : {"SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE"}) {
    const char* path = std::getenv(variable);
    if (path != nullptr && *path != '\0') return path;
  }
  for (const char* path : {"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt",
                           "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem"}) {
    if (access(path, R_OK) == 0) return path;
  }
  return FindInstalledFile("layertap/cacert.pem", "models/hub").value_or("");
}

// libcurl copies each string.
void Configure(Transfer& transfer) {
  CURL* curl = transfer.curl;
  const HttpRequest& request = transfer.request;
  curl_easy_setopt(curl, CURLOPT_URL, request.url.c_str());
  curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
  curl_easy_setopt(curl, CURLOPT_USERAGENT, absl::StrCat("layertap/", kVersion).c_str());
  curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(curl, CURLOPT_NOBODY, request.on_body ? 0L : 1L);
  curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, 512L * 1024);
  curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, long{request.timeout_seconds});
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, long{request.timeout_seconds});
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
  curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, OnHeader);
  curl_easy_setopt(curl, CURLOPT_HEADERDATA, &transfer);
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, OnBody);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &transfer);
  if (const std::string bundle = CertificateBundle(); !bundle.empty()) {
    curl_easy_setopt(curl, CURLOPT_CAINFO, bundle.c_str());
  }
  if (request.first_byte > 0) {
    curl_easy_setopt(curl, CURLOPT_RANGE, absl::StrCat(request.first_byte, "-").c_str());
  }
  if (!request.token.empty()) {
    curl_easy_setopt(curl, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
    curl_easy_setopt(curl, CURLOPT_XOAUTH2_BEARER, request.token.c_str());
  }
}

absl::Status CurlError(CURLcode code, std::string_view detail) {
  const std::string message = Printable(detail.empty() ? curl_easy_strerror(code) : detail);
  switch (code) {
    case CURLE_PEER_FAILED_VERIFICATION:
    case CURLE_SSL_CACERT_BADFILE:
      return FailedPrecondition(message, " (SSL_CERT_FILE names the certificates to trust)");
    case CURLE_UNSUPPORTED_PROTOCOL:
    case CURLE_URL_MALFORMAT:
      return InvalidArgument(message);
    case CURLE_OUT_OF_MEMORY:
      return OutOfMemory();
    default:
      return absl::UnavailableError(message);
  }
}

}  // namespace

std::string_view HttpResponse::Header(std::string_view name) const {
  const auto found = headers.find(name);
  return found == headers.end() ? std::string_view() : found->second;
}

absl::StatusOr<HttpResponse> Send(const HttpRequest& request) {
  static const CURLcode kStarted = curl_global_init(CURL_GLOBAL_DEFAULT);
  char detail[CURL_ERROR_SIZE] = "";
  const std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> curl(
      kStarted == CURLE_OK ? curl_easy_init() : nullptr, curl_easy_cleanup);
  if (curl == nullptr) return Internal("libcurl did not start");
  Transfer transfer{request, curl.get()};
  Configure(transfer);
  curl_easy_setopt(curl.get(), CURLOPT_ERRORBUFFER, detail);

  const CURLcode code = curl_easy_perform(curl.get());
  LAYERTAP_RETURN_IF_ERROR(transfer.failure);
  if (code != CURLE_OK && code != CURLE_WRITE_ERROR) return CurlError(code, detail);
  transfer.response.status = ResponseCode(curl.get());
  curl_off_t retry_after = 0;
  curl_easy_getinfo(curl.get(), CURLINFO_RETRY_AFTER, &retry_after);
  transfer.response.retry_after_seconds = retry_after;
  if (transfer.response.status / 100 == 3) {
    transfer.response.redirect =
        Join(request.url, std::string(transfer.response.Header("location")));
  }
  return std::move(transfer.response);
}

std::string Origin(const std::string& url) {
  const Url parsed = ParseUrl(url);
  if (parsed == nullptr) return "";
  return absl::StrCat(UrlPart(parsed, CURLUPART_SCHEME), "://",
                      absl::AsciiStrToLower(UrlPart(parsed, CURLUPART_HOST)), ":",
                      UrlPart(parsed, CURLUPART_PORT, CURLU_DEFAULT_PORT));
}

}  // namespace layertap::models
