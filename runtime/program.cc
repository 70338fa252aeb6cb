#include "layertap/runtime/program.h"

#include <algorithm>
#include <utility>

#include "layertap/core/errors.h"
#include "layertap/core/text.h"
#include "layertap/runtime/alarms.h"
#include "layertap/runtime/chains.h"
#include "layertap/runtime/memory_plan.h"
#include "layertap/runtime/passes.h"
#include "layertap/runtime/placement.h"

namespace layertap {

class Program::Compiler {
 public:
  Compiler(const Graph& graph, int64_t rows, const DeviceInfo& device, ConstantTable& constants)
      : graph_(graph),
        constants_(constants),
        invariant_(graph.Invariant()),
        placements_(PlaceValues(graph, device)),
        has_range_of_f32_(device.storage != DType::kF16),
        may_overwrite_(graph.size(), kNoNode) {
    program_.rows_ = rows;
    const std::vector<bool> scanned = device.raises_alarms && !has_range_of_f32_
                                          ? ResultsToScan(graph, placements_)
                                          : std::vector<bool>(graph.size());
    // Most nodes only lead to a derived constant, and need no shape.
    std::vector<bool> is_read(graph.size());
    for (const GraphOutput& output : graph.outputs) is_read[output.node] = true;
    for (NodeId id = 0; id < graph.size(); ++id) {
      if (invariant_[id]) continue;
      is_read[id] = true;
      for (const NodeId operand : graph.nodes[id].operands) is_read[operand] = true;
    }
    arrays_.reserve(graph.size());
    for (NodeId id = 0; id < graph.size(); ++id) {
      const Node& node = graph.nodes[id];
      const Dims& dims = node.type.dims;
      arrays_.push_back({placements_[id].dtype, is_read[id] ? Resolve(dims, rows) : Shape(),
                         invariant_[id], placements_[id].pitch, RowStride(dims), scanned[id],
                         IsOfPictures(node)});
    }
  }

  absl::StatusOr<Program> Run(Device& device) && {
    for (const ArraySpec& array : arrays_) LAYERTAP_RETURN_IF_ERROR(CheckShape(array.shape));
    for (const NodeId id : graph_.Inputs()) program_.inputs_.push_back(AddPort(id));
    for (const NodeId id : graph_.OutputNodes()) program_.outputs_.push_back(AddPort(id));
    const std::map<NodeId, FusedChain> chains = FuseChains(device);
    for (const NodeId id : Steps()) {
      const absl::Status status =
          chains.contains(id) ? AddChain(chains.at(id), device) : AddStep(id, device);
      if (!status.ok()) return WithContext(status, "node ", Quote(graph_.nodes[id].name));
    }
    PlanArena();
    for (size_t i = 0; i < uses_.size(); ++i) Locate(uses_[i], program_.steps_[i]);
    if (std::ranges::any_of(arrays_, &ArraySpec::scanned)) {
      LAYERTAP_RETURN_IF_ERROR(AddAlarmSteps(device));
    }
    return std::move(program_);
  }

  int64_t LargestValue(const Device& device) && {
    FuseChains(device);
    int64_t largest = 1;
    for (NodeId id = 0; id < graph_.size(); ++id) {
      // So far, only what is stored nowhere has a place.
      if (BatchAxis(graph_.nodes[id].type.dims) < 0 || places_.contains(id)) continue;
      largest =
          std::max(largest, ArraySpec{graph_.nodes[id].type.dtype, arrays_[id].shape}.bytes());
    }
    return largest;
  }

 private:
  using Area = Location::Area;

  // The values of a step, as its kernel sees them.
  struct Use {
    NodeId result;
    std::vector<NodeId> operands;
    NodeId sum = kNoNode;
    NodeId kept = kNoNode;
  };

  // As ArraySpec::of_pictures, for the next node.
  bool IsOfPictures(const Node& node) const {
    if (node.As<op::Input>() != nullptr) return node.type.dims.size() == 4;
    const auto of_pictures = [&](NodeId id) { return arrays_[id].of_pictures; };
    if (!std::ranges::all_of(node.operands, of_pictures)) return false;
    // These two can interleave the positions of several pictures.
    const int axis = BatchAxis(node.type.dims);
    if (axis < 0 || (!node.As<op::Reshape>() && !node.As<op::Concat>())) return true;
    const Types in = graph_.TypesOf(node.operands);
    const int from = BatchAxis(in[0].dims);
    return from >= 0 && MapAxis(node.op, in, 0, from) == axis;
  }

  NodeId Owner(NodeId id) const { return id == kNoNode ? id : placements_[id].owner; }

  bool IsStep(NodeId id) const {
    return !invariant_[id] && Owner(id) == id && graph_.nodes[id].As<op::Input>() == nullptr;
  }

  // The nodes that have kernels.
  std::vector<NodeId> Steps() const {
    std::vector<NodeId> steps;
    for (NodeId id = 0; id < graph_.size(); ++id) {
      if (IsStep(id) && placements_[id].written_by == id) steps.push_back(id);
    }
    return steps;
  }

  Location Constant(ConstantUse use) {
    return {Area::kConstants, constants_.IndexOf(std::move(use))};
  }

  Transfer AddPort(NodeId id) {
    const int64_t offset = program_.port_bytes_;
    const int64_t bytes = arrays_[id].bytes();
    program_.port_bytes_ += RoundUp(bytes, kDeviceAlignment);
    const Location location =
        invariant_[id] ? Constant({id})
                       : places_.emplace(Owner(id), Location{Area::kPorts, offset}).first->second;
    const bool has_rows = BatchAxis(graph_.nodes[id].type.dims) >= 0;
    return {location, bytes, offset, has_rows ? bytes / program_.rows_ : 0};
  }

  // By their last links, whose kernels write the others' results or leave them unstored.
  std::map<NodeId, FusedChain> FuseChains(const Device& device) {
    std::map<NodeId, FusedChain> chains;
    for (FusedChain& chain : FindChains(graph_, Steps(), arrays_, program_.rows_, device)) {
      const NodeId last = chain.nodes.back();
      for (const NodeId id : chain.nodes) {
        placements_[id].written_by = last;
        if (id != last && id != chain.kept) places_[id] = {Area::kNowhere};
      }
      chains[last] = std::move(chain);
    }
    return chains;
  }

  void PlanArena() {
    std::vector<NodeId> last_use(graph_.size());
    for (NodeId id = 0; id < graph_.size(); ++id) {
      last_use[id] = id;
      for (const NodeId operand : graph_.nodes[id].operands) {
        last_use[Owner(operand)] = std::max(last_use[Owner(operand)], placements_[id].written_by);
      }
    }
    std::vector<Lifetime> lifetimes;
    std::map<NodeId, size_t> lifetime_of;
    for (NodeId id = 0; id < graph_.size(); ++id) {
      if (!IsStep(id) || places_.contains(id)) continue;
      // Writing over an operand that nothing else will read saves fetching other memory.
      const NodeId old = may_overwrite_[id];
      if (lifetime_of.contains(old) && last_use[old] == id) {
        lifetime_of[id] = lifetime_of[old];
        lifetimes[lifetime_of[id]].last = last_use[id];
      } else {
        lifetime_of[id] = lifetimes.size();
        lifetimes.push_back({arrays_[id].bytes(), id, last_use[id]});
      }
    }
    const MemoryPlan plan = PlanMemory(lifetimes);
    for (const auto& [id, index] : lifetime_of) places_[id] = {Area::kArena, plan.offsets[index]};
    program_.scratch_offset_ = program_.arena_bytes_ = plan.bytes;
  }

  absl::Status AddStep(NodeId id, Device& device) {
    const Node& node = graph_.nodes[id];
    KernelSpec spec{.op = node.op, .result = arrays_[id], .rows = program_.rows_};
    Use use{id, node.operands};
    std::vector<NodeId>& operands = use.operands;
    if (!operands.empty() && placements_[operands[0]].written_by == id) {
      use.sum = std::exchange(operands[0], graph_.nodes[operands[0]].operands[0]);
      operands.push_back(graph_.nodes[use.sum].operands[1]);
      spec.sum = arrays_[use.sum];
    }
    for (const NodeId operand : operands) spec.operands.push_back(arrays_[operand]);
    LAYERTAP_ASSIGN_OR_RETURN(std::unique_ptr<Kernel> kernel, device.Compile(spec));
    bool scans_all = !operands.empty();
    for (int i = 0; i < std::ssize(operands); ++i) {
      scans_all &= kernel->scans(i);
      arrays_[operands[i]].scanned |= kernel->scans(i);
    }
    // Where nothing overflows, finite operands give a finite result.
    arrays_[id].scanned |= scans_all && has_range_of_f32_;
    AddKernel(std::move(kernel), std::move(use));
    return absl::OkStatus();
  }

  absl::Status AddChain(const FusedChain& chain, Device& device) {
    LAYERTAP_ASSIGN_OR_RETURN(std::unique_ptr<Kernel> kernel, device.CompileChain(chain.specs));
    AddKernel(std::move(kernel), {chain.nodes.back(), chain.operands, kNoNode, chain.kept});
    return absl::OkStatus();
  }

  void AddKernel(std::unique_ptr<Kernel> kernel, Use use) {
    const std::vector<NodeId>& operands = use.operands;
    const auto is_last = [&](NodeId operand) { return Owner(operand) == Owner(operands.back()); };
    if (kernel->may_overwrite_last() && std::ranges::count_if(operands, is_last) == 1) {
      may_overwrite_[use.result] = Owner(operands.back());
    }
    program_.addresses_.reserve(operands.size());
    program_.steps_.push_back({.name = graph_.nodes[use.result].name, .kernel = std::move(kernel)});
    uses_.push_back(std::move(use));
  }

  // A first step that clears the alarms, and a last one for each output.
  absl::Status AddAlarmSteps(Device& device) {
    std::vector<Step>& steps = program_.steps_;
    const int64_t rows = program_.rows_;
    program_.alarms_offset_ = RoundUp(program_.arena_bytes_, kDeviceAlignment);
    program_.arena_bytes_ = *program_.alarms_offset_ + AlarmBytes(rows);
    LAYERTAP_ASSIGN_OR_RETURN(auto clear, device.CompileAlarms(rows, std::nullopt));
    steps.insert(steps.begin(), Step{.name = "alarms", .kernel = std::move(clear)});
    for (const NodeId id : graph_.OutputNodes()) {
      if (arrays_[id].dtype != DType::kF32 || !IsStep(Owner(id))) continue;
      LAYERTAP_ASSIGN_OR_RETURN(auto spoil, device.CompileAlarms(rows, arrays_[id]));
      steps.push_back({.name = "alarms", .kernel = std::move(spoil), .result = places_[Owner(id)]});
    }
    return absl::OkStatus();
  }

  void Locate(const Use& use, Step& step) {
    step.result = places_[use.result];
    if (use.sum != kNoNode) step.sum = places_[use.sum];
    if (use.kept != kNoNode) step.kept = places_[use.kept];
    for (int i = 0; i < std::ssize(use.operands); ++i) {
      const NodeId operand = use.operands[i];
      if (operand == kNoNode) {
        step.operands.push_back({Area::kNowhere});
        continue;
      }
      step.operands.push_back(invariant_[operand] ? Constant({operand, step.kernel->packing(i)})
                                                  : places_[Owner(operand)]);
      step.operands.back().offset += placements_[operand].start * ByteSize(arrays_[operand].dtype);
    }
    program_.arena_bytes_ =
        std::max(program_.arena_bytes_, program_.scratch_offset_ + step.kernel->scratch_bytes());
  }

  const Graph& graph_;
  ConstantTable& constants_;
  const std::vector<bool> invariant_;
  std::vector<Placement> placements_;
  const bool has_range_of_f32_;
  std::vector<ArraySpec> arrays_;
  // One for each step.
  std::vector<Use> uses_;
  // For each node, the value whose place its kernel would let it take, if any.
  std::vector<NodeId> may_overwrite_;
  std::map<NodeId, Location> places_;
  Program program_;
};

std::byte* Program::Location::In(const Memory& memory) const {
  if (area == Area::kNowhere) return nullptr;
  // A constant is only ever an operand or an output, so nothing writes to it.
  if (area == Area::kConstants) return const_cast<std::byte*>(memory.constants[offset]);
  return (area == Area::kArena ? memory.arena : memory.ports) + offset;
}

absl::StatusOr<Program> Program::Compile(const Graph& graph, int64_t rows, Device& device,
                                         ConstantTable& constants) {
  const auto may_fuse = [](const Node& node) {
    return node.As<op::Attention>() != nullptr || node.As<op::LayerNorm>() != nullptr;
  };
  if (std::ranges::none_of(graph.nodes, may_fuse)) {
    return Compiler(graph, rows, device.info(), constants).Run(device);
  }
  Graph fused = device.info().slices_attention ? SliceAttentionInPlace(graph) : graph;
  if (device.info().fuses_residual_norm) fused = FuseResidualNorms(std::move(fused));
  return Compiler(fused, rows, device.info(), constants).Run(device);
}

int64_t Program::RowBytes(const Graph& graph, const Device& device) {
  ConstantTable unused;
  return Compiler(graph, 1, device.info(), unused).LargestValue(device);
}

absl::Status Program::Launch(Stream& stream, const Memory& memory) {
  for (Step& step : steps_) {
    addresses_.clear();
    for (const Location& operand : step.operands) addresses_.push_back(operand.In(memory));
    const absl::Status status = step.kernel->Launch(
        stream, {addresses_, step.result.In(memory), memory.arena + scratch_offset_,
                 step.sum ? step.sum->In(memory) : nullptr,
                 alarms_offset_ ? memory.arena + *alarms_offset_ : nullptr,
                 step.kept ? step.kept->In(memory) : nullptr});
    if (!status.ok()) return WithContext(status, "node ", Quote(step.name));
  }
  return absl::OkStatus();
}

}  // namespace layertap
