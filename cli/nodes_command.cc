#include <cmath>
#include <nlohmann/json.hpp>
#include <set>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "layertap/cli/commands.h"
#include "layertap/cli/flags.h"
#include "layertap/cli/sizes.h"
#include "layertap/core/errors.h"
#include "layertap/core/text.h"
#include "layertap/data/json.h"
#include "layertap/extract/extract.h"
#include "layertap/graph/summary.h"

namespace layertap::cli {
namespace {

Json Names(const std::vector<std::string>& names) {
  Json list = Json::array();
  for (const std::string& name : names) list.push_back(AsUtf8(name));
  return list;
}

// A size is a number, or text such as "batch*12".
Json Sizes(const Dims& dims) {
  Json list = Json::array();
  for (const Dim dim : dims) {
    list.push_back(!dim.batched    ? Json(dim.size)
                   : dim.size == 1 ? Json("batch")
                                   : Json(absl::StrCat("batch*", dim.size)));
  }
  return list;
}

std::string AsJson(const ModelSummary& summary, const Shape& size) {
  Json nodes = Json::array();
  for (const NodeSummary& node : summary.nodes) {
    nodes.push_back({{"name", AsUtf8(node.name)},
                     {"aliases", Names(node.aliases)},
                     {"op", node.op},
                     {"operands", Names(node.operands)},
                     {"dtype", DTypeName(node.type.dtype)},
                     {"shape", Sizes(node.type.dims)},
                     {"stride", node.stride > 0 ? Json(node.stride) : Json()},
                     {"parameters", node.parameters},
                     {"flops", std::llround(node.flops)}});
  }
  const Json json = {{"parameters", summary.parameters},
                     {"flops", std::llround(summary.flops)},
                     {"size", size.empty() ? Json() : Json(size)},
                     {"nodes", std::move(nodes)}};
  return json.dump(2, ' ', /*ensure_ascii=*/true) + "\n";
}

std::string AsTable(const ModelSummary& summary, const Model& model) {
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
                      FormatLarge(summary.flops), " FLOPs for ", UsualInput(model),
                      UsualSize(model).empty() ? ".\n" : ", which the shapes are for too.\n");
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
  if (arguments.json) return console.Print(AsJson(summary, UsualSize(model)));
  // Weights are counted in the rows of their layers, and get rows only when nothing else matches.
  const auto is_constant = [](const NodeSummary& node) { return node.op == "constant"; };
  if (!std::ranges::all_of(summary.nodes, is_constant)) std::erase_if(summary.nodes, is_constant);
  return console.Print(AsTable(summary, model));
}

}  // namespace layertap::cli
