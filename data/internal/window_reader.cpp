#include <algorithm>
#include <functional>

#include <pthread.h>

#include <tandem/data/internal/stored_bags.h>
#include <tandem/data/internal/window_reader.h>

namespace tandem::detail {

int64_t Window::sample_at(int64_t row) const {
  const Extent* block = blocks.data();
  for (; row >= block->count; ++block) {
    row -= block->count;
  }
  return block->first + row;
}

WindowReader::WindowReader(const DatasetImpl& dataset, const Lanes& lanes, int threads)
    : dataset_(dataset), lanes_(lanes) {
  workers_.start(threads, std::bind_front(&WindowReader::work, this));
}

void WindowReader::request(Window& window) {
  window.is_filled = false;
  {
    const std::lock_guard lock(mutex_);
    requests_.push_back(&window);
  }
  requested_.notify_one();
}

void WindowReader::wait(const Window& window) {
  if (window.is_filled) return;

  std::unique_lock lock(mutex_);
  filled_.wait(lock, [&] { return window.is_filled.load(); });
}

void WindowReader::work(const std::stop_token& stop) {
  // Reading ahead is not urgent, so waking up for it should not interrupt the training thread. Only a hint.
  const sched_param no_priority = {};
  pthread_setschedparam(pthread_self(), SCHED_BATCH, &no_priority);

  std::unique_lock lock(mutex_);

  while (true) {
    requested_.wait(lock, stop, [&] { return !requests_.empty(); });
    if (stop.stop_requested()) return;

    Window& window = *requests_.front();
    requests_.pop_front();

    lock.unlock();
    fill(window);
    lock.lock();

    window.is_filled = true;
    filled_.notify_one();
  }
}

void WindowReader::fill(Window& window) const {
  window.error = nullptr;

  try {
    lanes_.find_blocks(window.epoch, window.lane, window.rows, window.blocks);
    lanes_.find_order(window.epoch, window.lane, window.rows, window.order);

    // A reader need not write an empty bag.
    for (const BagParts& parts : window.stored.bag_parts()) {
      std::fill_n(parts.rows.get(), window.stored.size(), StoredBag());
    }

    int64_t done = 0;
    for (const Extent& block : window.blocks) {
      dataset_.read_stored(block.first, slice_rows(window.stored, done, block.count));
      done += block.count;
    }
  } catch (...) {
    window.error = std::current_exception();
  }
}

}  // namespace tandem::detail
