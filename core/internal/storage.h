#pragma once

#include <atomic>

#include <tandem/core/internal/allocator.h>
#include <tandem/core/internal/rounded.h>
#include <tandem/core/tensor.h>

namespace tandem::detail {

class ShardedStorage;

/// The memory that a tensor and its views share.
class Storage {
 public:
  Storage(CachingAllocator& allocator, size_t bytes, bool pinned)
      : allocator_(allocator), block_(allocator.allocate(bytes)), pinned_(pinned) {}

  ~Storage() {
    for (const auto& flag : raised_when_freed) {
      *flag = true;
    }
    allocator_.deallocate(std::move(block_));
  }

  Storage(const Storage&) = delete;
  Storage& operator=(const Storage&) = delete;

  std::byte* data() const { return static_cast<std::byte*>(block_.data); }
  bool is_pinned() const { return pinned_; }

  /// A tensor over others' memory has no block. That memory goes back with the last owner of `loan`.
  bool is_foreign() const { return block_.data == nullptr; }
  void hold(std::shared_ptr<void> loan) { loan_ = std::move(loan); }

  /// Whether the graph being captured keeps the memory after this is gone: as its own, or as a loan.
  bool is_kept_for_graph() const { return is_foreign() || allocator_.is_in_private_cache(block_); }

  uint64_t version() const { return version_.load(std::memory_order_relaxed); }
  void mark_changed() { version_.fetch_add(1, std::memory_order_relaxed); }

  /// Edits are the changes that no optimizer made.
  uint64_t edits() const { return version() - updates_.load(std::memory_order_relaxed); }
  void mark_updated() {
    mark_changed();
    updates_.fetch_add(1, std::memory_order_relaxed);
  }

  /// A copy on the host of the bytes from `start` on, as they were at `version`. See `host_mirror.h`.
  struct Mirror {
    Tensor bytes;
    int64_t start = 0;
    uint64_t version = 0;
  };

  Mirror mirror;
  RoundedCopies rounded;
  std::shared_ptr<ShardedStorage> sharded;  ///< In place of a block, for fully sharded parameters.
  std::vector<std::shared_ptr<std::atomic<bool>>> raised_when_freed;  ///< See `replay.h`.

 private:
  CachingAllocator& allocator_;
  CachingAllocator::Block block_;
  std::shared_ptr<void> loan_;
  bool pinned_;
  std::atomic<uint64_t> version_ = 0;  // threads may write separate views at once
  std::atomic<uint64_t> updates_ = 0;
};

}  // namespace tandem::detail
