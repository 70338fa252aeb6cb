// The comparison of a job's first rows with f32.
#include <gmock/gmock.h>

#include <cmath>
#include <filesystem>
#include <map>
#include <random>

#include "absl/strings/str_cat.h"
#include "layertap/data/npy.h"
#include "layertap/graph/layers.h"
#include "layertap/graph/sizes.h"
#include "layertap/job/job.h"
#include "layertap/kernels/cpu/cpu_backend.h"
#include "layertap/tests/support/scratch.h"
#include "layertap/tests/support/status.h"

namespace layertap {
namespace {

using ::testing::ContainsRegex;
using testing::FailsWith;
using ::testing::HasSubstr;
using testing::Must;
using ::testing::Not;

// An 8×8 BMP of noise.
std::string NoiseBmp(unsigned seed) {
  std::string bytes(54, '\0');
  for (const auto& [at, value] :
       {std::pair<int, int>(0, 'B'), {1, 'M'}, {10, 54}, {14, 40}, {18, 8}, {22, 8}, {28, 24}}) {
    bytes[at] = static_cast<char>(value);
  }
  std::mt19937 random(seed);
  for (int i = 0; i < 8 * 8 * 3; ++i) bytes += static_cast<char>(random());
  return bytes;
}

// One layer that int8 rounds, and taps that make more or less of its error.
Extractor ModelWith(const std::vector<std::string>& taps) {
  GraphBuilder b;
  const Value images = b.ImageInput({.height = 8,
                                     .width = 8,
                                     .resize_height = 8,
                                     .resize_width = 8,
                                     .mean = {0.5, 0.5, 0.5},
                                     .std = {1, 1, 1}});
  std::vector<float> weights(64 * 192);
  std::mt19937 random(1000);  // NOLINT(bugprone-random-generator-seed): it must be repeatable.
  for (float& weight : weights) weight = static_cast<float>(random() % 2001) / 1000 - 1;
  const Value weight = b.root().Constant("weight", Must(Tensor::FromVector({64, 192}, weights)));
  const Value x = Reshape(images, {kBatch, 192});
  const Value y = LinearWith(b.root() / "fc", x, weight);
  // Rounding takes the inputs' length, and with it the results, out of range.
  const Value huge = LinearWith(b.root() / "huge", x * 1e25F, weight);
  std::map<std::string, Value> all = {
      {"good", y},        {"chaotic", Sin(y * 1000)},    {"zeros", y * 0},
      {"overflow", huge}, {"some_nan", Sqrt(y) * 0 + y}, {"integers", ArgSort(y, 1, false)}};
  all.emplace("score", Sum(y, {.axes = {1}, .keep_axes = true}));
  all.emplace("huge_score", Sum(huge, {.axes = {1}, .keep_axes = true}));
  for (const std::string& tap : taps) b.Output(tap, all.at(tap));
  return Must(MakeExtractor(Must(std::move(b).Build()), {}, {}));
}

class PrecisionCheck : public ::testing::Test {
 protected:
  PrecisionCheck() {
    for (int i = 20; i < 32; ++i) Add(i, NoiseBmp(i));
    options_.observer.on_message = [this](std::string_view line) {
      absl::StrAppend(&said_, line, "\n");
    };
  }

  void Add(int number, const std::string& bytes) const {
    testing::WriteFile(absl::StrCat(folder_, "/photos/", 100 + number, ".bmp"), bytes);
  }
  absl::StatusOr<JobReport> Run(const std::vector<std::string>& taps) {
    said_.clear();
    return RunJob(ModelWith(taps), options_);
  }

  const std::string folder_ = testing::NewFolder();
  JobOptions options_ = {.inputs = {folder_ + "/photos"},
                         .output = folder_ + "/out",
                         .executor = {.devices = "cpu:0",
                                      .precision = Precision::kInt8,
                                      .backends = {NewCpuBackend({.imitate_vnni = false})}}};
  std::string said_;
};

TEST_F(PrecisionCheck, EachTapIsReported) {
  EXPECT_TRUE(Must(Run({"good", "zeros", "integers", "some_nan"})).complete);
  EXPECT_THAT(said_,
              ContainsRegex("lowest cosine of int8 to f32 in 8 rows: 'good' 0.999[0-9]+, "
                            "'zeros' not compared, 'integers' not compared, 'some_nan' 0.999"));
}

TEST_F(PrecisionCheck, ALowCosineStopsTheJobAndAnotherPrecisionMayFollow) {
  EXPECT_TRUE(FailsWith(Run({"good", "chaotic"}), {"the tap 'chaotic'", ".bmp", "the limit is 0.98",
                                                   "options.precision=f32", "options.min_cosine"}));
  EXPECT_FALSE(std::filesystem::exists(options_.output + "/good.npy"));
  options_.executor.precision = Precision::kF32;
  EXPECT_EQ(Must(Run({"good", "chaotic"})).assigned, 12);
  EXPECT_THAT(said_, Not(HasSubstr("cosine")));
}

TEST_F(PrecisionCheck, ValuesThatOnlyRoundingSpoilsStopTheJob) {
  EXPECT_TRUE(FailsWith(Run({"overflow"}), {"the tap 'overflow' to f32 is not finite"}));
}

TEST_F(PrecisionCheck, OneNumberHasNoCosineButMustStayFinite) {
  EXPECT_TRUE(FailsWith(Run({"huge_score"}), {"the tap 'huge_score' to f32 is not finite"}));
  EXPECT_TRUE(Must(Run({"score"})).complete);
  EXPECT_THAT(said_, HasSubstr("'score' not compared"));
}

TEST_F(PrecisionCheck, AResultThatWasToBeReplacedIsKept) {
  Must(Run({"good"}));
  options_.overwrite = true;
  EXPECT_FALSE(Run({"chaotic"}).ok());
  options_.overwrite = false;
  const JobReport report = Must(Run({"good"}));
  EXPECT_TRUE(report.complete);
  EXPECT_EQ(report.assigned, 0);
}

TEST_F(PrecisionCheck, TheLimitCanBeChosen) {
  options_.min_cosine = 0.99999;
  EXPECT_TRUE(FailsWith(Run({"good"}), {"the limit is 0.99999"}));
  options_.min_cosine = NAN;
  EXPECT_TRUE(FailsWith(Run({"good"}), {"from 0 to 1"}));
  options_.min_cosine = 0;
  EXPECT_TRUE(Must(Run({"chaotic"})).complete);
}

TEST_F(PrecisionCheck, ArraysOfAnotherSizeThanTheUsualAreCompared) {
  const auto build = [](const Shape& size) {
    GraphBuilder b;
    b.Output("y", Sin(b.Input("x", DType::kF32, {kBatch, size[0]})));
    return std::move(b).Build();
  };
  const Model model = Must(ForAnySize({{.most = 64}}, {8}, build));
  options_.inputs = {folder_ + "/x.npy"};
  // Each value is about 0.75.
  testing::WriteFile(options_.inputs[0], NpyHeader(DType::kF32, {2, 5}) + std::string(40, '?'));
  EXPECT_TRUE(Must(RunJob(Must(MakeExtractor(model, {}, {})), options_)).complete);
  EXPECT_THAT(said_, HasSubstr("lowest cosine of int8 to f32 in 2 rows"));
}

TEST_F(PrecisionCheck, UnreadableItemsDoNotHideALowCosine) {
  for (int i = 0; i < 20; ++i) Add(i, "broken");
  EXPECT_TRUE(FailsWith(Run({"chaotic"}), {"the tap 'chaotic'"}));
}

TEST_F(PrecisionCheck, AllShardsStopOrNone) {
  for (const int shard : {1, 0}) {
    options_.shard = {shard, 2};
    EXPECT_TRUE(FailsWith(Run({"chaotic"}), {"the tap 'chaotic'"}));
  }
  EXPECT_FALSE(Must(Run({"good"})).complete);
  EXPECT_THAT(said_, HasSubstr("lowest cosine"));
  options_.shard = {1, 2};
  options_.min_cosine = 1;
  EXPECT_TRUE(Must(Run({"good"})).complete);
}

TEST_F(PrecisionCheck, AResultThatHasRowsGoesOnInItsOwnPrecision) {
  Must(Run({"good"}));
  Add(0, NoiseBmp(0));
  options_.min_cosine = 1;
  EXPECT_EQ(Must(Run({"good"})).assigned, 1);
  options_.executor.precision = Precision::kF32;
  EXPECT_TRUE(FailsWith(Run({"good"}), {"the precision was int8 and is now f32"}));
}

}  // namespace
}  // namespace layertap
