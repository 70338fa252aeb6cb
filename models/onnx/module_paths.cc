#include "layertap/models/onnx/module_paths.h"

#include <algorithm>
#include <set>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "layertap/core/text.h"
#include "layertap/graph/graph.h"

namespace layertap::onnx {
namespace {

constexpr size_t kMaxModuleDepth = 64;

// The modules around a node, outermost first.
using Modules = std::vector<std::string>;

std::string_view Parent(std::string_view path) {
  const size_t dot = path.rfind('.');
  return path.substr(0, dot == std::string_view::npos ? 0 : dot);
}

// "/layer2/layer2.0/conv1/Conv". A module with a number repeats the last name before it.
Modules FromNodeName(std::string_view name) {
  std::vector<std::string_view> parts = absl::StrSplit(name.substr(1), '/');
  parts.pop_back();
  Modules modules;
  std::string_view previous;
  for (const std::string_view part : parts) {
    if (modules.empty()) {
      modules.emplace_back(part);
    } else if (part.starts_with(absl::StrCat(previous, "."))) {
      modules.push_back(absl::StrCat(modules.back(), part.substr(previous.size())));
    } else {
      modules.push_back(absl::StrCat(modules.back(), ".", part));
    }
    previous = part;
  }
  return modules;
}

// "['', 'layer2', 'layer2.0', 'add_1']": the root, the modules, and PyTorch's op.
Modules FromNameScopes(std::string_view text) {
  if (!absl::ConsumePrefix(&text, "['', '")) return {};
  Modules modules = absl::StrSplit(text, absl::MaxSplits("', '", kMaxModuleDepth));
  modules.pop_back();
  return modules;
}

struct Step {
  const Operation* operation;
  Modules modules;
  // Whether the exporter recorded where it belongs.
  bool placed = false;
  // Whether a batch norm seems to have gone into its weights.
  bool folded = false;
};

// The older exporter keeps the convolution's node and renames its weights. The newer one keeps the
// weight's name, and makes a new node whose result is the batch norm's "getitem".
bool IsFolded(const Step& step) {
  const Operation& operation = *step.operation;
  const bool is_conv = operation.type == "Conv" || operation.type == "ConvTranspose";
  if ((!is_conv && operation.type != "Gemm") || operation.inputs.size() < 3) return false;
  const std::string& bias = operation.inputs[2];
  return !step.placed || operation.outputs[0].starts_with("getitem") ||
         (is_conv && operation.name_scopes.empty() && !bias.empty() && bias != "bias" &&
          !bias.ends_with(".bias"));
}

std::vector<Step> ReadSteps(const Subgraph& graph,
                            absl::FunctionRef<bool(const std::string&)> is_constant) {
  std::vector<Step> steps;
  for (const Operation& operation : graph.operations) {
    if (operation.outputs.empty() || is_constant(operation.outputs[0])) continue;
    Step step = {&operation};
    const std::string& name = operation.name;
    if (!operation.name_scopes.empty()) {
      step = {&operation, FromNameScopes(operation.name_scopes), true};
    } else if (name.starts_with('/') && name.size() <= kMaxNameBytes &&
               std::ranges::count(name, '/') <= std::ptrdiff_t{kMaxModuleDepth}) {
      step = {&operation, FromNodeName(name), true};
    }
    step.folded = IsFolded(step);
    steps.push_back(std::move(step));
  }
  return steps;
}

// A folded convolution with no record of its own lies where its weight's name says.
void PlaceByWeights(std::vector<Step>& steps) {
  std::set<std::string, std::less<>> called;
  for (const Step& step : steps) called.insert(step.modules.begin(), step.modules.end());
  for (Step& step : steps) {
    if (!step.folded || step.placed || called.empty()) continue;
    std::string_view own = step.operation->inputs[1];
    if (!absl::ConsumeSuffix(&own, ".weight")) continue;
    for (std::string_view path = own; !path.empty(); path = Parent(path)) {
      if (path == own || path == Parent(own) || called.contains(path)) {
        step.modules.emplace(step.modules.begin(), path);
      }
    }
    step.placed = true;
  }
}

// The tensors that only nodes of unknown place read. One of those may be their module's last.
std::set<std::string_view> ReadOnlyByStrays(const Subgraph& graph, const std::vector<Step>& steps) {
  std::set<std::string_view> tensors;
  for (const Step& step : steps) {
    if (!step.placed) tensors.insert(step.operation->inputs.begin(), step.operation->inputs.end());
  }
  for (const Step& step : steps) {
    if (!step.placed) continue;
    for (const std::string& input : step.operation->inputs) tensors.erase(input);
  }
  for (const std::string& output : graph.outputs) tensors.erase(output);
  return tensors;
}

std::string Doubt(const Step& last, const std::set<std::string_view>& read_by_strays) {
  const std::string& tensor = last.operation->outputs[0];
  if (last.folded) {
    return absl::StrCat(
        "the exporter folded a batch norm into the layer that ends the module: tap ", Quote(tensor),
        " for the value after the batch norm, or export with optimize=False (with "
        "dynamo=False, do_constant_folding=False)");
  }
  if (last.operation->outputs.size() > 1 || read_by_strays.contains(tensor)) {
    return absl::StrCat("the file does not tell whether the module returns ", Quote(tensor));
  }
  return "";
}

// The older exporter numbers only the innermost module, so the calls of one that has others inside
// it cannot be told apart.
void DoubtRepeatedParents(const std::vector<Step>& steps, std::vector<ModulePath>& paths) {
  std::map<std::string, std::string> first_inside;
  std::set<std::string> parents;
  for (const Step& step : steps) {
    for (const std::string& module : step.modules) {
      first_inside.emplace(module, step.modules.back());
      if (module != step.modules.back()) parents.insert(module);
    }
  }
  for (ModulePath& each : paths) {
    std::string base = each.path;
    const size_t mark = base.find_last_not_of("0123456789");
    if (mark < base.size() - 1 && base[mark] == '_' && parents.contains(base.substr(0, mark))) {
      base.resize(mark);
    }
    if (!parents.contains(base)) continue;
    if (first_inside.contains(first_inside.at(base) + "_1") || first_inside.contains(base + "_1")) {
      each.doubt = absl::StrCat("the file does not tell the module's calls apart: it may end with ",
                                Quote(each.tensor));
    }
  }
}

// The older exporter names a module's second call "relu_1".
void AddRepeats(std::vector<ModulePath>& paths) {
  std::set<std::string> known;
  for (const ModulePath& each : paths) known.insert(each.path);
  for (size_t i = 0, count = paths.size(); i < count; ++i) {
    ModulePath repeat = paths[i];
    const size_t mark = repeat.path.find_last_not_of("0123456789");
    if (mark >= repeat.path.size() - 1 || repeat.path[mark] != '_' ||
        !known.contains(repeat.path.substr(0, mark))) {
      continue;
    }
    repeat.path[mark] = '#';
    paths.push_back(std::move(repeat));
  }
}

}  // namespace

std::vector<ModulePath> FindModulePaths(const Subgraph& graph,
                                        absl::FunctionRef<bool(const std::string&)> is_constant) {
  std::vector<Step> steps = ReadSteps(graph, is_constant);
  PlaceByWeights(steps);
  const std::set<std::string_view> read_by_strays = ReadOnlyByStrays(graph, steps);
  std::erase_if(steps, [](const Step& step) { return !step.placed; });

  std::vector<ModulePath> paths;
  struct Calls {
    int count = 0;
    size_t latest = 0;
  };
  std::map<std::string_view, Calls> all_calls;
  bool by_node_names = false;
  for (size_t i = 0; i < steps.size(); ++i) {
    const Step& step = steps[i];
    const bool names_each_call = step.operation->name.starts_with('/');
    by_node_names |= names_each_call;
    for (const std::string& module : step.modules) {
      if (i + 1 < steps.size() && std::ranges::count(steps[i + 1].modules, module) > 0) continue;
      Calls& calls = all_calls[module];
      if (calls.count == 0 || !names_each_call) {
        calls = {calls.count + 1, paths.size()};
        paths.push_back({calls.count == 1 ? module : absl::StrCat(module, "#", calls.count - 1)});
      }
      paths[calls.latest].tensor = step.operation->outputs[0];
      paths[calls.latest].doubt = Doubt(step, read_by_strays);
    }
  }
  std::erase_if(paths, [](const ModulePath& each) { return !CheckName(each.path).ok(); });
  if (by_node_names) {
    DoubtRepeatedParents(steps, paths);
    AddRepeats(paths);
  }
  return paths;
}

}  // namespace layertap::onnx
