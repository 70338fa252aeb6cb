#include "layertap/models/libraries/spellings.h"

#include <algorithm>
#include <span>

#include "absl/strings/str_cat.h"

namespace layertap::models {
namespace {

// A spelling is a list of these, applied in turn. ^ stands for the start of a name.
struct Rename {
  std::string_view from;
  std::string_view to;
};
using Spelling = std::span<const Rename>;

// nn.Sequential(*resnet.children()), with which self-supervised training cuts off the classifier.
constexpr Rename kSequentialResNet[] = {{"^conv1.", "^0."},  {"^bn1.", "^1."},
                                        {"^layer1.", "^4."}, {"^layer2.", "^5."},
                                        {"^layer3.", "^6."}, {"^layer4.", "^7."}};

constexpr Rename kMmpretrainDeepStem[] = {
    {"^conv1.0.", "^stem.0.conv."}, {"^conv1.1.", "^stem.0.bn."},   {"^conv1.3.", "^stem.1.conv."},
    {"^conv1.4.", "^stem.1.bn."},   {"^conv1.6.", "^stem.2.conv."}, {"^bn1.", "^stem.2.bn."}};

// The authors' own code of DINOv2 and DeiT III.
constexpr Rename kOriginalVit[] = {{"^reg_token", "^register_tokens"},
                                   {".mlp.fc1.", ".mlp.w12."},
                                   {".mlp.fc2.", ".mlp.w3."},
                                   {".ls1.gamma", ".gamma_1"},
                                   {".ls2.gamma", ".gamma_2"}};

constexpr Rename kMmpretrainVit[] = {{"^patch_embed.proj.", "^patch_embed.projection."},
                                     {"^blocks.", "^layers."},
                                     {"^norm.", "^ln1."},
                                     {"^fc_norm.", "^ln2."},
                                     {"^norm_pre.", "^pre_norm."},
                                     {".norm1.", ".ln1."},
                                     {".norm2.", ".ln2."},
                                     {".mlp.fc1.", ".ffn.layers.0.0."},
                                     {".mlp.fc2.", ".ffn.layers.1."},
                                     {".ls1.gamma", ".attn.gamma1.weight"},
                                     {".ls2.gamma", ".ffn.gamma2.weight"}};

// The published files are older than the modules' numbers.
constexpr Rename kPublishedTorchvisionVit[] = {{".mlp.0.", ".mlp.linear_1."},
                                               {".mlp.3.", ".mlp.linear_2."}};

// What the state_dict() of transformers 5 has.
constexpr Rename kTransformers5Vit[] = {
    {"^encoder.layer.", "^layers."},       {".attention.query.", ".q_proj."},
    {".attention.key.", ".k_proj."},       {".attention.value.", ".v_proj."},
    {".intermediate.dense.", ".mlp.fc1."}, {".attention.output.dense.", ".attention.o_proj."},
    {".output.dense.", ".mlp.fc2."}};

constexpr Rename kOriginalConvNext[] = {{"^stem.", "^downsample_layers.0."},
                                        {"^stages.1.downsample.", "^downsample_layers.1."},
                                        {"^stages.2.downsample.", "^downsample_layers.2."},
                                        {"^stages.3.downsample.", "^downsample_layers.3."},
                                        {".blocks.", "."},
                                        {".conv_dw.", ".dwconv."},
                                        {".mlp.fc", ".pwconv"},
                                        {".mlp.grn.weight", ".grn.gamma"},
                                        {".mlp.grn.bias", ".grn.beta"},
                                        {"^head.norm.", "^norm."},
                                        {"^head.fc.", "^head."}};

constexpr Rename kMmpretrainConvNext[] = {{".blocks.", "."},
                                          {".conv_dw.", ".depthwise_conv."},
                                          {".mlp.fc", ".pointwise_conv"},
                                          {"^head.norm.", "^norm3."}};

std::vector<Spelling> OtherSpellings(const Architecture& architecture) {
  if (std::holds_alternative<ResNetConfig>(architecture.family)) {
    return {kSequentialResNet, kMmpretrainDeepStem};
  }
  if (std::holds_alternative<ConvNextConfig>(architecture.family)) {
    return {kOriginalConvNext, kMmpretrainConvNext};
  }
  switch (architecture.library) {
    case Library::kTimm:
      break;
    case Library::kTorchvision:
      return {kPublishedTorchvisionVit};
    case Library::kTransformers:
      return {kTransformers5Vit};
  }
  return {kOriginalVit, kMmpretrainVit};
}

}  // namespace

std::vector<std::string> SpellingsOf(const Architecture& architecture, std::string_view name) {
  std::vector<std::string> names = {std::string(name)};
  for (const Spelling spelling : OtherSpellings(architecture)) {
    std::string other = absl::StrCat("^", name);
    for (const auto& [from, to] : spelling) {
      const size_t at = other.find(from);
      if (at != std::string::npos) other.replace(at, from.size(), to);
    }
    other.erase(0, 1);
    if (std::ranges::find(names, other) == names.end()) names.push_back(std::move(other));
  }
  return names;
}

}  // namespace layertap::models
