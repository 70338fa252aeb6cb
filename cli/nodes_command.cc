#include <set>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "layertap/cli/commands.h"
#include "layertap/cli/flags.h"
#include "layertap/core/errors.h"
#include "layertap/core/text.h"
#include "layertap/data/json_text.h"
#include "layertap/extract/extract.h"
#include "layertap/graph/summary.h"

namespace layertap::cli {
namespace {

std::string JsonList(const std::vector<std::string>& texts) {
  const auto quote = [](std::string* json, const std::string& text) { *json += JsonString(text); };
  return absl::StrCat("[", absl::StrJoin(texts, ", ", quote), "]");
}

// A size is a number, or text such as "batch*12".
std::string JsonShape(const Dims& dims) {
  const auto size = [](std::string* json, Dim dim) {
    *json += !dim.batched    ? absl::StrCat(dim.size)
             : dim.size == 1 ? "\"batch\""
                             : absl::StrCat("\"batch*", dim.size, "\"");
  };
  return absl::StrCat("[", absl::StrJoin(dims, ", ", size), "]");
}

std::string AsJson(const ModelSummary& summary) {
  const auto describe = [](std::string* json, const NodeSummary& node) {
    absl::StrAppendFormat(
        json,
        R"(    {"name": %s, "aliases": %s, "op": %s, "operands": %s, "dtype": "%s", "shape": %s, )"
        R"("stride": %s, "parameters": %d, "flops": %.0f})",
        JsonString(node.name), JsonList(node.aliases), JsonString(node.op), JsonList(node.operands),
        DTypeName(node.type.dtype), JsonShape(node.type.dims),
        node.stride > 0 ? absl::StrCat(node.stride) : "null", node.parameters, node.flops);
  };
  return absl::StrFormat(
      "{\n  \"parameters\": %d,\n  \"flops\": %.0f,\n  \"nodes\": [\n%s\n  ]\n}\n",
      summary.parameters, summary.flops, absl::StrJoin(summary.nodes, ",\n", describe));
}

std::string AsTable(const ModelSummary& summary) {
  std::vector<std::vector<std::string>> rows = {
      {"NODE", "OP", "SHAPE", "STRIDE", "PARAMETERS", "FLOPS", "ALSO NAMED"}};
  for (const NodeSummary& node : summary.nodes) {
    const bool plain = node.type.dtype == DType::kF32;
    rows.push_back({Printable(node.name), node.op,
                    plain ? ToString(node.type.dims) : ToString(node.type),
                    node.stride > 0 ? absl::StrCat(node.stride) : "",
                    node.parameters > 0 ? FormatCount(node.parameters) : "",
                    node.flops > 0 ? FormatLarge(node.flops) : "",
                    Printable(absl::StrJoin(node.aliases, " "))});
  }
  return absl::StrCat(FormatTable(rows, 3, 6), "\nThe whole model has ",
                      Counted(summary.parameters, "parameter"), ", and takes ",
                      FormatLarge(summary.flops), " FLOPs for each input.\n");
}

}  // namespace

absl::Status Run(const NodesArguments& arguments, Console& console) {
  LAYERTAP_ASSIGN_OR_RETURN(const OpenedModel opened, OpenGraph(arguments.model, console));
  const Model& model = opened.model;
  ModelSummary summary = Summarize(model);
  if (!arguments.pattern.empty()) {
    LAYERTAP_ASSIGN_OR_RETURN(const std::vector<std::string> names,
                              MatchNodes(model, arguments.pattern));
    const std::set<std::string_view> wanted(names.begin(), names.end());
    std::erase_if(summary.nodes,
                  [&](const NodeSummary& node) { return !wanted.contains(node.name); });
  }
  if (arguments.json) return console.Print(AsJson(summary));
  // Weights are counted in the rows of their layers, and get rows only when nothing else matches.
  const auto is_constant = [](const NodeSummary& node) { return node.op == "constant"; };
  if (!std::ranges::all_of(summary.nodes, is_constant)) std::erase_if(summary.nodes, is_constant);
  return console.Print(AsTable(summary));
}

}  // namespace layertap::cli
