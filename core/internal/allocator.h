#pragma once

#include <cstddef>
#include <memory>
#include <mutex>
#include <string>
#include <thread>
#include <unordered_map>
#include <vector>

#include <tandem/core/memory.h>

namespace tandem::detail {

/// Keeps freed blocks by size class, and goes to the system only when a class is empty. Thread-safe.
///
/// A freed GPU block is handed out again at once, which is safe because all kernels of a device run on one
/// stream. Whoever uses a tensor on another stream keeps it alive until the device's stream has waited.
class CachingAllocator {
 public:
  /// Free blocks by size. A captured graph has a cache of its own, since each replay writes to its blocks.
  struct Cache {
    std::unordered_map<size_t, std::vector<void*>> blocks;
    bool retired = false;
  };

  struct Block {
    void* data = nullptr;
    size_t bytes = 0;
    std::shared_ptr<Cache> home;  ///< Null for the common cache.
  };

  /// `name` is what an OutOfMemory calls this memory.
  explicit CachingAllocator(std::string name) : name_(std::move(name)) {}
  virtual ~CachingAllocator() = default;

  Block allocate(size_t bytes);
  void deallocate(Block block) noexcept;

  void release_cache();
  MemoryStats stats() const;

  /// Between these two calls, blocks that this thread allocates or frees are set aside for one graph. They
  /// return to common use after `retire`.
  std::shared_ptr<Cache> begin_private_cache();
  void end_private_cache();
  void retire(Cache& cache);
  bool is_in_private_cache(const Block& block) const;

 protected:
  /// Null when there is no memory. Aligned to 64 bytes on the host and 256 on a GPU.
  virtual void* system_allocate(size_t bytes) = 0;
  virtual void system_free(void* data, size_t bytes) = 0;

  /// For the error message; negative if unknown.
  virtual int64_t system_free_bytes() { return -1; }

 private:
  bool is_capturing_thread() const;
  void* allocate_uncached(size_t bytes);
  void release_common_cache();

  std::string name_;
  mutable std::mutex mutex_;
  Cache common_;
  std::shared_ptr<Cache> private_;
  std::thread::id private_owner_;
  MemoryStats stats_;
};

}  // namespace tandem::detail
