#pragma once

#include <algorithm>

#include <tandem/autograd/math_ops.h>
#include <tandem/nn/losses.h>

// What the losses share.
namespace tandem::detail {

/// What the sum of losses shaped like `x` is multiplied by.
inline double share_in(Reduction reduction, const Tensor& x) {
  if (x.numel() == 0 || x.dim() == 0) return 1;
  return reduction == Reduction::mean        ? 1.0 / x.numel()
         : reduction == Reduction::batchmean ? 1.0 / x.size(0)
                                             : 1;
}

inline Tensor reduced(const Tensor& losses, Reduction reduction) {
  if (reduction == Reduction::none) return losses;
  return reduction == Reduction::sum ? sum(losses) : sum(losses) * share_in(reduction, losses);
}

/// weights * logs, where a weight of 0 outweighs an infinite logarithm.
inline Tensor weighted_logs(const Tensor& weights, const Tensor& logs) {
  return weights * where(isfinite(logs) | (weights != 0), logs, 0);
}

}  // namespace tandem::detail
