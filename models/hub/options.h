// Where the hub and its cache are.
#ifndef LAYERTAP_MODELS_HUB_OPTIONS_H_
#define LAYERTAP_MODELS_HUB_OPTIONS_H_

#include <chrono>
#include <functional>
#include <string>
#include <string_view>
#include <thread>

#include "layertap/models/progress.h"

namespace layertap::models {

struct HubOptions {
  // Reads the variables and the token file that huggingface_hub reads. docs/hub.md lists them.
  static HubOptions FromEnvironment();

  // Gives `line` to on_message, if there is one.
  void Tell(std::string_view line) const;

  std::string endpoint = "https://huggingface.co";
  std::string cache;  // The folder that holds models--OWNER--NAME.
  std::string token;  // Sent only to the endpoint's own scheme, host and port.
  bool offline = false;
  int timeout_seconds = 60;
  // How often a request is tried without getting further. The wait doubles each time. Tries after
  // which the server says how long to wait do not count.
  int attempts = 5;
  std::chrono::milliseconds first_wait{500};
  // Tests replace it, to see the waits without taking them.
  std::function<void(std::chrono::milliseconds)> sleep = [](std::chrono::milliseconds wait) {
    std::this_thread::sleep_for(wait);
  };
  LoadCallbacks callbacks;
};

}  // namespace layertap::models

#endif  // LAYERTAP_MODELS_HUB_OPTIONS_H_
