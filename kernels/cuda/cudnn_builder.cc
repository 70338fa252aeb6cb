#include "layertap/kernels/cuda/cudnn_builder.h"

#include <algorithm>
#include <span>

#include "absl/strings/str_join.h"
#include "layertap/core/errors.h"

// The handle attributes are marked as deprecated, but a plan for a live GPU still takes them.
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

namespace layertap::cuda {

using Handle = cudnnBackendDescriptor_t;

absl::Status Check(cudnnStatus_t status, std::string_view action) {
  if (status == CUDNN_STATUS_SUCCESS) return absl::OkStatus();
  std::array<char, 1024> detail{};
  cudnnGetLastErrorString(detail.data(), detail.size() - 1);
  const bool unsupported = CUDNN_STATUS_CATEGORY(status) == CUDNN_STATUS_NOT_SUPPORTED;
  return {status == CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED
              ? absl::StatusCode::kResourceExhausted
          : unsupported ? absl::StatusCode::kUnimplemented
                        : absl::StatusCode::kInternal,
          absl::StrCat("cuDNN cannot ", action, ": ", cudnnGetErrorString(status),
                       detail[0] != '\0' ? ": " : "", detail.data())};
}

// Keeps its first error, so that calls can be chained and checked once.
class CudnnBuilder::Descriptor {
 public:
  explicit Descriptor(cudnnBackendDescriptorType_t type)
      : status_(Check(cudnnBackendCreateDescriptor(type, &handle_), "create a descriptor")) {}
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() {
    if (handle_ != nullptr) cudnnBackendDestroyDescriptor(handle_);
  }

  Handle get() const { return handle_; }
  const absl::Status& status() const { return status_; }

  template <typename Values>
  Descriptor& SetAll(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type,
                     const Values& values) {
    if (!status_.ok()) return *this;
    status_ = Check(cudnnBackendSetAttribute(handle_, name, type, std::ssize(values),
                                             static_cast<const void*>(values.data())),
                    "describe a graph");
    return *this;
  }
  template <typename T>
  Descriptor& Set(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type, T value) {
    return SetAll(name, type, std::array{value});
  }
  Descriptor& Link(cudnnBackendAttributeName_t name, const Descriptor& other) {
    status_.Update(other.status_);
    return Set(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, other.handle_);
  }
  Descriptor& Finalize() {
    if (status_.ok()) status_ = Check(cudnnBackendFinalize(handle_), "plan a graph");
    return *this;
  }

  // The number of values, of which at most `room` are written.
  absl::StatusOr<int64_t> Get(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type,
                              int64_t room, void* values) const {
    LAYERTAP_RETURN_IF_ERROR(status_);
    int64_t count = 0;
    LAYERTAP_RETURN_IF_ERROR(
        Check(cudnnBackendGetAttribute(handle_, name, type, room, &count, values), "read a plan"));
    return count;
  }

 private:
  Handle handle_ = nullptr;
  absl::Status status_;
};

namespace {

using Descriptor = CudnnBuilder::Descriptor;

// A stored tensor's id is its place plus one. Virtual ones come after the scale.
constexpr int64_t kScaleId = kPlaces + 1;

cudnnDataType_t TypeOf(DType dtype) {
  return dtype == DType::kF32   ? CUDNN_DATA_FLOAT
         : dtype == DType::kF16 ? CUDNN_DATA_HALF
                                : CUDNN_DATA_BFLOAT16;
}

// Fills `room` new descriptors from an attribute of `from`, and returns those that it has.
absl::StatusOr<std::vector<std::unique_ptr<Descriptor>>> ReadDescriptors(
    const Descriptor& from, cudnnBackendAttributeName_t name, cudnnBackendDescriptorType_t type,
    int64_t room) {
  std::vector<std::unique_ptr<Descriptor>> made;
  std::vector<Handle> handles;
  for (int64_t i = 0; i < room; ++i) {
    LAYERTAP_RETURN_IF_ERROR(made.emplace_back(std::make_unique<Descriptor>(type))->status());
    handles.push_back(made.back()->get());
  }
  if (room == 0) return made;
  LAYERTAP_ASSIGN_OR_RETURN(const int64_t count, from.Get(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, room,
                                                          static_cast<void*>(handles.data())));
  made.resize(std::min(count, room));
  return made;
}

// "knob 3=1"
absl::StatusOr<std::vector<std::string>> Knobs(const Descriptor& config) {
  LAYERTAP_ASSIGN_OR_RETURN(
      const auto knobs,
      ReadDescriptors(config, CUDNN_ATTR_ENGINECFG_KNOB_CHOICES,
                      CUDNN_BACKEND_KNOB_CHOICE_DESCRIPTOR, CUDNN_KNOB_TYPE_COUNTS));
  std::vector<std::string> texts;
  for (const auto& knob : knobs) {
    cudnnBackendKnobType_t type{};
    int64_t value = 0;
    LAYERTAP_RETURN_IF_ERROR(
        knob->Get(CUDNN_ATTR_KNOB_CHOICE_KNOB_TYPE, CUDNN_TYPE_KNOB_TYPE, 1, &type).status());
    LAYERTAP_RETURN_IF_ERROR(
        knob->Get(CUDNN_ATTR_KNOB_CHOICE_KNOB_VALUE, CUDNN_TYPE_INT64, 1, &value).status());
    texts.push_back(absl::StrCat("knob ", static_cast<int>(type), "=", value));
  }
  return texts;
}

// All but `build`.
absl::StatusOr<Candidate> Describe(const Descriptor& config, EngineRules rules, bool detailed) {
  LAYERTAP_ASSIGN_OR_RETURN(
      const auto engines,
      ReadDescriptors(config, CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR, 1));
  if (engines.empty()) return Internal("cuDNN offers a candidate without an engine");
  const Descriptor& engine = *engines[0];
  int64_t index = 0;
  std::array<cudnnBackendNumericalNote_t, CUDNN_NUMERICAL_NOTE_TYPE_COUNT> numbers{};
  std::array<cudnnBackendBehaviorNote_t, CUDNN_BEHAVIOR_NOTE_TYPE_COUNT> habits{};
  numbers.fill(CUDNN_NUMERICAL_NOTE_TYPE_COUNT);
  habits.fill(CUDNN_BEHAVIOR_NOTE_TYPE_COUNT);
  LAYERTAP_RETURN_IF_ERROR(
      engine.Get(CUDNN_ATTR_ENGINE_GLOBAL_INDEX, CUDNN_TYPE_INT64, 1, &index).status());
  LAYERTAP_RETURN_IF_ERROR(engine
                               .Get(CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE,
                                    numbers.size(), numbers.data())
                               .status());
  LAYERTAP_RETURN_IF_ERROR(engine
                               .Get(CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE, CUDNN_TYPE_BEHAVIOR_NOTE,
                                    habits.size(), habits.data())
                               .status());
  Candidate candidate = {.name = absl::StrCat("engine ", index)};
  std::vector<std::string> notes;
  const auto note = [&](const auto& all, auto which, const char* text, bool fit) {
    if (std::ranges::count(all, which) == 0) return;
    notes.emplace_back(text);
    if (!fit) candidate.unfit = text;
  };
  note(numbers, CUDNN_NUMERICAL_NOTE_TENSOR_CORE, "tensor cores", rules.tensor_cores);
  note(numbers, CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS, "rounds its inputs", false);
  note(numbers, CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION, "sums in 16 bits", false);
  note(numbers, CUDNN_NUMERICAL_NOTE_FFT, "FFT", false);
  note(numbers, CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC, "not repeatable", false);
  note(numbers, CUDNN_NUMERICAL_NOTE_WINOGRAD, "Winograd", true);
  note(numbers, CUDNN_NUMERICAL_NOTE_STRICT_NAN_PROP, "promises to keep NaN", true);
  note(habits, CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION, "compiles", rules.compiling);
  if (detailed) {
    LAYERTAP_ASSIGN_OR_RETURN(const std::vector<std::string> knobs, Knobs(config));
    notes.insert(notes.end(), knobs.begin(), knobs.end());
  }
  candidate.notes = absl::StrJoin(notes, ", ");
  return candidate;
}

}  // namespace

class CudnnBuilder::BuiltPlan final : public Plan {
 public:
  explicit BuiltPlan(std::shared_ptr<const CudnnBuilder> builder) : builder_(std::move(builder)) {}

  absl::Status Build(const Descriptor& config) {
    const CudnnTarget& target = builder_->target_;
    plan_.Link(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, config);
    if (target.handle != nullptr) {
      plan_.Set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, target.handle);
    } else {
      plan_.Set(CUDNN_ATTR_EXECUTION_PLAN_DEVICEPROP, CUDNN_TYPE_BACKEND_DESCRIPTOR,
                target.description);
    }
    return plan_.Finalize()
        .Get(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64, 1, &workspace_bytes_)
        .status();
  }

  int64_t workspace_bytes() const override { return workspace_bytes_; }

  absl::Status Run(const PlanArgs& args, cudaStream_t stream) override {
    cudnnHandle_t handle = builder_->target_.handle;
    const std::vector<int64_t>& ids = builder_->ids_;
    LAYERTAP_RETURN_IF_ERROR(Check(cudnnSetStream(handle, stream), "use a stream"));
    alignas(16) float scale = args.scale;
    std::array<void*, kScaleId> addresses{};
    for (size_t i = 0; i < ids.size(); ++i) {
      addresses[i] = ids[i] == kScaleId ? &scale : args.arrays[ids[i] - 1];
    }
    Descriptor pack(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
    pack.SetAll(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, CUDNN_TYPE_INT64, ids)
        .SetAll(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR,
                std::span(addresses).first(ids.size()))
        .Set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, args.workspace);
    LAYERTAP_RETURN_IF_ERROR(pack.Finalize().status());
    return Check(cudnnBackendExecute(handle, plan_.get(), pack.get()), "run a graph");
  }

 private:
  // First, since the plan refers to its descriptors.
  const std::shared_ptr<const CudnnBuilder> builder_;
  Descriptor plan_{CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR};
  int64_t workspace_bytes_ = 0;
};

CudnnBuilder::CudnnBuilder(CudnnTarget target, size_t rank) : target_(target), rank_(rank) {}

// Later descriptors refer to earlier ones.
CudnnBuilder::~CudnnBuilder() {
  while (!descriptors_.empty()) descriptors_.pop_back();
}

Descriptor& CudnnBuilder::New(cudnnBackendDescriptorType_t type) {
  return *descriptors_.emplace_back(std::make_unique<Descriptor>(type));
}

CudnnBuilder::Tensor CudnnBuilder::AddTensor(int64_t id, DType dtype, const Four& size,
                                             const Four& strides) {
  if (id <= kScaleId) ids_.push_back(id);
  return {&New(CUDNN_BACKEND_TENSOR_DESCRIPTOR)
               .Set(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, TypeOf(dtype))
               .SetAll(CUDNN_ATTR_TENSOR_DIMENSIONS, CUDNN_TYPE_INT64, std::span(size).last(rank_))
               .SetAll(CUDNN_ATTR_TENSOR_STRIDES, CUDNN_TYPE_INT64, std::span(strides).last(rank_))
               .Set(CUDNN_ATTR_TENSOR_UNIQUE_ID, CUDNN_TYPE_INT64, id)
               .Set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, CUDNN_TYPE_INT64, int64_t{16})
               .Set(CUDNN_ATTR_TENSOR_IS_VIRTUAL, CUDNN_TYPE_BOOLEAN, id > kScaleId)
               .Set(CUDNN_ATTR_TENSOR_IS_BY_VALUE, CUDNN_TYPE_BOOLEAN, id == kScaleId)
               .Finalize(),
          size, strides};
}

CudnnBuilder::Tensor CudnnBuilder::Stored(Place place, DType dtype, const Four& size,
                                          const Four& strides) {
  arrays_[place] = {dtype, 1};
  for (size_t i = 0; i < size.size(); ++i) arrays_[place].count += (size[i] - 1) * strides[i];
  return AddTensor(place + 1, dtype, size, strides);
}

CudnnBuilder::Tensor CudnnBuilder::Virtual(const Four& size, const Four& strides, DType dtype) {
  return AddTensor(kScaleId + 1 + std::ssize(descriptors_), dtype, size, strides);
}

CudnnBuilder::Tensor CudnnBuilder::Scale() {
  return AddTensor(kScaleId, DType::kF32, {1, 1, 1, 1}, {1, 1, 1, 1});
}

CudnnBuilder::Tensor CudnnBuilder::Convolve(const Tensor& x, const Tensor& filter,
                                            const Two& stride, const Two& pad, const Two& dilation,
                                            const Tensor& y) {
  const Descriptor& convolution =
      New(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR)
          .Set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT)
          .Set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE,
               CUDNN_CROSS_CORRELATION)
          .Set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, CUDNN_TYPE_INT64, int64_t{2})
          .SetAll(CUDNN_ATTR_CONVOLUTION_DILATIONS, CUDNN_TYPE_INT64, dilation)
          .SetAll(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, CUDNN_TYPE_INT64, stride)
          .SetAll(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, CUDNN_TYPE_INT64, pad)
          .SetAll(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, CUDNN_TYPE_INT64, pad)
          .Finalize();
  operations_.push_back(
      &New(CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR)
           .Link(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC, convolution)
           .Link(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, *x.descriptor)
           .Link(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W, *filter.descriptor)
           .Link(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y, *y.descriptor)
           .Set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA, CUDNN_TYPE_FLOAT, 1.0F)
           .Set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA, CUDNN_TYPE_FLOAT, 0.0F)
           .Finalize());
  return y;
}

CudnnBuilder::Tensor CudnnBuilder::Multiply(const Tensor& a, const Tensor& b, const Tensor& y) {
  const Descriptor& product =
      New(CUDNN_BACKEND_MATMUL_DESCRIPTOR)
          .Set(CUDNN_ATTR_MATMUL_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT)
          .Finalize();
  operations_.push_back(&New(CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR)
                             .Link(CUDNN_ATTR_OPERATION_MATMUL_DESC, product)
                             .Link(CUDNN_ATTR_OPERATION_MATMUL_ADESC, *a.descriptor)
                             .Link(CUDNN_ATTR_OPERATION_MATMUL_BDESC, *b.descriptor)
                             .Link(CUDNN_ATTR_OPERATION_MATMUL_CDESC, *y.descriptor)
                             .Finalize());
  return y;
}

CudnnBuilder::Tensor CudnnBuilder::AddPointwise(cudnnPointwiseMode_t mode, const Tensor& x,
                                                const Tensor* other, const Tensor& y, double beta) {
  Descriptor& function =
      New(CUDNN_BACKEND_POINTWISE_DESCRIPTOR)
          .Set(CUDNN_ATTR_POINTWISE_MODE, CUDNN_TYPE_POINTWISE_MODE, mode)
          .Set(CUDNN_ATTR_POINTWISE_MATH_PREC, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT);
  if (mode == CUDNN_POINTWISE_RELU_FWD) {
    // Only a wish: the attribute is deprecated, and Chooser measures what an engine does.
    function.Set(CUDNN_ATTR_POINTWISE_NAN_PROPAGATION, CUDNN_TYPE_NAN_PROPOGATION,
                 CUDNN_PROPAGATE_NAN);
  } else if (mode == CUDNN_POINTWISE_SWISH_FWD) {
    function.Set(CUDNN_ATTR_POINTWISE_SWISH_BETA, CUDNN_TYPE_DOUBLE, beta);
  }
  Descriptor& operation =
      New(CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR)
          .Link(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, function.Finalize())
          .Link(CUDNN_ATTR_OPERATION_POINTWISE_XDESC, *x.descriptor)
          .Link(CUDNN_ATTR_OPERATION_POINTWISE_YDESC, *y.descriptor);
  if (other != nullptr) operation.Link(CUDNN_ATTR_OPERATION_POINTWISE_BDESC, *other->descriptor);
  operations_.push_back(&operation.Finalize());
  return y;
}

CudnnBuilder::Tensor CudnnBuilder::Combine(cudnnPointwiseMode_t mode, const Tensor& a,
                                           const Tensor& b, const Tensor& y) {
  return AddPointwise(mode, a, &b, y, 1);
}

CudnnBuilder::Tensor CudnnBuilder::Apply(cudnnPointwiseMode_t mode, const Tensor& x,
                                         const Tensor& y, double beta) {
  return AddPointwise(mode, x, nullptr, y, beta);
}

CudnnBuilder::Tensor CudnnBuilder::Reduce(cudnnReduceTensorOp_t mode, const Tensor& x,
                                          const Tensor& y) {
  const Descriptor& reduction =
      New(CUDNN_BACKEND_REDUCTION_DESCRIPTOR)
          .Set(CUDNN_ATTR_REDUCTION_OPERATOR, CUDNN_TYPE_REDUCTION_OPERATOR_TYPE, mode)
          .Set(CUDNN_ATTR_REDUCTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT)
          .Finalize();
  operations_.push_back(&New(CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR)
                             .Link(CUDNN_ATTR_OPERATION_REDUCTION_DESC, reduction)
                             .Link(CUDNN_ATTR_OPERATION_REDUCTION_XDESC, *x.descriptor)
                             .Link(CUDNN_ATTR_OPERATION_REDUCTION_YDESC, *y.descriptor)
                             .Finalize());
  return y;
}

CudnnBuilder::Tensor CudnnBuilder::Attend(const Tensor& queries, const Tensor& keys,
                                          const Tensor& values, const Tensor& y) {
  const Tensor scale = Scale();
  operations_.push_back(&New(CUDNN_BACKEND_OPERATION_SDPA_FWD_DESCRIPTOR)
                             .Link(CUDNN_ATTR_OPERATION_SDPA_FWD_QDESC, *queries.descriptor)
                             .Link(CUDNN_ATTR_OPERATION_SDPA_FWD_KDESC, *keys.descriptor)
                             .Link(CUDNN_ATTR_OPERATION_SDPA_FWD_VDESC, *values.descriptor)
                             .Link(CUDNN_ATTR_OPERATION_SDPA_FWD_ODESC, *y.descriptor)
                             .Link(CUDNN_ATTR_OPERATION_SDPA_FWD_SCALEDESC, *scale.descriptor)
                             .Finalize());
  return y;
}

absl::StatusOr<const Descriptor*> CudnnBuilder::Finish() {
  if (graph_ != nullptr) return graph_;
  std::vector<Handle> operations;
  for (const Descriptor* operation : operations_) {
    LAYERTAP_RETURN_IF_ERROR(operation->status());
    operations.push_back(operation->get());
  }
  Descriptor& graph =
      New(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR)
          .SetAll(CUDNN_ATTR_OPERATIONGRAPH_OPS, CUDNN_TYPE_BACKEND_DESCRIPTOR, operations);
  if (target_.handle != nullptr) {
    graph.Set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, target_.handle);
  }
  LAYERTAP_RETURN_IF_ERROR(graph.Finalize().status());
  return graph_ = &graph;
}

absl::StatusOr<std::unique_ptr<Plan>> CudnnBuilder::Build(const Descriptor& config) {
  auto plan = std::make_unique<BuiltPlan>(shared_from_this());
  LAYERTAP_RETURN_IF_ERROR(plan->Build(config));
  return plan;
}

absl::StatusOr<std::vector<Candidate>> CudnnBuilder::Ask(cudnnBackendHeurMode_t mode,
                                                         EngineRules rules, bool detailed) {
  LAYERTAP_ASSIGN_OR_RETURN(const Descriptor* graph, Finish());
  Descriptor& heuristics = New(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR)
                               .Link(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, *graph)
                               .Set(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, mode);
  if (target_.handle == nullptr) {
    heuristics.Set(CUDNN_ATTR_ENGINEHEUR_DEVICEPROP, CUDNN_TYPE_BACKEND_DESCRIPTOR,
                   target_.description);
  }
  LAYERTAP_ASSIGN_OR_RETURN(const int64_t count,
                            heuristics.Finalize().Get(CUDNN_ATTR_ENGINEHEUR_RESULTS,
                                                      CUDNN_TYPE_BACKEND_DESCRIPTOR, 0, nullptr));
  LAYERTAP_ASSIGN_OR_RETURN(auto configs,
                            ReadDescriptors(heuristics, CUDNN_ATTR_ENGINEHEUR_RESULTS,
                                            CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, count));
  const char* list = mode == CUDNN_HEUR_MODE_A ? "A" : mode == CUDNN_HEUR_MODE_B ? "B" : "fallback";
  std::vector<Candidate> candidates;
  for (size_t i = 0; i < configs.size(); ++i) {
    const Descriptor* config = descriptors_.emplace_back(std::move(configs[i])).get();
    absl::StatusOr<Candidate> candidate = Describe(*config, rules, detailed);
    if (!candidate.ok()) continue;
    // Building all of a long list of unfit ones would take minutes.
    if (candidate->unfit == "compiles") continue;
    candidate->name = absl::StrCat(list, i, " ", candidate->name);
    candidate->build = [self = shared_from_this(), config] { return self->Build(*config); };
    candidates.push_back(*std::move(candidate));
  }
  return candidates;
}

}  // namespace layertap::cuda
