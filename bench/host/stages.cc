// Runs real jobs on devices that take no time, and prints the ceiling of each stage of the host's
// work. docs/performance.md has the method.
//
//   stages [ROWS [ROUNDS]]
//
// It works in a new folder under $TMPDIR, and needs about 50 KB there for each row.
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <ctime>
#include <filesystem>
#include <iostream>
#include <map>
#include <numeric>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "bench/host/clocks.h"
#include "bench/host/idle_backend.h"
#include "bench/host/inputs.h"
#include "layertap/core/errors.h"
#include "layertap/data/number_text.h"
#include "layertap/data/sources/listing.h"
#include "layertap/graph/layers.h"
#include "layertap/job/job.h"
#include "layertap/job/row_writer.h"
#include "layertap/stream/loader.h"
#include "layertap/stream/stopwatch.h"

namespace layertap {
namespace {

using Phase = JobProgress::Phase;

constexpr int64_t kRowBytes = 8192;
constexpr int64_t kBatchItems = IdleBackend::kCards * IdleBackend::kBatchSize;
// Enough to give every stage all the helpers that it takes.
constexpr int kThreads = 16;
constexpr int kHelpers = OrderedLoop::kMaxBlockThreads;

// In seconds: the processor time of the thread that a stage runs on, that of all other threads, and
// the time that has passed.
struct Times {
  Times operator-(const Times& other) const {
    return {serial - other.serial, others - other.others, wall - other.wall,
            writing - other.writing};
  }

  double serial = 0;
  double others = 0;
  double wall = 0;
  // The part of `serial` that the kernel took to write files.
  double writing = 0;
};

Times Now() {
  static const Stopwatch start;
  const double serial = ThreadSeconds();
  return {serial, static_cast<double>(std::clock()) / CLOCKS_PER_SEC - serial, start.seconds(),
          WritingSeconds()};
}

class Table {
 public:
  // With no `helpers`, the other threads' time is not this stage's.
  void Add(const std::string& name, const Times& times, int helpers = 0) {
    auto stage = std::ranges::find(stages_, name, &Stage::name);
    if (stage == stages_.end()) stage = stages_.insert(stage, {name, helpers});
    stage->runs.push_back(times);
  }

  void Print(int64_t rows) const {
    const auto rate = [&](double seconds) {
      return FormatCount(std::llround(static_cast<double>(rows) / seconds / 1000) * 1000);
    };
    const auto micros = [&](double seconds) {
      return absl::StrFormat("%.1f", 1e6 * seconds / static_cast<double>(rows));
    };
    std::cout << "| Stage | Serial µs a row | Of that, writing | Helpers' µs | Ceiling, rows/s | "
                 "By the clock |\n"
                 "|---|---|---|---|---|---|\n";
    for (const auto& [name, helpers, runs] : stages_) {
      const std::vector<double> serial = Sorted(runs, &Times::serial);
      const double alone = serial[runs.size() / 2];
      const double writing = Sorted(runs, &Times::writing)[runs.size() / 2];
      const double shared = helpers > 0 ? Sorted(runs, &Times::others)[runs.size() / 2] : 0;
      std::cout << absl::StreamFormat(
          "| %s | %s | %s | %s | %s | %s |\n", name,
          alone > 0 ? absl::StrFormat("%s (%s–%s)", micros(alone), micros(serial.front()),
                                      micros(serial.back()))
                    : "",
          writing > 0 ? micros(writing) : "",
          helpers > 0 ? absl::StrCat(micros(shared), " on ", helpers) : "",
          rate(std::max(alone, shared / std::max(helpers, 1))),
          rate(Sorted(runs, &Times::wall)[runs.size() / 2]));
    }
  }

 private:
  struct Stage {
    std::string name;
    int helpers;
    std::vector<Times> runs;
  };

  static std::vector<double> Sorted(const std::vector<Times>& runs, double Times::* field) {
    std::vector<double> values(runs.size());
    std::ranges::transform(runs, values.begin(), field);
    std::ranges::sort(values);
    return values;
  }

  std::vector<Stage> stages_;
};

// When each phase of a job began, and when it reached its last item.
struct Timeline {
  Times During(Phase phase) const { return ends.at(phase) - begins.at(phase); }
  Times Between(Phase first, Phase second) const { return begins.at(second) - ends.at(first); }

  Times start;
  std::map<Phase, Times> begins;
  std::map<Phase, Times> ends;
  Times finish;
};

// Does a real reader's work under the lock, and none of the rest.
class ClaimingReader final : public Reader {
 public:
  explicit ClaimingReader(Reader& real) : real_(real) {}

  int64_t size() const override { return real_.size(); }
  std::string NameOf(int64_t item) const override { return real_.NameOf(item); }
  Fetch Start(int64_t item) override {
    real_.Start(item);
    return [] { return std::vector<Content>(1); };
  }

 private:
  Reader& real_;
};

// 224 px in, and two taps of 4 KB out.
absl::StatusOr<Extractor> TwoTaps() {
  GraphBuilder builder;
  const Value images =
      builder.ImageInput({.height = 224, .width = 224, .resize_height = 224, .resize_width = 224});
  const Value mean = Reshape(Mean(images, {.axes = {1, 2, 3}}), {kBatch, 1});
  builder.Output("a", Broadcast(mean, {kBatch, kRowBytes / 8}));
  builder.Output("b", Broadcast(mean * 2, {kBatch, kRowBytes / 8}));
  LAYERTAP_ASSIGN_OR_RETURN(const Model model, std::move(builder).Build());
  return MakeExtractor(model, {}, {});
}

class Benchmark {
 public:
  Benchmark(const std::string& folder, int64_t rows, Extractor extractor)
      : folder_(folder),
        pictures_(folder + "/pictures"),
        output_(folder + "/out"),
        rows_(rows),
        extractor_(std::move(extractor)) {}

  absl::Status Run(int rounds) {
    LAYERTAP_RETURN_IF_ERROR(WritePictures(pictures_, 0, rows_));
    LAYERTAP_RETURN_IF_ERROR(WritePictures(folder_ + "/more", rows_, rows_ + 1));
    LAYERTAP_ASSIGN_OR_RETURN(archives_, WriteArchives(folder_, rows_));
    // Or the first stages would wait for the inputs to reach the disk.
    LAYERTAP_ASSIGN_OR_RETURN(const Descriptor any, OpenRegularFile(archives_[0]));
    syncfs(any.get());
    for (int round = 0; round < rounds; ++round) {
      LAYERTAP_RETURN_IF_ERROR(TimeDisk());
      LAYERTAP_RETURN_IF_ERROR(TimeClaims("Claiming files", {pictures_}));
      LAYERTAP_RETURN_IF_ERROR(TimeClaims("Claiming members of archives", archives_));
      LAYERTAP_RETURN_IF_ERROR(TimeRows(DType::kF32));
      LAYERTAP_RETURN_IF_ERROR(TimeRows(DType::kF16));
      LAYERTAP_RETURN_IF_ERROR(TimeJobs({pictures_}, FeatureFormat::kNpy));
      LAYERTAP_RETURN_IF_ERROR(TimeJobs(archives_, FeatureFormat::kSafetensors));
      LAYERTAP_RETURN_IF_ERROR(TimeJobs({pictures_}, FeatureFormat::kParquet));
    }
    table_.Print(rows_);
    return absl::OkStatus();
  }

 private:
  absl::Status TimeDisk() {
    const std::string block(1 << 20, 'x');
    const Times start = Now();
    LAYERTAP_ASSIGN_OR_RETURN(const File file, File::Create(output_));
    for (int64_t at = 0; at < rows_ * kRowBytes; at += std::ssize(block))
      LAYERTAP_RETURN_IF_ERROR(file.WriteAt(at, block));
    const double writing = (Now() - start).serial;
    LAYERTAP_RETURN_IF_ERROR(file.Sync());
    table_.Add("For comparison: plain writes, then a sync",
               {writing, 0, (Now() - start).wall, writing});
    std::filesystem::remove(output_);
    return absl::OkStatus();
  }

  // All that the loader's threads do here counts as serial, though only a part holds its lock.
  absl::Status TimeClaims(const std::string& name, const std::vector<std::string>& inputs) {
    constexpr int kDecoders = 512;
    LAYERTAP_ASSIGN_OR_RETURN(const Listing listing, ListImages(inputs, {.threads = kThreads}));
    std::vector<int32_t> all(rows_);
    std::iota(all.begin(), all.end(), 0);
    const std::vector<Port> ports = {{"pixels", {DType::kU8, {kBatch, 224, 224, 3}}}};
    ListReader real(listing.items, all, ports);
    ClaimingReader reader(real);
    const Times start = Now();
    Loader loader(reader, {.ports = ports,
                           .recipes = {std::make_shared<const Recipe>()},
                           .batch_items = kBatchItems,
                           .threads = kDecoders,
                           .ring = std::make_shared<InputRing>(AllocateHost, kBatchesInFlight)});
    while (!loader.exhausted()) {
      if (loader.AwaitNext(std::chrono::seconds(1)))
        LAYERTAP_RETURN_IF_ERROR(loader.TakeNext().status());
    }
    const Times times = Now() - start;
    table_.Add(name, {times.others, 0, times.wall});
    return absl::OkStatus();
  }

  // Within a job, these helpers and the commits cannot be told from the decoders.
  absl::Status TimeRows(DType dtype) {
    const int64_t values = kRowBytes / ByteSize(dtype);
    Plan plan;
    plan.spec.layout.columns = {{"a", dtype, {values}}};
    LAYERTAP_ASSIGN_OR_RETURN(
        const Tensor features,
        Tensor::FromVector({kBatchItems, values}, std::vector(kBatchItems * values, 0.3F)));
    const ResultFolder folder(output_, [] { return absl::OkStatus(); });
    LAYERTAP_RETURN_IF_ERROR(folder.Create());
    LAYERTAP_ASSIGN_OR_RETURN(const auto part, PartWriter::Create(folder, "plan", "idle"));
    const JobOptions options;
    JobTotals totals;
    RowWriter writer(plan, options, kThreads, *part, totals);
    const Times start = Now();
    while (totals.rows < rows_) {
      const std::vector<ItemResult> results(
          std::min(kBatchItems, rows_ - totals.rows),
          {totals.rows, {.state = Outcome::State::kDone, .content = {1, 1}}});
      LAYERTAP_RETURN_IF_ERROR(writer.Write(results, {{"a", features}}));
    }
    const Times written = Now();
    LAYERTAP_RETURN_IF_ERROR(part->Commit());
    table_.Add(absl::StrCat("Scanning, hashing and writing rows in ", DTypeName(dtype)),
               written - start, kHelpers);
    if (dtype == DType::kF16) table_.Add("Commits", Now() - written);
    std::filesystem::remove_all(output_);
    return absl::OkStatus();
  }

  absl::StatusOr<Timeline> Job(const std::vector<std::string>& inputs, FeatureFormat format,
                               int64_t rows_to_compute) {
    Timeline timeline = {.start = Now()};
    JobOptions options = {.inputs = inputs,
                          .output = output_,
                          .executor = {.devices = "idle", .threads = kThreads},
                          .format = format};
    options.executor.backends = {backend_};
    options.observer.on_progress = [&](const JobProgress& progress) {
      if (!timeline.begins.contains(progress.phase)) timeline.begins[progress.phase] = Now();
      const bool counts_finished =
          progress.phase == Phase::kExtracting || progress.phase == Phase::kMerging;
      if (progress.done >= (counts_finished ? progress.total : rows_ - 1))
        timeline.ends[progress.phase] = Now();
    };
    LAYERTAP_ASSIGN_OR_RETURN(const JobReport report, RunJob(extractor_, options));
    timeline.finish = Now();
    if (!report.complete || report.totals.rows != rows_to_compute)
      return Internal("the job computed ", report.totals.rows, " rows, not ", rows_to_compute);
    return timeline;
  }

  // A new job, the same again, and an update by one picture.
  absl::Status TimeJobs(std::vector<std::string> inputs, FeatureFormat format) {
    const bool files = inputs[0] == pictures_;
    backend_->TakeWorkerSeconds();
    LAYERTAP_ASSIGN_OR_RETURN(const Timeline first, Job(inputs, format, rows_));
    const Times extracting = first.During(Phase::kExtracting);
    table_.Add(files ? "Listing files" : "Listing archives", first.During(Phase::kListing),
               files ? 0 : kThreads);
    table_.Add("Storing the plan", first.Between(Phase::kListing, Phase::kExtracting));
    table_.Add("The job's thread: submitting batches and writing rows", extracting);
    table_.Add("The cards' threads", {0, backend_->TakeWorkerSeconds(), extracting.wall},
               IdleBackend::kCards);
    table_.Add("The last commit, and reading the journal",
               first.Between(Phase::kExtracting, Phase::kChecking));
    if (files) table_.Add("Looking for changed files", first.During(Phase::kChecking));
    const std::string name(FormatName(format));
    table_.Add("Merging into " + name, first.During(Phase::kMerging), kHelpers);
    table_.Add("Finishing " + name + ": hashes, items.jsonl, the state",
               first.finish - first.ends.at(Phase::kMerging), kHelpers);
    if (format == FeatureFormat::kNpy) {
      LAYERTAP_ASSIGN_OR_RETURN(const Timeline again, Job(inputs, format, 0));
      table_.Add("Rerun: reading the state", again.begins.at(Phase::kListing) - again.start);
      table_.Add("Rerun: matching", again.finish - again.ends.at(Phase::kListing));
    }
    inputs.push_back(folder_ + "/more");
    LAYERTAP_ASSIGN_OR_RETURN(const Timeline update, Job(inputs, format, 1));
    table_.Add("Update: merging into " + name, update.During(Phase::kMerging), kHelpers);
    std::filesystem::remove_all(output_);
    return absl::OkStatus();
  }

  const std::string folder_;
  const std::string pictures_;
  const std::string output_;
  const int64_t rows_;
  const Extractor extractor_;
  const std::shared_ptr<IdleBackend> backend_ = std::make_shared<IdleBackend>();
  std::vector<std::string> archives_;
  Table table_;
};

absl::Status Main(const std::vector<std::string>& arguments) {
  int32_t rows = 20480;
  int rounds = 3;
  if (arguments.size() > 2 || (!arguments.empty() && !absl::SimpleAtoi(arguments[0], &rows)) ||
      (arguments.size() > 1 && !absl::SimpleAtoi(arguments[1], &rounds)) || rows < kBatchItems ||
      rounds < 1) {
    return InvalidArgument("usage: stages [ROWS [ROUNDS]], with at least ", kBatchItems, " rows");
  }
  std::string folder = std::filesystem::temp_directory_path() / "layertap-stages-XXXXXX";
  if (mkdtemp(folder.data()) == nullptr) return FileError("create", folder);
  const absl::Cleanup remove = [&] { std::filesystem::remove_all(folder); };
  LAYERTAP_ASSIGN_OR_RETURN(Extractor extractor, TwoTaps());
  return Benchmark(folder, rows, std::move(extractor)).Run(rounds);
}

}  // namespace
}  // namespace layertap

int main(int argc, char** argv) {
  const absl::Status status = layertap::Main({argv + 1, argv + argc});
  if (!status.ok()) std::cerr << status.message() << '\n';
  return status.ok() ? 0 : 1;
}
