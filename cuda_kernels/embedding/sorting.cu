// Chooses each table's sort, and the stream on which they run.

#include "sorting.cuh"

namespace tandem::detail::cuda {
namespace {

std::shared_ptr<SortQueue> start_sort(const Context& context, SideStream* side,
                                      std::span<TableTerms* const> tables) {
  auto queue = std::allocate_shared<SortQueue>(PooledAllocator<SortQueue>(), context, side);
  PooledVector<std::shared_ptr<GpuSlots>> results;
  PooledVector<Unsorted> small, large;

  for (const TableTerms* table : tables) {
    check_id_count(table->slots());
    if (table->rows > UINT32_MAX) {
      fail("embedding: a table of ", table->rows, " rows is beyond a GPU's limit of ", UINT32_MAX);
    }
    for (const RowTerms& terms : table->terms) {
      queue->keep(terms.ids);
    }

    results.push_back(std::allocate_shared<GpuSlots>(PooledAllocator<GpuSlots>()));
    results.back()->queue = queue;
    (table->slots() <= most_for_blocks ? small : large).push_back({table, results.back().get()});
  }

  sort_in_blocks(*queue, small);
  sort_on_device(*queue, large);

  for (size_t i = 0; i < tables.size(); ++i) {
    tables[i]->sorted = std::move(results[i]);
  }
  return queue;
}

}  // namespace

SideStream::SideStream(const Context& context) : forked(context), finished(context) {
  int least = 0;
  int greatest = 0;
  check(cudaDeviceGetStreamPriorityRange(&least, &greatest), "asking for stream priorities");

  // A block of the sort needs a whole multiprocessor, which it would wait for behind every large grid.
  cudaStream_t created = nullptr;
  check(cudaStreamCreateWithPriority(&created, cudaStreamNonBlocking, greatest),
        "creating a stream to sort ids");
  stream.reset(created);
}

SortQueue::~SortQueue() {
  try {
    join();
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the next checked call reports it
  }
}

Tensor SortQueue::allocate(int64_t words) {
  has_new_memory_ = true;
  return kept_.emplace_back(empty({words}, {.dtype = DType::int32, .device = context_.device()}));
}

cudaStream_t SortQueue::stream() {
  if (!side_) return context_.stream();

  if (std::exchange(has_new_memory_, false)) {
    side_->forked.record();
    side_->forked.hold_back(side_->stream.get());
    is_forked_ = true;
  }
  return side_->stream.get();
}

void SortQueue::join() {
  if (!std::exchange(is_forked_, false)) return;

  context_.select();
  side_->finished.record(side_->stream.get());
  side_->finished.hold_back(context_);
}

void sort_ids(const Context& context, std::span<TableTerms* const> tables) {
  start_sort(context, nullptr, tables);
}

SortedIds sorted_ids(const TableTerms& table) {
  const auto& sorted = static_cast<const GpuSlots&>(*table.sorted);
  if (const std::shared_ptr<SortQueue> queue = sorted.queue.lock()) queue->join();
  return sorted.ids;
}

void Embeddings::sort(std::span<TableTerms* const> tables) {
  sort_ids(context_, tables);
}

std::shared_ptr<void> Embeddings::sort_aside(std::span<TableTerms* const> tables) {
  return start_sort(context_, &side_, tables);
}

}  // namespace tandem::detail::cuda
