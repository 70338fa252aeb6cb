#include <nlohmann/json.hpp>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "layertap/cli/commands.h"
#include "layertap/cli/flags.h"
#include "layertap/core/errors.h"
#include "layertap/core/option_names.h"
#include "layertap/data/json.h"
#include "layertap/diagnostics/benchmark.h"

namespace layertap::cli {
namespace {

struct Report {
  double Rate(double seconds) const { return static_cast<double>(rows) / seconds; }
  double median() const { return (times[(times.size() - 1) / 2] + times[times.size() / 2]) / 2; }
  std::string_view item() const { return tokens > 0 ? "text" : "image"; }
  double OfPeak(const KernelProfile& kernel) const {
    return kernel.flops / kernel.seconds / profile.peak_flops_per_second;
  }

  int64_t rows;
  // Of each text. 0 for another kind of input.
  int64_t tokens = 0;
  std::string devices;
  std::string_view precision;
  std::vector<double> times;
  Profile profile;
};

std::string AsJson(const Report& report) {
  Json json = {{absl::StrCat(report.item(), "s_per_second"), report.Rate(report.median())},
               {"slowest", report.Rate(report.times.back())},
               {"fastest", report.Rate(report.times.front())},
               {"runs", report.times.size()},
               {"batch_size", report.rows},
               {"devices", report.devices},
               {"precision", report.precision}};
  if (report.tokens > 0) json["tokens"] = report.tokens;
  for (const KernelProfile& kernel : report.profile.kernels) {
    json["peak_flops_per_second"] = report.profile.peak_flops_per_second;
    json["kernels"].push_back({{"kernel", kernel.kernel},
                               {"seconds", kernel.seconds},
                               {"share_of_peak", report.OfPeak(kernel)}});
  }
  return JsonLine(json);
}

std::string AsText(const Report& report) {
  std::string text = absl::StrFormat(
      "%.1f %ss/s%s (median of %s, %.1f to %.1f), batch %d, %s on %s\n",
      report.Rate(report.median()), report.item(),
      report.tokens > 0 ? absl::StrCat(" of ", report.tokens, " tokens") : "",
      Counted(std::ssize(report.times), "run"), report.Rate(report.times.back()),
      report.Rate(report.times.front()), report.rows, report.precision, report.devices);
  if (report.profile.kernels.empty()) return text;
  double total = 0;
  for (const KernelProfile& kernel : report.profile.kernels) total += kernel.seconds;
  std::vector<std::vector<std::string>> rows = {{"MS", "OF TIME", "OF PEAK", "LAUNCHES", "KERNEL"}};
  for (const KernelProfile& kernel : report.profile.kernels) {
    rows.push_back({absl::StrFormat("%.2f", kernel.seconds * 1e3),
                    absl::StrFormat("%.1f%%", 100 * kernel.seconds / total),
                    absl::StrFormat("%.0f%%", 100 * report.OfPeak(kernel)),
                    absl::StrFormat("%.3g", kernel.launches), kernel.kernel});
  }
  return absl::StrFormat(
      "%s\nOne %s takes %.1f ms on one core, whose measured peak is %.0f GFLOP/s.\n"
      "Some kernels save multiplications, and so can pass 100%%.\n\n%s",
      text, report.item(), total * 1e3, report.profile.peak_flops_per_second / 1e9,
      FormatTable(rows, 0, 4));
}

}  // namespace

absl::Status Run(const BenchArguments& arguments, Console& console) {
  LAYERTAP_ASSIGN_OR_RETURN(const ExecutorOptions devices, ToExecutorOptions(arguments.device));
  LAYERTAP_ASSIGN_OR_RETURN(const OpenedExtractor opened,
                            OpenExtractor(arguments.extractor, console));
  const Model& model = opened.extractor.model;
  LAYERTAP_ASSIGN_OR_RETURN(const Executor executor, Executor::Create(model, devices));
  for (const std::string& note : executor.notes()) console.Say(WithFlags(note));

  BenchmarkOptions options{.seconds = arguments.seconds};
  if (devices.batch_size > 0) options.rows = devices.batch_size;
  Report report{.rows = options.rows, .precision = PrecisionName(executor.precision())};
  if (model.text_preprocessing()) report.tokens = model.inputs()[0].type.dims[1].size;
  report.devices = absl::StrJoin(
      executor.stats(), ",", [](std::string* list, const auto& stats) { *list += stats.device; });
  LAYERTAP_ASSIGN_OR_RETURN(report.times, TimeRuns(executor, options));
  if (arguments.profile) {
    const Precision on_cpu =
        devices.precision == Precision::kF16 || devices.precision == Precision::kTF32
            ? Precision::kF32
            : devices.precision;
    LAYERTAP_ASSIGN_OR_RETURN(report.profile, ProfileOnCpu(model, on_cpu, options));
  }
  return console.Print(arguments.json ? AsJson(report) : AsText(report));
}

}  // namespace layertap::cli
