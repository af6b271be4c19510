// An embedding's backward: sort the ids, then add up the gradients of each.
//
// In text a few ids fill much of a batch, so the work is split by sorted position and not by id. Every group
// takes one chunk, and an id's sum belongs to the group in whose chunk it starts. The parts in later chunks
// reach it through shared memory, and those in later blocks through a second launch, always in one order.

#include "embedding.h"
#include "lane_groups.cuh"
#include "sorted_ids.cuh"

namespace tandem::detail::cuda {
namespace {

struct BagGradients {
  const float* values;
  const float* scales;
  const float* weights;
  unsigned slots_per_bag;
};

/// `carried` gets a row for each block: its part of the id that the block before it left unfinished.
template <int n>
__global__ void sum_chunks_kernel(SparseRows result, float* carried, SortedIds sorted, BagGradients grad) {
  using Row = Pack<float, n>;
  __shared__ Row lead_of[usual_block];
  __shared__ uint32_t lead_key_of[usual_block];

  const int chunk = group_number();
  const int first = chunk * chunk_size;
  const int64_t column = my_column<n>();
  const bool in_row = column < result.width;
  await_previous_kernel();

  Chunk keys = repeated<chunk_size>(sorted.dropped);
  Chunk slots = {};
  uint32_t key = sorted.dropped;
  int row = -1;
  if (chunk < sorted.chunks) {
    keys = load<chunk_size>(sorted.keys + first);
    slots = load<chunk_size>(sorted.slots + first);
    if (chunk > 0) key = sorted.keys[first - 1];
    row = sorted.distinct.before(chunk) - 1;
  }
  const int rows_in_use = sorted.distinct.total();

  // Every load is under way before the first sum needs one.
  Row terms[chunk_size] = {};
  float scales[chunk_size] = {};
  for (int i = 0; i < chunk_size; ++i) {
    if (keys[i] == sorted.dropped || !in_row) continue;

    const int64_t bag = slots[i] / grad.slots_per_bag;
    terms[i] = load<n>(grad.values + bag * result.width + column);
    scales[i] = (grad.scales ? grad.scales[bag] : 1) * (grad.weights ? grad.weights[slots[i]] : 1);
  }

  // The chunk's lead is its part of an id that started earlier.
  Row lead = {};
  Row sum = {};
  bool owns_sum = false;
  for (int i = 0; i < chunk_size; ++i) {
    if (keys[i] != key && keys[i] != sorted.dropped) {
      if (owns_sum && in_row) store(result.values + row * result.width + column, sum);

      key = keys[i];
      sum = {};
      owns_sum = true;
      ++row;
      if (column == 0) result.ids[row] = key;
    }

    if (owns_sum) {
      sum += terms[i] * scales[i];
    } else {
      lead += terms[i] * scales[i];
    }
  }

  for (int i = max(first, rows_in_use); i < first + chunk_size && i < result.capacity; ++i) {
    if (column == 0) result.ids[i] = RowSparse::unused;
  }

  lead_of[thread_in_block()] = lead;
  if (threadIdx.x == 0) lead_key_of[threadIdx.y] = keys[0];
  __syncthreads();
  if (!in_row) return;

  const auto with_later_leads = [&](Row part, uint32_t of_key) {
    for (int group = threadIdx.y + 1; group < blockDim.y && lead_key_of[group] == of_key; ++group) {
      part += lead_of[group * blockDim.x + threadIdx.x];
    }
    return part;
  };
  if (owns_sum) store(result.values + row * result.width + column, with_later_leads(sum, key));
  if (threadIdx.y == 0) store(carried + blockIdx.x * result.width + column, with_later_leads(lead, keys[0]));
}

/// A block for each border between two blocks of the kernel above. The first border that an id crosses
/// collects all that was carried for it.
template <int n>
__global__ void add_carried_kernel(SparseRows result, const float* carried, SortedIds sorted) {
  const int border = blockIdx.x + 1;
  const int keys_per_block = blockDim.y * chunk_size;
  const int64_t column = my_column<n>();
  await_previous_kernel();

  const uint32_t key = sorted.keys[border * keys_per_block];
  const bool crosses = sorted.keys[border * keys_per_block - 1] == key;
  const bool crossed_earlier = border > 1 && sorted.keys[(border - 1) * keys_per_block - 1] == key;
  const int row = sorted.distinct.before(border * blockDim.y) - 1;
  if (key == sorted.dropped || !crosses || crossed_earlier) return;

  Pack<float, n> sum = {};
  if (column < result.width) {
    if (threadIdx.y == 0) sum = load<n>(result.values + row * result.width + column);

    for (int block = border + threadIdx.y; block <= gridDim.x; block += blockDim.y) {
      const auto part = load<n>(carried + block * result.width + column);
      if (sorted.keys[block * keys_per_block] != key) break;
      sum += part;
    }
  }

  sum = sum_over_groups(sum, blockDim.y);
  if (threadIdx.y == 0 && column < result.width) store(result.values + row * result.width + column, sum);
}

}  // namespace

RowSparse Embeddings::sum_by_id(const RowTerms& terms, int64_t table_rows) {
  const Tensor& ids = terms.ids;
  const Tensor& grad = terms.values;
  check_id_count(ids.numel());
  if (table_rows > UINT32_MAX) {
    fail("embedding: a table of ", table_rows, " rows is beyond a GPU's limit of ", UINT32_MAX);
  }

  const int count = ids.numel();
  const int64_t width = grad.size(1);
  const RowSparse result = allocate_rows(context_, std::min<int64_t>(count, table_rows), width);
  if (result.ids.numel() == 0) return result;

  using Distinct = RunningCount<block_sort_chunks>;
  const int chunks = ceil_div(count, chunk_size);
  const Scratch<uint32_t> keys(context_, chunks * chunk_size);
  const Scratch<uint32_t> slots(context_, chunks * chunk_size);
  const Scratch<int> counts(context_, Distinct::words_for(chunks));

  const auto dropped = static_cast<uint32_t>(table_rows);
  const UnsortedIds unsorted = {Indices(ids), count, terms.padding_id, dropped};
  const SortedIds sorted = {keys.data(), slots.data(), chunks, dropped,
                            Distinct(counts.data(), chunks, context_.tickets())};
  (chunks <= block_sort_chunks ? sort_in_block : sort_on_device)(context_, unsorted, sorted);

  with_lane_groups(width, has_aligned_rows(grad), [&](auto groups) {
    const LaunchShape shape = groups.one_group_each(chunks);
    const Scratch<float> carried(context_, shape.grid.x * width);
    const BagGradients gradients = {grad.data<float>(), optional_data<float>(terms.scales),
                                    optional_data<float>(terms.weights),
                                    static_cast<unsigned>(count / grad.size(0))};

    launch(context_, sum_chunks_kernel<groups.n>, shape, SparseRows::of(result), carried.data(), sorted,
           gradients);
    launch(context_, add_carried_kernel<groups.n>, groups.in_blocks(shape.grid.x - 1), SparseRows::of(result),
           carried.data(), sorted);
  });
  return result;
}

}  // namespace tandem::detail::cuda
