#include "layertap/cli/job_report.h"

#include <algorithm>
#include <array>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "layertap/cli/sizes.h"
#include "layertap/core/text.h"
#include "layertap/data/paths.h"
#include "layertap/graph/summary.h"
#include "layertap/job/plan/feature_spec.h"

namespace layertap::cli {
namespace {

std::string TypeOf(const Column& column, int64_t rows) {
  Shape shape = column.shape;
  shape.insert(shape.begin(), rows);
  return absl::StrCat(DTypeName(column.dtype), ShapeText(shape));
}

std::string DescribePruning(const OpenedExtractor& opened) {
  const ModelSummary whole = Summarize(opened.whole);
  const ModelSummary kept = Summarize(opened.extractor.model);
  const auto pruned = [](double part, double all) {
    return absl::StrFormat("%.0f%%", all > part ? 100 * (1 - part / all) : 0);
  };
  return absl::StrCat(pruned(kept.parameters, whole.parameters), " of the parameters and ",
                      pruned(kept.flops, whole.flops), " of the FLOPs; ",
                      FormatLarge(kept.parameters), " parameters and ", FormatLarge(kept.flops),
                      " FLOPs for ", UsualInput(opened.extractor.model), " remain");
}

std::string DescribeInputs(const JobReport& report, const JobOptions& options) {
  std::string text = FormatCount(report.counts.pending) + " to compute";
  if (options.shard.count > 1)
    absl::StrAppend(&text, " (", FormatCount(report.assigned), " in this shard)");
  for (const auto& [count, what] : {std::pair(report.counts.rows, " done"),
                                    {report.counts.skipped, " skipped"},
                                    {report.counts.vanished, " vanished"},
                                    {report.pruned, " to prune"},
                                    {report.passed_over, " passed over"}}) {
    if (count > 0) absl::StrAppend(&text, ", ", FormatCount(count), what);
  }
  return text;
}

// What the sizes of taps that vary rest on, if that is not all of the inputs.
std::string DescribeSample(const JobReport& report) {
  if (report.disk.sampled == 0 || report.disk.sampled == report.counts.pending) return "";
  return absl::StrCat(" (estimated from ", FormatCount(report.disk.sampled), " of the inputs)");
}

std::string DescribeBottleneck(const StageSeconds& waits, bool texts) {
  const std::array<std::pair<double, const char*>, 4> stages = {
      {{waits.inference, "inference"},
       {waits.decoding, texts ? "tokenizing" : "decoding"},
       {waits.reading, "reading"},
       {waits.writing, "writing"}}};
  double total = 1e-12;
  for (const auto& [seconds, name] : stages) total += seconds;
  const auto [seconds, name] = std::ranges::max(stages, {}, &std::pair<double, const char*>::first);
  return absl::StrFormat("the bottleneck was %s (%.0f%% of the time)", name, 100 * seconds / total);
}

void WarnAboutResult(const JobReport& report, const JobOptions& options, Console& console) {
  const JobCounts& counts = report.counts;
  const auto file = [&](const char* name) { return Printable(PathIn(options.output, name)); };
  if (counts.skipped > 0) {
    console.Warn(absl::StrCat("skipped ", Counted(counts.skipped, "input"), ": see ",
                              file("skipped.jsonl")));
  }
  if (counts.cut > 0) {
    console.Warn(absl::StrCat("cut ", Counted(counts.cut, "text"),
                              " at the limit of tokens, marked \"cut\" in ", file("items.jsonl")));
  }
  if (counts.non_finite > 0) {
    console.Warn(absl::StrCat("warning: NaN or infinity in ", Counted(counts.non_finite, "row"),
                              ", marked \"non_finite\" in ", file("items.jsonl")));
  }
  if (counts.vanished > 0) {
    console.Warn(
        absl::StrCat("warning: kept the rows of ", Counted(counts.vanished, "vanished input"),
                     ", marked \"vanished\" in ", file("items.jsonl"), "; --prune drops them"));
  }
}

}  // namespace

std::string DescribeDryRun(const JobReport& report, const OpenedExtractor& opened,
                           const JobOptions& options) {
  const std::vector<TapOrigin>& origins = opened.extractor.origins;
  const int64_t rows = report.counts.rows + report.counts.pending;
  std::vector<std::vector<std::string>> taps = {{"TAP", "NODE", "SHAPE", "SIZE", "FILE"}};
  const DiskSpace& disk = report.disk;
  for (size_t i = 0; i < report.layout.columns.size(); ++i) {
    const Column& column = report.layout.columns[i];
    taps.push_back({Printable(column.name),
                    i < origins.size() ? Printable(ToString(origins[i])) : "", TypeOf(column, rows),
                    FormatBytes(disk.columns[i]), report.layout.FileOf(column)});
  }
  return FormatTable(taps, 3, 4) + "\n" +
         FormatTable(
             {{"inputs:", DescribeInputs(report, options)},
              {"preprocessing:", Printable(report.preprocessing)},
              {"pruned:", DescribePruning(opened)},
              {"memory:",
               absl::StrCat(FormatBytes(report.weight_bytes), " of weights, and ",
                            FormatBytes(report.working_bytes), " of working memory and queues")},
              {"disk:", absl::StrCat(FormatBytes(disk.output), " of output", DescribeSample(report),
                                     "; ", FormatBytes(disk.needed), " needed with merge space; ",
                                     FormatBytes(disk.free), " free")}});
}

std::string DescribeFiles(const JobReport& report, const JobOptions& options) {
  const FeatureLayout& layout = report.layout;
  std::vector<std::vector<std::string>> rows;
  rows.reserve(layout.columns.size());
  for (const Column& column : layout.columns) {
    rows.push_back({Printable(column.name), TypeOf(column, report.counts.rows),
                    Printable(PathIn(options.output, layout.FileOf(column)))});
  }
  return FormatTable(rows);
}

void Summarise(const JobReport& report, const JobOptions& options, Console& console) {
  const JobTotals& totals = report.totals;
  if (report.assigned > 0) {
    console.Say(absl::StrFormat("computed %s in %s (%.1f/s); %s", Counted(totals.rows, "row"),
                                FormatDuration(report.seconds), totals.rows / report.seconds,
                                DescribeBottleneck(totals.waits, report.texts)));
  } else {
    console.Say("nothing to compute");
  }
  if (report.pruned > 0) console.Say(absl::StrCat("pruned ", Counted(report.pruned, "row")));
  if (!report.complete) {
    console.Say(absl::StrCat("this shard is done; the others have ",
                             Counted(report.counts.pending, "input"),
                             " left, and the last to finish merges"));
    return;
  }
  if (report.passed_over > 0) {
    console.Say(absl::StrCat("passed over ", Counted(report.passed_over, "other file")));
  }
  WarnAboutResult(report, options, console);
}

}  // namespace layertap::cli
