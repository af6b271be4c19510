#pragma once

#include <atomic>

#include <tandem/core/internal/allocator.h>
#include <tandem/core/tensor.h>

namespace tandem::detail {

/// The memory that a tensor and its views share.
class Storage {
 public:
  Storage(CachingAllocator& allocator, size_t bytes, bool pinned)
      : allocator_(allocator), block_(allocator.allocate(bytes)), pinned_(pinned) {}
  ~Storage() { allocator_.deallocate(std::move(block_)); }

  Storage(const Storage&) = delete;
  Storage& operator=(const Storage&) = delete;

  std::byte* data() const { return static_cast<std::byte*>(block_.data); }
  bool is_pinned() const { return pinned_; }

  /// A tensor over others' memory has no block. That memory goes back with the last owner of `loan`.
  bool is_foreign() const { return block_.data == nullptr; }
  void hold(std::shared_ptr<void> loan) { loan_ = std::move(loan); }

  uint64_t version() const { return version_.load(std::memory_order_relaxed); }
  void mark_changed() { version_.fetch_add(1, std::memory_order_relaxed); }

  /// A copy on the host of the bytes from `start` on, as they were at `version`. See `host_mirror.h`.
  struct Mirror {
    Tensor bytes;
    int64_t start = 0;
    uint64_t version = 0;
  };

  Mirror mirror;

 private:
  CachingAllocator& allocator_;
  CachingAllocator::Block block_;
  std::shared_ptr<void> loan_;
  bool pinned_;
  std::atomic<uint64_t> version_ = 0;  // threads may write separate views at once
};

}  // namespace tandem::detail
