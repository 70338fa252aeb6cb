#include "layertap/extract/graft.h"

#include <set>

#include "layertap/core/errors.h"
#include "layertap/core/memory.h"
#include "layertap/core/text.h"
#include "layertap/extract/extract.h"
#include "layertap/extract/scopes.h"
#include "layertap/extract/selection.h"
#include "layertap/graph/draft.h"
#include "layertap/graph/sizes.h"

namespace layertap {
namespace {

// Names are all that tells a scope's nodes from others. Where they do not fit the graph, only a
// piece of the scope would be taken.
absl::Status CheckScopeIsWhole(const Graph& graph, const std::string& scope, NodeId result,
                               const std::set<NodeId>& boundary) {
  const std::vector<bool> invariant = graph.Invariant();
  const std::vector<bool> outside = graph.Needed({boundary.begin(), boundary.end()});
  for (NodeId id = 0; id <= result; ++id) {
    const bool named_inside = IsInScope(scope, graph.nodes[id].name);
    if (id == result ? named_inside : !named_inside || !outside[id] || invariant[id]) continue;
    return InvalidArgument(
        "cannot tell which nodes ", Quote(scope), " has, because of ", Quote(graph.nodes[id].name),
        ": give a scope's own path, or cut the part out with Extract's `inputs`");
  }
  return absl::OkStatus();
}

absl::Status CheckNamesAreFree(const Model& trunk, const Model& part, const std::string& under) {
  const std::vector<std::string> names = trunk.node_names();
  const std::set<std::string_view> taken(names.begin(), names.end());
  for (const Node& node : part.graph().nodes) {
    const std::string name = JoinPath(under, node.name);
    if (node.As<op::Input>() == nullptr && taken.contains(name)) {
      return InvalidArgument("both models have a node ", Quote(name),
                             ": keep them apart with options.under");
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<Model> AsOnePart(const Model& donor, const std::string& under) {
  if (under.empty()) return InvalidArgument("a graft needs options.scope or options.under");
  if (donor.inputs().size() == 1) return donor;
  return InvalidArgument("a head takes one value, and this one takes ", donor.inputs().size());
}

}  // namespace

absl::StatusOr<Model> ExtractScope(const Model& model, const std::string& scope) try {
  const Graph& graph = model.graph();
  LAYERTAP_ASSIGN_OR_RETURN(const Selection result, SelectNode(graph, scope));
  const std::string path = ScopeBehind(graph, scope).value_or(scope);
  const std::set<NodeId> boundary = Boundary(graph, path, result.target.node);
  LAYERTAP_RETURN_IF_ERROR(CheckScopeIsWhole(graph, path, result.target.node, boundary));
  if (boundary.size() != 1) {
    std::string names;
    for (const NodeId id : boundary) absl::StrAppend(&names, " ", Quote(graph.nodes[id].name));
    return InvalidArgument("scope ", Quote(scope), " must read one value from outside, but reads ",
                           boundary.size(), names.empty() ? "" : ":", names);
  }
  // The input gets none of the donor's names for that value, which would be wrong on another model.
  const NodeId joint = *boundary.begin();
  Graph source = graph;
  std::erase_if(source.aliases, [&](const auto& entry) { return entry.second.node == joint; });
  const ValueType& type = graph.nodes[joint].type;
  GraphBuilder builder;
  Draft& draft = Draft::Of(builder.root());
  const Value input = builder.Input("input", type.dtype, type.dims, type.roles);
  builder.Output(scope, draft.Copy(builder.root(), source, {{joint, input}}, {result.target.node},
                                   Where::current())[0]);
  return std::move(builder).Build();
} catch (const std::bad_alloc&) {
  return OutOfMemory();
}

absl::StatusOr<Model> Graft(const Model& base, const Model& donor,
                            const GraftOptions& options) try {
  const bool whole = options.scope.empty();
  if (!SizeRanges(base).empty()) {
    return AtEverySize(base, [&](const Model& sized) { return Graft(sized, donor, options); });
  }
  LAYERTAP_ASSIGN_OR_RETURN(const Model part, whole ? AsOnePart(donor, options.under)
                                                    : ExtractScope(donor, options.scope));
  LAYERTAP_ASSIGN_OR_RETURN(const Model trunk, Extract(base, {options.onto}));
  const ValueType wanted = part.inputs()[0].type;
  const std::vector<Port> given = trunk.outputs();
  if (given.size() != 1) return InvalidArgument(Quote(options.onto), " must name one value");
  if (given[0].type.dims != wanted.dims || given[0].type.dtype != wanted.dtype) {
    return InvalidArgument(whole ? "the head" : "scope " + Quote(options.scope), " takes ",
                           ToString(wanted), ", but ", Quote(options.onto), " gives ",
                           ToString(given[0].type));
  }
  LAYERTAP_RETURN_IF_ERROR(CheckNamesAreFree(trunk, part, options.under));
  GraphBuilder builder;
  const Value joint = builder.Import(trunk).Get(0);
  const Scope under = builder.root() / options.under;
  const ValueList results = Apply(under, part, {joint});
  if (whole && results.size() == 1) {
    builder.Output(options.under, under.Output(results.Get(0)));
  } else {
    for (const Port& port : part.outputs())
      builder.Output(JoinPath(options.under, port.name), results.Get(port.name));
  }
  return std::move(builder).Build();
} catch (const std::bad_alloc&) {
  return OutOfMemory();
}

}  // namespace layertap
