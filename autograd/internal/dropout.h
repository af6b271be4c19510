#pragma once

#include <tandem/core/internal/kernels/random.h>

// Dropout for layers and for other ops. With SampleKeys, a layer's masks follow from its identity and from
// how often it was called, and so do not depend on which other layers run.
namespace tandem::detail {

/// It is drawn as first weights are, so ranks and runs that are seeded alike agree on it.
uint64_t draw_layer_identity();

double checked_probability(const char* op, double probability);

/// For the samples along the first dimension of x. It has no keys if the probability is 0.
Dropout plan_dropout(const char* op, const Tensor& x, double probability, uint64_t layer);

Tensor dropout_in_layer(const Tensor& x, double probability, uint64_t layer);

}  // namespace tandem::detail
