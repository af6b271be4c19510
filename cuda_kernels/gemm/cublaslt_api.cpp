#include "cublaslt_api.h"

#include <optional>

#include <dlfcn.h>

#include <tandem/core/internal/fail.h>
#include <tandem/core/internal/gpus.h>

namespace tandem::detail::cuda::gemm {
namespace {

std::optional<CublasLtApi> load() {
  const std::string file = text("libcublasLt.so.", CUBLAS_VER_MAJOR);
  void* library = open_gpu_library(file);
  if (!library) return std::nullopt;

  const auto find = [&]<class Function>(Function& function, const char* name) {
    function = reinterpret_cast<Function>(dlsym(library, name));
    if (!function) fail("cuBLASLt: ", file, " has no ", name);
  };

  CublasLtApi api = {};
  find(api.create, "cublasLtCreate");
  find(api.status_string, "cublasLtGetStatusString");
  find(api.create_operation, "cublasLtMatmulDescCreate");
  find(api.set_operation, "cublasLtMatmulDescSetAttribute");
  find(api.destroy_operation, "cublasLtMatmulDescDestroy");
  find(api.create_layout, "cublasLtMatrixLayoutCreate");
  find(api.set_layout, "cublasLtMatrixLayoutSetAttribute");
  find(api.destroy_layout, "cublasLtMatrixLayoutDestroy");
  find(api.create_preference, "cublasLtMatmulPreferenceCreate");
  find(api.set_preference, "cublasLtMatmulPreferenceSetAttribute");
  find(api.destroy_preference, "cublasLtMatmulPreferenceDestroy");
  find(api.heuristic, "cublasLtMatmulAlgoGetHeuristic");
  find(api.multiply, "cublasLtMatmul");
  return api;
}

}  // namespace

const CublasLtApi* cublaslt_api() {
  static const std::optional<CublasLtApi> api = load();
  return api ? &*api : nullptr;
}

void check(cublasStatus_t status, const char* what) {
  if (status != CUBLAS_STATUS_SUCCESS)
    fail("cuBLASLt: ", what, " failed: ", cublaslt_api()->status_string(status));
}

}  // namespace tandem::detail::cuda::gemm
