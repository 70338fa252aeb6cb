#include "layertap/parallel/variant.h"

#include <algorithm>
#include <numeric>

#include "layertap/core/status_macros.h"
#include "layertap/graph/sizes.h"
#include "layertap/parallel/planning_timer.h"
#include "layertap/runtime/passes.h"
#include "layertap/runtime/program.h"

namespace layertap {
namespace {

// In all variants. A node takes about 400 bytes.
constexpr size_t kMostNodes = 1 << 17;
constexpr size_t kFewestVariants = 16;

}  // namespace

absl::StatusOr<std::shared_ptr<const Variant>> Variant::Make(const Model& model, const Shape& size,
                                                             const Options& options,
                                                             const Device& device) {
  LAYERTAP_ASSIGN_OR_RETURN(Model sized, AtSize(model, size));
  auto variant = std::make_shared<Variant>(size, sized.inputs(), sized.outputs(), sized.graph());
  for (Node& node : variant->graph.nodes) {
    if (auto* constant = std::get_if<op::Constant>(&node.op)) constant->tensor.reset();
  }
  LAYERTAP_ASSIGN_OR_RETURN(variant->checks, ValueChecks::AddTo(sized, options.overflow));
  LAYERTAP_ASSIGN_OR_RETURN(variant->lowered, Lower(sized.graph(), options.optimize));
  variant->row_bytes = Program::RowBytes(variant->lowered, device);
  variant->row_counts = device.BatchSizes(variant->row_bytes, options.batch_size);
  // On the host, planning a program costs less than reading all weights for a second chunk.
  if (!size.empty() && !device.info().discrete) {
    variant->row_counts.resize(variant->row_counts.back());
    std::iota(variant->row_counts.begin(), variant->row_counts.end(), 1);
  }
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
  LAYERTAP_ASSIGN_OR_RETURN(auto made, Variant::Make(model, size, options, device));
  lock.lock();
  variants_.push_front(made);
  const size_t nodes = made->graph.size() + made->lowered.size();
  while (variants_.size() > std::max(kFewestVariants, kMostNodes / nodes)) variants_.pop_back();
  return made;
}

}  // namespace layertap
