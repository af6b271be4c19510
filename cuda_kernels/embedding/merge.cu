// The sum of row-sparse parts. Each is sorted already, so binary searches do the work of a sort.
//
// Think of the parts' slots as laid end to end. A slot leads its id if no earlier part has that id, and the
// id's row in the result is the number of leaders with smaller ids.

#include "embedding.h"
#include "lane_groups.cuh"
#include "running_count.cuh"

namespace tandem::detail::cuda {
namespace {

constexpr int max_parts = 8;

struct Parts {
  int count;
  int first_slot[max_parts + 1];
  const int64_t* ids[max_parts];
  const float* values[max_parts];

  __host__ __device__ int slots() const { return first_slot[count]; }

  __device__ int part_of(int slot) const {
    int part = 0;
    while (first_slot[part + 1] <= slot) {
      ++part;
    }
    return part;
  }

  __device__ int64_t id_of(int slot, int part) const { return ids[part][slot - first_slot[part]]; }
};

/// Where an id is in one part, or where it would be.
struct Match {
  unsigned index : 31;
  unsigned found : 1;
};

/// Read as unsigned, `unused` is the largest id, so the whole of a part is in order.
__device__ Match search(const int64_t* ids, unsigned count, uint64_t id) {
  unsigned low = 0;
  bool found = false;

  for (unsigned high = count; low < high;) {
    const unsigned middle = (low + high) / 2;
    const uint64_t there = ids[middle];

    found |= there == id;
    there < id ? low = middle + 1 : high = middle;
  }
  return {low, found};
}

struct Matches {
  Match* data;  ///< [slots, parts]
  RunningCount<usual_block> leaders;
};

/// A thread for each slot, and one more, so that the count before the end is known too.
__global__ void match_kernel(const __grid_constant__ Parts parts, Matches matches) {
  const int slot = thread_number();
  await_previous_kernel();

  bool leads = false;
  if (slot < parts.slots()) {
    const int own = parts.part_of(slot);
    const int64_t id = parts.id_of(slot, own);
    leads = id != RowSparse::unused;

    for (int part = 0; part < parts.count && leads; ++part) {
      const int first = parts.first_slot[part];
      const Match match = part == own ? Match{static_cast<unsigned>(slot - first), true}
                                      : search(parts.ids[part], parts.first_slot[part + 1] - first, id);

      matches.data[int64_t{slot} * parts.count + part] = match;
      if (part < own && match.found) leads = false;
    }
  }
  matches.leaders.write(leads);
}

/// A group for each slot. Those of leaders add up their id's rows.
template <int n>
__global__ void merge_kernel(SparseRows result, const __grid_constant__ Parts parts, Matches matches) {
  const int slot = group_number();
  const int64_t column = my_column<n>();
  await_previous_kernel();
  if (slot >= parts.slots()) return;

  const auto& leaders = matches.leaders;
  const bool leads = leaders.before(slot + 1) > leaders.before(slot);
  if (slot >= leaders.total() && slot < result.capacity && column == 0) result.ids[slot] = RowSparse::unused;
  if (!leads) return;

  const int64_t id = parts.id_of(slot, parts.part_of(slot));
  Pack<float, n> sum = {};
  int64_t row = 0;

#pragma unroll 2
  for (int part = 0; part < parts.count; ++part) {
    const Match match = matches.data[int64_t{slot} * parts.count + part];
    const int first = parts.first_slot[part];

    row += leaders.before(first + match.index) - leaders.before(first);
    if (match.found && column < result.width)
      sum += load<n>(parts.values[part] + match.index * result.width + column);
  }

  if (column == 0) result.ids[row] = id;
  if (column < result.width) store(result.values + row * result.width + column, sum);
}

RowSparse merge_few(const Context& context, std::span<const RowSparse> list, int64_t table_rows) {
  Parts parts = {};
  bool aligned = true;

  for (const RowSparse& part : list) {
    const int64_t slots = parts.slots() + part.ids.numel();
    check_id_count(slots);

    parts.ids[parts.count] = part.ids.data<int64_t>();
    parts.values[parts.count] = part.values.data<float>();
    parts.first_slot[++parts.count] = slots;
    aligned = aligned && has_aligned_rows(part.values);
  }

  const int64_t slots = parts.slots();
  const int64_t width = list[0].values.size(1);
  const RowSparse result = allocate_rows(context, std::min(slots, table_rows), width);
  if (result.ids.numel() == 0) return result;

  using Leaders = RunningCount<usual_block>;
  const Scratch<Match> found(context, slots * parts.count);
  const Scratch<int> counts(context, Leaders::words_for(slots + 1));
  const Matches matches = {found.data(), Leaders(counts.data(), slots + 1, context.tickets())};

  launch(context, match_kernel, one_thread_each(slots + 1), parts, matches);
  with_lane_groups(width, aligned, [&](auto groups) {
    launch(context, merge_kernel<groups.n>, groups.one_group_each(slots), SparseRows::of(result), parts,
           matches);
  });
  return result;
}

}  // namespace

RowSparse Embeddings::merge(std::span<const RowSparse> parts, int64_t table_rows) {
  if (parts.size() <= max_parts) return merge_few(context_, parts, table_rows);

  // The sum of the first few takes their place, which keeps the order of the additions.
  PooledVector<RowSparse> fewer(parts.begin() + max_parts - 1, parts.end());
  fewer[0] = merge_few(context_, parts.first(max_parts), table_rows);
  return merge(fewer, table_rows);
}

}  // namespace tandem::detail::cuda
