// Layertap as an engine of the benchmark. It runs a saved extractor once for each line of standard
// input, and then prints a line.
//
//   engine MODEL.ltap INPUTS PRECISION THREADS
//
// INPUTS has one text on each line, or else the bytes of one batch.
#include <algorithm>
#include <functional>
#include <iostream>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "layertap/core/errors.h"
#include "layertap/core/file.h"
#include "layertap/graph/model_file.h"
#include "layertap/stream/text_extractor.h"

namespace layertap {
namespace {

absl::Status Serve(const std::function<absl::Status()>& run) {
  for (std::string line; std::getline(std::cin, line);) {
    LAYERTAP_RETURN_IF_ERROR(run());
    std::cout << "done\n" << std::flush;
  }
  return absl::OkStatus();
}

absl::Status Main(const std::vector<std::string>& words) {
  constexpr std::string_view kUsage = "usage: engine MODEL.ltap INPUTS PRECISION THREADS";
  ExecutorOptions options = {.devices = "cpu"};
  if (words.size() != 4 || !absl::SimpleAtoi(words[3], &options.threads)) {
    return InvalidArgument(kUsage);
  }
  const auto* precision = std::ranges::find(kPrecisionNames, words[2]);
  if (precision == std::end(kPrecisionNames)) return InvalidArgument(kUsage);
  options.precision = static_cast<Precision>(precision - kPrecisionNames);
  LAYERTAP_ASSIGN_OR_RETURN(const Model model, LoadModelFile(words[0]));
  LAYERTAP_ASSIGN_OR_RETURN(const std::string bytes, ReadFile(words[1], int64_t{1} << 30));

  if (model.text_preprocessing()) {
    const std::vector<std::string> texts = absl::StrSplit(bytes, '\n');
    LAYERTAP_ASSIGN_OR_RETURN(const TextExtractor extractor, TextExtractor::Create(model, options));
    return Serve([&] { return extractor.Run(texts).status(); });
  }
  const Port port = model.inputs()[0];
  const int64_t rows = std::ssize(bytes) / 4 / ElementCount(Resolve(port.type.dims, 1));
  LAYERTAP_ASSIGN_OR_RETURN(const Tensor batch,
                            Tensor::FromBytes(DType::kF32, Resolve(port.type.dims, rows),
                                              std::as_bytes(std::span(bytes))));
  LAYERTAP_ASSIGN_OR_RETURN(const Executor executor, Executor::Create(model, options));
  return Serve([&] { return executor.Run({{port.name, batch}}).status(); });
}

}  // namespace
}  // namespace layertap

int main(int argc, char** argv) {
  const absl::Status status = layertap::Main({argv + 1, argv + argc});
  if (!status.ok()) std::cerr << status.message() << "\n";
  return status.ok() ? 0 : 1;
}
