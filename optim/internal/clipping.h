#pragma once

#include <functional>
#include <span>

#include <tandem/core/internal/kernels/optimizer.h>
#include <tandem/core/state.h>

// The halves of clipping, between which ranks can add up their parts of the norm.
namespace tandem::detail {

class Leaf;

/// Null if `parameter` has no gradient. Throws, in the name of `op`, if that still awaits its reduction.
Leaf* leaf_with_gradient(const char* op, const std::string& name, const Tensor& parameter);

/// The held gradients that exist, each once. Throws for one that still awaits its reduction. With `takes`,
/// only those of some leaves.
PooledVector<Gradient> gradients_to_clip(const NamedTensors& parameters,
                                         const std::function<bool(const Leaf&)>& takes = {});

/// A SumOfSquares, as float32 [2] on `device`, where all of `gradients` are.
Tensor sum_of_squares(std::span<const Gradient> gradients, Device device);

/// Returns the norm before.
Tensor clip_to_norm(PooledVector<Gradient> gradients, const Tensor& squares, double max_norm);

}  // namespace tandem::detail
