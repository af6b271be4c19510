// Rows of a table by id: copied out, which is an embedding lookup, or added to.

#include "embedding/lookup.cuh"

namespace tandem::detail::cuda {
namespace {

constexpr int gather_batch = 4;

template <int n>
__global__ void gather_kernel(float* out, Lookup lookup, int64_t slots) {
  const int64_t first = group_number() * gather_batch;
  const int64_t column = my_column<n>();
  await_previous_kernel();

  Pack<float, n> packs[gather_batch];
  lookup.fetch(packs, first, slots);

  for (int i = 0; i < gather_batch; ++i) {
    if (first + i < slots && column < lookup.width)
      store(out + (first + i) * lookup.width + column, packs[i]);
  }
}

template <int n>
__global__ void add_rows_kernel(float* table, SparseRows rows) {
  const int64_t slot = group_number();
  const int64_t column = my_column<n>();
  await_previous_kernel();
  if (slot >= rows.capacity || column >= rows.width) return;

  const int64_t id = rows.ids[slot];
  if (id == RowSparse::unused) return;

  float* destination = table + id * rows.width + column;
  auto sum = load<n>(destination);
  sum += load<n>(rows.values + slot * rows.width + column);
  store(destination, sum);
}

}  // namespace

void Indexing::select_rows(const Tensor& out, const Tensor& table, const Tensor& ids) {
  with_lane_groups(
      table.size(1), has_aligned_rows(table) && is_aligned<4>(out.data<float>()), [&](auto groups) {
        launch(context_, gather_kernel<groups.n>, groups.one_group_each(ceil_div(ids.numel(), gather_batch)),
               out.data<float>(), look_up(context_, table, ids, no_id), ids.numel());
      });
}

void Indexing::add_rows(const Tensor& table, const RowSparse& rows) {
  with_lane_groups(table.size(1), has_aligned_rows(table) && has_aligned_rows(rows.values), [&](auto groups) {
    launch(context_, add_rows_kernel<groups.n>, groups.one_group_each(rows.ids.numel()), table.data<float>(),
           SparseRows::of(rows));
  });
}

}  // namespace tandem::detail::cuda
