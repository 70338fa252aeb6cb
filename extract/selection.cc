#include "layertap/extract/selection.h"

#include <algorithm>
#include <map>
#include <set>

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "layertap/core/errors.h"
#include "layertap/core/text.h"
#include "layertap/extract/pools.h"
#include "layertap/graph/marks.h"

namespace layertap {
namespace {

constexpr size_t kNone = std::string_view::npos;

bool ComponentMatches(std::string_view pattern, std::string_view text) {
  const std::vector<std::string_view> pieces = absl::StrSplit(pattern, '*');
  if (pieces.size() == 1) return pattern == text;
  if (!text.starts_with(pieces.front())) return false;
  text.remove_prefix(pieces.front().size());
  for (size_t i = 1; i + 1 < pieces.size(); ++i) {
    const size_t found = text.find(pieces[i]);
    if (found == kNone) return false;
    text.remove_prefix(found + pieces[i].size());
  }
  return text.ends_with(pieces.back());
}

bool Matches(std::string_view pattern, std::string_view name) {
  return std::ranges::count(pattern, '.') == std::ranges::count(name, '.') &&
         IsInScope(pattern, name);
}

struct Match {
  std::string_view name;
  Alias target;
};

// The graph's own unavailable names, and the scopes that may end with one of several values.
UnavailableNames FindUnavailable(const Graph& graph) {
  std::map<std::string_view, std::set<NodeId>> ends;
  for (const auto& [name, alias] : graph.aliases) {
    if (MarkOf(name) != Mark::kPossibleEnd) continue;
    ends[SubjectOf(name)].insert(alias.node);
  }
  UnavailableNames unavailable = graph.unavailable;
  for (const auto& [scope, nodes] : ends) {
    std::vector<std::string> names;
    for (const NodeId id : nodes) names.push_back(Quote(graph.nodes[id].name));
    unavailable.names[std::string(scope)] = {static_cast<int>(unavailable.reasons.size())};
    unavailable.reasons.push_back(absl::StrCat(
        "the scope ", Quote(scope), " does not say what it returns, which may be ",
        absl::StrJoin(names, " or "),
        ": tap the node that you mean, or end the scope's function with Scope::Output"));
  }
  return unavailable;
}

// Every name that a tap may use. An unavailable one has no node.
class NameTable {
 public:
  explicit NameTable(const Graph& graph) : unavailable_(FindUnavailable(graph)) {
    const std::vector<bool> invariant = graph.Invariant();
    for (NodeId id = 0; id < graph.size(); ++id) {
      const Node& node = graph.nodes[id];
      exact_[node.name] = {id};
      if (!invariant[id]) listed_.push_back({node.name, {id}});
    }
    for (const auto& [name, alias] : graph.aliases) {
      if (MarkOf(name) || unavailable_.names.contains(name)) continue;
      exact_[name] = alias;
      const bool from_the_end = IsAtName(name) && name.find(".-") != kNone;
      if (!from_the_end) listed_.push_back({name, alias});
    }
    std::ranges::stable_sort(listed_, {}, [](const Match& match) { return match.target.node; });
    // Outputs are names too, but `layer2=layer2:mean` must not change what "layer2" means.
    for (const GraphOutput& output : graph.outputs) {
      exact_.emplace(output.name, Alias{output.node});
      outputs_.push_back(output.name);
    }
    for (const auto& entry : unavailable_.names) {
      if (exact_.emplace(entry.first, Alias{}).second) listed_.push_back({entry.first, {}});
    }
    const std::vector<NodeId> inputs = graph.Inputs();
    const bool takes_pictures = std::ranges::any_of(graph.recipes, [](const auto& entry) {
      return !std::holds_alternative<TextPreprocessing>(entry.second);
    });
    if (takes_pictures && inputs.size() == 1) exact_.emplace("images", Alias{inputs[0]});
  }
  // The names point into `unavailable_`.
  NameTable(const NameTable&) = delete;
  NameTable& operator=(const NameTable&) = delete;

  const UnavailableNames& unavailable() const { return unavailable_; }

  bool Has(std::string_view name) const { return exact_.contains(name); }

  std::vector<Match> Find(std::string_view pattern) const {
    // An input cannot give up its name, so an importer spells out a module that has the same one.
    auto found = exact_.find(absl::StrCat(kModulePrefix, pattern));
    if (found == exact_.end()) found = exact_.find(pattern);
    if (found != exact_.end()) return {{found->first, found->second}};
    std::vector<Match> matches;
    if (pattern.find('*') == kNone) return matches;
    for (const Match& match : listed_) {
      // Only a pattern with an @ sees the @ names, which repeat other values.
      if (IsAtName(match.name) == IsAtName(pattern) && Matches(pattern, match.name)) {
        matches.push_back(match);
      }
    }
    return matches;
  }

  std::string Suggest(std::string_view name) const {
    std::vector<std::string> candidates;
    candidates.reserve(listed_.size());
    for (const Match& match : listed_) candidates.emplace_back(match.name);
    for (const std::string_view output : outputs_) {
      if (std::ranges::find(candidates, output) == candidates.end())
        candidates.emplace_back(output);
    }
    return SuggestNames(name, candidates);
  }

 private:
  const UnavailableNames unavailable_;
  std::map<std::string_view, Alias> exact_;
  // What patterns and suggestions see, in graph order.
  std::vector<Match> listed_;
  std::vector<std::string_view> outputs_;
};

// The longest prefix of `text` that ends at a colon or at the end, and names something.
std::string_view LongestNode(const NameTable& names, std::string_view text) {
  while (!text.empty() && names.Find(text).empty()) {
    const size_t colon = text.rfind(':');
    text = text.substr(0, colon == kNone ? 0 : colon);
  }
  return text;
}

absl::StatusOr<std::vector<std::string>> ReadPools(std::string_view suffix) {
  if (suffix.empty()) return std::vector<std::string>();
  std::vector<std::string> pools = absl::StrSplit(suffix.substr(1), ':');
  if (pools.size() > kMaxPools) return InvalidArgument("a tap has at most ", kMaxPools, " pools");
  for (const std::string& pool : pools) LAYERTAP_RETURN_IF_ERROR(CheckPoolName(pool));
  return pools;
}

// The unavailable names that some taps select, so that one error gives all of their reasons.
class Refusals {
 public:
  explicit Refusals(const UnavailableNames& unavailable) : unavailable_(unavailable) {}

  void Add(std::string_view name) {
    constexpr int kListed = 8;
    if (++count_ <= kListed) absl::StrAppend(&names_, count_ > 1 ? ", " : "", Quote(name));
    if (count_ == kListed + 1) names_ += " and more";
    const std::vector<int>& reasons = unavailable_.names.find(name)->second;
    reasons_.insert(reasons.begin(), reasons.end());
  }

  absl::Status status() const {
    if (count_ == 0) return absl::OkStatus();
    std::string text;
    for (const int reason : reasons_) absl::StrAppend(&text, "\n  ", unavailable_.reasons[reason]);
    return Unimplemented("cannot tap ", names_, ":", text);
  }

 private:
  const UnavailableNames& unavailable_;
  int count_ = 0;
  std::string names_;
  std::set<int> reasons_;
};

absl::StatusOr<std::vector<Selection>> SelectOne(const NameTable& names, std::string_view tap,
                                                 Refusals& refusals) {
  if (tap.size() > kMaxTapBytes || std::ranges::count(tap, ':') > 4 * int64_t{kMaxPools}) {
    return InvalidArgument("a tap has at most ", kMaxTapBytes, " bytes and ", kMaxPools, " pools");
  }
  // A node's own name may contain "=" too.
  const size_t equals = tap.find('=');
  const bool renamed = equals != kNone && LongestNode(names, tap).size() <= equals;
  const std::string_view name = renamed ? tap.substr(0, equals) : tap;
  const std::string_view text = renamed ? tap.substr(equals + 1) : tap;
  const std::string_view node = LongestNode(names, text);
  if (node.empty()) {
    const std::string_view typed = text.substr(0, text.find(':'));
    return NotFound("nothing in the model is named ", Quote(typed), names.Suggest(typed));
  }
  const std::string_view suffix = text.substr(node.size());
  LAYERTAP_ASSIGN_OR_RETURN(const std::vector<std::string> pools, ReadPools(suffix));
  if (renamed) LAYERTAP_RETURN_IF_ERROR(CheckName(name));

  std::vector<Selection> selections;
  for (const Match& match : names.Find(node)) {
    if (match.target.node == kNoNode) refusals.Add(match.name);
    std::string output(name);
    if (!names.Has(node)) {
      output = renamed ? absl::StrCat(name, ".", match.name) : absl::StrCat(match.name, suffix);
    }
    selections.push_back({std::move(output), match.target, pools});
  }
  return selections;
}

}  // namespace

bool IsAtName(std::string_view name) { return name.starts_with('@') || name.find(".@") != kNone; }

bool IsInScope(std::string_view pattern, std::string_view name) {
  while (true) {
    const size_t pattern_dot = pattern.find('.');
    const size_t name_dot = name.find('.');
    if (!ComponentMatches(pattern.substr(0, pattern_dot), name.substr(0, name_dot))) return false;
    if (pattern_dot == kNone || name_dot == kNone) return pattern_dot == kNone;
    pattern.remove_prefix(pattern_dot + 1);
    name.remove_prefix(name_dot + 1);
  }
}

absl::StatusOr<std::vector<Selection>> Select(const Graph& graph,
                                              const std::vector<std::string>& taps) {
  const NameTable names(graph);
  Refusals refusals(names.unavailable());
  std::vector<Selection> all;
  std::set<std::string> taken;
  for (const std::string& tap : taps) {
    absl::StatusOr<std::vector<Selection>> some = SelectOne(names, tap, refusals);
    if (!some.ok()) return WithContext(some.status(), "tap ", Quote(tap));
    for (Selection& selection : *some) {
      if (!taken.insert(selection.name).second) {
        return InvalidArgument("two taps are named ", Quote(selection.name),
                               ": rename one with NAME=");
      }
      all.push_back(std::move(selection));
    }
  }
  LAYERTAP_RETURN_IF_ERROR(refusals.status());
  return all;
}

absl::StatusOr<std::vector<Selection>> SelectPattern(const Graph& graph, std::string_view pattern) {
  const NameTable names(graph);
  Refusals refusals(names.unavailable());
  LAYERTAP_ASSIGN_OR_RETURN(std::vector<Selection> all, SelectOne(names, pattern, refusals));
  LAYERTAP_RETURN_IF_ERROR(refusals.status());
  return all;
}

absl::StatusOr<Selection> SelectNode(const Graph& graph, const std::string& tap) {
  LAYERTAP_ASSIGN_OR_RETURN(std::vector<Selection> all, SelectPattern(graph, tap));
  if (all.size() != 1 || !all[0].pools.empty() || all[0].target.attention_map) {
    return InvalidArgument(Quote(tap), " must name one node, without a pool");
  }
  return std::move(all[0]);
}

}  // namespace layertap
