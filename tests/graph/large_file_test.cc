#include <sys/mman.h>

#include <filesystem>

#include "layertap/graph/layers.h"
#include "layertap/graph/model_file.h"
#include "layertap/tests/support/scratch.h"
#include "layertap/tests/support/status.h"

namespace layertap::testing {
namespace {

TEST(ModelFile, MayBeLargerThanAProtobuf) {
  constexpr int64_t kCount = (int64_t{1} << 29) + 16;
  // Untouched pages read as zeros, and take no memory.
  auto* zeros = static_cast<float*>(mmap(nullptr, kCount * 4, PROT_READ | PROT_WRITE,
                                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
  ASSERT_NE(zeros, MAP_FAILED);
  zeros[kCount - 1] = 7;
  const Tensor large =
      Must(Tensor::View(DType::kF32, {kCount}, std::as_bytes(std::span(zeros, kCount)), nullptr));
  GraphBuilder b;
  b.Output("y", b.root().Constant("large", large) + b.root().Constant("after", Tensor::Scalar(3)));
  const std::string path = NewFolder() + "/large.ltap";
  Must(SaveModel(Must(std::move(b).Build()), path));
  munmap(zeros, kCount * 4);

  const TensorMap constants = Must(LoadModelFile(path)).constants();
  std::filesystem::remove(path);
  for (const auto& entry : constants) EXPECT_TRUE(IsOk(entry.second.Check()));
  EXPECT_EQ(constants.Find("large")->values<float>().back(), 7);
  EXPECT_EQ(constants.Find("after")->values<float>()[0], 3);
}

}  // namespace
}  // namespace layertap::testing
