// The forward pass of embedding_bag: the sum or mean of each bag's rows.

#include "lookup.cuh"

namespace tandem::detail::cuda {
namespace {

constexpr int pool_batch = 8;

struct Bags {
  int64_t count, length;
  int groups_each;  ///< A power of two.
};

template <int n>
__global__ void pool_kernel(float* out, float* scales, Lookup lookup, Bags bags) {
  const int64_t bag = group_number() / bags.groups_each;
  const int group = threadIdx.y % bags.groups_each;
  const int64_t first = bag * bags.length + group * pool_batch;
  const int64_t end = bag < bags.count ? (bag + 1) * bags.length : 0;
  await_previous_kernel();

  Pack<float, n> sum = {};
  int summed = 0;

  for (int64_t done = 0; done < bags.length; done += bags.groups_each * pool_batch) {
    Pack<float, n> packs[pool_batch];
    summed += lookup.fetch(packs, first + done, end);

    for (const auto& pack : packs) {
      sum += pack;
    }
  }

  sum = sum_over_groups(sum, bags.groups_each);
  summed = sum_over_groups(summed, bags.groups_each);
  if (bag >= bags.count || group != 0) return;

  const int64_t column = my_column<n>();
  if (scales) {
    const float scale = summed > 0 ? 1.f / summed : 0;
    sum = sum * scale;
    if (column == 0) scales[bag] = scale;
  }
  if (column < lookup.width) store(out + bag * lookup.width + column, sum);
}

}  // namespace

void Embeddings::pool(const Tensor& out, const Tensor& scales, const Tensor& table, const Tensor& ids,
                      int64_t padding_id) {
  with_lane_groups(
      table.size(1), has_aligned_rows(table) && is_aligned<4>(out.data<float>()), [&](auto groups) {
        // Several groups share a long bag, so that few have to wait for memory twice.
        const int64_t batches = std::clamp<int64_t>(ceil_div(ids.size(1), pool_batch), 1, groups.per_block());
        const int groups_each = std::bit_floor<uint64_t>(batches);
        const Bags bags = {ids.size(0), ids.size(1), groups_each};

        launch(context_, pool_kernel<groups.n>, groups.one_group_each(bags.count * groups_each),
               out.data<float>(), optional_data<float>(scales), look_up(context_, table, ids, padding_id),
               bags);
      });
}

}  // namespace tandem::detail::cuda
