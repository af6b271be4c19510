#pragma once

#include <cublasLt.h>

#include "../check.h"

namespace tandem::detail::cuda::gemm {

/// The functions of cuBLASLt that we call. Linking the library would cost every process a tenth of a second
/// and 200 MB at its start, so it is loaded by the first product that wants it.
struct CublasLtApi {
  decltype(&cublasLtCreate) create;
  decltype(&cublasLtGetStatusString) status_string;
  decltype(&cublasLtMatmulDescCreate) create_operation;
  decltype(&cublasLtMatmulDescSetAttribute) set_operation;
  decltype(&cublasLtMatmulDescDestroy) destroy_operation;
  decltype(&cublasLtMatrixLayoutCreate) create_layout;
  decltype(&cublasLtMatrixLayoutSetAttribute) set_layout;
  decltype(&cublasLtMatrixLayoutDestroy) destroy_layout;
  decltype(&cublasLtMatmulPreferenceCreate) create_preference;
  decltype(&cublasLtMatmulPreferenceSetAttribute) set_preference;
  decltype(&cublasLtMatmulPreferenceDestroy) destroy_preference;
  decltype(&cublasLtMatmulAlgoGetHeuristic) heuristic;
  decltype(&cublasLtMatmul) multiply;
};

/// Null if the library is not installed.
const CublasLtApi* cublaslt_api();

using cuda::check;
void check(cublasStatus_t status, const char* what);

}  // namespace tandem::detail::cuda::gemm
