#include "layertap/core/tensor.h"

#include <bit>
#include <cmath>
#include <cstring>

#include "layertap/core/halves.h"
#include "layertap/core/tensor_map.h"
#include "layertap/core/text.h"
#include "layertap/tests/support/status.h"

namespace layertap::testing {
namespace {

TEST(Tensor, CopiesShareAnIdentityAndEqualValuesDoNot) {
  const Tensor a = Must(Tensor::FromVector<float>({2}, {1, 2}));
  const Tensor b = Must(Tensor::FromVector<float>({2}, {1, 2}));
  EXPECT_EQ(Tensor(a).identity(), a.identity());
  EXPECT_NE(a.identity(), b.identity());
}

TEST(Tensor, RefusesShapesThatDoNotFit) {
  EXPECT_TRUE(FailsWith(Tensor::FromVector<float>({3}, {1, 2}), {"f32[3]", "12 bytes", "8"}));
  EXPECT_TRUE(FailsWith(TensorBuffer::Allocate(DType::kU8, {-1}), {"negative"}));
  EXPECT_TRUE(FailsWith(TensorBuffer::Allocate(DType::kU8, {0, 1 << 30, 1 << 30}), {"limit"}));
  EXPECT_TRUE(FailsWith(TensorBuffer::Allocate(DType::kU8, Shape(9, 1)), {"9 axes"}));
}

TEST(Tensor, RowsShareBytes) {
  const Tensor all = Must(Tensor::FromVector<float>({3, 2}, {1, 2, 3, 4, 5, 6}));
  const Tensor rows = Must(all.Rows(1, 3));
  EXPECT_EQ(rows.ToFloats(), (std::vector<float>{3, 4, 5, 6}));
  EXPECT_EQ(rows.bytes().data(), all.bytes().data() + 8);
  EXPECT_TRUE(FailsWith(all.Rows(2, 4), {"[3, 2]"}));
}

TEST(Tensor, AMisalignedViewIsCopied) {
  alignas(8) std::byte memory[8] = {};
  const float value = 2.5F;
  std::memcpy(memory + 1, &value, 4);
  const Tensor view = Must(Tensor::View(DType::kF32, {1}, {memory + 1, 4}, nullptr));
  EXPECT_EQ(view.values<float>()[0], 2.5F);
}

TEST(Half, EveryValueSurvivesARoundTrip) {
  for (uint32_t bits = 0; bits <= 0xffff; ++bits) {
    const float value = F16ToFloat(bits);
    if (!std::isnan(value)) {
      ASSERT_EQ(FloatToF16(value), bits);
    }
  }
  EXPECT_EQ(F16ToFloat(0x3c00), 1.0F);
  EXPECT_EQ(F16ToFloat(0x0001), 0x1p-24F);
  EXPECT_EQ(BF16ToFloat(0xc020), -2.5F);
}

TEST(Half, RoundsTiesToEvenAndOverflowsToInfinity) {
  EXPECT_EQ(F16ToFloat(FloatToF16(2049)), 2048);
  EXPECT_EQ(F16ToFloat(FloatToF16(2051)), 2052);
  EXPECT_EQ(F16ToFloat(FloatToF16(65519)), 65504);
  EXPECT_TRUE(std::isinf(F16ToFloat(FloatToF16(65520))));
}

TEST(Half, ManyAtOnceHaveTheBitsOfEachAlone) {
  std::vector<float> values;
  // Every f16, and the ties and their neighbours between them. The NaNs come last.
  for (uint32_t bits = 0; bits < 0x7f802000; bits += 0x1000) {
    for (const uint32_t near : {bits, bits + 1, (bits + 0xfff) | 0x80000000})
      values.push_back(std::bit_cast<float>(near));
  }
  std::vector<uint16_t> halves(values.size());
  ConvertToF16(values, halves.data());
  size_t different = 0;
  for (size_t i = 0; i < values.size(); ++i) different += halves[i] != FloatToF16(values[i]);
  EXPECT_EQ(different, 0);
}

TEST(TensorMap, KeepsOrderAndSuggestsNames) {
  TensorMap map = {{"zebra", Tensor::Scalar(1)}, {"apple", Tensor::Scalar(2)}};
  map.Set("zebra", Tensor::Scalar(3));
  EXPECT_EQ(map.names(), (std::vector<std::string>{"zebra", "apple"}));
  EXPECT_EQ(Must(map.Get("zebra")).values<float>()[0], 3);
  EXPECT_TRUE(FailsWith(map.Get("aple"), {"'aple'; the nearest names are 'apple'"}));
  EXPECT_TRUE(FailsWith(map.Get("APLPE"), {"the nearest names are 'apple'"}));
  EXPECT_TRUE(FailsWith(map.Get("llama"), {"'llama'; the choices are '"}));
}

TEST(Text, QuoteKeepsAccentsAndEscapesControlsAndBadBytes) {
  EXPECT_EQ(Quote("caf\xc3\xa9\n\x1b[2J\xff\xc2\x9b"), "'caf\xc3\xa9\\x0a\\x1b[2J\\xff\\xc2\\x9b'");
  EXPECT_FALSE(IsUtf8("\xed\xa0\x80"));
  EXPECT_EQ(FormatBytes(97'800'000), "97.8 MB");
}

}  // namespace
}  // namespace layertap::testing
