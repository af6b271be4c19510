// The forward pass of embedding_scores: the dot products of rows with their bag's vector. The rows go no
// further than registers.

#include "lookup.cuh"

namespace tandem::detail::cuda {
namespace {

constexpr int score_batch = 8;

/// A group of lanes for each batch of each bag's ids.
template <int n>
__global__ void score_kernel(float* out, Lookup lookup, const float* vectors, int64_t bags, int64_t length,
                             FaultRecord faults) {
  const int64_t batches = ceil_div(length, score_batch);
  const int64_t group = lookup.group_in(blockIdx.x);
  const int64_t bag = group / batches;
  const int64_t first = bag * length + group % batches * score_batch;
  const int64_t end = bag < bags ? (bag + 1) * length : 0;
  await_previous_kernel();

  float scores[score_batch] = {};

  for (unsigned strip = 0; strip < lookup.strips; ++strip) {
    const int64_t column = lookup.column_in<n>(strip);

    Pack<float, n> vector = {};
    if (bag < bags && column < lookup.width) vector = load<n>(vectors + bag * lookup.width + column);

    Pack<float, n> packs[score_batch];
    lookup.fetch(packs, first, end, column, faults);

    for (int i = 0; i < score_batch; ++i) {
      for (int j = 0; j < n; ++j) {
        scores[i] += packs[i][j] * vector[j];
      }
    }
  }

  for (int distance = lookup.lanes() / 2; distance > 0; distance /= 2) {
    for (float& score : scores) {
      score += __shfl_xor_sync(all_lanes, score, distance);
    }
  }
  for (int i = 0; i < score_batch; ++i) {
    if (lookup.lane() == (i & (lookup.lanes() - 1)) && first + i < end) out[first + i] = scores[i];
  }
}

}  // namespace

void Indexing::score_rows(const Tensor& out, const Tensor& table, const Tensor& ids, const Tensor& vectors) {
  const Lookup lookup = Lookup::of(table, ids, no_id, vectors);
  const int64_t groups = ids.size(0) * ceil_div(ids.size(1), score_batch);

  launch(context_, lookup.is_aligned ? score_kernel<4> : score_kernel<1>,
         one_thread_each(groups * lookup.lanes()), out.data<float>(), lookup, vectors.data<float>(),
         ids.size(0), ids.size(1), context_.faults());
}

}  // namespace tandem::detail::cuda
