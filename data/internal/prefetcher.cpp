#include <algorithm>
#include <functional>
#include <utility>

#include <tandem/core/factories.h>
#include <tandem/core/internal/host_mirror.h>
#include <tandem/data/internal/data_wait.h>
#include <tandem/data/internal/prefetcher.h>

namespace tandem::detail {

using data::Batch;

namespace {

/// A GPU's pinned buffer is busy for as long again after its batch is taken, since the host runs ahead.
int slots_per_batch(Device device) {
  return device.is_cpu() ? 1 : 2;
}

/// Enough batches for all workers, and more of small ones, so that one wake-up pays for several.
int depth_for(int64_t batch_bytes, int workers, const data::LoaderOptions& options) {
  constexpr int64_t cache_bytes = 2 << 20;
  constexpr int64_t deepest = 16;

  const int64_t bytes = std::max<int64_t>(batch_bytes, 1);
  const int64_t wanted = std::max<int64_t>(workers + 2, std::min(cache_bytes / bytes, deepest));
  const int64_t affordable =
      bytes_for_batches(options.memory_budget) / slots_per_batch(options.device) / bytes;
  return static_cast<int>(std::clamp<int64_t>(affordable, 1, wanted));
}

}  // namespace

Prefetcher::Prefetcher(const DatasetImpl& dataset, const data::LoaderOptions& options,
                       const Schedule& schedule, Place start, int workers)
    : layout_(dataset.layout),
      schedule_(schedule),
      device_(options.device),
      maker_(dataset, options),
      buffer_bytes_(layout_.buffer_bytes(schedule.most_rows())),
      depth_(
          depth_for(std::max(buffer_bytes_, layout_.row_bytes() * schedule.most_rows()), workers, options)),
      slots_(depth_ * slots_per_batch(device_)),
      ordered_until_(start) {
  if (!device_.is_cpu()) {
    copies_ = make_copy_stream(device_, std::ssize(slots_));
    for (Slot& slot : slots_) {
      slot.pinned = empty({buffer_bytes_}, {.dtype = DType::uint8, .pinned = true});
    }
  }

  while (ordered_ < depth_) {
    order_batch();
  }

  workers_.start(std::min(workers, depth_), std::bind_front(&Prefetcher::work, this));
}

Batch Prefetcher::take(double& waited) {
  const int index = slot_of(taken_++);
  await(index, waited);

  Slot& slot = slots_[index];
  Batch batch = layout_.view(std::exchange(slot.buffer, {}), slot.plan.rows);
  packer_.pack_into(batch, slot.bags);
  order_batch();
  return batch;
}

void Prefetcher::await(int index, double& waited) {
  const DataWait wait(waited);
  const Slot& slot = slots_[index];
  {
    std::unique_lock lock(mutex_);
    has_batch_.wait(lock, [&] { return slot.is_ready; });
  }

  if (slot.error) std::rethrow_exception(slot.error);
  if (copies_) copies_->join(index);
}

void Prefetcher::order_batch() {
  const int index = slot_of(ordered_);
  Slot& slot = slots_[index];

  slot.plan = schedule_.batch_after(ordered_until_);
  slot.buffer = empty({buffer_bytes_}, {.dtype = DType::uint8, .device = device_});
  ordered_until_ = slot.plan.end();

  if (copies_) {
    copies_->finish(index);  // waits only if the GPU is many steps behind, which is not waiting for data
    copies_->prepare(index);
  }

  std::unique_lock lock(mutex_);
  slot.is_ready = false;
  const int64_t unclaimed = ++ordered_ - claimed_;
  lock.unlock();

  // A wake-up costs this thread microseconds, so let some orders gather.
  if (unclaimed > depth_ / 4) has_orders_.notify_one();
}

void Prefetcher::work(const std::stop_token& stop) {
  std::vector<int64_t> indices;

  while (true) {
    std::unique_lock turn(turn_);
    std::unique_lock lock(mutex_);

    has_orders_.wait(lock, stop, [&] { return claimed_ < ordered_; });
    if (stop.stop_requested()) return;

    const int index = slot_of(claimed_++);
    lock.unlock();

    try {
      fill(index, indices, std::move(turn));
    } catch (...) {
      slots_[index].error = std::current_exception();
    }

    lock.lock();
    slots_[index].is_ready = true;
    lock.unlock();
    has_batch_.notify_one();
  }
}

void Prefetcher::fill(int index, std::vector<int64_t>& indices, std::unique_lock<std::mutex> turn) {
  Slot& slot = slots_[index];
  const int64_t rows = slot.plan.rows;
  const Batch on_host = layout_.view(copies_ ? slot.pinned : slot.buffer, rows);
  maker_.make(slot.plan, on_host, indices, std::move(turn));
  slot.bags.assign(on_host.bag_parts().begin(), on_host.bag_parts().end());

  const int64_t bytes = layout_.buffer_bytes(rows);
  if (!copies_ || bytes == 0) return;

  copies_->start(index, slot.buffer, slot.pinned.slice(0, 0, bytes));

  const Batch batch = layout_.view(slot.buffer, rows);
  mirror_ids({batch.begin(), batch.end()}, {on_host.begin(), on_host.end()});
}

}  // namespace tandem::detail
