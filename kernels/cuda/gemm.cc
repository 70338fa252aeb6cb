// cuBLASLt has its bias only for column-major results. Read that way, our matrices are transposed,
// so it is asked for outᵀ = bᵀ · aᵀ.
#include "layertap/kernels/cuda/gemm.h"

#include <algorithm>
#include <array>

#include "layertap/core/errors.h"

namespace layertap::cuda {
namespace {

constexpr std::string_view kPlan = "plan a product";

cudaDataType_t TypeOf(DType dtype) {
  return dtype == DType::kF32 ? CUDA_R_32F : dtype == DType::kF16 ? CUDA_R_16F : CUDA_R_16BF;
}

// For `batch` row-major matrices of [rows, columns].
template <typename Layout>
absl::Status Lay(Layout& layout, DType dtype, int32_t batch, int64_t rows, int64_t columns,
                 int64_t pitch) {
  pitch = std::max(pitch, columns);
  cublasLtMatrixLayout_t made = nullptr;
  LAYERTAP_RETURN_IF_ERROR(
      Check(cublasLtMatrixLayoutCreate(&made, TypeOf(dtype), columns, rows, pitch), kPlan));
  layout.reset(made);
  if (batch == 1) return absl::OkStatus();
  const int64_t stride = rows * pitch;
  LAYERTAP_RETURN_IF_ERROR(
      Check(cublasLtMatrixLayoutSetAttribute(made, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, &batch,
                                             sizeof(batch)),
            kPlan));
  return Check(cublasLtMatrixLayoutSetAttribute(made, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET,
                                                &stride, sizeof(stride)),
               kPlan);
}

// Splitting k may keep partial sums in 16 bits, and before CUDA 13.4 some splits give wrong numbers
// on Hopper and Blackwell.
bool SumsInOnePiece(const cublasLtMatmulHeuristicResult_t& result) {
  int32_t splits = 0;
  size_t written = 0;
  return result.state == CUBLAS_STATUS_SUCCESS &&
         cublasLtMatmulAlgoConfigGetAttribute(&result.algo, CUBLASLT_ALGO_CONFIG_SPLITK_NUM,
                                              &splits, sizeof(splits),
                                              &written) == CUBLAS_STATUS_SUCCESS &&
         (splits == 0 || splits == 1);
}

}  // namespace

absl::Status Check(cublasStatus_t status, std::string_view action) {
  if (status == CUBLAS_STATUS_SUCCESS) return absl::OkStatus();
  return {status == CUBLAS_STATUS_ALLOC_FAILED    ? absl::StatusCode::kResourceExhausted
          : status == CUBLAS_STATUS_NOT_SUPPORTED ? absl::StatusCode::kUnimplemented
                                                  : absl::StatusCode::kInternal,
          absl::StrCat("cuBLASLt cannot ", action, ": ", cublasLtGetStatusString(status))};
}

template <typename T>
absl::Status Gemm::Set(cublasLtMatmulDescAttributes_t attribute, T value) {
  return Check(cublasLtMatmulDescSetAttribute(operation_.get(), attribute,
                                              static_cast<const void*>(&value), sizeof(T)),
               kPlan);
}

absl::StatusOr<std::unique_ptr<Gemm>> Gemm::Create(cublasLtHandle_t handle, const GemmShape& shape,
                                                   int64_t max_workspace) {
  if (std::max({shape.batch, shape.m, shape.n, shape.k}) > INT32_MAX) {
    return absl::ResourceExhaustedError("a product has a side of more than 2^31 elements");
  }
  auto gemm = std::make_unique<Gemm>();
  gemm->handle_ = handle;
  LAYERTAP_RETURN_IF_ERROR(gemm->Describe(shape));
  LAYERTAP_RETURN_IF_ERROR(gemm->Choose(max_workspace));
  return gemm;
}

absl::Status Gemm::Describe(const GemmShape& shape) {
  cublasLtMatmulDesc_t operation = nullptr;
  LAYERTAP_RETURN_IF_ERROR(
      Check(cublasLtMatmulDescCreate(&operation, CUBLAS_COMPUTE_32F, CUDA_R_32F), kPlan));
  operation_.reset(operation);
  const bool turned = shape.b_transposed;
  LAYERTAP_RETURN_IF_ERROR(
      Set<int32_t>(CUBLASLT_MATMUL_DESC_TRANSA, turned ? CUBLAS_OP_T : CUBLAS_OP_N));
  if (shape.bias) {
    LAYERTAP_RETURN_IF_ERROR(Set<uint32_t>(CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_BIAS));
    // The heuristics look only at this pointer's alignment.
    LAYERTAP_RETURN_IF_ERROR(Set<uintptr_t>(CUBLASLT_MATMUL_DESC_BIAS_POINTER, kDeviceAlignment));
  }
  const auto batch = static_cast<int32_t>(shape.batch);
  LAYERTAP_RETURN_IF_ERROR(Lay(a_, shape.in, batch, shape.m, shape.k, shape.a_pitch));
  LAYERTAP_RETURN_IF_ERROR(
      Lay(b_, shape.in, batch, turned ? shape.n : shape.k, turned ? shape.k : shape.n, 0));
  return Lay(out_, shape.out, batch, shape.m, shape.n, shape.out_pitch);
}

absl::Status Gemm::Choose(uint64_t max_workspace) {
  cublasLtMatmulPreference_t made = nullptr;
  LAYERTAP_RETURN_IF_ERROR(Check(cublasLtMatmulPreferenceCreate(&made), kPlan));
  const Owned<cublasLtMatmulPreference_t, cublasLtMatmulPreferenceDestroy> preference(made);
  const auto prefer = [&](cublasLtMatmulPreferenceAttributes_t attribute, auto value) {
    return Check(cublasLtMatmulPreferenceSetAttribute(made, attribute, &value, sizeof(value)),
                 kPlan);
  };
  LAYERTAP_RETURN_IF_ERROR(prefer(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, max_workspace));
  LAYERTAP_RETURN_IF_ERROR(
      prefer(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, uint32_t{CUBLASLT_REDUCTION_SCHEME_NONE}));
  std::array<cublasLtMatmulHeuristicResult_t, 16> results{};
  int count = 0;
  LAYERTAP_RETURN_IF_ERROR(Check(
      cublasLtMatmulAlgoGetHeuristic(handle_, operation_.get(), b_.get(), a_.get(), out_.get(),
                                     out_.get(), made, results.size(), results.data(), &count),
      kPlan));
  const auto end = results.begin() + count;
  const auto best = std::find_if(results.begin(), end, SumsInOnePiece);
  if (best == end) return Unimplemented("cuBLASLt has no algorithm for this product");
  choice_ = *best;
  return absl::OkStatus();
}

absl::Status Gemm::Run(const GemmArgs& args, cudaStream_t stream) {
  if (args.bias != nullptr)
    LAYERTAP_RETURN_IF_ERROR(Set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, args.bias));
  const float beta = args.residual != nullptr ? 1 : 0;
  return Check(cublasLtMatmul(handle_, operation_.get(), &args.scale, args.b, b_.get(), args.a,
                              a_.get(), &beta, args.residual != nullptr ? args.residual : args.out,
                              out_.get(), args.out, out_.get(), &choice_.algo, args.workspace,
                              choice_.workspaceSize, stream),
               "multiply");
}

}  // namespace layertap::cuda
