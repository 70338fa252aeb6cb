#include <sys/resource.h>

#include <array>
#include <csignal>
#include <cstdlib>

#include "layertap/cli/commands.h"
#include "layertap/cli/flags.h"
#include "layertap/cli/interrupts.h"
#include "layertap/cli/job_report.h"
#include "layertap/core/errors.h"
#include "layertap/core/option_names.h"
#include "layertap/data/sources/arrays.h"
#include "layertap/job/job.h"
#include "layertap/job/shard.h"
#include "layertap/job/space.h"

namespace layertap::cli {
namespace {

JobObserver Observe(Console& console) {
  constexpr std::array<std::string_view, 4> kPhases = {"listing", "extracting", "merging",
                                                       "checking"};
  return {.should_stop = Interrupted,
          .on_progress =
              [&console, kPhases](const JobProgress& progress) {
                console.Show(
                    {kPhases[static_cast<int>(progress.phase)], progress.done, progress.total});
              },
          .on_message = [&console](std::string_view line) { console.Say(WithFlags(line)); },
          .on_warning = [&console](std::string_view line) { console.Warn(WithFlags(line)); }};
}

absl::StatusOr<JobOptions> ToJobOptions(const ExtractArguments& arguments) {
  JobOptions options = {.inputs = arguments.inputs,
                        .output = arguments.output,
                        .model_name = arguments.extractor.model,
                        .overwrite = arguments.overwrite,
                        .prune = arguments.prune,
                        .dry_run = arguments.dry_run,
                        .member = arguments.member,
                        .column = arguments.table.column};
  LAYERTAP_ASSIGN_OR_RETURN(options.box, ToBoxColumns(arguments.table));
  if (!arguments.extractor.weights.empty())
    options.model_name += " with " + arguments.extractor.weights;
  if (arguments.max_pixels > 0) options.max_pixels = arguments.max_pixels;
  options.min_cosine = arguments.min_cosine.value_or(options.min_cosine);
  LAYERTAP_ASSIGN_OR_RETURN(options.executor, ToExecutorOptions(arguments.device));
  LAYERTAP_ASSIGN_OR_RETURN(
      const int format, Choose("--format", arguments.format, {"npy", "safetensors", "parquet"}));
  options.format = static_cast<FeatureFormat>(format);
  LAYERTAP_ASSIGN_OR_RETURN(const int dtype,
                            Choose("--output-dtype", arguments.output_dtype, {"f32", "f16"}));
  options.output_dtype = dtype == 0 ? DType::kF32 : DType::kF16;
  LAYERTAP_ASSIGN_OR_RETURN(options.apply_exif,
                            Choose("--exif", arguments.exif, {"ignore", "apply"}));
  LAYERTAP_ASSIGN_OR_RETURN(options.fail_on_error,
                            Choose("--on-error", arguments.on_error, {"skip", "fail"}));
  const absl::StatusOr<Shard> shard = ParseShard(arguments.shard, std::getenv);
  if (!shard.ok()) return BadUsage(shard.status().message());
  options.shard = *shard;
  return options;
}

// A merge keeps files open for each tap.
void AllowManyOpenFiles() {
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

}  // namespace

absl::Status Run(const ExtractArguments& arguments, Console& console) {
  LAYERTAP_ASSIGN_OR_RETURN(JobOptions options, ToJobOptions(arguments));
  options.observer = Observe(console);
  console.set_quiet(arguments.quiet);
  if (options.shard.count > 1)
    console.set_shard_name(absl::StrCat(options.shard.index, "/", options.shard.count));
  LAYERTAP_ASSIGN_OR_RETURN(const OpenedExtractor opened,
                            OpenExtractor(arguments.extractor, console, options.inputs));
  options.model_files = opened.files;
  DropUnneededArrays(opened.whole.inputs(), opened.extractor.model.inputs(), options.inputs);
  if (options.dry_run) {
    LAYERTAP_ASSIGN_OR_RETURN(const JobReport report, RunJob(opened.extractor, options));
    LAYERTAP_RETURN_IF_ERROR(console.Print(DescribeDryRun(report, opened, options)));
    return CheckSpace(report.disk, options.output);
  }

  AllowManyOpenFiles();
  CatchInterrupts();
  // Whoever read the log may go away, and the job should not.
  std::signal(SIGPIPE, SIG_IGN);
  const absl::StatusOr<JobReport> report = RunJob(opened.extractor, options);
  if (Interrupted() && absl::IsCancelled(report.status())) {
    console.Warn("interrupted; the work so far is saved, and the same command resumes it");
    DieOfInterrupt();
  }
  LAYERTAP_RETURN_IF_ERROR(report.status());
  Summarise(*report, options, console);
  if (report->complete && !arguments.quiet)
    console.Print(DescribeFiles(*report, options)).IgnoreError();
  return absl::OkStatus();
}

}  // namespace layertap::cli
