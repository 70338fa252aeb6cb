#include "layertap/parallel/variant.h"

#include <algorithm>
#include <numeric>

#include "layertap/core/status_macros.h"
#include "layertap/graph/size_probes.h"
#include "layertap/parallel/planning_timer.h"
#include "layertap/runtime/passes.h"
#include "layertap/runtime/program.h"

namespace layertap {
namespace {

// In all variants. A node takes about 400 bytes.
constexpr size_t kMostNodes = 1 << 16;
constexpr size_t kFewestVariants = 16;

// Without its row counts.
absl::StatusOr<Variant> LowerAt(const Model& model, const Shape& size,
                                const Variant::Options& options) {
  LAYERTAP_ASSIGN_OR_RETURN(Model sized, AtSize(model, size));
  Variant variant = {size, sized.inputs(), sized.outputs()};
  LAYERTAP_ASSIGN_OR_RETURN(variant.checks,
                            ValueChecks::AddTo(sized, options.overflow, options.on_gpus));
  LAYERTAP_ASSIGN_OR_RETURN(variant.lowered, Lower(sized.graph(), options.optimize));
  return variant;
}

std::shared_ptr<const Variant> WithRowCounts(Variant variant, const Variant::Options& options,
                                             const Device& device) {
  variant.row_bytes = Program::RowBytes(variant.lowered, device);
  variant.row_counts = device.BatchSizes(variant.row_bytes, options.batch_size);
  // On the host, planning a program costs less than reading all weights for a second chunk.
  if (!variant.size.empty() && !device.info().discrete) {
    variant.row_counts.resize(variant.row_counts.back());
    std::iota(variant.row_counts.begin(), variant.row_counts.end(), 1);
  }
  return std::make_shared<const Variant>(std::move(variant));
}

}  // namespace

absl::StatusOr<std::shared_ptr<const Variant>> Variant::Make(const Model& model, const Shape& size,
                                                             const Options& options,
                                                             const Device& device) {
  LAYERTAP_ASSIGN_OR_RETURN(Variant variant, LowerAt(model, size, options));
  return WithRowCounts(std::move(variant), options, device);
}

std::optional<LoweredForAnySize> LoweredForAnySize::Find(const Model& model,
                                                         const Variant::Options& options) {
  if (model.graph().sizes == nullptr) return std::nullopt;
  std::vector<ValueChecks> checks;
  const auto lower = [&](const Shape& size) -> absl::StatusOr<Graph> {
    LAYERTAP_ASSIGN_OR_RETURN(Variant variant, LowerAt(model, size, options));
    checks.push_back(std::move(variant.checks));
    for (const Port& port : variant.outputs) {
      variant.lowered.nodes.push_back({port.name, op::Input{port.type}, {}, port.type});
    }
    return std::move(variant.lowered);
  };
  absl::StatusOr<Graph> graph = ProbeSizes(SizeRanges(model), lower);
  if (!graph.ok() || graph->sizes == nullptr ||
      std::ranges::count(checks, checks[0]) != std::ssize(checks)) {
    return std::nullopt;
  }
  LoweredForAnySize found;
  found.outputs_ = static_cast<int>(model.graph().outputs.size());
  found.checks_ = std::move(checks[0]);
  found.varies_ = std::make_shared<std::vector<bool>>(VaryingNodes(*graph, *graph->sizes));
  // Each size copies the nodes, and nothing names the steps that derive a weight.
  const std::vector<bool> invariant = graph->Invariant();
  for (NodeId id = 0; id < graph->size(); ++id) {
    if (invariant[id] && !graph->nodes[id].operands.empty()) graph->nodes[id].name.clear();
  }
  found.graph_ = *std::move(graph);
  return found;
}

std::optional<Variant> LoweredForAnySize::At(const Shape& size) const {
  absl::StatusOr<Graph> graph = Resized(graph_, *graph_.sizes, size);
  if (!graph.ok()) return std::nullopt;
  Variant variant = {.size = size, .checks = checks_, .varies = varies_};
  const int own = graph->size() - outputs_;
  for (int i = 0; i < outputs_; ++i) {
    const Node& port = graph->nodes[own + i];
    if (port.type.dims != graph->nodes[graph->outputs[i].node].type.dims) return std::nullopt;
    variant.outputs.push_back({port.name, port.type});
  }
  graph->nodes.resize(own);
  for (const NodeId id : graph->Inputs()) {
    variant.inputs.push_back({graph->nodes[id].name, graph->nodes[id].type});
  }
  variant.lowered = *std::move(graph);
  return variant;
}

absl::StatusOr<std::shared_ptr<const Variant>> RecentVariants::Get(const Model& model,
                                                                   const Shape& size,
                                                                   const Variant::Options& options,
                                                                   const Device& device) {
  std::unique_lock lock(mutex_);
  const auto found = std::ranges::find(variants_, size, &Variant::size);
  if (found != variants_.end()) {
    variants_.splice(variants_.begin(), variants_, found);
    return variants_.front();
  }
  lock.unlock();
  const PlanningTimer timer(seconds_, false);
  std::call_once(lower_once_, [&] { any_size_ = LoweredForAnySize::Find(model, options); });
  std::optional<Variant> quick = any_size_ ? any_size_->At(size) : std::nullopt;
  // The model itself says best why it does not take a size.
  LAYERTAP_ASSIGN_OR_RETURN(auto made, quick ? WithRowCounts(*std::move(quick), options, device)
                                             : Variant::Make(model, size, options, device));
  lock.lock();
  variants_.push_front(made);
  const size_t nodes = made->lowered.size();
  while (variants_.size() > std::max(kFewestVariants, kMostNodes / nodes)) variants_.pop_back();
  return made;
}

}  // namespace layertap
