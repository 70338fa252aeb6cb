#include "layertap/extract/roles.h"

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "layertap/core/errors.h"
#include "layertap/core/text.h"
#include "layertap/extract/selection.h"

namespace layertap {
namespace {

using Kind = Roles::Kind;

bool ReadCount(std::string_view text, int64_t& count) {
  return absl::SimpleAtoi(text, &count) && count > 0;
}

bool ReadTokenDetail(std::string_view text, Roles& roles) {
  if (text == "cls") return roles.class_token = true;
  if (absl::ConsumePrefix(&text, "prefix=")) return ReadCount(text, roles.prefix_tokens);
  if (!absl::ConsumePrefix(&text, "grid=")) return false;
  const size_t cross = text.find('x');
  return cross != std::string_view::npos && ReadCount(text.substr(0, cross), roles.grid_height) &&
         ReadCount(text.substr(cross + 1), roles.grid_width);
}

absl::StatusOr<Roles> ReadRoles(std::string_view text) {
  if (text == "nchw") return Roles{Kind::kMap};
  if (text == "nhwc") return Roles{Kind::kMapChannelsLast};
  const std::vector<std::string_view> parts = absl::StrSplit(text, ',');
  Roles roles = {Kind::kTokens};
  bool valid = parts[0] == "tokens";
  for (size_t i = 1; valid && i < parts.size(); ++i) valid = ReadTokenDetail(parts[i], roles);
  if (!valid) {
    return InvalidArgument("roles are nchw, nhwc or tokens[,cls][,prefix=N][,grid=HxW], not ",
                           Quote(text));
  }
  if (roles.class_token && roles.prefix_tokens == 0) roles.prefix_tokens = 1;
  return roles;
}

}  // namespace

absl::StatusOr<StatedRoles> StatedRoles::Read(const Graph& graph,
                                              const std::vector<std::string>& statements) {
  StatedRoles stated;
  for (const std::string& statement : statements) {
    const size_t colon = statement.rfind(':');
    const bool has_node = colon != std::string::npos;
    LAYERTAP_ASSIGN_OR_RETURN(const Roles roles,
                              ReadRoles(statement.substr(has_node ? colon + 1 : 0)));
    bool agrees = true;
    if (has_node) {
      const auto selections = SelectPattern(graph, statement.substr(0, colon));
      LAYERTAP_RETURN_IF_ERROR(WithContext(selections.status(), "roles ", Quote(statement)));
      for (const Selection& each : *selections) {
        const std::pair value(each.target.node, each.target.attention_map);
        agrees &= stated.by_value_.emplace(value, roles).first->second == roles;
      }
    } else {
      const size_t rank = roles.kind == Kind::kTokens ? 3 : 4;
      agrees = stated.by_rank_.emplace(rank, roles).first->second == roles;
    }
    if (!agrees) return InvalidArgument("the roles ", Quote(statement), " contradict earlier ones");
  }
  return stated;
}

absl::StatusOr<Roles> StatedRoles::For(const Alias& value, ValueType type) const {
  if (const auto own = by_value_.find({value.node, value.attention_map}); own != by_value_.end()) {
    type.roles = own->second;
  } else if (type.roles.kind == Kind::kNone && by_rank_.contains(type.dims.size())) {
    type.roles = by_rank_.at(type.dims.size());
  }
  LAYERTAP_RETURN_IF_ERROR(CheckType(type));
  return type.roles;
}

bool StatedRoles::NamesAsMap(const Alias& value) const {
  const auto own = by_value_.find({value.node, value.attention_map});
  return own != by_value_.end() && own->second.kind != Kind::kTokens;
}

bool IsAttention(const Graph& graph, NodeId node) {
  const ValueType& type = graph.nodes[node].type;
  const Dims& dims = type.dims;
  while (graph.nodes[node].As<op::Reshape>()) node = graph.nodes[node].operands[0];
  const auto* softmax = graph.nodes[node].As<op::Softmax>();
  return softmax != nullptr && softmax->axis == 3 && graph.nodes[node].type.dims == dims &&
         dims.size() == 4 && dims[0] == kBatch && dims[2] == dims[3] &&
         type.roles.kind == Kind::kNone;
}

Roles RolesOfQueries(const Graph& graph, NodeId attention, Dim count) {
  const std::vector<bool> needed = graph.Needed({attention});
  for (NodeId id = attention; id >= 0; --id) {
    const ValueType& type = graph.nodes[id].type;
    if (!needed[id] || type.roles.kind != Kind::kTokens) continue;
    return type.dims[1] == count ? type.roles : Roles{};
  }
  return {};
}

}  // namespace layertap
