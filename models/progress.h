// How a slow load tells its caller what is going on.
#ifndef LAYERTAP_MODELS_PROGRESS_H_
#define LAYERTAP_MODELS_PROGRESS_H_

#include <cstdint>
#include <functional>
#include <string_view>

namespace layertap {

struct DownloadProgress {
  std::string_view name;  // "timm/resnet50.a1_in1k/model.safetensors", safe to print.
  int64_t done_bytes = 0;
  int64_t total_bytes = 0;  // 0 if the server did not say.
  bool finished = false;    // True in the last call for a file that arrived whole.
};

// Both are optional, and are called on the thread that loads.
struct LoadCallbacks {
  // One line, safe to print, without a newline: a retry, or a wait for another process.
  std::function<void(std::string_view)> on_message;
  // Called at most ten times a second while a file downloads.
  std::function<void(const DownloadProgress&)> on_download;
};

}  // namespace layertap

#endif  // LAYERTAP_MODELS_PROGRESS_H_
