#include "layertap/pictures/tap_layout.h"

#include <algorithm>

#include "layertap/core/errors.h"
#include "layertap/core/text.h"
#include "layertap/extract/roles.h"
#include "layertap/graph/sizes.h"

namespace layertap::pictures {
namespace {

using Kind = TapLayout::Kind;

absl::StatusOr<TapLayout> LayOutAttention(const Graph& graph, NodeId node) {
  const Dims& dims = graph.nodes[node].type.dims;
  const Shape shape = Resolve(dims, 1);
  const Roles roles = RolesOfQueries(graph, node, dims[2]);
  if (!roles.class_token || roles.grid_height == 0) {
    return InvalidArgument(
        "attention is shown for a class token and a grid of patches: if it has both, state them "
        "with options.roles=tokens,cls,grid=HxW");
  }
  return TapLayout{.kind = Kind::kAttention,
                   .grid = LocateCells(graph, node, {roles.grid_height, roles.grid_width}),
                   .channels = shape[1],
                   .offset = roles.prefix_tokens,
                   .cell_stride = 1,
                   .channel_stride = shape[3]};
}

absl::StatusOr<TapLayout> LayOutFeatures(const Graph& graph, NodeId node) {
  const ValueType& type = graph.nodes[node].type;
  const Roles& roles = type.roles;
  const Shape shape = Resolve(type.dims, 1);
  const auto map = [&](int64_t height, int64_t width, int64_t channels) {
    return TapLayout{.kind = height * width > 1 ? Kind::kMap : Kind::kVector,
                     .grid = LocateCells(graph, node, {height, width}),
                     .channels = channels,
                     .offset = roles.prefix_tokens * channels,
                     .cell_stride = channels};
  };
  if (roles.kind == Roles::Kind::kMap) {
    TapLayout layout = map(shape[2], shape[3], shape[1]);
    layout.cell_stride = 1;
    layout.channel_stride = layout.cells();
    return layout;
  }
  if (roles.kind == Roles::Kind::kMapChannelsLast) return map(shape[1], shape[2], shape[3]);
  if (roles.grid_height > 0) return map(roles.grid_height, roles.grid_width, shape[2]);
  if (std::ranges::max(shape) == ElementCount(shape))
    return TapLayout{.channels = ElementCount(shape)};
  return InvalidArgument("it is ", ToString(type),
                         ", with no known grid: state one with options.roles (nchw, nhwc or "
                         "tokens,grid=HxW), or make it a vector with a pool such as :flat");
}

}  // namespace

void TapLayout::Keep(std::span<const float> row, std::vector<float>& kept) const {
  for (int64_t cell = 0; cell < cells(); ++cell) {
    for (int64_t c = 0; c < channels; ++c) {
      kept.push_back(row[offset + cell * cell_stride + c * channel_stride]);
    }
  }
}

absl::StatusOr<std::vector<TapLayout>> LayOutTaps(const Model& extractor) {
  const Graph& graph = extractor.graph();
  std::vector<TapLayout> layouts;
  for (const auto& [name, node] : graph.outputs) {
    absl::StatusOr<TapLayout> layout =
        IsAttention(graph, node) ? LayOutAttention(graph, node) : LayOutFeatures(graph, node);
    LAYERTAP_RETURN_IF_ERROR(WithContext(layout.status(), "cannot show the tap ", Quote(name)));
    layout->name = name;
    layouts.push_back(*std::move(layout));
  }
  return layouts;
}

absl::StatusOr<Model> WithShownAttention(const Model& extractor) {
  return AtEverySize(extractor, [](const Model& model) -> absl::StatusOr<Model> {
    Graph graph = model.graph();
    for (size_t i = 0; i < graph.outputs.size(); ++i) {
      const NodeId node = graph.outputs[i].node;
      if (!IsAttention(graph, node)) continue;
      LAYERTAP_ASSIGN_OR_RETURN(graph.outputs[i].node,
                                graph.Add(absl::StrCat("layertap.shown_attention.", i),
                                          op::Slice{.axis = 2, .start = 0, .stop = 1}, {node}));
    }
    return Model::FromGraph(std::move(graph));
  });
}

}  // namespace layertap::pictures
