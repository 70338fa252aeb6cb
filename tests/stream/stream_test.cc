// Items of mixed sizes on the CPU: the window, the columns, and what planning keeps.
#include <gtest/gtest.h>

#include <thread>

#include "layertap/data/image/preprocess.h"
#include "layertap/kernels/cpu/cpu_backend.h"
#include "layertap/stream/columns.h"
#include "layertap/stream/size_window.h"
#include "layertap/stream/text_extractor.h"
#include "layertap/tests/stream/any_size.h"
#include "layertap/tests/support/small_models.h"
#include "layertap/tests/support/status.h"
#include "layertap/tests/support/tensors.h"

namespace layertap::testing {
namespace {

int64_t RowsRun(const Executor& executor) {
  int64_t rows = 0;
  for (const DeviceStats& device : executor.stats()) rows += device.rows;
  return rows;
}

TEST(Window, ATextsBytesDoNotDependOnItsCompany) {
  const Model model = AnyEncoder({"mean", "states"});
  const std::vector<Tensor> texts = RandomTexts(120, 14);
  const FeatureStream alone = ArrayStream(model, {.devices = "cpu:0"});
  const FeatureStream shared = ArrayStream(model, {.devices = "cpu", .threads = 3});
  std::vector<absl::StatusOr<TensorMap>> backwards;
  std::thread other([&] { backwards = RunAll(shared, {texts.rbegin(), texts.rend()}); });
  const auto forwards = RunAll(shared, texts);
  other.join();
  for (size_t i = 0; i < texts.size(); ++i) {
    const TensorMap expected = Must(RunAll(alone, {texts[i]})[0]);
    EXPECT_TRUE(HasSameBytes(Must(forwards[i]), expected)) << i;
    EXPECT_TRUE(HasSameBytes(Must(backwards[texts.size() - 1 - i]), expected)) << i;
  }
}

TEST(Window, TextsOfOneLengthShareABatch) {
  std::atomic<int64_t> most_rows = 0;
  const auto observe = [&](Chain chain, double) {
    most_rows = std::max<int64_t>(most_rows, chain[0].rows);
  };
  std::vector<Tensor> texts;
  texts.reserve(32);
  for (int i = 0; i < 32; ++i)
    texts.push_back(Must(Tensor::FromVector({3 + i % 4}, std::vector<int32_t>(3 + i % 4, 1))));
  RunAll(ArrayStream(AnyEncoder({"mean"}),
                     {.devices = "cpu:0", .backends = {NewCpuBackend({.observer = observe})}}),
         texts);
  EXPECT_EQ(most_rows, 8);
}

// How far reading and computing got ahead of the items that had been passed on.
struct Lead {
  int64_t read = 0;
  int64_t computed = 0;
};

Lead LeadUnder(const WindowLimits& limits) {
  const FeatureStream stream = ArrayStream(AnyEncoder({"states"}), {.devices = "cpu:0,cpu:1"});
  const Grouping grouping = Must(Grouping::Find(stream.executor(), stream.recipes()));
  // Four lengths in turn, of about 160 bytes in and 1,300 out.
  std::vector<Tensor> texts;
  texts.reserve(800);
  for (int i = 0; i < 800; ++i)
    texts.push_back(Must(Tensor::FromVector({40 + i % 4}, std::vector<int32_t>(40 + i % 4, 1))));
  TensorReader reader(texts);
  Lead lead;
  int64_t passed = 0;
  const auto on_batch = [&](const StreamedBatch& batch) {
    lead.read = std::max(lead.read, reader.started() - passed);
    // The first window is a guess.
    if (passed > 100) lead.computed = std::max(lead.computed, RowsRun(stream.executor()) - passed);
    passed += std::ssize(batch.items);
    return absl::OkStatus();
  };
  Must(RunInWindow(stream.executor(), grouping, 1, limits, reader, {.on_batch = on_batch}));
  EXPECT_EQ(passed, 800);
  EXPECT_EQ(RowsRun(stream.executor()), 800);
  return lead;
}

TEST(Window, EachLimitHolds) {
  // The loader is up to three batches of 32 ahead, and the window takes a whole one.
  constexpr int kLoaded = 4 * 32;
  const Lead free = LeadUnder({.seconds = 1e6});
  EXPECT_GT(free.computed, 24);
  EXPECT_LE(LeadUnder({.items = 20}).computed, 20);
  EXPECT_LE(LeadUnder({.items = 20}).read, 20 + kLoaded);
  EXPECT_LE(LeadUnder({.input_bytes = 1600}).read, 10 + kLoaded);
  EXPECT_LE(LeadUnder({.output_bytes = 20 * 1280}).computed, 20 + 4);
  EXPECT_LE(LeadUnder({.output_bytes = 1}).computed, 4);
  EXPECT_LE(LeadUnder({.seconds = 0}).computed, 4);
}

TEST(Window, AStopOrAnErrorEndsThePass) {
  const FeatureStream stream = ArrayStream(AnyEncoder({"mean"}), {.devices = "cpu:0,cpu:1"});
  const std::vector<Tensor> texts = RandomTexts(2000, 10);
  for (const bool fails : {false, true}) {
    TensorReader reader(texts);
    std::stop_source source;
    int calls = 0;
    const auto on_batch = [&](const StreamedBatch&) {
      ++calls;
      if (fails) return absl::DataLossError("the disk is full");
      source.request_stop();
      return absl::OkStatus();
    };
    EXPECT_TRUE(FailsWith(stream.Run(reader, {.on_batch = on_batch, .stop = source.get_token()}),
                          {fails ? "the disk is full" : "stopped"}));
    EXPECT_EQ(calls, 1);
  }
  EXPECT_TRUE(RunAll(stream, {}).empty());
}

TEST(Columns, ShapesAreKnownWithoutRunningTheModel) {
  const Model model = AnyConvolver();
  const FeatureStream stream = Must(
      FeatureStream::Start(model, {MakeRecipe(*model.preprocessing(), {})}, {.devices = "cpu:0"}));
  const std::vector<Column> columns = Must(ColumnsOf(model, stream.recipes()));
  EXPECT_EQ(columns, (std::vector<Column>{{"mean", DType::kF32, {4}},
                                          {"map", DType::kF32, {4, kVaries, kVaries}}}));
  EXPECT_EQ(Must(stream.columns()), columns);

  TensorReader reader({Must(Tensor::FromVector({80, 21, 3}, std::vector<uint8_t>(80 * 21 * 3)))});
  std::vector<Shape> shapes;
  const auto on_batch = [&](const StreamedBatch& batch) {
    shapes = Must(ShapesOfItem(model, columns, batch.items[0].size));
    return absl::OkStatus();
  };
  Must(stream.Run(reader,
                  {.on_batch = on_batch, .only_prepare = [](std::string_view) { return true; }}));
  EXPECT_EQ(shapes, (std::vector<Shape>{{4}, {4, 20, 5}}));
  EXPECT_EQ(RowsRun(stream.executor()), 0);

  Preprocessing cropping = *model.preprocessing();
  cropping.fit = Preprocessing::Fit::kCrop;
  EXPECT_EQ(Must(ColumnsOf(model, {MakeRecipe(cropping, {})}))[1].shape, (Shape{4, 8, 8}));
}

TEST(NativeFit, SidesAreRoundedWithinTheLimits) {
  const auto size = [](int64_t width, int64_t height, int max_side, int min_side, int multiple) {
    const Preprocessing own = ForPicture({.fit = Preprocessing::Fit::kNative,
                                          .max_side = max_side,
                                          .min_side = min_side,
                                          .side_multiple = multiple},
                                         width, height);
    return Shape{own.width, own.height};
  };
  EXPECT_EQ(size(501, 333, 1024, 1, 1), (Shape{501, 333}));
  EXPECT_EQ(size(500, 375, 1024, 14, 14), (Shape{504, 378}));
  EXPECT_EQ(size(21, 20, 1024, 14, 14), (Shape{28, 14}));
  EXPECT_EQ(size(4000, 3000, 1024, 1, 1), (Shape{1024, 768}));
  EXPECT_EQ(size(3000, 4000, 1024, 14, 14), (Shape{770, 1022}));
  EXPECT_EQ(size(500, 375, 500, 14, 14), (Shape{490, 378}));
  EXPECT_EQ(size(1'000'000, 1, 16384, 32, 1), (Shape{16384, 32}));
  EXPECT_EQ(size(100, 100, 8, 20, 16), (Shape{32, 32}));
}

TEST(NativeFit, NeedsAModelOfAnySize) {
  const Model model = Convolver(8, 8);
  EXPECT_TRUE(FailsWith(
      FeatureStream::Start(model, {MakeRecipe(*model.preprocessing(), {})}, {.devices = "cpu:0"}),
      {"needs a model of any size"}));
}

TEST(TextExtractor, TakesStrings) {
  const std::vector<std::string> taps = {"mean", "states"};
  const TextExtractor extractor = Must(TextExtractor::Create(AnyEncoder(taps), {.devices = "cpu"}));
  std::string endless;
  for (int i = 0; i <= kLongestText; ++i) endless += "d ";
  const TextFeatures result = Must(extractor.Run({"b  é f", "", endless}));
  EXPECT_EQ(result.tokens, (std::vector{3, 0, kLongestText}));
  EXPECT_EQ(result.cut, (std::vector{false, false, true}));
  EXPECT_EQ(result.ragged.at("token_ids")[0].ToFloats(), (std::vector<float>{2, 0, 6}));
  EXPECT_EQ(result.ragged.at("token_spans")[0].ToFloats(), (std::vector<float>{0, 1, 3, 4, 5, 6}));
  EXPECT_EQ(result.ragged.at("token_spans")[1].shape(), (Shape{0, 2}));
  const TensorMap expected =
      ExpectedRow(Encoder(3, taps), Must(Tensor::FromVector<int32_t>({3}, {2, 0, 6})));
  EXPECT_TRUE(IsClose(result.ragged.at("states")[0], Must(expected.Get("states"))));
  const Tensor means = Must(result.features.Get("mean"));
  ASSERT_EQ(means.shape(), (Shape{3, 8}));
  EXPECT_TRUE(IsClose(Must(Must(means.Rows(0, 1)).Reshaped({8})), Must(expected.Get("mean"))));

  const Tensor ids = Must(Must(extractor.Tokenize({"a", "b c"})).Get("input_ids"));
  EXPECT_EQ(ids.shape(), (Shape{2, 2}));
  EXPECT_EQ(ids.ToFloats(), (std::vector<float>{1, -1, 2, 3}));
  EXPECT_EQ(Must(Must(extractor.Run({})).features.Get("mean")).shape(), (Shape{0, 8}));
  EXPECT_TRUE(FailsWith(extractor.Run({"a", "\xff"}), {"text 1", "UTF-8"}));
  EXPECT_TRUE(FailsWith(TextExtractor::Create(SmallMlp()), {"no tokenizer"}));
}

// The CPU's backend, which counts the constants that it is given.
class CountingBackend final : public Backend {
 public:
  std::string_view name() const override { return inner_->name(); }
  absl::StatusOr<std::vector<std::unique_ptr<Device>>> Open(const OpenOptions& options) override {
    return inner_->Open(options);
  }
  absl::StatusOr<std::vector<Buffer>> Replicate(int64_t bytes,
                                                const std::function<absl::Status(std::byte*)>& fill,
                                                std::span<const Device* const> devices) override {
    ++made;
    return inner_->Replicate(bytes, fill, devices);
  }

  std::atomic<int> made = 0;

 private:
  const std::shared_ptr<Backend> inner_ = NewCpuBackend({});
};

TEST(Planning, EachLayoutOfAWeightIsPackedOnce) {
  // Maps under 7 pixels high are convolved by another algorithm, with another layout.
  const Model model = Must(ForAnySize({{1, 400}}, {8}, [](const Shape& size) {
    GraphBuilder b;
    const Value x = b.Input("x", DType::kF32, {kBatch, 16, size[0], 7});
    b.Output("y", Conv2d(b.root() / "conv", x, {.out = 16, .kernel = 3, .pad = 1}));
    return Seeded(b);
  }));
  const auto backend = std::make_shared<CountingBackend>();
  const Executor executor =
      Must(Executor::Create(model, {.devices = "cpu:0", .backends = {backend}}));
  const auto run = [&](int64_t rows, int64_t height) {
    Must(executor.Run({{"x", RandomTensor({rows, 16, height, 7}, 1)}}));
  };
  const int at_start = backend->made;
  run(1, 3);
  ASSERT_EQ(backend->made, at_start + 1);
  // More programs than a device keeps.
  for (int i = 0; i < 270; ++i) run(1 + i % 6, 9 + i / 6);
  run(1, 4);
  EXPECT_EQ(backend->made, at_start + 1);
  EXPECT_EQ(executor.stats()[0].programs_planned, 272);
}

}  // namespace
}  // namespace layertap::testing
