// From the text of flags to the library's options, for the flags that several commands share.
#ifndef LAYERTAP_CLI_FLAGS_H_
#define LAYERTAP_CLI_FLAGS_H_

#include <span>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "layertap/cli/arguments.h"
#include "layertap/cli/console.h"
#include "layertap/job/extractor.h"
#include "layertap/parallel/executor.h"

namespace layertap::cli {

// An error that ends the program with Exit::kBadUsage.
absl::Status BadUsage(std::string_view message);
bool IsBadUsage(const absl::Status& status);

// The position of `value` in `choices`.
absl::StatusOr<int> Choose(std::string_view flag, std::string_view value,
                           const std::vector<std::string_view>& choices);

absl::StatusOr<ExecutorOptions> ToExecutorOptions(const DeviceArguments& arguments);
absl::StatusOr<std::vector<std::string>> ToBoxColumns(const TableArguments& arguments);

struct OpenedModel {
  Model model;
  // The local files that it was read from.
  std::vector<std::string> files;
};

// For a command that only looks at the graph. Shows downloads and the load's notes on the console.
absl::StatusOr<OpenedModel> OpenGraph(const ModelArguments& arguments, Console& console);

struct OpenedExtractor {
  Model whole;
  Extractor extractor;
  std::vector<std::string> files;
};

// Without taps, an .ltap keeps its outputs, and another model gets `default_taps` or @embedding.
// Arrays among a job's `inputs` fix the sizes that the model leaves open.
absl::StatusOr<OpenedExtractor> OpenExtractor(
    const ExtractorArguments& arguments, Console& console,
    const std::vector<std::string>& inputs = {},
    std::vector<std::string> (*default_taps)(const Model&) = nullptr);

}  // namespace layertap::cli

#endif  // LAYERTAP_CLI_FLAGS_H_
