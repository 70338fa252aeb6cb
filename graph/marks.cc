#include "layertap/graph/marks.h"

#include "absl/strings/str_cat.h"

namespace layertap {
namespace {

// In the order of Mark. Files store these names.
constexpr std::string_view kNames[] = {"<mark:integers>",
                                       "<mark:bytes>",
                                       "<mark:indices>",
                                       "<mark:flags-of-class-token>",
                                       "<mark:bias-of-class-token>",
                                       "<mark:lost-mask>",
                                       "<mark:possible-end>",
                                       "<mark:won-name>",
                                       "<mark:lost-name>"};

}  // namespace

std::string MarkName(Mark mark, std::string_view subject) {
  return absl::StrCat(subject, subject.empty() ? "" : ".", kNames[static_cast<int>(mark)]);
}

std::optional<Mark> MarkOf(std::string_view alias) {
  const std::string_view last = alias.substr(alias.rfind('.') + 1);
  for (size_t i = 0; i < std::size(kNames); ++i) {
    if (last.starts_with(kNames[i])) return static_cast<Mark>(i);
  }
  return std::nullopt;
}

std::string_view SubjectOf(std::string_view alias) {
  const size_t dot = alias.rfind('.');
  return alias.substr(0, dot == std::string_view::npos ? 0 : dot);
}

Graph WithoutMarks(Graph graph) {
  const auto aliases = graph.aliases;
  for (const auto& [name, alias] : aliases) {
    if (MarkOf(name)) graph.aliases.erase(name);
    if (MarkOf(name) == Mark::kWonName) graph.aliases.erase(std::string(SubjectOf(name)));
  }
  for (const auto& [name, alias] : aliases) {
    if (MarkOf(name) != Mark::kLostName) continue;
    const std::string own(SubjectOf(name));
    const std::string spelling = absl::StrCat(kTensorPrefix, own);
    if (graph.nodes[alias.node].name == spelling) graph.nodes[alias.node].name = own;
    if (graph.aliases.erase(spelling) > 0) graph.aliases[own] = alias;
  }
  return graph;
}

}  // namespace layertap
