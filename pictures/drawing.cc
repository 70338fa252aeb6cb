#include "layertap/pictures/drawing.h"

#include <algorithm>
#include <map>
#include <set>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "layertap/core/errors.h"
#include "layertap/data/number_text.h"
#include "layertap/extract/extract.h"
#include "layertap/extract/roles.h"
#include "layertap/extract/scopes.h"
#include "layertap/extract/selection.h"
#include "layertap/graph/summary.h"
#include "layertap/pictures/folding.h"
#include "layertap/pictures/graphviz.h"
#include "layertap/pictures/markup.h"

namespace layertap::pictures {
namespace {

struct Colours {
  std::string_view fill;
  std::string_view line;
  std::string_view text;
  std::string_view small_text;
};
constexpr Colours kNodeColours = {"#ffffff", "#64748b", "#0f172a", "#526077"};
constexpr Colours kScopeColours = {"#dbeafe", "#3b6fb6", "#0f172a", "#44546f"};
constexpr Colours kPrunedColours = {"#fafafa", "#c8ccd2", "#8f96a1", "#a3a9b3"};
constexpr Colours kTapColours = {"#ffedd5", "#ea580c", "#7c2d12", "#9a3412"};

constexpr std::string_view kDefaults = R"(digraph layertap {
graph [fontname="Helvetica,Arial,sans-serif", labelloc=t, nodesep=0.35, ranksep=0.24, pad=0.25,
       newrank=true, nslimit=20, mclimit=0.5];
node [fontname="Helvetica,Arial,sans-serif", shape=box, margin="0.1,0.03", height=0.3];
edge [fontname="Helvetica,Arial,sans-serif", arrowsize=0.6];
)";

struct Tap {
  Port output;
  NodeId node;
  bool attention_map = false;
};

// Graphviz replaces \N and the like even within markup, and refuses an empty <font>.
std::string Text(std::string_view text, int points, std::string_view colour, bool bold = false) {
  if (text.empty()) return "";
  return absl::StrFormat(
      R"(<font point-size="%d" color="%s">%s%s%s</font>)", points, colour, bold ? "<b>" : "",
      absl::StrReplaceAll(Escape(Shorten(text, 96)), {{"\\", "\\\\"}}), bold ? "</b>" : "");
}

// Two rows, each with a left and a right end.
struct Label {
  std::string title;
  std::string shape;
  std::string contents;
  std::string names;
};

std::string Markup(const Label& label, const Colours& colours, bool wide) {
  const auto row = [&](const std::string& left, const std::string& right) {
    return absl::StrFormat(R"(<tr><td align="left" width="%d">%s</td><td width="10"></td>)"
                           R"(<td align="right" width="%d">%s</td></tr>)",
                           wide ? 160 : 0, left, wide ? 90 : 0, right);
  };
  return absl::StrCat(
      R"(<<table border="0" cellspacing="0" cellpadding="1">)",
      row(Text(label.title, 12, colours.text, true), Text(label.shape, 11, colours.text)),
      row(Text(label.contents, 9, colours.small_text), Text(label.names, 9, colours.small_text)),
      "</table>>");
}

// "256 × 56 × 56". The batch is left out where it is the whole first axis.
std::string ShapeText(const ValueType& type) {
  const Dims& dims = type.dims;
  const std::string dtype =
      type.dtype == DType::kF32 ? "" : absl::StrCat(DTypeName(type.dtype), " ");
  if (dims.size() < 2 || dims[0] != kBatch || std::ranges::count(dims, true, &Dim::batched) > 1) {
    return dtype + ToString(dims);
  }
  const auto size = [](std::string* text, Dim dim) { absl::StrAppend(text, dim.size); };
  return dtype + absl::StrJoin(dims.begin() + 1, dims.end(), " × ", size);
}

absl::StatusOr<std::vector<Tap>> FindTaps(const Graph& graph, const Model& extractor,
                                          const std::vector<std::string>& names) {
  LAYERTAP_ASSIGN_OR_RETURN(const std::vector<Selection> selections, Select(graph, names));
  std::vector<Tap> taps;
  for (Port& port : extractor.outputs()) {
    const size_t i = taps.size();
    const Alias target = names.empty() ? Alias{graph.outputs[i].node} : selections[i].target;
    taps.push_back({std::move(port), target.node, target.attention_map});
  }
  return taps;
}

absl::StatusOr<std::vector<NodeMarks>> MarkNodes(const Model& model, const std::vector<Tap>& taps,
                                                 const DrawOptions& options) {
  const Graph& graph = model.graph();
  std::set<std::string> expanded;
  for (const std::string& scope : options.expand) {
    const auto names = MatchNodes(model, ScopeBehind(graph, scope).value_or(scope));
    LAYERTAP_RETURN_IF_ERROR(WithContext(names.status(), "options.expand"));
    expanded.insert(names->begin(), names->end());
  }
  std::vector<NodeId> wanted;
  for (const Tap& tap : taps) {
    const std::vector<NodeId>& operands = graph.nodes[tap.node].operands;
    wanted.push_back(tap.attention_map ? operands[0] : tap.node);
    if (tap.attention_map) wanted.push_back(operands[1]);
  }
  const std::vector<bool> needed = graph.Needed(wanted);
  // An importer leaves the inner steps of a fused op beside it, for taps. They would only confuse.
  const std::vector<bool> live = graph.Needed(graph.OutputNodes());
  const std::vector<bool> invariant = graph.Invariant();
  std::vector<NodeMarks> marks(graph.size());
  for (NodeId id = 0; id < graph.size(); ++id) {
    marks[id] = {.hidden = invariant[id] || (!live[id] && !needed[id]),
                 .pruned = !needed[id] && !options.taps.empty(),
                 .expanded = expanded.contains(graph.nodes[id].name)};
  }
  for (const Tap& tap : taps) {
    marks[tap.node] = {.tapped = true, .expanded = marks[tap.node].expanded || tap.attention_map};
  }
  return marks;
}

std::string Heading(const Model& model, const Model& extractor, const DrawOptions& options) {
  const ModelSummary whole = Summarize(model);
  std::string facts = absl::StrCat(FormatLarge(whole.parameters), " parameters and ",
                                   FormatLarge(whole.flops), " FLOPs");
  if (!options.taps.empty()) {
    const ModelSummary kept = Summarize(extractor);
    absl::StrAppend(&facts, ", of which the taps need ", FormatLarge(kept.parameters), " and ",
                    FormatLarge(kept.flops));
  }
  const std::string_view key = options.taps.empty()
                                   ? "Blue boxes are folded scopes. Shapes leave out the batch."
                                   : "Blue boxes are folded scopes, and grey ones are pruned. "
                                     "Shapes leave out the batch.";
  return absl::StrCat(R"(label=<<table border="0" cellspacing="0" cellpadding="2"><tr><td>)",
                      Text(options.title, 16, kNodeColours.text, true), "</td></tr><tr><td>",
                      Text(facts, 10, kNodeColours.small_text), "</td></tr><tr><td>",
                      Text(key, 10, kNodeColours.small_text),
                      R"(</td></tr><tr><td height="8"></td></tr></table>>;)", "\n");
}

class DotWriter {
 public:
  DotWriter(const Model& model, const std::vector<NodeMarks>& marks)
      : graph_(model.graph()), marks_(marks), summary_(Summarize(model)), box_of_(graph_.size()) {
    // A weight that reaches several boxes counts for the one that takes the most values from it.
    struct Use {
      NodeId user = kNoNode;
      int64_t values = 0;
    };
    std::vector<Use> uses(graph_.size());
    parameters_.resize(graph_.size());
    for (NodeId id = graph_.size() - 1; id >= 0; --id) {
      const NodeId owner = marks[id].hidden ? uses[id].user : id;
      if (owner == kNoNode) continue;
      for (const NodeId operand : graph_.nodes[id].operands) {
        const int64_t values = marks[id].hidden
                                   ? uses[id].values
                                   : ElementCount(Resolve(graph_.nodes[operand].type.dims, 1));
        if (values >= uses[operand].values) uses[operand] = {owner, values};
      }
      if (graph_.nodes[id].As<op::Constant>()) parameters_[owner] += summary_.nodes[id].parameters;
    }
  }

  void AddGroup(const Group& group, bool framed) {
    if (group.parts.empty()) return AddBox(group);
    if (framed) {
      const bool pruned =
          std::ranges::all_of(group.nodes, [&](NodeId id) { return marks_[id].pruned; });
      absl::StrAppendFormat(
          &text_,
          "subgraph cluster_%d {\nlabel=<%s>; labeljust=l; margin=7; style=\"rounded,filled\"; "
          "color=\"%s\"; fillcolor=\"%s\";\n",
          clusters_++, Text(group.title, 10, (pruned ? kPrunedColours : kNodeColours).small_text),
          pruned ? "#e5e7eb" : "#cbd5e1", pruned ? "#ffffff" : "#64748b0f");
    }
    for (const Group& part : group.parts) AddGroup(part, true);
    if (framed) text_ += "}\n";
  }

  // Call it after AddGroup. An arrow has a shape only if it is not the one in its box.
  absl::Status AddArrows() {
    struct Arrow {
      NodeId value;
      bool pruned = true;
    };
    std::map<std::pair<NodeId, NodeId>, Arrow> arrows;
    for (NodeId id = 0; id < graph_.size(); ++id) {
      for (const NodeId operand : graph_.nodes[id].operands) {
        if (marks_[id].hidden || marks_[operand].hidden || box_of_[operand] == box_of_[id])
          continue;
        Arrow& arrow =
            arrows.try_emplace({box_of_[operand], box_of_[id]}, Arrow{operand}).first->second;
        arrow.value = std::max(arrow.value, operand);
        arrow.pruned &= marks_[id].pruned || marks_[operand].pruned;
      }
    }
    if (std::ssize(arrows) > kMaxArrows) return TooLarge(std::ssize(arrows), "arrows", kMaxArrows);
    for (const auto& [ends, arrow] : arrows) {
      const Colours& colours = arrow.pruned ? kPrunedColours : kNodeColours;
      const ValueType& type = graph_.nodes[arrow.value].type;
      absl::StrAppendFormat(&text_, R"(n%d -> n%d [color="%s")", ends.first, ends.second,
                            colours.line);
      if (type.dims != graph_.nodes[ends.first].type.dims) {
        absl::StrAppend(&text_, ", label=<", Text(" " + ShapeText(type), 9, colours.small_text),
                        ">");
      }
      text_ += "];\n";
    }
    return absl::OkStatus();
  }

  void AddTap(const Tap& tap, size_t index, std::string_view kind) {
    const std::string id = absl::StrCat("tap", index);
    const Label label = {tap.output.name, ShapeText(tap.output.type), std::string(kind)};
    AddShape(id, "tap", label, kTapColours, R"(style="rounded,filled", penwidth=1.6)");
    absl::StrAppendFormat(&text_, "n%d -> %s [color=\"%s\", penwidth=1.6];\n", box_of_[tap.node],
                          id, kTapColours.line);
  }

  const std::string& text() const { return text_; }

  static absl::Status TooLarge(int64_t count, std::string_view things, int most) {
    return InvalidArgument("the drawing would have ", FormatCount(count), " ", things,
                           ", and the limit is ", FormatCount(most),
                           ": give a lower options.depth, fewer taps, or less to options.expand");
  }

 private:
  void AddBox(const Group& group) {
    const NodeId last = group.nodes.back();
    for (const NodeId id : group.nodes) box_of_[id] = last;
    const bool folded = group.nodes.size() > 1;
    const bool pruned = marks_[last].pruned;
    Colours colours = pruned ? kPrunedColours : folded ? kScopeColours : kNodeColours;
    if (marks_[last].tapped) colours.line = kTapColours.line;
    // One group keeps the trunk of a network in a straight line.
    const std::string style =
        absl::StrFormat(R"(style="rounded,filled%s", penwidth=%s, group=trunk)",
                        pruned ? ",dashed" : "", marks_[last].tapped ? "1.6" : "1");
    const Label label = {group.title, ShapeText(graph_.nodes[last].type), Contents(group),
                         OtherNames(group)};
    AddShape(absl::StrCat("n", last), pruned ? "pruned" : "kept", label, colours, style);
  }

  void AddShape(std::string_view id, std::string_view kind, const Label& label,
                const Colours& colours, std::string_view style) {
    absl::StrAppendFormat(&text_, "%s [class=%s, color=\"%s\", fillcolor=\"%s\", %s, label=%s];\n",
                          id, kind, colours.line, colours.fill, style,
                          Markup(label, colours, kind != "tap"));
  }

  // "conv · 9.41 k parameters", "12 ops, 4 conv · 75.5 k parameters"
  std::string Contents(const Group& group) const {
    int64_t parameters = 0;
    std::map<std::string_view, int> products;
    for (const NodeId id : group.nodes) {
      const Node& node = graph_.nodes[id];
      parameters += parameters_[id];
      if (node.As<op::Conv>() || node.As<op::Linear>() || node.As<op::MatMul>() ||
          node.As<op::Attention>()) {
        ++products[OpName(node.op)];
      }
    }
    std::string text = summary_.nodes[group.nodes[0]].op;
    if (group.nodes.size() > 1) {
      text = Counted(std::ssize(group.nodes), "op");
      for (const auto& [op, count] : products) absl::StrAppend(&text, ", ", count, " ", op);
    }
    if (parameters > 0) absl::StrAppend(&text, " · ", FormatLarge(parameters), " parameters");
    return text;
  }

  // The @ names of the box's result, and for a single node its innermost module.
  std::string OtherNames(const Group& group) const {
    std::vector<std::string_view> names;
    std::string_view module;
    for (const std::string& name : summary_.nodes[group.nodes.back()].aliases) {
      if (IsAtName(name)) {
        if (name.find(".-") == std::string::npos) names.push_back(name);
      } else if (group.nodes.size() == 1 && name.size() > module.size() &&
                 !IsInScope(name, group.title)) {
        module = name;
      }
    }
    if (!module.empty()) names.insert(names.begin(), module);
    return absl::StrJoin(names, ", ");
  }

  const Graph& graph_;
  const std::vector<NodeMarks>& marks_;
  const ModelSummary summary_;
  std::vector<int64_t> parameters_;
  // A box is known by its last node.
  std::vector<NodeId> box_of_;
  int clusters_ = 0;
  std::string text_;
};

}  // namespace

absl::StatusOr<std::string> DrawGraph(const Model& model, const DrawOptions& options) {
  LAYERTAP_ASSIGN_OR_RETURN(
      const Model extractor,
      options.taps.empty() ? WithStatedRoles(model, options.roles) : Extract(model, options.taps, {.roles = options.roles}));
  LAYERTAP_ASSIGN_OR_RETURN(const std::vector<Tap> taps,
                            FindTaps(model.graph(), extractor, options.taps));
  LAYERTAP_ASSIGN_OR_RETURN(const std::vector<NodeMarks> marks, MarkNodes(model, taps, options));
  const Group whole = Fold(model.graph(), marks, options.depth);
  if (const int64_t boxes = CountBoxes(whole) + std::ssize(taps); boxes > kMaxBoxes) {
    return DotWriter::TooLarge(boxes, "boxes", kMaxBoxes);
  }
  DotWriter writer(model, marks);
  writer.AddGroup(whole, false);
  LAYERTAP_RETURN_IF_ERROR(writer.AddArrows());
  for (size_t i = 0; i < taps.size(); ++i) {
    writer.AddTap(taps[i], i, options.taps.empty() ? "output" : "tap");
  }
  return absl::StrCat(kDotSignature, kDefaults, Heading(model, extractor, options), writer.text(),
                      "}\n");
}

}  // namespace layertap::pictures
