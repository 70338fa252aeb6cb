// cuDNN's graph API, for a convolution or a product with pointwise operations after it, and for
// attention.
#include <algorithm>
#include <cstring>

#include "layertap/tests/cuda/sim/cudnn_problem.h"

#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

using layertap::sim::Lock;
using layertap::sim::TheMachine;
using layertap::sim::cudnn::Descriptor;
using layertap::sim::cudnn::Engine;
using layertap::sim::cudnn::IsOptional;
using layertap::sim::cudnn::Name;
using layertap::sim::cudnn::Problem;
using layertap::sim::cudnn::Refuse;
using layertap::sim::cudnn::Rule;
using layertap::sim::cudnn::Rules;
using layertap::sim::cudnn::Tensor;

struct cudnnContext : layertap::sim::Home {
  cudaStream_t stream = nullptr;
};

namespace {

constexpr int64_t kWorkspace = 131;

std::vector<Engine> Offer(const Descriptor& heuristics) {
  const Problem problem = *ReadGraph(heuristics.Link(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH));
  const layertap::sim::Faults& faults = TheMachine().setup.faults;
  const bool fused = problem.tensors.size() > 3 || problem.activation;
  if (heuristics.Get<cudnnBackendHeurMode_t>(CUDNN_ATTR_ENGINEHEUR_MODE) ==
      CUDNN_HEUR_MODE_FALLBACK) {
    return fused || faults.no_kernels ? std::vector<Engine>() : std::vector{Engine::kPlain};
  }
  if (faults.no_kernels || faults.no_fused_kernels) return {};
  using enum Engine;
  std::vector<Engine> offer = {kReducedPrecision, kUnbuildable, kRefusesToRun,
                               kTensorCore,       kPlain,       kFastest};
  if (!faults.late_refusal) std::erase(offer, kRefusesToRun);
  return offer;
}

// Gives each tensor its address from the variant pack, or its value.
cudnnStatus_t Bind(const Descriptor& pack, int gpu, Problem& problem) {
  const std::vector<uint64_t>& ids = pack.values.at(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS);
  if (ids.size() != problem.tensors.size()) return Refuse("a variant pack has the wrong tensors");
  for (Tensor& tensor : problem.tensors) {
    const auto found = std::ranges::find(ids, static_cast<uint64_t>(tensor.id));
    if (found == ids.end()) return Refuse("a variant pack has the wrong tensors");
    const auto* address =
        pack.Get<const float*>(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, found - ids.begin());
    if (tensor.by_value) {
      tensor.values = {*address};
      continue;
    }
    tensor.span.address = address;
    if (TheMachine().Resolve(address, tensor.span.bytes(), gpu, tensor.alignment) == nullptr) {
      return CUDNN_STATUS_BAD_PARAM;
    }
  }
  for (size_t i = 0; i + 1 < problem.tensors.size(); ++i) {
    if (problem.tensors.back().span.Overlaps(problem.tensors[i].span))
      return Refuse("the result overlaps an operand");
  }
  return CUDNN_STATUS_SUCCESS;
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): NVIDIA's names are not ours.

size_t cudnnGetVersion() { return CUDNN_VERSION; }
const char* cudnnGetErrorString(cudnnStatus_t status) {
  return status == CUDNN_STATUS_INTERNAL_ERROR_COMPILATION_FAILED ? "compilation failed"
                                                                  : "simulated error";
}
void cudnnGetLastErrorString(char* message, size_t) { *message = '\0'; }

cudnnStatus_t cudnnCreate(cudnnHandle_t* handle) {
  *handle = new cudnnContext;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnDestroy(cudnnHandle_t handle) {
  const Lock machine;
  if (!handle->IsHere()) Refuse("a handle ends on another thread or device");
  if (handle->stream != nullptr && handle->stream->destroyed)
    Refuse("a handle outlives its stream");
  delete handle;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream) {
  handle->stream = stream;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendCreateDescriptor(cudnnBackendDescriptorType_t type,
                                           cudnnBackendDescriptor_t* descriptor) {
  *descriptor = new Descriptor{type};
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendDestroyDescriptor(cudnnBackendDescriptor_t descriptor) {
  delete static_cast<Descriptor*>(descriptor);
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendSetAttribute(cudnnBackendDescriptor_t descriptor, Name name,
                                       cudnnBackendAttributeType_t type, int64_t count,
                                       const void* elements) {
  const Lock machine;
  auto& own = *static_cast<Descriptor*>(descriptor);
  const auto allows = [&](const Rule& rule) {
    return rule.owner == own.type && rule.type == type && std::ranges::count(rule.names, name) > 0;
  };
  if (own.finalized || std::ranges::none_of(Rules(), allows))
    return Refuse("an attribute cannot be set");
  const bool is_word = type == CUDNN_TYPE_INT64 || type == CUDNN_TYPE_DOUBLE ||
                       type == CUDNN_TYPE_HANDLE || type == CUDNN_TYPE_VOID_PTR ||
                       type == CUDNN_TYPE_BACKEND_DESCRIPTOR;
  const size_t size = is_word ? 8 : type == CUDNN_TYPE_BOOLEAN ? 1 : 4;
  own.values[name].assign(count, 0);
  for (int64_t i = 0; i < count; ++i) {
    std::memcpy(&own.values[name][i], static_cast<const char*>(elements) + i * size, size);
    if (type == CUDNN_TYPE_BACKEND_DESCRIPTOR && !own.Link(name, i).finalized)
      return Refuse("a descriptor is not finalized");
    if (type == CUDNN_TYPE_HANDLE && !own.Get<cudnnHandle_t>(name)->IsHere())
      return Refuse("a handle is used on another thread or device");
  }
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendFinalize(cudnnBackendDescriptor_t descriptor) {
  const Lock machine;
  auto& own = *static_cast<Descriptor*>(descriptor);
  for (const Rule& rule : Rules()) {
    if (rule.owner != own.type) continue;
    for (const Name name : rule.names) {
      if (!own.values.contains(name) && !IsOptional(name)) return Refuse("an attribute is missing");
    }
  }
  if (own.type == CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR && !ReadGraph(own))
    return Refuse("a graph is unsound");
  if (own.type == CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR) {
    const Descriptor& config = own.Link(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG);
    if (machine->setup.faults.no_compiler && ReadGraph(*config.graph)->compiles())
      return CUDNN_STATUS_INTERNAL_ERROR_COMPILATION_FAILED;
    if (config.engine == Engine::kUnbuildable) return CUDNN_STATUS_NOT_SUPPORTED_SHAPE;
    ++machine->counts.plans;
  }
  own.finalized = true;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendGetAttribute(cudnnBackendDescriptor_t descriptor, Name name,
                                       cudnnBackendAttributeType_t type, int64_t room,
                                       int64_t* count, void* elements) {
  const Lock machine;
  const auto& own = *static_cast<Descriptor*>(descriptor);
  if (!own.finalized) return Refuse("a descriptor is not finalized");
  const auto fill = [&](int64_t i, const Descriptor* graph, Engine engine) {
    Descriptor& made = *static_cast<Descriptor**>(elements)[i];
    made = {made.type, true, {}, graph, engine};
  };
  *count = 1;
  if (name == CUDNN_ATTR_ENGINEHEUR_RESULTS && type == CUDNN_TYPE_BACKEND_DESCRIPTOR) {
    const std::vector<Engine> engines = Offer(own);
    *count = std::ssize(engines);
    for (int64_t i = 0; i < std::min(room, *count); ++i)
      fill(i, &own.Link(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH), engines[i]);
  } else if (name == CUDNN_ATTR_ENGINECFG_ENGINE && type == CUDNN_TYPE_BACKEND_DESCRIPTOR) {
    fill(0, own.graph, own.engine);
  } else if (name == CUDNN_ATTR_ENGINECFG_KNOB_CHOICES && type == CUDNN_TYPE_BACKEND_DESCRIPTOR) {
    *count = 0;
  } else if (name == CUDNN_ATTR_ENGINE_GLOBAL_INDEX && type == CUDNN_TYPE_INT64) {
    *static_cast<int64_t*>(elements) = static_cast<int64_t>(own.engine);
  } else if (name == CUDNN_ATTR_ENGINE_NUMERICAL_NOTE && type == CUDNN_TYPE_NUMERICAL_NOTE) {
    const bool rounds = own.engine == Engine::kTensorCore;
    *count = rounds || own.engine == Engine::kReducedPrecision ? 1 : 0;
    if (*count > 0) {
      *static_cast<cudnnBackendNumericalNote_t*>(elements) =
          rounds ? CUDNN_NUMERICAL_NOTE_TENSOR_CORE
                 : CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION;
    }
  } else if (name == CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE && type == CUDNN_TYPE_BEHAVIOR_NOTE) {
    *count = ReadGraph(*own.graph)->compiles() ? 1 : 0;
    if (*count > 0)
      *static_cast<cudnnBackendBehaviorNote_t*>(elements) = CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION;
  } else if (name == CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE && type == CUDNN_TYPE_INT64) {
    *static_cast<int64_t*>(elements) = kWorkspace;
  } else {
    return Refuse("an attribute cannot be read");
  }
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendExecute(cudnnHandle_t handle, cudnnBackendDescriptor_t plan_handle,
                                  cudnnBackendDescriptor_t pack_handle) {
  const Lock machine;
  const auto& plan = *static_cast<Descriptor*>(plan_handle);
  const auto& pack = *static_cast<Descriptor*>(pack_handle);
  if (!plan.finalized || !pack.finalized) return Refuse("a descriptor is not finalized");
  if (!handle->IsHere() || plan.Get<cudnnHandle_t>(CUDNN_ATTR_EXECUTION_PLAN_HANDLE) != handle) {
    return Refuse("a handle or a plan is used on another thread or device");
  }
  if (machine->Admit(handle->stream) != cudaSuccess) return CUDNN_STATUS_EXECUTION_FAILED_CUDART;
  const Descriptor& config = plan.Link(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG);
  if (config.engine == Engine::kRefusesToRun) return CUDNN_STATUS_NOT_SUPPORTED_BAD_LAUNCH_PARAM;
  Problem problem = *ReadGraph(*config.graph);
  if (const cudnnStatus_t status = Bind(pack, handle->gpu, problem)) return status;
  const auto* workspace = pack.Get<const void*>(CUDNN_ATTR_VARIANT_PACK_WORKSPACE);
  if (machine->Resolve(workspace, kWorkspace, handle->gpu, 128) == nullptr)
    return CUDNN_STATUS_BAD_PARAM;
  const bool attends = problem.kind == Problem::Kind::kAttention;
  machine->counts.fused_attentions += attends ? 1 : 0;
  machine->counts.fused_activations += !attends && problem.compiles() ? 1 : 0;
  machine->counts.fused_convolutions +=
      problem.kind == Problem::Kind::kConvolution && problem.tensors.size() > 3 ? 1 : 0;
  machine->EnqueueProduct(handle->stream, config.engine == Engine::kFastest,
                          [=, engine = config.engine, gpu = handle->gpu] {
                            layertap::sim::Scribble(workspace, kWorkspace, gpu);
                            Solve(problem, engine, gpu);
                          });
  return CUDNN_STATUS_SUCCESS;
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
