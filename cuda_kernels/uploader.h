#pragma once

#include <mutex>
#include <vector>

#include <tandem/core/tensor.h>

#include "event.h"

namespace tandem::detail::cuda {

/// Pageable memory goes to and from a GPU through pinned pieces of this size.
inline constexpr int64_t piece_bytes = 4 << 20;

/// Copies from the host to one GPU without waiting for it. CUDA's own copy from pageable memory may wait, so
/// such data is staged in pinned memory first. Thread-safe.
class Uploader {
 public:
  explicit Uploader(const Context& context) : context_(context) {}

  void upload(const Tensor& destination, const Tensor& source);

  /// Lets go of the sources of all copies that are done.
  void release_finished();

 private:
  struct Copy {
    Tensor source;
    Event done;
  };

  void make_room();
  void queue(void* destination, const Tensor& source);
  void release_oldest();
  void release_while_done();

  const Context& context_;
  std::mutex mutex_;
  std::vector<Copy> copies_;  ///< Oldest first.
  std::vector<Event> spare_events_;
  int64_t staged_bytes_ = 0;
};

}  // namespace tandem::detail::cuda
