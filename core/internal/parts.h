#pragma once

#include <functional>
#include <optional>

#include <tandem/core/internal/stored_tensor.h>

// Moving a state's tensors, or a rank's part of them, through a bounded amount of host memory.
namespace tandem::detail {

/// Stands for `stored` in a StateDict: it has the shape and dtype, and takes no memory. Only the functions
/// here get its values. A scalar is read at once.
Tensor stand_in_for(StoredTensor stored);
bool is_stand_in(const Tensor& tensor);

/// What a stand-in stands for. Null for any other tensor.
const StoredTensor* stored_behind(const Tensor& tensor);

/// Fills `destination` with `rows` of `source`, or with all of it. `source` may also be just those rows.
/// If all ranks load a stand-in into a fully sharded destination, each reads only its own run.
void load_rows(const Tensor& destination, const Tensor& source, const std::optional<StateDict::Rows>& rows);

/// Fills `destination`, which is contiguous, with the elements of `source` from `first` on.
void load_run(const Tensor& destination, const Tensor& source, int64_t first);

/// `tensor` itself, or a stand-in's values on the CPU.
Tensor with_values(const Tensor& tensor);

/// The same for all tensors of `state`, whose ties hold. Where `receiver` has some rows of a table, it reads
/// only those.
StateDict with_values(StateDict state, const StateDict& receiver = {});

bool have_equal_bits(const Tensor& a, const Tensor& b);

/// Takes a contiguous CPU tensor, which is valid during the call. All but the last have a multiple of 8
/// bytes.
using ChunkReader = std::function<void(const Tensor& chunk)>;

/// The elements of `tensor` in row-major order, from any device.
void for_each_chunk(const Tensor& tensor, const ChunkReader& take);

}  // namespace tandem::detail
