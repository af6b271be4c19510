#pragma once

#include "../indices.cuh"
#include "embedding.h"
#include "sorted_ids.cuh"
#include "term_list.cuh"

// What the two sorts share.
namespace tandem::detail::cuda {

/// The stream and the memory of one sort.
///
/// The allocator takes it that all work is on the context's stream. So a sort on the side stream starts after
/// whatever used its memory before, and keeps all that it touches until the context's stream has waited for
/// it.
class SortQueue {
 public:
  /// Without `side`, the sort runs on the context's stream.
  SortQueue(const Context& context, SideStream* side) : context_(context), side_(side) {}
  SortQueue(const SortQueue&) = delete;
  SortQueue& operator=(const SortQueue&) = delete;
  ~SortQueue();

  /// Unwritten words.
  Tensor allocate(int64_t words);
  void keep(const Tensor& tensor) { kept_.push_back(tensor); }

  cudaStream_t stream();

  template <class Kernel, class... Arguments>
  void launch(Kernel* kernel, LaunchShape shape, const Arguments&... arguments) {
    if (!side_) return cuda::launch(context_, kernel, shape, arguments...);
    KernelLaunch{"a kernel", shape, stream()}.queue(kernel, arguments...);
  }

  /// Makes the context's stream wait for the sort.
  void join();

 private:
  const Context& context_;
  SideStream* side_;
  PooledVector<Tensor> kept_;
  bool has_new_memory_ = true;
  bool is_forked_ = false;
};

struct GpuSlots final : SortedSlots {
  Tensor memory;
  SortedIds ids = {};
  std::weak_ptr<SortQueue> queue;  ///< While the sort may be running on the side stream.
};

/// A table to sort, and where its result is noted.
struct Unsorted {
  const TableTerms* table;
  GpuSlots* result;
};

/// Room for `count` keys and as many slots, both aligned for chunks.
inline SortedIds sorted_ids_in(const Tensor& memory, int64_t count, uint32_t dropped) {
  auto* keys = static_cast<uint32_t*>(memory.raw_data());
  return {keys, keys + count, static_cast<int>(count / chunk_size), 0, dropped};
}

inline int64_t whole_chunks(int64_t slots) {
  return ceil_div(slots, chunk_size) * chunk_size;
}

struct TermIds {
  const void* ids;
  int64_t padding_id;
  bool is_wide;

  static TermIds of(const RowTerms& terms) {
    return {terms.ids.raw_data(), terms.padding_id, terms.ids.dtype() == DType::int64};
  }
};

/// Where the keys of a table's `slots` go.
struct KeyJob {
  SortedIds out;
  int slots;
};

template <class List>
__device__ uint32_t key_of_slot(const List& list, int job, int slot) {
  const auto& [out, slots] = list.jobs[job];
  if (slot >= slots) return out.dropped;

  const auto [term, index] = list.find(job, slot);
  const int64_t id = term.is_wide ? static_cast<const int64_t*>(term.ids)[index]
                                  : static_cast<const int32_t*>(term.ids)[index];
  return id != term.padding_id && in_range(id, out.dropped - out.first_key) ? out.first_key + id
                                                                            : out.dropped;
}

/// The keys that one block sorts, and those that a few blocks and a merge do.
inline constexpr int sort_run = 1024 * chunk_size;
inline constexpr int most_for_blocks = 4 * sort_run;

void sort_in_blocks(SortQueue& queue, std::span<const Unsorted> tables);
void sort_on_device(SortQueue& queue, std::span<const Unsorted> tables);

}  // namespace tandem::detail::cuda
