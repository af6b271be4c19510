#pragma once

#include <span>

#include <tandem/core/tensor.h>

namespace tandem::detail {

struct TableTerms;

/// A float32 gradient. With `ids` it is a RowSparse's two tensors; without, it has its parameter's shape.
struct Gradient {
  Tensor values;
  Tensor ids;

  /// In place of both, for a fused update only: sorted terms, which it sums as it goes.
  const TableTerms* terms = nullptr;
};

/// One parameter's part in an optimizer step. All that can change between steps is on the device, so a
/// captured step replays correctly. A row-sparse gradient updates only its rows: see `update_rules.h`.
struct ParameterUpdate {
  Tensor parameter;  ///< float32
  Gradient gradient;
  std::span<const Tensor> state = {};  ///< each like the parameter, or with an element for each row
  Tensor step = {};       ///< optional int64 scalar: the updates so far, to which the kernel adds 1
  Tensor used = {};       ///< optional float32 scalar: if it is 0, nothing changes, `step` included
  Tensor options = {};    ///< what the rule reads of its options
  int64_t whole_dim = 0;  ///< if `parameter` is a flat shard, the dimensions of the whole
};

/// Each call is one launch. The optimizers' own kernels are made from each back end's `update_loop`.
class OptimizerKernels {
 public:
  virtual ~OptimizerKernels() = default;

  /// The update that sets each parameter, or its rows, to the gradient. It is skipped as any other is.
  virtual void assign(std::span<const ParameterUpdate> updates) = 0;

  /// squares (float32 [2]) = the SumOfSquares of all values in use
  virtual void sum_of_squares(const Tensor& squares, std::span<const Gradient> gradients) = 0;

  /// Applies the Clipping that `squares` calls for to one gradient or more, and writes its scalar `norm`.
  virtual void clip(const Tensor& norm, std::span<const Gradient> gradients, const Tensor& squares,
                    float max_norm) = 0;

  /// Multiplies by `factor`, a float32 scalar on the device. A factor of 0 gives 0 even for NaN.
  virtual void scale(std::span<const Gradient> gradients, const Tensor& factor) = 0;
};

}  // namespace tandem::detail
