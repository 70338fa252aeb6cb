// What the pages of photos and of texts are made from, and the limits of both.
#ifndef LAYERTAP_PICTURES_VIEW_OPTIONS_H_
#define LAYERTAP_PICTURES_VIEW_OPTIONS_H_

#include <cstdint>
#include <functional>
#include <stop_token>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "layertap/core/option_names.h"
#include "layertap/parallel/executor.h"

namespace layertap::pictures {

inline constexpr int64_t kMaxInputs = 200;
inline constexpr int64_t kMaxTaps = 32;
// What is kept of all inputs, and also the outputs of one.
inline constexpr int64_t kMaxValues = int64_t{1} << 27;

struct ViewOptions {
  // As in JobOptions, but for arrays.
  std::vector<std::string> inputs;
  // As in ListingOptions.
  std::string member;
  std::string column;
  std::vector<std::string> box;
  std::string table_name;
  ExecutorOptions executor;
  bool apply_exif = true;
  // How the reason for a skipped input names an option.
  std::string (*respell)(std::string_view) = WithFlags;
  // Ends the work with kCancelled.
  std::stop_token stop;
  // One line, safe to print.
  std::function<void(std::string_view)> on_message = [](std::string_view) {};
  std::function<void(int64_t done, int64_t all)> on_progress = [](int64_t, int64_t) {};
};

// The path and the reason for each input that could not be read.
using SkippedInputs = std::vector<std::pair<std::string, std::string>>;

}  // namespace layertap::pictures

#endif  // LAYERTAP_PICTURES_VIEW_OPTIONS_H_
