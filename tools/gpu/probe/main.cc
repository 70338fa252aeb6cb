// probe NAME [KEY=VALUE]...
#include <algorithm>
#include <iostream>
#include <map>
#include <span>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "layertap/core/errors.h"
#include "layertap/core/status_macros.h"
#include "layertap/tools/gpu/probe/machine.h"
#include "layertap/tools/gpu/probe/probes.h"

namespace layertap::probe {
namespace {

bool Set(std::string_view key, std::string_view value, Arguments& arguments) {
  const std::map<std::string_view, std::string*> texts = {{"model", &arguments.model},
                                                          {"pixels", &arguments.pixels},
                                                          {"devices", &arguments.devices},
                                                          {"inputs", &arguments.inputs},
                                                          {"to", &arguments.to}};
  if (texts.contains(key)) {
    *texts.at(key) = value;
    return true;
  }
  if (key == "batch") return absl::SimpleAtoi(value, &arguments.batch) && arguments.batch > 0;
  if (key == "bytes") return absl::SimpleAtoi(value, &arguments.bytes) && arguments.bytes >= 0;
  if (key == "seconds") return absl::SimpleAtod(value, &arguments.seconds);
  const auto* name = std::ranges::find(kPrecisionNames, value);
  if (key != "precision" || name == std::end(kPrecisionNames)) return false;
  arguments.precision = static_cast<Precision>(name - kPrecisionNames);
  return true;
}

absl::Status Run(std::span<char*> words) {
  const std::map<std::string_view, absl::Status (*)(const Arguments&)> probes = {
      {"candidates", Candidates},   {"ceilings", Ceilings}, {"clique", Clique},
      {"description", Description}, {"fill", Fill},         {"job", Job},
      {"kernels", Kernels},         {"layers", Layers},     {"non-finite", NonFinite},
      {"replay", Replay},           {"rows", Rows},         {"speed", Speed}};
  if (words.empty() || !probes.contains(words[0])) {
    return InvalidArgument("the first word must name a probe: see tools/gpu/probe/probes.h");
  }
  Arguments arguments;
  for (const std::string_view word : words.subspan(1)) {
    const std::pair<std::string_view, std::string_view> parts =
        absl::StrSplit(word, absl::MaxSplits('=', 1));
    if (!Set(parts.first, parts.second, arguments)) return InvalidArgument("bad argument ", word);
  }
  return probes.at(words[0])(arguments);
}

}  // namespace
}  // namespace layertap::probe

int main(int argc, char** argv) {
  absl::Status status = layertap::probe::Run({argv + 1, argv + argc});
  status.Update(layertap::probe::CheckMachine());
  if (!status.ok()) std::cerr << status.message() << '\n';
  return status.ok() ? 0 : 1;
}
