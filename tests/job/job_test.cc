// Whole jobs within one process, so that the sanitizers see their threads.
#include "layertap/job/job.h"

// Whatever job.h includes is installed, and can never change again.
#if defined(LAYERTAP_JOB_PLAN_FEATURE_SPEC_H_) || defined(LAYERTAP_JOB_SHARD_H_) || \
    defined(LAYERTAP_CORE_FILE_H_) || defined(LAYERTAP_DATA_IMAGE_IMAGE_H_) ||      \
    defined(LAYERTAP_DATA_SOURCES_ITEM_LIST_H_) || defined(LAYERTAP_GRAPH_GRAPH_H_)
#error "job/job.h includes an internal header"
#endif

#include <future>

#include "absl/strings/str_cat.h"
#include "hwy/targets.h"
#include "layertap/data/image/image.h"
#include "layertap/data/npy.h"
#include "layertap/graph/layers.h"
#include "layertap/kernels/cpu/cpu_backend.h"
#include "layertap/tests/support/scratch.h"
#include "layertap/tests/support/status.h"

namespace layertap {
namespace {

using testing::FailsWith;
using testing::Must;

constexpr int kPhotos = 100;

// A 20×20 BMP in which every byte is `grey`.
std::string GreyBmp(int grey) {
  std::string bytes(54, '\0');
  for (const auto& [at, value] :
       {std::pair<int, int>(0, 'B'), {1, 'M'}, {10, 54}, {14, 40}, {18, 20}, {22, 20}, {28, 24}}) {
    bytes[at] = static_cast<char>(value);
  }
  return bytes.append(20 * 20 * 3, static_cast<char>(grey));
}

bool IsBroken(int photo) { return photo % 7 == 3; }

// Its feature is a picture's mean grey, from 0 to 255.
Extractor GreyModel() {
  GraphBuilder builder;
  const Value images = builder.ImageInput({.height = 16,
                                           .width = 16,
                                           .resize_height = 18,
                                           .resize_width = 18,
                                           .mean = {0, 0, 0},
                                           .std = {1, 1, 1}});
  builder.Output("grey", Mean(images, {.axes = {1, 2, 3}}) * 255);
  return Must(MakeExtractor(Must(std::move(builder).Build()), {}, {}));
}

class JobTest : public ::testing::Test {
 protected:
  JobTest() {
    const std::string folder = testing::NewFolder();
    for (int i = 0; i < kPhotos; ++i) {
      testing::WriteFile(absl::StrCat(folder, "/photos/", 100 + i, ".bmp"),
                         GreyBmp(i).substr(0, IsBroken(i) ? 99 : 9999));
    }
    options_ = {.inputs = {folder + "/photos"},
                .output = folder + "/out",
                .executor = {.devices = "cpu:0,cpu:1", .threads = 3, .batch_size = 2}};
  }

  void ExpectEveryWholePhotoInOrder() const {
    const NpyArray array = Must(NpyArray::Open(options_.output + "/grey.npy"));
    int64_t row = 0;
    for (int i = 0; i < kPhotos; ++i) {
      if (IsBroken(i)) continue;
      float grey = 0;
      Must(array.ReadRow(row++, DType::kF32, reinterpret_cast<std::byte*>(&grey)));
      EXPECT_NEAR(grey, i, 0.01);
    }
    EXPECT_EQ(array.shape(), Shape{row});
  }

  const Extractor extractor_ = GreyModel();
  JobOptions options_;
};

TEST(JobOptions, HaveTheDecodersPixelLimit) {
  EXPECT_EQ(JobOptions().max_pixels, kDefaultMaxPixels);
}

TEST_F(JobTest, RowsComeInOrderAndBrokenFilesAreSkipped) {
  const JobReport report = Must(RunJob(extractor_, options_));
  EXPECT_TRUE(report.complete);
  EXPECT_EQ(report.counts.skipped, 14);
  ExpectEveryWholePhotoInOrder();
}

TEST_F(JobTest, AStoppedJobKeepsEveryItemThatItReported) {
  int64_t reported = 0;
  for (int64_t left = kPhotos; left > 30; left -= reported) {
    reported = 0;
    JobOptions options = options_;
    options.observer.should_stop = [&] { return reported >= 20; };
    options.observer.on_progress = [&](const JobProgress& progress) {
      if (progress.phase != JobProgress::Phase::kExtracting) return;
      ASSERT_EQ(progress.total, left);
      reported = progress.done;
    };
    ASSERT_TRUE(FailsWith(RunJob(extractor_, options), {"interrupted"}));
  }
  EXPECT_EQ(Must(RunJob(extractor_, options_)).assigned, 20);
  ExpectEveryWholePhotoInOrder();
}

TEST_F(JobTest, ABF16JobKeepsItsRowsOnAProcessorOfTheOtherKind) {
  hwy::SetSupportedTargetsForTest(HWY_SSE2);
  std::string warnings;
  options_.observer.on_warning = [&](std::string_view line) { warnings += line; };
  options_.executor.precision = Precision::kBF16;
  options_.overwrite = true;
  const auto run = [&](bool has_bf16, int shard) {
    options_.executor.backends = {NewCpuBackend({.imitate_bf16 = has_bf16})};
    options_.shard = {shard, 2};
    return RunJob(extractor_, options_);
  };
  for (const bool has_bf16 : {true, false}) {
    options_.output = testing::NewFolder() + "/out";
    warnings.clear();
    EXPECT_FALSE(Must(run(has_bf16, 0)).complete);
    EXPECT_EQ(warnings.starts_with("running in f32"), !has_bf16);
    EXPECT_TRUE(FailsWith(run(!has_bf16, 1), {"cannot go on here", "the precision was"}));
    EXPECT_TRUE(Must(run(has_bf16, 1)).complete);
    ExpectEveryWholePhotoInOrder();
  }
  hwy::SetSupportedTargetsForTest(0);
}

TEST_F(JobTest, ShardsThatRunAtOnceComputeEachRowOnce) {
  std::vector<std::future<absl::StatusOr<JobReport>>> shards;
  for (int index = 0; index < 4; ++index) {
    options_.shard = {index, 4};
    shards.push_back(std::async(std::launch::async, RunJob, extractor_, options_));
  }
  for (auto& shard : shards) EXPECT_EQ(Must(shard.get()).assigned, kPhotos / 4);
  ExpectEveryWholePhotoInOrder();
}

}  // namespace
}  // namespace layertap
