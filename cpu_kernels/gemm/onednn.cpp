#include "large.h"

#ifdef TANDEM_ONEDNN_LIBRARY

#include <algorithm>

#include <dlfcn.h>
#include <oneapi/dnnl/dnnl.h>

#include <tandem/core/internal/fail.h>

namespace tandem::detail::cpu {
namespace {

/// Loaded on first use: linking it would add milliseconds and megabytes to the start of every program.
struct OneDnn {
  decltype(&dnnl_sgemm) sgemm = nullptr;
  int (*get_threads)() = nullptr;
  void (*set_threads)(int) = nullptr;

  OneDnn() {
    void* library = dlopen(TANDEM_ONEDNN_LIBRARY, RTLD_LAZY | RTLD_LOCAL);
    if (!library) return;

    sgemm = reinterpret_cast<decltype(sgemm)>(dlsym(library, "dnnl_sgemm"));
    get_threads = reinterpret_cast<decltype(get_threads)>(dlsym(library, "omp_get_max_threads"));
    set_threads = reinterpret_cast<decltype(set_threads)>(dlsym(library, "omp_set_num_threads"));
  }

  /// One that is not built on OpenMP may start threads that we cannot limit.
  bool is_usable() const { return sgemm && get_threads && set_threads; }
};

char transposition(Matrix matrix) {
  return matrix.column_stride == 1 ? 'N' : 'T';
}

int64_t leading_stride(Matrix matrix) {
  return std::max(matrix.row_stride, matrix.column_stride);
}

}  // namespace

bool multiply_with_onednn(const MatrixProduct& product) {
  static const OneDnn onednn;
  if (!onednn.is_usable()) return false;

  // Our pool has split the work already, and OpenMP's threads would spin beside it. The setting is per
  // thread.
  const int threads = onednn.get_threads();
  onednn.set_threads(1);
  const dnnl_status_t status =
      onednn.sgemm(transposition(product.a), transposition(product.b), product.m, product.n, product.k, 1,
                   product.a.values, leading_stride(product.a), product.b.values, leading_stride(product.b),
                   product.accumulates ? 1 : 0, product.out, product.out_stride);
  onednn.set_threads(threads);

  if (status != dnnl_success) {
    fail("matmul: oneDNN failed with status ", static_cast<int>(status), " on ", Shape{product.m, product.k},
         " @ ", Shape{product.k, product.n});
  }
  return true;
}

}  // namespace tandem::detail::cpu

#else

bool tandem::detail::cpu::multiply_with_onednn(const MatrixProduct&) {
  return false;
}

#endif
