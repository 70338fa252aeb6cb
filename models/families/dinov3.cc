// DINOv3's vision transformer, whose patches have rotary positions in place of learned ones.
#include <algorithm>
#include <cmath>
#include <numbers>

#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "layertap/core/errors.h"
#include "layertap/models/families/image_transformer.h"

namespace layertap::models {
namespace {

struct Dinov3 final : ImageTransformer {
  std::shared_ptr<Design> Clone() const override { return std::make_shared<Dinov3>(*this); }
  void Define(const Architecture& architecture, GraphBuilder& builder) const override;
  AttentionContext ContextFor(const Scope& root, Size2d grid) const override;
  WeightLayout Layout(const Architecture& architecture) const override;
  absl::Status Adapt(Evidence& evidence) override;
  void ReadTimmArguments(Config& arguments, const Architecture& architecture) override;
  absl::StatusOr<std::string> CheckSizes(const Architecture& architecture) const override;

  // The longest period of a rotation, over the shortest.
  double theta = 100;
  // Of the patches. Without one, the embedding is the class token.
  GlobalPool pool = nullptr;
  // timm's options for the MLP's width. A gated one is rounded up to a multiple.
  double mlp_ratio = 4;
  int64_t gated_multiple = 8;
};

// The graph

void Dinov3::Define(const Architecture& architecture, GraphBuilder& builder) const {
  const Scope root = builder.root();
  const Value x =
      root.Enter(LayerNorm(root / "norm", Tokens(architecture, builder), {blocks.epsilon}));
  builder.Name("@norm", x);
  AddClassifier(builder, "head",
                pool == nullptr ? Select(x, 1, 0) : pool(Patches(x), {.axes = {1}}), classes);
}

// timm has one weight for the queries, keys and values, and a bias each for the first and the last.
std::vector<Value> ProjectAsTimm(const Scope& s, const Value& x) {
  const int64_t width = x.size(2);
  const Value bias =
      Concat({Pad(s.Param("q_bias", {width}), 0, {.after = width}), s.Param("v_bias", {width})}, 0);
  const Value all = LinearWith(s / "qkv", x, s.Param("qkv.weight", {3 * width, width}), bias);
  std::vector<Value> parts;
  parts.reserve(3);
  for (int i = 0; i < 3; ++i) parts.push_back(Slice(all, 2, i * width, (i + 1) * width));
  return parts;
}

// The centres of the patches lie between -1 and 1 on each axis. Half of a head's pairs of channels
// turn with the row, and half with the column.
AttentionContext Dinov3::ContextFor(const Scope& root, Size2d grid) const {
  const Scope s = root / "rotary";
  const int64_t count = blocks.HeadWidth() / 4;
  const Value frequencies = Exp(Range(s, count) * (-std::log(theta) / static_cast<double>(count))) *
                            (2 * std::numbers::pi);
  const auto along = [&](int64_t patches, const std::vector<int64_t>& new_axes) {
    const Value centres = (Range(s, patches) + 0.5) / static_cast<double>(patches) * 2 - 1;
    return Broadcast(Unsqueeze(centres, new_axes) * frequencies, {grid.height, grid.width, count});
  };
  const Value angles = Reshape(Concat({along(grid.height, {1, 2}), along(grid.width, {0, 2})}, 2),
                               {grid.height * grid.width, 2 * count});
  AttentionContext context = {.rotary = HalfRotary(Pad(angles, 0, {.before = Prefix()}))};
  if (blocks.qkv_bias && blocks.names.qkv[1].empty()) context.project = ProjectAsTimm;
  return context;
}

absl::StatusOr<std::string> Dinov3::CheckSizes(const Architecture& architecture) const {
  LAYERTAP_RETURN_IF_ERROR(blocks.CheckHeads());
  if (blocks.HeadWidth() % 4 == 0) return ImageTransformer::CheckSizes(architecture);
  return InvalidArgument("rotary positions on two axes need heads whose width is a multiple of 4, ",
                         "not ", blocks.HeadWidth());
}

// Weights

// What the state_dict() of transformers 5 has.
constexpr Rename kTransformers5[] = {{"^layer.", "^model.layer."}};

WeightLayout Dinov3::Layout(const Architecture& architecture) const {
  if (architecture.library == Library::kTimm) {
    return {.heads = {"head"}, .foreign = {"reg_token", "pos_embed", "norm_pre.", "fc_norm."}};
  }
  WeightLayout layout = {.spellings = {kTransformers5}};
  // It is then saved as an empty tensor.
  if (extra_tokens == 0) layout.ignored = {names.extra_tokens};
  return layout;
}

absl::Status Dinov3::Adapt(Evidence& evidence) {
  evidence.TakeChannels(names.patch_conv);
  if (evidence.architecture.library == Library::kTimm && evidence.IsOpen({"qkv_bias"})) {
    evidence.Take(blocks.qkv_bias, evidence.Has("blocks.0.attn.q_bias"), "bias in qkv");
  }
  const int64_t registers = evidence.SizeOf(names.extra_tokens, 3, 1);
  if (extra_tokens > 0 || registers == 0) return absl::OkStatus();
  return InvalidArgument("the weights have ", registers, " register tokens, and the model none");
}

// timm

void SetTimmMlp(Dinov3& net) {
  Transformer& blocks = net.blocks;
  const auto width = static_cast<int64_t>(static_cast<double>(blocks.width) * net.mlp_ratio);
  const int64_t multiple = net.gated_multiple;
  blocks.mlp_width = blocks.gated ? 2 * ((width + multiple - 1) / multiple * multiple) : width;
}

// vit_SIZE[_plus]_patch16_dinov3[_qkvb]
std::shared_ptr<Design> Dinov3Named(const Architecture& architecture) {
  std::string_view name = architecture.name;
  const bool has_bias = absl::ConsumeSuffix(&name, "_qkvb");
  if (!name.ends_with("_dinov3")) return nullptr;
  struct Size {
    std::string_view name;
    int width;
    int depth;
    int heads;
  };
  constexpr Size kSizes[] = {{"small", 384, 12, 6},
                             {"base", 768, 12, 12},
                             {"large", 1024, 24, 16},
                             {"huge", 1280, 32, 20},
                             {"7b", 4096, 40, 32}};
  const Size& size = *std::ranges::find(kSizes, SizeWord(name), &Size::name);
  const bool gated = absl::StrContains(name, "_plus_") || size.name == "7b";
  auto net = std::make_shared<Dinov3>();
  net->names.positions = "";
  net->blocks = {.names = {.gated = {"mlp.fc1_g", "mlp.fc2"},
                           .gated_up = "mlp.fc1_x",
                           .scales = {"gamma_1", "gamma_2"},
                           .scale_weight = ""},
                 .width = size.width,
                 .depth = size.depth,
                 .heads = size.heads,
                 .gated = gated,
                 .activation = gated ? kSilu : kGelu,
                 .epsilon = 1e-5F,
                 .qkv_bias = has_bias,
                 .layer_scale = true};
  net->extra_tokens = 4;
  net->pool = MeanPool;
  if (size.name == "7b") {
    net->mlp_ratio = 2;
    net->gated_multiple = 64;
  }
  SetTimmMlp(*net);
  return net;
}

void Dinov3::ReadTimmArguments(Config& arguments, const Architecture& /*architecture*/) {
  blocks.width = arguments.Integer("embed_dim", blocks.width);
  blocks.depth = arguments.Integer("depth", blocks.depth, 1, kMaxConfigDepth);
  blocks.heads = arguments.Integer("num_heads", blocks.heads);
  blocks.qkv_bias = arguments.Flag("qkv_bias", blocks.qkv_bias);
  mlp_ratio = arguments.Real("mlp_ratio", mlp_ratio);
  SetTimmMlp(*this);
  patch = arguments.Size("patch_size", patch);
  extra_tokens = arguments.Integer("num_reg_tokens", extra_tokens, 0);
  theta = arguments.Real("rope_temperature", theta);
  pool = arguments.Choice<GlobalPool>("global_pool", MeanPool,
                                      {{"", MeanPool},
                                       {"token", nullptr},
                                       {"avg", MeanPool},
                                       {"max", MaxPool},
                                       {"avgmax", HalfOfEachPool}});
}

// transformers

Architecture ReadDinov3(Config& config) {
  Dinov3 net;
  net.names = {.patch_conv = "embeddings.patch_embeddings",
               .patches = "",
               .class_token = "embeddings.cls_token",
               .extra_tokens = "embeddings.register_tokens",
               .positions = "",
               .tokens = "embeddings"};
  Transformer& blocks = net.blocks;
  blocks = {.names = {.block = "layer.",
                      .attention = "attention",
                      .qkv = {"q_proj", "k_proj", "v_proj"},
                      .attention_out = "o_proj",
                      .fc1 = "mlp.up_proj",
                      .activation = "mlp.act_fn",
                      .fc2 = "mlp.down_proj",
                      .gated = {"mlp.gate_proj", "mlp.down_proj"},
                      .gated_up = "mlp.up_proj",
                      .scales = {"layer_scale1", "layer_scale2"},
                      .scale_weight = "lambda1"},
            .width = 384,
            .heads = 6,
            .mlp_width = 1536,
            .epsilon = 1e-5F,
            .layer_scale = true};
  net.ReadFields(config);
  blocks.gated = config.Flag("use_gated_mlp", false);
  if (blocks.gated) blocks.mlp_width *= 2;
  blocks.qkv_bias = config.Flag("query_bias", true);
  blocks.key_bias = config.Flag("key_bias", false);
  if (config.Flag("value_bias", true) != blocks.qkv_bias) {
    config.Refuse("value_bias", " with another query_bias");
  }
  if (blocks.key_bias && !blocks.qkv_bias) config.Refuse("key_bias", " without query_bias");
  blocks.out_bias = config.Flag("proj_bias", true);
  blocks.mlp_bias = config.Flag("mlp_bias", true);
  net.extra_tokens = config.Integer("num_register_tokens", 0, 0);
  net.theta = config.Real("rope_theta", net.theta);
  return {.design = net.Clone(),
          .preprocessing = Stretching(Preprocessing::Interpolation::kBilinear)};
}

constexpr ModelType kDinov3Types[] = {{"dinov3_vit", ReadDinov3}};

}  // namespace

extern const Family kDinov3 = {.named = Dinov3Named, .transformers = kDinov3Types};

}  // namespace layertap::models
