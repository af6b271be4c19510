// More ids than a few blocks can sort go to CUB. Each table's keys start where those of the one before end,
// so one sort serves them all, and it looks only at the bits that those keys use.

#include <bit>

#include <cub/device/device_radix_sort.cuh>

#include "sorting.cuh"

namespace tandem::detail::cuda {
namespace {

template <class List>
__global__ void make_keys_kernel(const __grid_constant__ List list) {
  const int job = list.job_of_block();
  const SortedIds& out = list.jobs[job].out;
  const int slot = (blockIdx.x - list.first_block[job]) * usual_block + threadIdx.x;
  await_previous_kernel();
  if (slot >= out.size()) return;

  out.keys[slot] = key_of_slot(list, job, slot);
  out.slots[slot] = slot;
}

void sort_together(SortQueue& queue, std::span<const Unsorted> tables, int size, uint32_t last_key) {
  const Tensor memory = queue.allocate(int64_t{2} * size);
  const SortedIds sorted = sorted_ids_in(memory, size, last_key);
  const SortedIds unsorted = sorted_ids_in(queue.allocate(int64_t{2} * size), size, last_key);

  // Without a workspace, CUB only says how large it must be.
  size_t workspace_bytes = 0;
  const auto sort = [&](void* workspace, cudaStream_t stream) {
    check(cub::DeviceRadixSort::SortPairs(workspace, workspace_bytes, unsorted.keys, sorted.keys,
                                          unsorted.slots, sorted.slots, size, 0, std::bit_width(last_key),
                                          stream),
          "sorting ids");
  };
  sort(nullptr, queue.stream());
  const Tensor workspace = queue.allocate(ceil_div(workspace_bytes, sizeof(uint32_t)));

  PooledVector<TableJob<KeyJob>> jobs;
  int start = 0;
  uint32_t first_key = 0;

  for (const auto& [table, result] : tables) {
    const int slots = table->slots();
    const int chunks = ceil_div(slots, chunk_size);
    const uint32_t dropped = first_key + table->rows;
    const auto part_of = [&](const SortedIds& all) {
      return SortedIds{all.keys + start, all.slots + start, chunks, first_key, dropped};
    };

    result->memory = memory;
    result->ids = part_of(sorted);
    jobs.push_back({table, {part_of(unsorted), slots}, ceil_div(slots, usual_block)});

    start += chunks * chunk_size;
    first_key = dropped + 1;
  }

  with_term_lists<TermIds>(
      jobs, [&]<class List>(const List& list) { queue.launch(make_keys_kernel<List>, list.shape(), list); });
  sort(workspace.raw_data(), queue.stream());
}

}  // namespace

void sort_on_device(SortQueue& queue, std::span<const Unsorted> tables) {
  while (!tables.empty()) {
    size_t count = 0;
    int64_t size = 0;
    int64_t last_key = -1;

    // As many tables as 32 bits hold the keys of.
    for (; count < tables.size(); ++count) {
      const TableTerms& table = *tables[count].table;
      if (count > 0 && (last_key + table.rows + 1 > UINT32_MAX || size + table.slots() > most_ids)) break;

      size += whole_chunks(table.slots());
      last_key += table.rows + 1;
    }

    sort_together(queue, tables.first(count), size, last_key);
    tables = tables.subspan(count);
  }
}

}  // namespace tandem::detail::cuda
