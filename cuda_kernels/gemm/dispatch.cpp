#include "dispatch.h"

#include <algorithm>

#include "kernels.h"

// The limits come from benchmarks/products.cpp on Hopper GPUs, and count multiplications.
namespace tandem::detail::cuda::gemm {
namespace {

constexpr double thin = 1 << 12;       ///< In one matrix of a batch: a tile would be nearly empty.
constexpr double tiny = 1 << 16;       ///< Not worth a trip through shared memory.
constexpr double small = 1 << 22;      ///< All latency, of which ours have the least.
constexpr double unaligned = 1 << 24;  ///< Beyond it, copying tiles by element costs more than fusion saves.
constexpr double medium = 1 << 27;     ///< Up to here, fusion saves more than larger tiles would.

bool is_tiny_or_thin(const Problem& problem) {
  const bool is_tiny = problem.multiplications() <= tiny;
  const bool is_thin = std::min(problem.m, problem.n) <= 8 &&
                       problem.multiplications() <= thin * static_cast<double>(problem.batches);
  return (is_tiny || is_thin) && problem.n > 0 && problem.k <= 512 && direct_accepts(problem);
}

bool has_epilogue(const Problem& problem) {
  return problem.out.bias || problem.out.mask || problem.out.row_sums;
}

double largest_for_tiled_kernels(const Problem& problem) {
  if (!has_epilogue(problem)) return small;
  return problem.a.chunked && problem.b.chunked ? medium : unaligned;
}

/// One row of Linear's forward. No tile suits it, and the library has kernels for just this.
bool is_matrix_times_vector(const Problem& problem) {
  return problem.m == 1 && problem.b.k_major && problem.arithmetic != Arithmetic::bfloat16 &&
         problem.multiplications() > 4 * tiny;
}

Kernel without_tensor_cores(const Problem& problem) {
  return is_tiny_or_thin(problem) ? multiply_directly : multiply_on_cuda_cores;
}

/// Null if the wish names none of our kernels, or one that cannot do the problem.
Kernel wished_kernel(const Context& context, const Problem& problem, ProductKernel wish) {
  switch (wish) {
    case ProductKernel::cuda_core: return without_tensor_cores(problem);
    case ProductKernel::tensor_core:
      return tensor_cores_accept(context, problem) ? multiply_on_tensor_cores : nullptr;
    case ProductKernel::hopper: return hopper_accepts(context, problem) ? multiply_on_hopper : nullptr;
    default: return nullptr;
  }
}

}  // namespace

bool prefers_library(const Context& context, const Problem& problem, ProductKernel wish) {
  if (wish == ProductKernel::cublaslt) return true;
  if (wished_kernel(context, problem, wish)) return false;

  if (is_tiny_or_thin(problem)) return false;
  return is_matrix_times_vector(problem) || problem.multiplications() > largest_for_tiled_kernels(problem);
}

Kernel choose_kernel(const Context& context, const Problem& problem, ProductKernel wish) {
  if (const Kernel wished = wished_kernel(context, problem, wish)) return wished;

  if (!is_tiny_or_thin(problem) && tensor_cores_accept(context, problem)) return multiply_on_tensor_cores;
  return without_tensor_cores(problem);
}

}  // namespace tandem::detail::cuda::gemm
