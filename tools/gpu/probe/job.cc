#include "layertap/job/job.h"

#include <iostream>

#include "layertap/core/errors.h"
#include "layertap/models/load.h"
#include "layertap/stream/stopwatch.h"
#include "layertap/tools/gpu/probe/probes.h"
#include "layertap/tools/gpu/probe/record.h"

namespace layertap::probe {

absl::Status Job(const Arguments& arguments) {
  LAYERTAP_ASSIGN_OR_RETURN(const Model model, LoadModel(arguments.model));
  LAYERTAP_ASSIGN_OR_RETURN(const Extractor extractor, MakeExtractor(model, {"@embedding"}, {}));
  // A phase lasts from its first report to the next one's, so the executor starts during "listing".
  constexpr const char* kPhases[] = {"listing", "extracting", "merging", "checking"};
  auto phase = JobProgress::Phase::kListing;
  Stopwatch stopwatch;
  const auto end_phase = [&] {
    Record("phase", {{"phase", kPhases[static_cast<int>(phase)]},
                     {"seconds", std::exchange(stopwatch, {}).seconds()}});
  };
  const auto print = [](std::string_view line) { std::cerr << absl::StrCat(line, "\n"); };
  JobOptions options = {.inputs = {arguments.inputs}, .output = arguments.to};
  options.executor = {.devices = arguments.devices, .precision = arguments.precision};
  options.observer.on_message = options.observer.on_warning = print;
  options.observer.on_progress = [&](const JobProgress& progress) {
    if (progress.phase == phase) return;
    end_phase();
    phase = progress.phase;
  };
  LAYERTAP_ASSIGN_OR_RETURN(const JobReport report, RunJob(extractor, options));
  end_phase();
  const StageSeconds& waits = report.totals.waits;
  Record("waits", {{"rows", report.totals.rows},
                   {"seconds", report.seconds},
                   {"reading", waits.reading},
                   {"decoding", waits.decoding},
                   {"inference", waits.inference},
                   {"writing", waits.writing}});
  if (report.complete && report.counts.skipped + report.counts.non_finite == 0) {
    return absl::OkStatus();
  }
  return DataLoss("the job left rows out, or some are not finite");
}

}  // namespace layertap::probe
