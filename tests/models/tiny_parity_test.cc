// Each family and layout, with a tiny seeded checkpoint that its own library saved.
#include <string>

#include "absl/strings/str_cat.h"
#include "layertap/tests/models/fixtures.h"
#include "layertap/tests/models/parity.h"
#include "layertap/tests/support/status.h"

namespace layertap::testing {
namespace {

class Convolutional : public ::testing::TestWithParam<std::string> {};
class Transformer : public ::testing::TestWithParam<std::string> {};

TEST_P(Convolutional, MatchesItsLibrary) {
  ExpectParity(GetParam(), {72, 100}, absl::StrCat(kModelData, "tiny/", GetParam()));
}

TEST_P(Transformer, MatchesItsLibrary) {
  ExpectParity(GetParam(), {24, 56}, absl::StrCat(kModelData, "tiny/", GetParam()));
}

std::string CaseName(const ::testing::TestParamInfo<std::string>& info) { return info.param; }

INSTANTIATE_TEST_SUITE_P(Tiny, Convolutional,
                         ::testing::Values("timm_resnet", "timm_resnet_d", "timm_wide_resnet",
                                           "timm_resnext", "hf_resnet_basic",
                                           "hf_resnet_stride_first", "timm_convnext",
                                           "timm_convnext_conv_mlp", "timm_convnext_v2",
                                           "timm_convnext_overlap"),
                         CaseName);

INSTANTIATE_TEST_SUITE_P(Tiny, Transformer,
                         ::testing::Values("timm_vit", "timm_vit_mean", "timm_deit_distilled",
                                           "timm_deit3", "timm_dinov2", "timm_dinov2_registers",
                                           "hf_vit_sharded", "hf_vit_pooler_f16", "hf_deit",
                                           "hf_deit_distilled", "hf_dinov2_swiglu_bf16",
                                           "hf_dinov2_registers", "hf_clip", "hf_clip_projection",
                                           "hf_clip_tower"),
                         CaseName);

}  // namespace
}  // namespace layertap::testing
