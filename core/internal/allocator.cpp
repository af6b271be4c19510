#include <algorithm>
#include <bit>

#include <tandem/core/internal/allocator.h>
#include <tandem/core/internal/environment.h>
#include <tandem/core/internal/exact_sizes.h>
#include <tandem/core/internal/fail.h>

namespace tandem::detail {
namespace {

/// Four classes to each doubling waste at most a fifth of a block. Past 64 MiB that would be too much.
size_t size_class(size_t bytes) {
  constexpr size_t smallest_step = 256;
  constexpr size_t huge = size_t{64} << 20;
  constexpr size_t huge_step = size_t{2} << 20;

  // Checkers of memory know only the system's blocks, so padding would hide an overrun from them.
  static const bool exact = is_switched_on("TANDEM_EXACT_ALLOCATIONS", /*by_default=*/false);
  if (exact) return bytes;

  const size_t usual_step = bytes >= huge ? huge_step : std::max(smallest_step, std::bit_floor(bytes) / 4);
  const size_t step = ExactSizes::is_on() ? smallest_step : usual_step;
  return (bytes + step - 1) / step * step;
}

void* take(CachingAllocator::Cache& cache, size_t bytes) {
  std::vector<void*>& blocks = cache.blocks[bytes];
  if (blocks.empty()) return nullptr;

  void* data = blocks.back();
  blocks.pop_back();
  return data;
}

}  // namespace

CachingAllocator::Block CachingAllocator::allocate(size_t bytes) {
  if (bytes == 0) return {};

  Block block{.bytes = size_class(bytes)};
  const std::lock_guard lock(mutex_);

  if (is_capturing_thread()) {
    block.home = private_;
    block.data = take(*private_, block.bytes);
  }
  if (!block.data) block.data = take(common_, block.bytes);
  if (!block.data) block.data = allocate_uncached(block.bytes);

  stats_.allocations += 1;
  stats_.bytes_in_use += block.bytes;
  stats_.peak_bytes_in_use = std::max(stats_.peak_bytes_in_use, stats_.bytes_in_use);
  return block;
}

void CachingAllocator::deallocate(Block block) noexcept {
  if (!block.data) return;

  const std::lock_guard lock(mutex_);
  stats_.bytes_in_use -= block.bytes;

  // A block that is freed during a capture may have been used in it.
  if (block.home && block.home->retired) block.home = nullptr;
  if (!block.home && is_capturing_thread()) block.home = private_;

  (block.home ? *block.home : common_).blocks[block.bytes].push_back(block.data);
}

void CachingAllocator::release_cache() {
  const std::lock_guard lock(mutex_);
  release_common_cache();
}

MemoryStats CachingAllocator::stats() const {
  const std::lock_guard lock(mutex_);
  return stats_;
}

std::shared_ptr<CachingAllocator::Cache> CachingAllocator::begin_private_cache() {
  const std::lock_guard lock(mutex_);
  private_ = std::make_shared<Cache>();
  private_owner_ = std::this_thread::get_id();
  return private_;
}

void CachingAllocator::end_private_cache() {
  const std::lock_guard lock(mutex_);
  private_ = nullptr;
}

void CachingAllocator::retire(Cache& cache) {
  const std::lock_guard lock(mutex_);

  for (const auto& [bytes, blocks] : cache.blocks) {
    std::vector<void*>& common = common_.blocks[bytes];
    common.insert(common.end(), blocks.begin(), blocks.end());
  }
  cache.blocks.clear();
  cache.retired = true;
}

bool CachingAllocator::is_in_private_cache(const Block& block) const {
  const std::lock_guard lock(mutex_);
  return private_ && block.home == private_;
}

bool CachingAllocator::is_capturing_thread() const {
  return private_ && private_owner_ == std::this_thread::get_id();
}

void* CachingAllocator::allocate_uncached(size_t bytes) {
  void* data = system_allocate(bytes);

  if (!data) {
    release_common_cache();
    data = system_allocate(bytes);
  }
  if (!data) {
    const int64_t free_bytes = system_free_bytes();
    throw OutOfMemory(text("out of memory on ", name_, ": asked for ", bytes_text(bytes), ", while holding ",
                           bytes_text(stats_.bytes_reserved),
                           free_bytes < 0 ? "" : text(", with ", bytes_text(free_bytes), " free")));
  }

  stats_.system_allocations += 1;
  stats_.bytes_reserved += bytes;
  return data;
}

void CachingAllocator::release_common_cache() {
  for (auto& [bytes, blocks] : common_.blocks) {
    for (; !blocks.empty(); blocks.pop_back()) {
      system_free(blocks.back(), bytes);
      stats_.bytes_reserved -= bytes;
    }
  }
}

}  // namespace tandem::detail
