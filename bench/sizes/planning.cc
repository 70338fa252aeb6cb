// Measures what planning costs when items have many sizes, and prints one line of JSON.
//
//   planning MODEL TAP ITEMS [THREADS [LONGEST_SIDE]]
//
// The items are made up. Texts have a log-normal number of tokens, about 55 on average. Each side
// of a picture is from half of LONGEST_SIDE (by default 500) to all of it, so nearly all sizes
// differ.
#include <sys/resource.h>

#include <algorithm>
#include <cstdio>
#include <random>
#include <set>
#include <string>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "layertap/core/errors.h"
#include "layertap/job/extractor.h"
#include "layertap/models/load.h"
#include "layertap/stream/feature_stream.h"
#include "layertap/stream/stopwatch.h"

namespace layertap {
namespace {

struct Settings {
  std::string model;
  std::string tap;
  int items = 0;
  int threads = 0;
  int longest_side = 500;
};

class MadeUpItems final : public Reader {
 public:
  MadeUpItems(const Model& model, const Settings& settings)
      : settings_(settings),
        most_tokens_(model.text_preprocessing() ? model.text_preprocessing()->max_tokens : 0) {}

  int64_t size() const override { return settings_.items; }
  std::string NameOf(int64_t item) const override { return absl::StrCat("item ", item); }
  Fetch Start(int64_t /*item*/) override {
    std::uniform_int_distribution<int64_t> side(settings_.longest_side / 2, settings_.longest_side);
    const auto tokens = static_cast<int64_t>(std::lognormal_distribution(3.8, 0.7)(random_));
    const Shape shape = most_tokens_ > 0 ? Shape{std::clamp<int64_t>(tokens, 2, most_tokens_)}
                                         : Shape{side(random_), side(random_), 3};
    return [shape]() -> absl::StatusOr<std::vector<Content>> {
      const DType dtype = shape.size() == 1 ? DType::kI32 : DType::kU8;
      LAYERTAP_ASSIGN_OR_RETURN(TensorBuffer values, TensorBuffer::Allocate(dtype, shape));
      std::ranges::fill(values.bytes(), std::byte{0});
      return std::vector<Content>{std::move(values).Freeze()};
    };
  }

 private:
  const Settings settings_;
  const int most_tokens_;
  std::mt19937 random_{1};  // NOLINT(bugprone-random-generator-seed): it must be repeatable.
};

absl::Status Measure(const Settings& settings) {
  LAYERTAP_ASSIGN_OR_RETURN(const Model whole, LoadModel(settings.model, {.any_size = true}));
  PreprocessingChanges changes;
  if (whole.preprocessing()) changes.fit = Preprocessing::Fit::kNative;
  LAYERTAP_ASSIGN_OR_RETURN(const Extractor extractor,
                            MakeExtractor(whole, {settings.tap}, changes));
  const Model& model = extractor.model;
  InputRecipe recipe = ReadyArrays();
  if (model.preprocessing()) recipe = *model.preprocessing();
  LAYERTAP_ASSIGN_OR_RETURN(const FeatureStream stream,
                            FeatureStream::Start(model, {MakeRecipe(recipe, {})},
                                                 {.devices = "cpu", .threads = settings.threads}));
  MadeUpItems items(model, settings);
  std::set<Shape> sizes;
  const auto on_batch = [&](const StreamedBatch& batch) {
    absl::Status status;
    for (const StreamedItem& item : batch.items) {
      status.Update(item.status);
      sizes.insert(item.size.model_size);
    }
    return status;
  };
  const Stopwatch stopwatch;
  LAYERTAP_RETURN_IF_ERROR(stream.Run(items, {.on_batch = on_batch}).status());
  const double seconds = stopwatch.seconds();

  const std::vector<DeviceStats> devices = stream.executor().stats();
  DeviceStats all;
  for (const DeviceStats& device : devices) {
    all.planning_seconds += device.planning_seconds;
    all.programs_planned += device.programs_planned;
    all.arena_bytes += device.arena_bytes;
  }
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  absl::PrintF(
      R"({"items_per_second": %.2f, "threads": %d, "sizes": %d, "programs": %d, )"
      R"("planning_seconds": %.3f, "planning_share": %.4f, "arena_bytes": %d, "peak_bytes": %d})"
      "\n",
      settings.items / seconds, devices.size(), sizes.size(), all.programs_planned,
      all.planning_seconds, all.planning_seconds / seconds / static_cast<double>(devices.size()),
      all.arena_bytes, usage.ru_maxrss * 1024);
  return absl::OkStatus();
}

absl::Status Main(const std::vector<std::string>& words) {
  Settings settings;
  if (words.size() < 3 || words.size() > 5 || !absl::SimpleAtoi(words[2], &settings.items) ||
      (words.size() > 3 && !absl::SimpleAtoi(words[3], &settings.threads)) ||
      (words.size() > 4 && !absl::SimpleAtoi(words[4], &settings.longest_side)) ||
      settings.items < 1 || settings.longest_side < 2) {
    return InvalidArgument("usage: planning MODEL TAP ITEMS [THREADS [LONGEST_SIDE]]");
  }
  settings.model = words[0];
  settings.tap = words[1];
  return Measure(settings);
}

}  // namespace
}  // namespace layertap

int main(int count, char** words) {
  const absl::Status status = layertap::Main({words + 1, words + count});
  if (!status.ok()) absl::FPrintF(stderr, "%s\n", status.message());
  return status.ok() ? 0 : 1;
}
