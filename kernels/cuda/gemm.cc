// cuBLASLt has its bias only for column-major results. Read that way, our matrices are transposed,
// so it is asked for outᵀ = bᵀ · aᵀ.
#include "layertap/kernels/cuda/gemm.h"

#include <algorithm>
#include <array>

#include "layertap/core/errors.h"
#include "layertap/kernels/cuda/gpu.h"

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

// The descriptors of a product, which all its algorithms share.
class Gemm {
 public:
  using Result = cublasLtMatmulHeuristicResult_t;

  Gemm(CublasTarget target, const GemmShape& shape) : target_(target), shape_(shape) {}

  absl::Status Describe();
  // `schemes` are the ways in which partial sums may be joined, if k is split.
  absl::StatusOr<std::vector<Result>> Ask(uint32_t schemes) const;
  absl::Status Run(const Result& choice, const PlanArgs& args, cudaStream_t stream);

 private:
  using Layout = Owned<cublasLtMatrixLayout_t, cublasLtMatrixLayoutDestroy>;

  template <typename T>
  absl::Status Set(cublasLtMatmulDescAttributes_t attribute, T value) {
    return Check(cublasLtMatmulDescSetAttribute(operation_.get(), attribute,
                                                static_cast<const void*>(&value), sizeof(T)),
                 kPlan);
  }

  const CublasTarget target_;
  const GemmShape shape_;
  Owned<cublasLtMatmulDesc_t, cublasLtMatmulDescDestroy> operation_;
  Layout a_, b_, out_;
};

absl::Status Gemm::Describe() {
  const GemmShape& shape = shape_;
  if (std::max({shape.batch, shape.m, shape.n, shape.k}) > INT32_MAX) {
    return absl::ResourceExhaustedError("a product has a side of more than 2^31 elements");
  }
  cublasLtMatmulDesc_t operation = nullptr;
  LAYERTAP_RETURN_IF_ERROR(Check(
      cublasLtMatmulDescCreate(
          &operation, shape.tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F, CUDA_R_32F),
      kPlan));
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

absl::StatusOr<std::vector<Gemm::Result>> Gemm::Ask(uint32_t schemes) const {
  cublasLtMatmulPreference_t made = nullptr;
  LAYERTAP_RETURN_IF_ERROR(Check(cublasLtMatmulPreferenceCreate(&made), kPlan));
  const Owned<cublasLtMatmulPreference_t, cublasLtMatmulPreferenceDestroy> preference(made);
  const auto prefer = [&](cublasLtMatmulPreferenceAttributes_t attribute, auto value) {
    return Check(cublasLtMatmulPreferenceSetAttribute(made, attribute, &value, sizeof(value)),
                 kPlan);
  };
  LAYERTAP_RETURN_IF_ERROR(prefer(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, target_.max_workspace));
  LAYERTAP_RETURN_IF_ERROR(prefer(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, schemes));
  std::vector<Result> results(16);
  int count = 0;
  LAYERTAP_RETURN_IF_ERROR(
      Check(cublasLtMatmulAlgoGetHeuristic(target_.handle, operation_.get(), b_.get(), a_.get(),
                                           out_.get(), out_.get(), made, results.size(),
                                           results.data(), &count),
            kPlan));
  results.resize(count);
  return results;
}

absl::Status Gemm::Run(const Result& choice, const PlanArgs& args, cudaStream_t stream) {
  const auto& at = args.arrays;
  if (shape_.bias) LAYERTAP_RETURN_IF_ERROR(Set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, at[kBias]));
  const float beta = shape_.residual ? 1 : 0;
  return Check(cublasLtMatmul(target_.handle, operation_.get(), &args.scale, at[kWeight], b_.get(),
                              at[kX], a_.get(), &beta, at[shape_.residual ? kResidual : kResult],
                              out_.get(), at[kResult], out_.get(), &choice.algo, args.workspace,
                              choice.workspaceSize, stream),
               "multiply");
}

class Algorithm final : public Plan {
 public:
  Algorithm(std::shared_ptr<Gemm> gemm, const Gemm::Result& choice)
      : gemm_(std::move(gemm)), choice_(choice) {}

  int64_t workspace_bytes() const override { return static_cast<int64_t>(choice_.workspaceSize); }
  absl::Status Run(const PlanArgs& args, cudaStream_t stream) override {
    return gemm_->Run(choice_, args, stream);
  }

 private:
  const std::shared_ptr<Gemm> gemm_;
  const Gemm::Result choice_;
};

// All of those that are read here have 32 bits. It is -1 if it cannot be read.
int32_t Attribute(const Gemm::Result& result, cublasLtMatmulAlgoConfigAttributes_t name) {
  int32_t value = 0;
  size_t written = 0;
  const cublasStatus_t status =
      cublasLtMatmulAlgoConfigGetAttribute(&result.algo, name, &value, sizeof(value), &written);
  return status == CUBLAS_STATUS_SUCCESS ? value : -1;
}

// Splitting k may keep partial sums in 16 bits. And before CUDA 13.4, splits that do not divide k
// may give wrong numbers on Hopper and Blackwell.
std::string WhyUnfit(int32_t splits, int32_t scheme, int64_t k, uint32_t allowed) {
  if (splits == 0 || splits == 1) return "";
  if (splits < 0 || k % splits != 0) return "splits k unevenly";
  if (scheme != CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE)
    return "keeps partial sums in the result's type";
  return allowed == CUBLASLT_REDUCTION_SCHEME_NONE ? "splits k" : "";
}

absl::StatusOr<std::vector<Candidate>> Candidates(CublasTarget target, const GemmShape& shape,
                                                  std::string_view list, uint32_t schemes) {
  const auto gemm = std::make_shared<Gemm>(target, shape);
  LAYERTAP_RETURN_IF_ERROR(gemm->Describe());
  LAYERTAP_ASSIGN_OR_RETURN(const std::vector<Gemm::Result> results, gemm->Ask(schemes));
  std::vector<Candidate> candidates;
  for (const Gemm::Result& result : results) {
    if (result.state != CUBLAS_STATUS_SUCCESS) continue;
    const int32_t splits = Attribute(result, CUBLASLT_ALGO_CONFIG_SPLITK_NUM);
    const int32_t scheme = Attribute(result, CUBLASLT_ALGO_CONFIG_REDUCTION_SCHEME);
    candidates.push_back(
        {absl::StrCat(list, candidates.size(), " algorithm ",
                      Attribute(result, CUBLASLT_ALGO_CONFIG_ID)),
         absl::StrCat("tile ", Attribute(result, CUBLASLT_ALGO_CONFIG_TILE_ID), ", stages ",
                      Attribute(result, CUBLASLT_ALGO_CONFIG_STAGES_ID), ", splits ", splits,
                      ", scheme ", scheme),
         WhyUnfit(splits, scheme, shape.k, schemes),
         [gemm, result] { return std::make_unique<Algorithm>(gemm, result); }});
  }
  return candidates;
}

}  // namespace

absl::Status Check(cublasStatus_t status, std::string_view action) {
  if (status == CUBLAS_STATUS_SUCCESS) return absl::OkStatus();
  return {status == CUBLAS_STATUS_ALLOC_FAILED    ? absl::StatusCode::kResourceExhausted
          : status == CUBLAS_STATUS_NOT_SUPPORTED ? absl::StatusCode::kUnimplemented
                                                  : absl::StatusCode::kInternal,
          absl::StrCat("cuBLASLt cannot ", action, ": ", cublasLtGetStatusString(status))};
}

Problem Pose(CublasTarget target, const GemmShape& shape, bool all) {
  const int64_t results = shape.batch * shape.out_stride();
  Problem problem = {
      .library = "cuBLASLt",
      .text = absl::StrCat("product ", shape.tf32 ? "tf32" : DTypeName(shape.in), " to ",
                           DTypeName(shape.out), " batch=", shape.batch, " m=", shape.m,
                           " n=", shape.n, " k=", shape.k, " pitch=", shape.a_pitch, ",",
                           shape.out_pitch, shape.b_transposed ? " turned" : "",
                           shape.residual ? " residual" : "", shape.bias ? " bias" : ""),
      .flops = 2.0 * results * shape.k,
      .arrays = {{{shape.in, shape.batch * shape.a_stride()},
                  {shape.in, shape.batch * shape.b_stride()},
                  {shape.out, shape.residual ? results : 0},
                  {shape.out, shape.bias ? shape.n : 0},
                  {shape.out, results}}},
      .dense_results = shape.out_pitch > shape.n ? shape.n : results};
  const auto list = [&](const char* name, uint32_t schemes) {
    return [=] { return Candidates(target, shape, name, schemes); };
  };
  problem.lists = {{list("whole", CUBLASLT_REDUCTION_SCHEME_NONE)},
                   {list("split", CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE),
                    "some products run on cuBLASLt's second choice, which sums in several parts"}};
  if (all) problem.lists.push_back({list("any", CUBLASLT_REDUCTION_SCHEME_MASK), "", true});
  return problem;
}

}  // namespace layertap::cuda
