#include "layertap/tests/models/parity.h"

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <numeric>
#include <string>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "hwy/targets.h"
#include "layertap/core/file.h"
#include "layertap/data/image/decode.h"
#include "layertap/data/image/preprocess.h"
#include "layertap/extract/extract.h"
#include "layertap/kernels/cpu/cpu_backend.h"
#include "layertap/kernels/cpu/simd/simd.h"
#include "layertap/models/checkpoint/checkpoint.h"
#include "layertap/parallel/executor.h"
#include "layertap/tests/models/fixtures.h"
#include "layertap/tests/support/status.h"

namespace layertap::testing {
namespace {

// These repeat tools/references/common.py.
constexpr const char* kPhotos[] = {"examples/photos/cat.png", "examples/photos/rocket.jpg"};
constexpr int64_t kNoisePeriod = 4099;
constexpr int64_t kSampleStride = 1000003;

Tensor Noise(std::string_view name, const Shape& shape, double centre, double reach) {
  TensorBuffer buffer = Must(TensorBuffer::Allocate(DType::kF32, shape));
  float* values = buffer.data<float>();
  const int64_t count = ElementCount(shape);
  uint32_t state = Fnv1a(name);
  for (int64_t i = 0; i < std::min(count, kNoisePeriod); ++i) {
    state = state * 1664525U + 1013904223U;
    values[i] = static_cast<float>(centre + reach * (state / 0x1p31 - 1));
  }
  for (int64_t i = kNoisePeriod; i < count; i += kNoisePeriod) {
    std::copy_n(values, std::min(kNoisePeriod, count - i), values + i);
  }
  return std::move(buffer).Freeze();
}

Tensor Photos(const Preprocessing& preprocessing) {
  const std::vector<float> table = PixelTable(preprocessing);
  std::vector<uint8_t> pixels(preprocessing.height * preprocessing.width * 3);
  std::vector<float> values;
  for (const char* path : kPhotos) {
    Preprocess(Must(DecodeImage(Must(ReadFile(path, 1 << 20)))), preprocessing, pixels.data());
    for (size_t channel = 0; channel < 3; ++channel) {
      for (size_t i = channel; i < pixels.size(); i += 3) {
        values.push_back(table[channel * 256 + pixels[i]]);
      }
    }
  }
  return Must(Tensor::FromVector({2, 3, preprocessing.height, preprocessing.width}, values));
}

// The last two images are faint noise, one of them with a white corner. There a channel is a large
// constant plus a small signal, which rounding can bury.
Tensor PhotosNightAndFog(const Preprocessing& preprocessing) {
  const std::vector<float> table = PixelTable(preprocessing);
  const Tensor photos = Photos(preprocessing);
  std::vector<float> values = photos.ToFloats();
  Shape shape = photos.shape();
  const std::vector<float> noise = Noise("night", {3, shape[2], shape[3]}, 4, 4).ToFloats();
  for (const bool fog : {false, true}) {
    for (int64_t i = 0; i < std::ssize(noise); ++i) {
      const bool white = i / shape[3] % shape[2] < shape[2] / 2 && i % shape[3] < shape[3] / 2;
      const int64_t level = fog     ? 240 + std::lround(noise[i] / 4)
                            : white ? 255
                                    : std::lround(noise[i]);
      values.push_back(table[i / (shape[2] * shape[3]) * 256 + level]);
    }
    ++shape[0];
  }
  return Must(Tensor::FromVector(shape, values));
}

struct Reference {
  std::string tap;
  std::string shape;
  Tensor samples;
};

// The keys are "GROUP|TAP|SHAPE".
std::vector<Reference> Group(const TensorMap& file, std::string_view group) {
  std::vector<Reference> references;
  for (const auto& [key, samples] : file) {
    const std::vector<std::string> parts = absl::StrSplit(key, '|');
    if (parts[0] == group) references.push_back({parts[1], parts[2], samples});
  }
  return references;
}

double RelativeError(const Tensor& whole, const Tensor& samples) {
  double error = 0;
  double size = 0;
  int64_t position = 0;
  for (const double expected : samples.values<float>()) {
    error += std::pow(whole.values<float>()[position] - expected, 2);
    size += expected * expected;
    position = (position + kSampleStride) % whole.size();
  }
  return error == 0 ? 0 : std::sqrt(error / size);
}

TensorMap ReadReferences(std::string_view name) {
  return Must(ReadCheckpoint(absl::StrCat(kModelData, "references/", name, ".safetensors")))
      .tensors;
}

Executor ExecutorFor(const Model& model, const std::vector<Reference>& references) {
  std::vector<std::string> taps;
  taps.reserve(references.size());
  for (const Reference& reference : references) taps.push_back(reference.tap);
  return Must(Executor::Create(Must(Extract(model, taps)), {.devices = "cpu"}));
}

// Returns the largest error.
double Compare(const Executor& executor, const Tensor& images,
               const std::vector<Reference>& references) {
  EXPECT_GE(references.size(), 5);
  const TensorMap outputs = Must(executor.Run({{"images", images}}));
  double worst = 0;
  for (const auto& [tap, shape, samples] : references) {
    const Tensor output = Must(outputs.Get(tap));
    EXPECT_EQ(ToString(output.shape()), shape) << tap;
    const double error = RelativeError(output, samples);
    EXPECT_LT(error, 1e-4) << tap << " at " << ToString(images.shape());
    worst = std::max(worst, error);
  }
  return worst;
}

double Compare(const Model& model, const Tensor& images, const std::vector<Reference>& references) {
  return Compare(ExecutorFor(model, references), images, references);
}

void ExpectParityAtAnySize(std::string_view name, ImageSize size, std::string_view spec) {
  const TensorMap file = ReadReferences(name);
  const std::vector<Reference> resized = Group(file, "resized");
  const Executor any = ExecutorFor(Must(LoadModel(spec, {.any_size = true})), resized);
  Compare(any, Noise("images", {2, 3, size.height, size.width}, 0, 2), resized);

  // At its own size, the ops that only other sizes need must change no bit.
  const Model fixed = Must(LoadModel(spec));
  const TensorMap photos = {{"images", Photos(*fixed.preprocessing())}};
  const TensorMap found = Must(any.Run(photos));
  for (const auto& [tap, expected] : Must(ExecutorFor(fixed, resized).Run(photos))) {
    EXPECT_TRUE(std::ranges::equal(Must(found.Get(tap)).bytes(), expected.bytes())) << tap;
  }
}

}  // namespace

void ExpectParity(std::string_view name, ImageSize size,
                  const std::function<Model(std::optional<ImageSize>)>& load) {
  const TensorMap file = ReadReferences(name);
  const Model model = load(std::nullopt);
  const Tensor photos = Photos(*model.preprocessing());
  // Few taps leave the runtime free to fuse, and many taps check what each name means.
  const double own = std::max(Compare(model, photos, Group(file, "photos")),
                              Compare(model, photos, Group(file, "modules")));

  const Tensor noise = Noise("images", {2, 3, size.height, size.width}, 0, 2);
  const double other = Compare(load(size), noise, Group(file, "resized"));
  std::printf("%.*s: largest error %.1e at its own size, %.1e at %dx%d\n",
              static_cast<int>(name.size()), name.data(), own, other, size.height, size.width);
}

void ExpectParity(std::string_view name, ImageSize size, std::string_view spec) {
  ExpectParity(name, size, [&](std::optional<ImageSize> asked) {
    Model model = Must(LoadModel(spec, {.image_size = asked}));
    EXPECT_EQ(model.notes(), std::vector<std::string>());
    return model;
  });
  ExpectParityAtAnySize(name, size, spec);
}

void ExpectBF16KeepsDirections(std::string_view spec, const std::vector<std::string>& taps) {
  const Model model = Must(Extract(Must(LoadModel(spec)), taps));
  const TensorMap inputs = {{"images", PhotosNightAndFog(*model.preprocessing())}};
  const TensorMap exact = Must(Must(Executor::Create(model, {.devices = "cpu"})).Run(inputs));
  if (!cpu::HasBF16()) hwy::SetSupportedTargetsForTest(hwy::SupportedTargets() & ~HWY_AVX3);
  const Executor executor =
      Must(Executor::Create(model, {.devices = "cpu",
                                    .precision = Precision::kBF16,
                                    .backends = {NewCpuBackend({.imitate_bf16 = true})}}));
  const TensorMap rounded = Must(executor.Run(inputs));
  hwy::SetSupportedTargetsForTest(0);
  EXPECT_EQ(executor.precision(), Precision::kBF16);
  double lowest = 1;
  for (const std::string& tap : taps) {
    const std::vector<float> a = Must(exact.Get(tap)).ToFloats();
    const std::vector<float> b = Must(rounded.Get(tap)).ToFloats();
    const int64_t length = std::ssize(a) / inputs.begin()->second.shape()[0];
    for (int64_t start = 0; start < std::ssize(a); start += length) {
      const auto dot = [&](const std::vector<float>& x, const std::vector<float>& y) {
        return std::inner_product(x.begin() + start, x.begin() + start + length, y.begin() + start,
                                  0.0);
      };
      const double cosine = dot(a, b) / std::sqrt(dot(a, a) * dot(b, b));
      EXPECT_GE(cosine, 0.999) << tap;
      lowest = std::min(lowest, cosine);
    }
  }
  std::printf("%.*s: lowest cosine of bf16 to f32 %.6f\n", static_cast<int>(spec.size()),
              spec.data(), lowest);
}

TensorMap ReferenceWeights(const std::vector<Parameter>& parameters) {
  TensorMap weights;
  for (const auto& [name, shape] : parameters) {
    double centre = 0;
    double reach = 0.25;
    if (absl::StrContains(name, "pos_embed") || absl::StrContains(name, "token")) {
      reach = 0.5;
    } else if (shape.size() > 1) {
      reach =
          std::sqrt(3.0 * static_cast<double>(shape[0]) / static_cast<double>(ElementCount(shape)));
    } else if (name.ends_with("weight") || name.ends_with("_var")) {
      centre = 1;
      reach = 0.5;
    }
    weights.Set(name, Noise(name, shape, centre, reach));
  }
  return weights;
}

}  // namespace layertap::testing
