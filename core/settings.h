#pragma once

#include <optional>

// Choices that hold for the whole process.
namespace tandem {

/// Threads for CPU kernels, the caller's included. The default is the cores that the process may run on.
void set_num_threads(int count);
int num_threads();

/// The arithmetic of `linear`, `matmul`, `conv2d` and attention. Parameters, their gradients and optimizer
/// state stay float32.
enum class Precision {
  float32,
  tf32,      ///< Tensor cores round the inputs to 10 bits of mantissa. The same as float32 before sm_80.
  bfloat16,  ///< Inputs and results are bfloat16; sums are float32.
};

void set_precision(Precision precision);

/// That of this thread's innermost PrecisionScope, or else the process's.
Precision precision();

/// While one exists, ops on this thread have its precision. An op's backward has that of its forward.
class PrecisionScope {
 public:
  explicit PrecisionScope(Precision precision);
  ~PrecisionScope();
  PrecisionScope(const PrecisionScope&) = delete;
  PrecisionScope& operator=(const PrecisionScope&) = delete;

 private:
  std::optional<Precision> outer_;
};

/// Which code multiplies matrices on a GPU. A product that the chosen kernel cannot do falls to the rule.
enum class ProductKernel {
  automatic,    ///< A fixed rule on shape, precision and architecture, so that runs repeat.
  cuda_core,    ///< Ours, without tensor cores.
  tensor_core,  ///< Ours, with mma.sync: TF32 and bfloat16 on sm_80 and newer.
  hopper,       ///< Ours, with TMA and wgmma, on sm_90.
  cublaslt,
};

void set_product_kernel(ProductKernel kernel);
ProductKernel product_kernel();

/// A mode for debugging: the first op whose result, or whose backward, has a NaN throws an Error that names
/// it. Each op then waits for the device, and captured steps run without their graphs.
void set_detect_anomaly(bool detects);
bool detects_anomaly();

}  // namespace tandem
