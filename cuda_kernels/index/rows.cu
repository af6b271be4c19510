// Rows of a table by id: copied out, which is an embedding lookup, or added to.

#include "../embedding/lookup.cuh"
#include "../jobs.cuh"

namespace tandem::detail::cuda {
namespace {

constexpr int gather_batch = 4;

struct GatherJob {
  Lookup lookup;
  float* out;
  int64_t slots;

  static GatherJob of(const Selection& selection) {
    const auto& [out, table, ids, padding_id] = selection;
    return {Lookup::of(table, ids, padding_id, out), out.data<float>(), ids.numel()};
  }

  int64_t blocks() const { return lookup.blocks_for(ceil_div(slots, gather_batch)) * lookup.strips; }
};

template <int n>
__device__ void gather_rows(const GatherJob& job, unsigned block, const FaultRecord& faults) {
  const Lookup& lookup = job.lookup;
  const int64_t first = lookup.group_in(block / lookup.strips) * gather_batch;
  const int64_t column = lookup.column_in<n>(block % lookup.strips);

  Pack<float, n> packs[gather_batch];
  lookup.fetch(packs, first, job.slots, column, faults);

  for (int i = 0; i < gather_batch; ++i) {
    if (first + i < job.slots && column < lookup.width)
      store(job.out + (first + i) * lookup.width + column, packs[i]);
  }
}

template <class List>
__global__ void gather_kernel(const __grid_constant__ List list, FaultRecord faults) {
  const auto [job, block] = list.my_piece();
  await_previous_kernel();

  job.lookup.is_aligned ? gather_rows<4>(job, block, faults) : gather_rows<1>(job, block, faults);
}

__global__ void add_rows_kernel(float* table, GradientRows rows) {
  constexpr int n = GradientRows::n;
  await_previous_kernel();

  rows.for_each_pack(int64_t{blockIdx.x} * usual_block, rows.packs, thread_count(), [&](GradientPack at) {
    auto sum = load_some<n>(table + at.in_parameter, at.available);
    sum += load_some<n>(rows.values + at.in_gradient, at.available);
    store_some(table + at.in_parameter, sum, at.available);
  });
}

}  // namespace

void Indexing::select_rows(std::span<const Selection> lookups) {
  with_launch_lists<GatherJob>(lookups, [&]<class List>(const List& list) {
    launch(context_, gather_kernel<List>, list.shape(), list, context_.faults());
  });
}

void Indexing::add_rows(const Tensor& table, const RowSparse& rows) {
  const GradientRows gradient = GradientRows::of({rows.values, rows.ids});
  launch(context_, add_rows_kernel, one_thread_each(gradient.packs), table.data<float>(), gradient);
}

}  // namespace tandem::detail::cuda
