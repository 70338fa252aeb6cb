// What the hub's refusals mean, and which of them to wait out.
#ifndef LAYERTAP_MODELS_HUB_FAILURES_H_
#define LAYERTAP_MODELS_HUB_FAILURES_H_

#include <chrono>
#include <string>

#include "absl/status/status.h"
#include "layertap/models/hub/http.h"
#include "layertap/models/hub/options.h"

namespace layertap::models {

// The error for a response that is no success, with the server's own explanation. It has the code
// kUnavailable if it may pass, and then also carries the wait that the server asked for.
absl::Status HttpError(const HttpResponse& response);

// Counts the failures of one request, and waits between them. Its arguments outlive it.
class Retries {
 public:
  Retries(const std::string& name, const HubOptions& options) : name_(name), options_(options) {}

  // Tells the user, waits and returns true if `status` is worth another try. If the server asks for
  // too long a wait, that is added to `status`.
  bool Again(absl::Status& status);
  // After the request got further.
  void Reset();

 private:
  const std::string& name_;
  const HubOptions& options_;
  int failures_ = 0;
  // At the server's request.
  std::chrono::seconds waited_{0};
};

}  // namespace layertap::models

#endif  // LAYERTAP_MODELS_HUB_FAILURES_H_
