#include "layertap/models/import/token_roles.h"

#include <optional>

#include "absl/strings/match.h"
#include "layertap/runtime/view.h"

namespace layertap::importer {
namespace {

using Kind = Roles::Kind;

class RoleFinder {
 public:
  void Run(Stage& stage) && {
    Rewrite(stage, writer_, [&](NodeId id, const std::vector<NodeId>& in) {
      const NodeId plain = writer_.Add(stage.graph.nodes[id].op, in);
      if (!writer_.status.ok()) return plain;
      // A copy, since the graph grows.
      const Node node = writer_[plain];
      const Dims& dims = node.type.dims;
      if (node.type.roles.kind != Kind::kNone || dims.size() < 3 || dims[0] != kBatch) return plain;
      const Roles roles = node.As<op::Concat>() ? OfConcat(node) : OfMovement(plain);
      if (roles.kind == Kind::kNone) return plain;
      return writer_.Add(op::Reshape{dims, roles}, {node.As<op::Reshape>() ? in[0] : plain});
    });
  }

 private:
  // Of a value that has the elements of a map or of patch tokens, position by position.
  Roles OfMovement(NodeId id) const {
    constexpr size_t kMaxMoves = 8;
    std::vector<NodeId> moves;
    NodeId base = id;
    for (; writer_[base].type.roles.kind == Kind::kNone; base = writer_[base].operands[0]) {
      const bool is_move = writer_[base].As<op::Reshape>() || writer_[base].As<op::Transpose>();
      if (!is_move || moves.size() == kMaxMoves) return {};
      moves.insert(moves.begin(), base);
    }
    const Roles& roles = writer_[base].type.roles;
    Shape from = writer_.ShapeOf(base);
    const View whole = View::Whole(base, from);
    std::optional<View> view = whole;
    for (const NodeId move : moves) {
      const auto* transpose = writer_[move].As<op::Transpose>();
      if (transpose == nullptr || !view) continue;
      view = view->Transposed(writer_.ShapeOf(writer_[move].operands[0]), transpose->order);
    }
    const auto by_position =
        roles.kind == Kind::kMap ? whole.Transposed(from, {0, 2, 3, 1}) : whole;
    if (!view || !by_position || view->runs != by_position->runs) return {};

    const Shape to = writer_.ShapeOf(id);
    if (roles.kind == Kind::kTokens) {
      if (to == from) return roles;
      const bool is_grid = to == Shape{1, roles.grid_height, roles.grid_width, from[2]};
      return is_grid ? Roles{Kind::kMapChannelsLast} : Roles{};
    }
    if (roles.kind == Kind::kMap) from = {from[0], from[2], from[3], from[1]};
    // Channels that are one number could as well be a sequence of single values.
    if (to != Shape{1, from[1] * from[2], from[3]} || from[3] == 1) return {};
    return {.kind = Kind::kTokens, .grid_height = from[1], .grid_width = from[2]};
  }

  Roles OfConcat(const Node& node) const {
    Roles roles = writer_[node.operands.back()].type.roles;
    if (node.As<op::Concat>()->axis != 1 || roles.kind != Kind::kTokens) return {};
    for (size_t i = 0; i + 1 < node.operands.size(); ++i) {
      if (writer_.NeedsInput(node.operands[i])) return {};
      roles.prefix_tokens += writer_.DimsOf(node.operands[i])[1].size;
    }
    NodeId first = node.operands[0];
    while (!writer_[first].operands.empty()) first = writer_[first].operands[0];
    const std::string& path = writer_[first].name;
    const std::string name = path.substr(path.rfind('.') + 1);
    roles.class_token = writer_[first].As<op::Constant>() != nullptr &&
                        (absl::StrContains(name, "cls") || absl::StrContains(name, "class"));
    return roles;
  }

  Writer writer_;
};

}  // namespace

void InferTokenRoles(Stage& stage) { RoleFinder().Run(stage); }

}  // namespace layertap::importer
