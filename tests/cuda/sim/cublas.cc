// cuBLASLt. Matrices are column-major, as its documentation has them.
#include <cublasLt.h>

#include <cstring>

#include "layertap/tests/cuda/sim/machine.h"

using layertap::sim::Lock;
using layertap::sim::Span;
using layertap::sim::TheMachine;

struct cublasLtContext : layertap::sim::Home {};

namespace {

constexpr size_t kLtWorkspace = 1000;

struct Layout {
  Span At(const void* address) const {
    return {address, type, (batch - 1) * stride + (columns - 1) * leading + rows};
  }

  cudaDataType_t type;
  int64_t rows, columns, leading;
  int32_t batch = 1;
  int64_t stride = 0;
};

struct Operation {
  bool tf32 = false;
  int32_t transpose_a = CUBLAS_OP_N;
  uint32_t epilogue = CUBLASLT_EPILOGUE_DEFAULT;
  const void* bias = nullptr;
};

struct Preference {
  uint64_t workspace = 0;
  uint32_t schemes = CUBLASLT_REDUCTION_SCHEME_MASK;
};

// In the order in which they are offered. The first three give wrong numbers.
enum Algorithm : uint64_t { kFailed = 1, kUneven, kInPlace, kEven, kRefuses, kSound, kFastest };

// The algorithm's second word is k.
int32_t Splits(const cublasLtMatmulAlgo_t& algorithm) {
  if (algorithm.data[0] == kUneven) return static_cast<int32_t>(algorithm.data[1]) + 1;
  return algorithm.data[0] == kInPlace || algorithm.data[0] == kEven ? 2 : 1;
}

std::vector<Algorithm> Offer(const Preference& preference, int64_t k) {
  const layertap::sim::Faults& faults = TheMachine().setup.faults;
  std::vector<Algorithm> offer = {kFailed, kUneven, kInPlace};
  if ((preference.schemes & CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE) != 0 && k % 2 == 0) {
    offer.push_back(kEven);
  }
  if (faults.late_refusal) offer.push_back(kRefuses);
  if (!faults.only_splits) offer.insert(offer.end(), {kSound, kFastest});
  return offer;
}

cublasStatus_t RefuseProduct(const std::string& what) {
  return TheMachine().Violation("cuBLASLt: " + what, CUBLAS_STATUS_INVALID_VALUE);
}

template <typename T, typename Handle>
T& As(Handle handle) {
  return *reinterpret_cast<T*>(handle);
}

template <typename Handle, typename T>
cublasStatus_t Make(Handle* handle, const T& value) {
  *handle = reinterpret_cast<Handle>(new T(value));
  return CUBLAS_STATUS_SUCCESS;
}

template <typename T, typename Handle>
cublasStatus_t Destroy(Handle handle) {
  delete &As<T>(handle);
  return CUBLAS_STATUS_SUCCESS;
}

template <typename T>
cublasStatus_t Take(T& field, const void* value, size_t bytes) {
  if (bytes != sizeof(T)) return RefuseProduct("an attribute has the wrong size");
  std::memcpy(static_cast<void*>(&field), value, bytes);
  return CUBLAS_STATUS_SUCCESS;
}

struct Product {
  cublasStatus_t Check() const {
    const bool turned = operation.transpose_a == CUBLAS_OP_T;
    if ((turned ? a.columns : a.rows) != d.rows || (turned ? a.rows : a.columns) != b.rows ||
        b.columns != d.columns || c.rows != d.rows || c.columns != d.columns) {
      return RefuseProduct("the shapes do not fit");
    }
    if (a.type != b.type || c.type != d.type || (d.type != a.type && d.type != CUDA_R_32F)) {
      return RefuseProduct("the types do not fit");
    }
    for (const Layout& each : {a, b, c, d}) {
      if (each.batch != d.batch || (each.batch > 1 && each.stride == 0))
        return RefuseProduct("a bad batch");
    }
    if (operation.tf32 && a.type != CUDA_R_32F) return RefuseProduct("TF32 is only for f32");
    if (d.batch > 65535) return RefuseProduct("a batch does not fit a grid");
    if (has_bias() != (operation.bias != nullptr))
      return RefuseProduct("the bias and the epilogue differ");
    return CUBLAS_STATUS_SUCCESS;
  }
  bool has_bias() const { return operation.epilogue == CUBLASLT_EPILOGUE_BIAS; }

  // `in` is A, B, C and the bias. Gaps between the columns of `out` stay as they are.
  void Compute(float alpha, float beta, const std::array<std::vector<float>, 4>& in,
               float* out) const {
    const bool turned = operation.transpose_a == CUBLAS_OP_T;
    const int64_t step = turned ? 1 : a.leading;
    for (int64_t i = 0; i < d.batch * d.columns * d.rows; ++i) {
      const int64_t row = i % d.rows;
      const int64_t column = i / d.rows % d.columns;
      const int64_t matrix = i / d.rows / d.columns;
      const float* left = in[0].data() + matrix * a.stride + row * (turned ? a.leading : 1);
      const float* right = in[1].data() + matrix * b.stride + column * b.leading;
      float sum = 0;
      for (int64_t k = 0; k < b.rows; ++k) sum += left[k * step] * right[k];
      sum *= alpha;
      if (beta != 0) sum += beta * in[2][matrix * c.stride + column * c.leading + row];
      out[matrix * d.stride + column * d.leading + row] = has_bias() ? sum + in[3][row] : sum;
    }
  }

  Operation operation;
  Layout a, b, c, d;
};

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): NVIDIA's names are not ours.

size_t cublasLtGetVersion() { return CUBLAS_VERSION; }
const char* cublasLtGetStatusString(cublasStatus_t) { return "simulated error"; }
cublasStatus_t cublasLtCreate(cublasLtHandle_t* handle) { return Make(handle, cublasLtContext()); }

cublasStatus_t cublasLtDestroy(cublasLtHandle_t handle) {
  const Lock machine;
  if (!handle->IsHere()) RefuseProduct("a handle ends on another thread or device");
  return Destroy<cublasLtContext>(handle);
}

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t* layout, cudaDataType type,
                                          uint64_t rows, uint64_t columns, int64_t leading) {
  const Lock machine;
  if (leading < static_cast<int64_t>(rows))
    return RefuseProduct("a leading dimension is too small");
  return Make(layout,
              Layout{type, static_cast<int64_t>(rows), static_cast<int64_t>(columns), leading});
}

cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t layout) {
  return Destroy<Layout>(layout);
}

cublasStatus_t cublasLtMatrixLayoutSetAttribute(cublasLtMatrixLayout_t layout,
                                                cublasLtMatrixLayoutAttribute_t name,
                                                const void* value, size_t bytes) {
  const Lock machine;
  auto& own = As<Layout>(layout);
  if (name == CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT) return Take(own.batch, value, bytes);
  if (name == CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET) return Take(own.stride, value, bytes);
  return RefuseProduct("an unknown attribute");
}

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t* operation,
                                        cublasComputeType_t compute, cudaDataType_t scale) {
  const Lock machine;
  const bool tf32 = compute == CUBLAS_COMPUTE_32F_FAST_TF32;
  if ((compute != CUBLAS_COMPUTE_32F && !tf32) || scale != CUDA_R_32F)
    return RefuseProduct("sums are not f32");
  return Make(operation, Operation{tf32});
}

cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t operation) {
  return Destroy<Operation>(operation);
}

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t operation,
                                              cublasLtMatmulDescAttributes_t name,
                                              const void* value, size_t bytes) {
  const Lock machine;
  auto& own = As<Operation>(operation);
  if (name == CUBLASLT_MATMUL_DESC_TRANSA) return Take(own.transpose_a, value, bytes);
  if (name == CUBLASLT_MATMUL_DESC_EPILOGUE) return Take(own.epilogue, value, bytes);
  if (name == CUBLASLT_MATMUL_DESC_BIAS_POINTER) return Take(own.bias, value, bytes);
  return RefuseProduct("an unknown attribute");
}

cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t* preference) {
  return Make(preference, Preference());
}
cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t preference) {
  return Destroy<Preference>(preference);
}

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t preference,
                                                    cublasLtMatmulPreferenceAttributes_t name,
                                                    const void* value, size_t bytes) {
  const Lock machine;
  auto& own = As<Preference>(preference);
  if (name == CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES) return Take(own.workspace, value, bytes);
  if (name == CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK) return Take(own.schemes, value, bytes);
  return RefuseProduct("an unknown attribute");
}

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t handle,
                                              cublasLtMatmulDesc_t operation,
                                              cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t b,
                                              cublasLtMatrixLayout_t c, cublasLtMatrixLayout_t d,
                                              cublasLtMatmulPreference_t preference, int room,
                                              cublasLtMatmulHeuristicResult_t results[],
                                              int* count) {
  const Lock machine;
  if (!handle->IsHere()) return RefuseProduct("a handle is used on another thread or device");
  const Product product = {As<Operation>(operation), As<Layout>(a), As<Layout>(b), As<Layout>(c),
                           As<Layout>(d)};
  if (const cublasStatus_t status = product.Check()) return status;
  ++machine->counts.plans;
  *count = 0;
  if (machine->setup.faults.no_kernels) return CUBLAS_STATUS_NOT_SUPPORTED;
  if (machine->setup.faults.no_fused_kernels && product.has_bias()) return CUBLAS_STATUS_SUCCESS;
  for (const Algorithm algorithm : Offer(As<Preference>(preference), product.b.rows)) {
    if (*count == room || As<Preference>(preference).workspace < kLtWorkspace) break;
    results[(*count)++] = {
        {{algorithm, static_cast<uint64_t>(product.b.rows)}},
        kLtWorkspace,
        algorithm == kFailed ? CUBLAS_STATUS_NOT_SUPPORTED : CUBLAS_STATUS_SUCCESS};
  }
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulAlgoConfigGetAttribute(const cublasLtMatmulAlgo_t* algorithm,
                                                    cublasLtMatmulAlgoConfigAttributes_t name,
                                                    void* value, size_t bytes, size_t* written) {
  const Lock machine;
  const auto id = static_cast<int32_t>(algorithm->data[0]);
  const int32_t scheme = id == kInPlace           ? CUBLASLT_REDUCTION_SCHEME_INPLACE
                         : Splits(*algorithm) > 1 ? CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE
                                                  : CUBLASLT_REDUCTION_SCHEME_NONE;
  const std::map<cublasLtMatmulAlgoConfigAttributes_t, int32_t> known = {
      {CUBLASLT_ALGO_CONFIG_ID, id},
      {CUBLASLT_ALGO_CONFIG_TILE_ID, 0},
      {CUBLASLT_ALGO_CONFIG_STAGES_ID, 0},
      {CUBLASLT_ALGO_CONFIG_SPLITK_NUM, Splits(*algorithm)},
      {CUBLASLT_ALGO_CONFIG_REDUCTION_SCHEME, scheme}};
  if (!known.contains(name) || bytes != sizeof(int32_t))
    return RefuseProduct("an unknown attribute");
  *static_cast<int32_t*>(value) = known.at(name);
  *written = bytes;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t handle, cublasLtMatmulDesc_t operation,
                              const void* alpha, const void* a, cublasLtMatrixLayout_t a_layout,
                              const void* b, cublasLtMatrixLayout_t b_layout, const void* beta,
                              const void* c, cublasLtMatrixLayout_t c_layout, void* d,
                              cublasLtMatrixLayout_t d_layout,
                              const cublasLtMatmulAlgo_t* algorithm, void* workspace,
                              size_t workspace_bytes, cudaStream_t stream) {
  const Lock machine;
  if (!handle->IsHere()) return RefuseProduct("a handle is used on another thread or device");
  if (machine->Admit(stream) != cudaSuccess) return CUBLAS_STATUS_EXECUTION_FAILED;
  const Product product = {As<Operation>(operation), As<Layout>(a_layout), As<Layout>(b_layout),
                           As<Layout>(c_layout), As<Layout>(d_layout)};
  if (const cublasStatus_t status = product.Check()) return status;
  const int gpu = stream->gpu;
  const Span out = product.d.At(d);
  // The bias has the type of the result.
  const std::array<Span, 4> in = {product.a.At(a), product.b.At(b), product.c.At(c),
                                  Span{product.operation.bias, out.type, product.d.rows}};
  // The heuristics were not told otherwise, so they assume 256 bytes.
  for (const Span& each :
       {in[0], in[1], in[2], in[3], out, Span{workspace, CUDA_R_32F, kLtWorkspace / 4}}) {
    if (each.address != nullptr &&
        machine->Resolve(each.address, each.bytes(), gpu, 256) == nullptr) {
      return CUBLAS_STATUS_INVALID_VALUE;
    }
  }
  if (workspace == nullptr || workspace_bytes < kLtWorkspace)
    return RefuseProduct("the workspace is too small");
  if (out.Overlaps(in[0]) || out.Overlaps(in[1]) || (c != d && out.Overlaps(in[2]))) {
    return RefuseProduct("the result overlaps an operand");
  }
  if (algorithm->data[0] == kRefuses) return CUBLAS_STATUS_NOT_SUPPORTED;
  const bool wrong = algorithm->data[0] < kEven || machine->setup.faults.wrong_gpu == gpu;
  const float scale = *static_cast<const float*>(alpha) * (wrong ? 1.3F : 1);
  machine->EnqueueProduct(stream, algorithm->data[0] == kFastest,
                          [=, beta = *static_cast<const float*>(beta)] {
                            layertap::sim::Scribble(workspace, kLtWorkspace, gpu);
                            std::array<std::vector<float>, 4> values;
                            for (size_t i = 0; i < in.size(); ++i) {
                              if (in[i].address == nullptr) continue;
                              values[i] = in[i].Read(gpu);
                              if (values[i].empty()) return;
                              if (product.operation.tf32 && i < 2)
                                layertap::sim::RoundToTf32(values[i]);
                            }
                            std::vector<float> result = out.Read(gpu);
                            if (!result.empty())
                              product.Compute(scale, beta, values, result.data());
                            out.Write(gpu, result);
                          });
  return CUBLAS_STATUS_SUCCESS;
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
