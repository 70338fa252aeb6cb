#include "layertap/kernels/cuda/cudnn.h"

#include <algorithm>
#include <deque>

#include "layertap/core/errors.h"

// The handle attributes are marked as deprecated, but a plan for a live GPU still takes them.
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

namespace layertap::cuda {
namespace {

using Handle = cudnnBackendDescriptor_t;
using Four = std::array<int64_t, 4>;

// Keeps its first error, so that calls can be chained and checked once.
class Descriptor {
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

cudnnDataType_t TypeOf(DType dtype) {
  return dtype == DType::kF32   ? CUDNN_DATA_FLOAT
         : dtype == DType::kF16 ? CUDNN_DATA_HALF
                                : CUDNN_DATA_BFLOAT16;
}

Four ChannelsLast(const Four& size) {
  return {size[1] * size[2] * size[3], 1, size[1] * size[3], size[1]};
}

class Plan final : public CudnnPlan {
 public:
  Plan(CudnnTarget target, DType dtype, bool fused)
      : target_(target), dtype_(dtype), fused_(fused) {}
  // Later descriptors refer to earlier ones.
  ~Plan() override {
    while (!descriptors_.empty()) descriptors_.pop_back();
  }

  void AddConvolution(const ConvShape& shape);
  void AddAttention(const AttentionShape& shape);
  // Asks the heuristics in this order, and builds the first engine that is fit and can be built.
  absl::Status Build(std::initializer_list<cudnnBackendHeurMode_t> modes, bool may_compile);

  bool fused() const override { return fused_; }
  int64_t workspace_bytes() const override { return *workspace_bytes_; }
  absl::Status Run(const Addresses& addresses, void* workspace, cudaStream_t stream) override;

 private:
  // A virtual tensor never reaches memory, and one by value is on the host. Both are f32.
  enum class Kind { kStored, kVirtual, kByValue };

  Descriptor& New(cudnnBackendDescriptorType_t type) { return descriptors_.emplace_back(type); }
  // `place` is the tensor's in Addresses, unless it is virtual.
  Descriptor& AddTensor(int place, const Four& size, const Four& strides,
                        Kind kind = Kind::kStored);
  void AddPointwise(cudnnPointwiseMode_t mode, const Descriptor& x, const Descriptor* other,
                    const Descriptor& y);
  absl::Status AddCandidates(const Descriptor& graph, cudnnBackendHeurMode_t mode);
  absl::StatusOr<bool> IsFit(const Descriptor& candidate) const;
  // Moves on to the next candidate that can be built. `refusal` is the error if there is none.
  absl::Status BuildNext(absl::Status refusal);

  const CudnnTarget target_;
  const DType dtype_;
  const bool fused_;
  bool may_compile_ = false;
  std::deque<Descriptor> descriptors_;
  std::vector<const Descriptor*> operations_;
  // Of the tensors that are not virtual: the place, plus one.
  std::vector<int64_t> ids_;
  std::deque<const Descriptor*> candidates_;
  const Descriptor* plan_ = nullptr;
  // Settled by the first plan, since the arena is laid out for it.
  std::optional<int64_t> workspace_bytes_;
  bool has_run_ = false;
};

Descriptor& Plan::AddTensor(int place, const Four& size, const Four& strides, Kind kind) {
  const int64_t id =
      kind == Kind::kVirtual ? 100 + std::ssize(descriptors_) : ids_.emplace_back(place + 1);
  return New(CUDNN_BACKEND_TENSOR_DESCRIPTOR)
      .Set(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE,
           TypeOf(kind == Kind::kStored ? dtype_ : DType::kF32))
      .SetAll(CUDNN_ATTR_TENSOR_DIMENSIONS, CUDNN_TYPE_INT64, size)
      .SetAll(CUDNN_ATTR_TENSOR_STRIDES, CUDNN_TYPE_INT64, strides)
      .Set(CUDNN_ATTR_TENSOR_UNIQUE_ID, CUDNN_TYPE_INT64, id)
      .Set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, CUDNN_TYPE_INT64, int64_t{16})
      .Set(CUDNN_ATTR_TENSOR_IS_VIRTUAL, CUDNN_TYPE_BOOLEAN, kind == Kind::kVirtual)
      .Set(CUDNN_ATTR_TENSOR_IS_BY_VALUE, CUDNN_TYPE_BOOLEAN, kind == Kind::kByValue)
      .Finalize();
}

void Plan::AddPointwise(cudnnPointwiseMode_t mode, const Descriptor& x, const Descriptor* other,
                        const Descriptor& y) {
  Descriptor& function =
      New(CUDNN_BACKEND_POINTWISE_DESCRIPTOR)
          .Set(CUDNN_ATTR_POINTWISE_MODE, CUDNN_TYPE_POINTWISE_MODE, mode)
          .Set(CUDNN_ATTR_POINTWISE_MATH_PREC, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT);
  if (mode == CUDNN_POINTWISE_RELU_FWD) {
    function.Set(CUDNN_ATTR_POINTWISE_NAN_PROPAGATION, CUDNN_TYPE_NAN_PROPOGATION,
                 CUDNN_PROPAGATE_NAN);
  }
  Descriptor& operation =
      New(CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR)
          .Link(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, function.Finalize())
          .Link(CUDNN_ATTR_OPERATION_POINTWISE_XDESC, x)
          .Link(CUDNN_ATTR_OPERATION_POINTWISE_YDESC, y);
  if (other != nullptr) operation.Link(CUDNN_ATTR_OPERATION_POINTWISE_BDESC, *other);
  operations_.push_back(&operation.Finalize());
}

void Plan::AddConvolution(const ConvShape& shape) {
  const auto map = [&](int place, const Four& size) -> Descriptor& {
    return AddTensor(place, size, ChannelsLast(size));
  };
  int steps_left = fused_ ? shape.residual + shape.bias + shape.relu : 0;
  const auto next = [&] {
    return &AddTensor(kResult, shape.out, ChannelsLast(shape.out),
                      steps_left-- > 0 ? Kind::kVirtual : Kind::kStored);
  };
  const Descriptor& convolution =
      New(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR)
          .Set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT)
          .Set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE,
               CUDNN_CROSS_CORRELATION)
          .Set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, CUDNN_TYPE_INT64, int64_t{2})
          .SetAll(CUDNN_ATTR_CONVOLUTION_DILATIONS, CUDNN_TYPE_INT64, shape.dilation)
          .SetAll(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, CUDNN_TYPE_INT64, shape.stride)
          .SetAll(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, CUDNN_TYPE_INT64, shape.pad)
          .SetAll(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, CUDNN_TYPE_INT64, shape.pad)
          .Finalize();
  const Descriptor& x = map(kX, shape.x);
  const Descriptor& filter = map(kFilter, shape.filter);
  const Descriptor* y = next();
  operations_.push_back(
      &New(CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR)
           .Link(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC, convolution)
           .Link(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, x)
           .Link(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W, filter)
           .Link(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y, *y)
           .Set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA, CUDNN_TYPE_FLOAT, 1.0F)
           .Set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA, CUDNN_TYPE_FLOAT, 0.0F)
           .Finalize());
  if (!fused_) return;
  const auto then = [&](cudnnPointwiseMode_t mode, const Descriptor* other) {
    const Descriptor* before = std::exchange(y, next());
    AddPointwise(mode, *before, other, *y);
  };
  // The precompiled engines have only this order.
  if (shape.residual) then(CUDNN_POINTWISE_ADD, &map(kResidual, shape.out));
  if (shape.bias) then(CUDNN_POINTWISE_ADD, &map(kBias, {1, shape.out[1], 1, 1}));
  if (shape.relu) then(CUDNN_POINTWISE_RELU_FWD, nullptr);
}

void Plan::AddAttention(const AttentionShape& shape) {
  const auto heads = [&](int place, int64_t tokens, int64_t pitch) -> Descriptor& {
    return AddTensor(place, {shape.batch, shape.heads, tokens, shape.size},
                     {tokens * pitch, shape.size, pitch, 1});
  };
  const Descriptor& queries = heads(kQueries, shape.queries, shape.pitch[0]);
  const Descriptor& keys = heads(kKeys, shape.keys, shape.pitch[1]);
  const Descriptor& values = heads(kValues, shape.keys, shape.pitch[2]);
  const Descriptor& mixed = heads(kMixed, shape.queries, shape.heads * shape.size);
  const Descriptor& scale = AddTensor(kScale, {1, 1, 1, 1}, {1, 1, 1, 1}, Kind::kByValue);
  operations_.push_back(&New(CUDNN_BACKEND_OPERATION_SDPA_FWD_DESCRIPTOR)
                             .Link(CUDNN_ATTR_OPERATION_SDPA_FWD_QDESC, queries)
                             .Link(CUDNN_ATTR_OPERATION_SDPA_FWD_KDESC, keys)
                             .Link(CUDNN_ATTR_OPERATION_SDPA_FWD_VDESC, values)
                             .Link(CUDNN_ATTR_OPERATION_SDPA_FWD_ODESC, mixed)
                             .Link(CUDNN_ATTR_OPERATION_SDPA_FWD_SCALEDESC, scale)
                             .Finalize());
}

absl::Status Plan::AddCandidates(const Descriptor& graph, cudnnBackendHeurMode_t mode) {
  Descriptor& heuristics = New(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR)
                               .Link(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph)
                               .Set(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, mode);
  if (target_.handle == nullptr) {
    heuristics.Set(CUDNN_ATTR_ENGINEHEUR_DEVICEPROP, CUDNN_TYPE_BACKEND_DESCRIPTOR,
                   target_.description);
  }
  LAYERTAP_ASSIGN_OR_RETURN(int64_t count,
                            heuristics.Finalize().Get(CUDNN_ATTR_ENGINEHEUR_RESULTS,
                                                      CUDNN_TYPE_BACKEND_DESCRIPTOR, 0, nullptr));
  if (count == 0) return absl::OkStatus();
  std::vector<const Descriptor*> configs;
  std::vector<Handle> handles;
  for (int64_t i = 0; i < count; ++i) {
    LAYERTAP_RETURN_IF_ERROR(
        configs.emplace_back(&New(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR))->status());
    handles.push_back(configs.back()->get());
  }
  LAYERTAP_ASSIGN_OR_RETURN(
      count, heuristics.Get(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_TYPE_BACKEND_DESCRIPTOR, count,
                            static_cast<void*>(handles.data())));
  configs.resize(std::min<size_t>(count, configs.size()));
  candidates_.insert(candidates_.end(), configs.begin(), configs.end());
  return absl::OkStatus();
}

absl::StatusOr<bool> Plan::IsFit(const Descriptor& candidate) const {
  const Descriptor engine(CUDNN_BACKEND_ENGINE_DESCRIPTOR);
  Handle handle = engine.get();
  LAYERTAP_RETURN_IF_ERROR(candidate
                               .Get(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1,
                                    static_cast<void*>(&handle))
                               .status());
  std::array<cudnnBackendNumericalNote_t, CUDNN_NUMERICAL_NOTE_TYPE_COUNT> numbers{};
  std::array<cudnnBackendBehaviorNote_t, CUDNN_BEHAVIOR_NOTE_TYPE_COUNT> habits{};
  numbers.fill(CUDNN_NUMERICAL_NOTE_TYPE_COUNT);
  habits.fill(CUDNN_BEHAVIOR_NOTE_TYPE_COUNT);
  LAYERTAP_RETURN_IF_ERROR(engine
                               .Get(CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE,
                                    numbers.size(), numbers.data())
                               .status());
  LAYERTAP_RETURN_IF_ERROR(engine
                               .Get(CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE, CUDNN_TYPE_BEHAVIOR_NOTE,
                                    habits.size(), habits.data())
                               .status());
  const auto is_unfit = [&](cudnnBackendNumericalNote_t note) {
    // For f32, tensor cores mean TF32, and no other note says so.
    return (note == CUDNN_NUMERICAL_NOTE_TENSOR_CORE && dtype_ == DType::kF32) ||
           note == CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS ||
           note == CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION ||
           note == CUDNN_NUMERICAL_NOTE_FFT || note == CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC;
  };
  return std::ranges::none_of(numbers, is_unfit) &&
         (may_compile_ || std::ranges::count(habits, CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION) == 0);
}

absl::Status Plan::BuildNext(absl::Status refusal) {
  while (!candidates_.empty()) {
    const Descriptor& candidate = *candidates_.front();
    candidates_.pop_front();
    if (!IsFit(candidate).value_or(false)) continue;
    Descriptor& plan = New(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR)
                           .Link(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, candidate);
    if (target_.handle != nullptr) {
      plan.Set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, target_.handle);
    } else {
      plan.Set(CUDNN_ATTR_EXECUTION_PLAN_DEVICEPROP, CUDNN_TYPE_BACKEND_DESCRIPTOR,
               target_.description);
    }
    int64_t bytes = 0;
    absl::Status built =
        plan.Finalize()
            .Get(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64, 1, &bytes)
            .status();
    if (absl::IsResourceExhausted(built)) return built;
    if (built.ok() && bytes <= workspace_bytes_.value_or(bytes)) {
      workspace_bytes_ = workspace_bytes_.value_or(bytes);
      plan_ = &plan;
      return built;
    }
    if (refusal.ok()) refusal = absl::UnimplementedError(built.message());
    descriptors_.pop_back();
  }
  return refusal.ok() ? Unimplemented("cuDNN has no engine that sums exactly enough") : refusal;
}

absl::Status Plan::Build(std::initializer_list<cudnnBackendHeurMode_t> modes, bool may_compile) {
  may_compile_ = may_compile;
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
  // One mode may fail while the next has an answer.
  for (const cudnnBackendHeurMode_t mode : modes) AddCandidates(graph, mode).IgnoreError();
  return candidates_.empty() ? Unimplemented("cuDNN has no engine for this graph") : BuildNext({});
}

absl::Status Plan::Run(const Addresses& addresses, void* workspace, cudaStream_t stream) {
  LAYERTAP_RETURN_IF_ERROR(Check(cudnnSetStream(target_.handle, stream), "use a stream"));
  Addresses used{};
  for (size_t i = 0; i < ids_.size(); ++i) used[i] = addresses[ids_[i] - 1];
  Descriptor pack(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
  pack.SetAll(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, CUDNN_TYPE_INT64, ids_)
      .SetAll(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR,
              std::span(used).first(ids_.size()))
      .Set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, workspace);
  LAYERTAP_RETURN_IF_ERROR(pack.Finalize().status());
  while (true) {
    absl::Status status =
        Check(cudnnBackendExecute(target_.handle, plan_->get(), pack.get()), "run a graph");
    // An engine may refuse only now, at its first run.
    has_run_ |= status.ok();
    if (has_run_ || !absl::IsUnimplemented(status)) return status;
    LAYERTAP_RETURN_IF_ERROR(BuildNext(status));
  }
}

}  // namespace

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

ConvShape ConvShape::Of(const KernelSpec& spec, DType dtype) {
  const auto& conv = std::get<op::Conv>(spec.op);
  const auto listed = [](const Shape& map) { return Four{map[0], map[3], map[1], map[2]}; };
  const Shape& weight = spec.operands[1].shape;
  ConvShape shape = {.dtype = dtype,
                     .x = listed(spec.operands[0].shape),
                     .filter = {weight[0], weight[1], weight[2], weight[3]},
                     .out = listed(spec.result.shape),
                     .stride = {conv.stride[0], conv.stride[1]},
                     .pad = {conv.pad[0], conv.pad[1]},
                     .dilation = {conv.dilation[0], conv.dilation[1]},
                     .residual = conv.epilogue.residual,
                     .bias = conv.epilogue.HasBias(spec.operands.size()),
                     .relu = conv.epilogue.activation == op::Unary::Kind::kRelu};
  if (conv.pad[0] != conv.pad[2] || conv.pad[1] != conv.pad[3]) {
    shape.x[2] += conv.pad[0] + conv.pad[2];
    shape.x[3] += conv.pad[1] + conv.pad[3];
    shape.pad = {0, 0};
  }
  if (conv.groups == 1 && dtype != DType::kF32) {
    shape.x[1] = shape.filter[1] =
        RoundUp(shape.x[1], dtype == DType::kF16 && shape.x[1] <= 4 ? 4 : 8);
  }
  return shape;
}

std::optional<AttentionShape> AttentionShape::Of(const KernelSpec& spec, DType dtype,
                                                 int capability) {
  const int64_t heads = std::get<op::Attention>(spec.op).heads;
  const Shape& result = spec.result.shape;
  AttentionShape shape = {
      dtype, result[0], heads, result[1], spec.operands[1].shape[1], result[2] / heads};
  for (size_t i = 0; i < shape.pitch.size(); ++i) {
    // An operand of another type is converted, and is dense afterwards.
    const ArraySpec& operand = spec.operands[i];
    shape.pitch[i] = operand.pitch > 0 && operand.dtype == dtype ? operand.pitch : result[2];
  }
  // The batch and the heads become axes of a grid of blocks.
  constexpr int64_t kMaxGrid = 65535;
  if (dtype == DType::kF32 || capability < 80 || shape.size % 8 != 0 || shape.size > 128 ||
      shape.keys == 1 || std::max(shape.batch, heads) > kMaxGrid) {
    return std::nullopt;
  }
  return shape;
}

absl::StatusOr<std::unique_ptr<CudnnPlan>> CudnnPlan::Create(CudnnTarget target,
                                                             const ConvShape& shape) {
  // The kernels that are made for groups have no epilogue.
  if (shape.x[1] == shape.filter[1]) {
    auto plan = std::make_unique<Plan>(target, shape.dtype, true);
    plan->AddConvolution(shape);
    absl::Status built = plan->Build({CUDNN_HEUR_MODE_A}, /*may_compile=*/false);
    if (built.ok()) return plan;
    if (absl::IsResourceExhausted(built)) return built;
  }
  auto plan = std::make_unique<Plan>(target, shape.dtype, false);
  plan->AddConvolution(shape);
  LAYERTAP_RETURN_IF_ERROR(
      plan->Build({CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_FALLBACK}, /*may_compile=*/false));
  return plan;
}

absl::StatusOr<std::unique_ptr<CudnnPlan>> CudnnPlan::Create(CudnnTarget target,
                                                             const AttentionShape& shape) {
  auto plan = std::make_unique<Plan>(target, shape.dtype, true);
  plan->AddAttention(shape);
  LAYERTAP_RETURN_IF_ERROR(plan->Build({CUDNN_HEUR_MODE_A}, /*may_compile=*/true));
  return plan;
}

}  // namespace layertap::cuda
