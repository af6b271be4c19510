// Bags by offsets: a thread for each slot finds its bag, which backward needs, and one for each bag checks
// its offset.

#include "../families.h"
#include "../launch_list.cuh"
#include "bag_bounds.cuh"

namespace tandem::detail::cuda {
namespace {

struct SpreadJob {
  BagBounds bounds;
  Indices ids;
  int64_t padding_id;
  int64_t* ids_in_use;
  int32_t* bag_of_slot;

  static SpreadJob of(const BagSpread& spread) {
    return {BagBounds::of(spread.ids, spread.offsets, spread.end), Indices(spread.ids), spread.padding_id,
            spread.ids_in_use.data<int64_t>(), spread.bag_of_slot.data<int32_t>()};
  }

  int64_t blocks() const { return ceil_div(std::max(bounds.bags, bounds.slots), usual_block); }
};

__device__ void check_bag(const BagBounds& bounds, int64_t bag, const FaultRecord& faults) {
  const int64_t begin = bounds[bag], end = bounds[bag + 1];

  if (bag == 0 && begin != 0) report(faults, {Fault::bad_offset, begin, bounds.slots});

  // After an offset that is too large, that one is the fault.
  if (begin <= bounds.slots && (end < begin || end > bounds.slots))
    report(faults, {Fault::bad_offset, end, bounds.slots});
}

/// The last bag that begins at or before a slot. Any other that does is empty.
__device__ int32_t bag_around(const BagBounds& bounds, int64_t slot) {
  int64_t low = 0;
  for (int64_t high = bounds.bags; high - low > 1;) {
    const int64_t middle = (low + high) / 2;
    (bounds[middle] <= slot ? low : high) = middle;
  }
  return low;
}

template <class List>
__global__ void spread_kernel(const __grid_constant__ List list, FaultRecord faults) {
  const auto [job, block] = list.my_piece();
  const BagBounds& bounds = job.bounds;
  const int64_t index = int64_t{block} * usual_block + threadIdx.x;
  await_previous_kernel();

  if (index < bounds.bags) check_bag(bounds, index, faults);
  if (index >= bounds.slots) return;

  const int64_t id = job.ids[index];
  const bool is_padding = id == job.padding_id && job.padding_id != no_id;
  const bool is_in_use = bounds.bags > 0 && index < bounds[bounds.bags] && !is_padding;

  job.ids_in_use[index] = is_in_use ? id : BagSpread::left_out;
  job.bag_of_slot[index] = is_in_use ? bag_around(bounds, index) : -1;
}

}  // namespace

void Indexing::spread_bags(std::span<const BagSpread> spreads) {
  with_launch_lists<SpreadJob>(spreads, [&]<class List>(const List& list) {
    launch(context_, spread_kernel<List>, list.shape(), list, context_.faults());
  });
}

}  // namespace tandem::detail::cuda
