#pragma once

#include <string>
#include <vector>

#include "kernels/gemm_testing.h"

namespace tandem::test {

/// Overrides the choice of kernel for its lifetime.
class Forced {
 public:
  explicit Forced(ProductKernel kernel) { set_product_kernel(kernel); }
  ~Forced() { set_product_kernel(ProductKernel::automatic); }
  Forced(const Forced&) = delete;
  Forced& operator=(const Forced&) = delete;
};

/// What the simulator saw a product do.
struct Launches {
  int kernels = 0;
  int library_calls = 0;
  std::string names;                        ///< Of all the kernels, joined.
  std::vector<std::string> conflict_sites;  ///< Each instruction with bank conflicts, and its source lines.
  int64_t shared_accesses = 0;
};

/// Runs the case once, and checks its result. On a real GPU nothing is counted.
Launches check_and_count(const ProductCase& product);

bool is_simulated();

// Parts of the kernels' names.
inline const std::string direct_name = "direct_gemm";
inline const std::string cuda_core_name = "CudaCoreMath";
inline const std::string tensor_core_name = "TensorCoreMath";
inline const std::string hopper_name = "hopper_gemm";

}  // namespace tandem::test
