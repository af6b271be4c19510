#pragma once

#include <tandem/distributed/pipeline.h>

// Handing tensors along a chain: a group with one rank for each stage, in order.
//
// No stage declares what it returns. The hosts tell each other, which waits for no GPU and is not captured.
namespace tandem::detail {

void send_to_next(const dist::Group& chain, const Tensor& output);

/// A leaf, which requires grad if what was sent did.
Tensor receive_from_previous(const dist::Group& chain);

/// The last stage's `output`. The others' is ignored.
Tensor broadcast_from_last(const dist::Group& chain, const Tensor& output);

/// Calls `stage.forward`, and names the stage in what goes wrong.
Tensor run_stage(const dist::Group& chain, const dist::Stage& stage, const Tensor& input);

/// Part `index` of `count` of a batch's rows.
Tensor micro_batch(const Tensor& batch, int64_t index, int64_t count);

/// Called before a stage waits for a neighbour, while a replica might be waiting for its sharded parameters.
void keep_replicas_in_step(const dist::Group& chain, const dist::Group& replicas);

}  // namespace tandem::detail
