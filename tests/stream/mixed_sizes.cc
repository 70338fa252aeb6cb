// Items of mixed sizes, on every backend. The expected values come from the same model, built for
// one item's size alone and interpreted.
#include <random>

#include "layertap/extract/pixels.h"
#include "layertap/stream/image_recipe.h"
#include "layertap/tests/stream/any_size.h"
#include "layertap/tests/support/backends.h"
#include "layertap/tests/support/small_models.h"
#include "layertap/tests/support/status.h"
#include "layertap/tests/support/tensors.h"

namespace layertap::testing {
namespace {

using Taps = std::vector<std::string>;

class MixedSizes : public BackendTest {
 protected:
  static ExecutorOptions Options() {
    ExecutorOptions options = GetParam().Options(2);
    options.batch_size = 4;
    return options;
  }
};

TEST_P(MixedSizes, EachTextHasTheValuesOfItsOwnLength) {
  const std::vector<Tensor> texts = RandomTexts(24, 20);
  for (const Taps& taps : {Taps{"mean", "states", "scores"}, Taps{"mean", "flat"}}) {
    const auto results = RunAll(ArrayStream(AnyEncoder(taps), Options()), texts);
    for (size_t i = 0; i < texts.size(); ++i) {
      EXPECT_TRUE(IsClose(Must(results[i]), ExpectedRow(Encoder(texts[i].size(), taps), texts[i])))
          << taps.back() << " of text " << i;
    }
  }
}

TEST_P(MixedSizes, OddTextsKeepTheirPlaces) {
  const auto ids = [](const std::vector<int32_t>& values) {
    return Must(Tensor::FromVector({std::ssize(values)}, values));
  };
  const Taps taps = {"mean", "states"};
  const Tensor longest = ids(std::vector<int32_t>(kLongestText, 2));
  const std::vector<Tensor> texts = {
      ids({-1, -1}),   ids({3, 1, -1, -1}),
      ids({-1, 3, 1}), ids(std::vector<int32_t>(kLongestText + 1, 2)),
      ids({}),         longest};
  const auto results = RunAll(ArrayStream(AnyEncoder(taps), Options()), texts);
  const TensorMap nothing = {{"mean", Floats({8}, std::vector<float>(8))},
                             {"states", Floats({0, 8}, {})}};
  EXPECT_TRUE(HasSameBytes(Must(results[0]), nothing));
  EXPECT_TRUE(IsClose(Must(results[1]), ExpectedRow(Encoder(2, taps), ids({3, 1}))));
  EXPECT_TRUE(FailsWith(results[2], {"pad on the right"}));
  EXPECT_TRUE(FailsWith(results[3], {"[71]", "takes 1 to 70"}));
  EXPECT_TRUE(HasSameBytes(Must(results[4]), nothing));
  EXPECT_TRUE(IsClose(Must(results[5]), ExpectedRow(Encoder(kLongestText, taps), longest)));
}

TEST_P(MixedSizes, OnlyTheCpuPlansEachLength) {
  std::vector<Tensor> texts;
  for (int64_t tokens = 17; tokens <= 48; ++tokens)
    texts.push_back(Must(Tensor::FromVector({tokens}, std::vector<int32_t>(tokens, 1))));
  ExecutorOptions options = GetParam().Options(1);
  options.batch_size = 1;
  const FeatureStream stream = ArrayStream(AnyEncoder({"mean"}), options);
  RunAll(stream, texts);
  EXPECT_EQ(stream.executor().stats()[0].programs_planned, GetParam().kind == "cpu" ? 32 : 2);
}

TEST_P(MixedSizes, EachPictureKeepsItsSize) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
  std::vector<Tensor> pictures;
  for (const Shape& size :
       std::vector<Shape>{{6, 10}, {16, 16}, {40, 4}, {6, 10}, {10, 6}, {6, 10}}) {
    std::vector<uint8_t> pixels(size[0] * size[1] * 3);
    for (uint8_t& byte : pixels) byte = random();
    pictures.push_back(Must(Tensor::FromVector({size[0], size[1], 3}, pixels)));
  }
  const Model model = AnyConvolver();
  for (const auto& recipe :
       {MakeRecipe(*model.preprocessing(), {}), Must(MakeHostImageRecipe(model, {}))}) {
    ExecutorOptions options = Options();
    options.check_gpus = true;
    const auto results = RunAll(Must(FeatureStream::Start(model, {recipe}, options)), pictures);
    for (size_t i = 0; i < pictures.size(); ++i) {
      const Shape& size = pictures[i].shape();
      const Model alone = Must(WithPixelInput(Convolver(size[0], size[1])));
      EXPECT_TRUE(IsClose(Must(results[i]), ExpectedRow(alone, pictures[i]))) << i;
    }
  }
}

LAYERTAP_TEST_ON_EVERY_BACKEND(MixedSizes);

}  // namespace
}  // namespace layertap::testing
