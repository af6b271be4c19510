#pragma once

#include <vector>

#include <tandem/core/internal/parts.h>
#include <tandem/distributed/group.h>

namespace tandem::detail {

/// Collective. Passes a whole sharded table to `take` on every rank, a few megabytes at a time. Of n owners,
/// `owners[k]` is the rank that has the rows k, k + n and so on. The others' `mine` is not read.
void gather_rows_in_chunks(const char* call, const dist::Group& group, const std::vector<int>& owners,
                           const Tensor& mine, const Shape& whole, DType dtype, const ChunkReader& take);

}  // namespace tandem::detail
