// The resumable job.
#include <nanobind/nanobind.h>
#include <nanobind/stl/vector.h>

#include <array>
#include <cstdlib>

#include "layertap/core/errors.h"
#include "layertap/data/sources/arrays.h"
#include "layertap/job/job.h"
#include "layertap/job/shard.h"
#include "layertap/python/module.h"
#include "layertap/python/task.h"
#include "layertap/python/values.h"

namespace layertap::python {
namespace {

// `given` has the fields of JobOptions under their own names.
JobOptions ToJobOptions(const nb::dict& given) {
  constexpr std::array<std::string_view, 3> kFormats = {"npy", "safetensors", "parquet"};
  constexpr std::array<std::string_view, 2> kTypes = {"f32", "f16"};
  const auto text = [&](const char* name) { return FromText(given[name]); };
  const auto texts = [&](const char* name) { return FromTexts(nb::cast<nb::list>(given[name])); };
  const auto flag = [&](const char* name) { return nb::cast<bool>(given[name]); };
  JobOptions options = {
      .inputs = texts("inputs"),
      .output = text("output"),
      .model_name = text("model_name"),
      .executor = nb::cast<ExecutorOptions>(given["executor"]),
      .format = Choose<FeatureFormat>("format", given["format"], kFormats),
      .output_dtype = FindChoice("output_dtype", given["output_dtype"], kTypes) == 0 ? DType::kF32
                                                                                     : DType::kF16,
      .apply_exif = flag("apply_exif"),
      .fail_on_error = flag("fail_on_error"),
      .shard = ValueOrRaise(ParseShard(text("shard"), std::getenv)),
      .overwrite = flag("overwrite"),
      .prune = flag("prune"),
      .dry_run = flag("dry_run"),
      .member = text("member"),
      .model_files = texts("model_files"),
      .column = text("column"),
      .box = texts("box"),
      .table_name = text("table_name"),
      .min_cosine = nb::cast<double>(given["min_cosine"])};
  if (!given["max_pixels"].is_none()) options.max_pixels = nb::cast<int64_t>(given["max_pixels"]);
  return options;
}

JobObserver Observe(Mailbox& mailbox, const std::stop_token& stop) {
  static constexpr std::array<std::string_view, 4> kPhases = {"listing", "extracting", "merging",
                                                              "checking"};
  return {.should_stop = [&stop] { return stop.stop_requested(); },
          .on_progress =
              [&mailbox](const JobProgress& progress) {
                mailbox.Show(kPhases[static_cast<int>(progress.phase)], progress.done,
                             progress.total);
              },
          .on_message = [&mailbox](std::string_view line) { mailbox.Say(line); },
          .on_warning = [&mailbox](std::string_view line) { mailbox.Warn(line); }};
}

nb::object ToDict(const JobReport& report) {
  nb::dict taps;
  for (const Column& column : report.layout.columns) {
    nb::list shape;
    for (const int64_t size : column.shape) shape.append(ToSize(size));
    taps[ToText(column.name)] = nb::make_tuple(ToText(DTypeName(column.dtype)), shape);
  }
  nb::dict fields;
  fields["taps"] = taps;
  fields["complete"] = report.complete;
  fields["pending"] = report.counts.pending;
  fields["rows"] = report.counts.rows;
  fields["skipped"] = report.counts.skipped;
  fields["vanished"] = report.counts.vanished;
  fields["non_finite"] = report.counts.non_finite;
  fields["cut"] = report.counts.cut;
  fields["computed"] = report.totals.rows;
  fields["seconds"] = report.seconds;
  fields["memory_bytes"] = report.weight_bytes + report.working_bytes;
  fields["output_bytes"] = report.disk.output;
  fields["needed_bytes"] = report.disk.needed;
  fields["free_bytes"] = report.disk.free;
  return fields;
}

Task StartJob(const Model& whole, const Narrowed& narrowed, const nb::dict& given) {
  JobOptions options = ToJobOptions(given);
  DropUnneededArrays(whole.inputs(), narrowed.inputs(), options.inputs);
  return {
      [extractor = narrowed.extractor(), options = std::move(options)](
          Mailbox& mailbox, const std::stop_token& stop) mutable -> absl::StatusOr<Task::Outcome> {
        options.observer = Observe(mailbox, stop);
        LAYERTAP_ASSIGN_OR_RETURN(const JobReport report, RunJob(extractor, options));
        return [report] { return ToDict(report); };
      },
      {.about = About::kJob}};
}

nb::dict ShapesOfArrays(const nb::list& inputs) {
  nb::dict shapes;
  for (const auto& [name, shape] : ArrayShapes(FromTexts(inputs))) shapes[ToText(name)] = shape;
  return shapes;
}

}  // namespace

void BindJobs(nb::module_& module) {
  using nb::literals::operator""_a;
  module.def("start_job", &StartJob, "whole"_a, "narrowed"_a, "options"_a);
  module.def("array_shapes", &ShapesOfArrays, "inputs"_a);
}

}  // namespace layertap::python
