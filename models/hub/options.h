// Where the hub and its cache are.
#ifndef LAYERTAP_MODELS_HUB_OPTIONS_H_
#define LAYERTAP_MODELS_HUB_OPTIONS_H_

#include <chrono>
#include <string>

#include "layertap/models/progress.h"

namespace layertap::models {

struct HubOptions {
  // Reads the variables and the token file that huggingface_hub reads. docs/models.md lists them.
  static HubOptions FromEnvironment();

  std::string endpoint = "https://huggingface.co";
  std::string cache;  // The folder that holds models--OWNER--NAME.
  std::string token;  // Sent only to the endpoint's own scheme, host and port.
  bool offline = false;
  int timeout_seconds = 60;
  // How often a request is tried without getting further. The wait doubles each time.
  int attempts = 5;
  std::chrono::milliseconds first_wait{500};
  LoadCallbacks callbacks;
};

}  // namespace layertap::models

#endif  // LAYERTAP_MODELS_HUB_OPTIONS_H_
