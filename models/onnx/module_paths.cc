#include "layertap/models/onnx/module_paths.h"

#include <algorithm>
#include <set>
#include <span>

#include "absl/strings/match.h"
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
        " for the value after the batch norm, or write the file with optimize=False (with "
        "dynamo=False, do_constant_folding=False)");
  }
  if (last.operation->outputs.size() > 1 || read_by_strays.contains(tensor)) {
    return absl::StrCat("the file does not tell whether the module returns ", Quote(tensor));
  }
  return "";
}

// The newer exporter does not record where a call of a module ends. If another call follows at
// once, it shows as the same steps again.
class Repetition {
 public:
  // `run` is a stretch of steps that all lie in `module`.
  Repetition(std::string_view module, std::span<const Step> run) : module_(module), run_(run) {
    std::vector<std::string> keys;
    keys.reserve(run.size());
    for (const Step& step : run) keys.push_back(Key(step));
    for (period_ = 1; period_ < run.size(); ++period_) {
      // One op of PyTorch can become several nodes, which no call begins between.
      if (run.size() % period_ != 0 ||
          run[period_ - 1].operation->name_scopes == run[period_].operation->name_scopes)
        continue;
      if (std::equal(keys.begin() + period_, keys.end(), keys.begin())) break;
    }
  }

  // The steps of one call, if the module is one of PyTorch's layers. Otherwise all.
  size_t CallSize() const {
    const auto is_layer = [&](const Step& step) {
      const std::vector<std::string_view> classes = absl::StrSplit(step.operation->classes, "', '");
      return step.modules.back() == module_ && classes.size() > 2 &&
             classes[classes.size() - 2].starts_with("torch.nn.modules.");
    };
    return std::ranges::all_of(run_, is_layer) ? period_ : run_.size();
  }

  // For another module: its steps repeat, so it was called again or has a loop. The first's end.
  const Step* PossibleEnd() const {
    if (period_ == run_.size() || CallSize() == period_) return nullptr;
    const Step& end = run_[period_ - 1];
    const auto uses_parts = [&](const Step& step) {
      return step.modules.back() != module_ || !Parameters(step).empty();
    };
    // Ops of one kind in a row are no sign of a call, unless one line of Python was reached twice.
    const std::string& trace = end.operation->stack_trace;
    const bool line_repeats =
        !trace.empty() && (period_ > 1 || trace != run_.back().operation->stack_trace);
    return line_repeats || std::ranges::any_of(run_, uses_parts) ? &end : nullptr;
  }

 private:
  std::string Parameters(const Step& step) const {
    std::string names;
    for (const std::string& input : step.operation->inputs) {
      if (absl::StrContains(input, '.') && input.starts_with(module_))
        absl::StrAppend(&names, input, " ");
    }
    return names;
  }

  std::string Key(const Step& step) const {
    const std::string_view trace = step.operation->stack_trace;
    const size_t last_frame = trace.rfind("File \"");
    return absl::StrCat(step.modules.back(), " ", step.operation->type, " ", Parameters(step),
                        last_frame == std::string_view::npos ? "" : trace.substr(last_frame));
  }

  std::string_view module_;
  std::span<const Step> run_;
  size_t period_ = 1;
};

std::string CallsAreNotApart(const std::string& tensor) {
  return absl::StrCat("the file does not tell the module's calls apart: it may end with ",
                      Quote(tensor));
}

// `runs` are the stretches of steps that lie in `module`.
std::vector<ModulePath> Calls(std::string_view module,
                              const std::vector<std::span<const Step>>& runs, bool reordered,
                              const std::set<std::string_view>& read_by_strays) {
  std::vector<ModulePath> calls;
  const auto add = [&](const Step& end, bool is_certain) {
    const std::string& tensor = end.operation->outputs[0];
    calls.push_back({calls.empty() ? std::string(module) : absl::StrCat(module, "#", calls.size()),
                     tensor, is_certain ? Doubt(end, read_by_strays) : CallsAreNotApart(tensor)});
  };
  // The older exporter gives each call a path of its own.
  if (runs.back().back().operation->name.starts_with('/')) {
    add(runs.back().back(), true);
    return calls;
  }
  // Sorting may have moved other nodes into the middle of a call.
  bool is_certain = !reordered || runs.size() == 1;
  for (const std::span<const Step> run : runs) {
    const Repetition repetition(module, run);
    if (const Step* end = repetition.PossibleEnd()) {
      add(*end, is_certain = false);
      continue;
    }
    const size_t size = repetition.CallSize();
    for (size_t end = size; end <= run.size(); end += size) add(run[end - 1], is_certain);
  }
  return calls;
}

// The newer exporter names a tensor after PyTorch's op, so "linear" may be any layer's result. A
// module of that name may have lost its record, and then shows only in the names of its weights.
void DoubtUnrecorded(const Subgraph& graph, const std::vector<Step>& steps,
                     std::vector<ModulePath>& paths) {
  std::set<std::string_view> unrecorded;
  for (const Weight& weight : graph.weights) {
    for (std::string_view path = Parent(weight.name); !path.empty(); path = Parent(path))
      unrecorded.insert(path);
  }
  for (const ModulePath& each : paths) unrecorded.erase(each.path);
  for (const Step& step : steps) {
    const std::string& tensor = step.operation->outputs[0];
    if (step.operation->name_scopes.empty() || !unrecorded.contains(tensor)) continue;
    paths.push_back({tensor, tensor,
                     absl::StrCat("the file does not record where the module ends, and ",
                                  Quote(tensor), " is another layer's result")});
  }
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
      each.doubt = CallsAreNotApart(each.tensor);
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

  std::map<std::string_view, std::vector<std::span<const Step>>> runs;
  std::map<std::string_view, size_t> starts;
  bool by_node_names = false;
  for (size_t i = 0; i < steps.size(); ++i) {
    by_node_names |= steps[i].operation->name.starts_with('/');
    for (const std::string& module : steps[i].modules) {
      const size_t start = starts.emplace(module, i).first->second;
      if (i + 1 < steps.size() && std::ranges::count(steps[i + 1].modules, module) > 0) continue;
      runs[module].push_back(std::span(steps).subspan(start, i + 1 - start));
      starts.erase(module);
    }
  }
  std::vector<ModulePath> paths;
  for (const auto& [module, own_runs] : runs) {
    for (ModulePath& call : Calls(module, own_runs, graph.reordered, read_by_strays))
      paths.push_back(std::move(call));
  }
  std::erase_if(paths, [](const ModulePath& each) { return !CheckName(each.path).ok(); });
  if (by_node_names) {
    DoubtRepeatedParents(steps, paths);
    AddRepeats(paths);
  }
  DoubtUnrecorded(graph, steps, paths);
  return paths;
}

}  // namespace layertap::onnx
