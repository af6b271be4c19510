#pragma once

#include <span>

#include <tandem/core/internal/kernels/optimizer.h>
#include <tandem/core/state.h>

// The halves of clipping, between which ranks can add up their parts of the norm.
namespace tandem::detail {

class Leaf;

/// Null if `parameter` has no gradient. Throws, in the name of `op`, if that still awaits its reduction.
Leaf* leaf_with_gradient(const char* op, const std::string& name, const Tensor& parameter);

/// The held gradients that exist, each once. Throws for one that still awaits its reduction.
PooledVector<Gradient> gradients_to_clip(const NamedTensors& parameters);

/// A float32 scalar on `device`, where all of `gradients` are.
Tensor squared_norm(std::span<const Gradient> gradients, Device device);

void clip_to_norm(std::span<const Gradient> gradients, const Tensor& norm, double max_norm);

}  // namespace tandem::detail
