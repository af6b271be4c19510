#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include "context.h"

namespace tandem::detail::cuda {

/// Others' memory that tensors on one GPU use. It goes back when the stream has finished with it.
/// Thread-safe.
///
/// Nothing tells which memory a graph uses, so a graph holds every loan that existed during its capture.
class Loans {
 public:
  explicit Loans(const Context& context) : index_(context.index()), stream_(context.stream()) {}

  std::shared_ptr<void> add(std::function<void()> give_back);

  /// Returns what the graph has to keep.
  std::shared_ptr<void> begin_capture();
  void end_capture();

 private:
  std::shared_ptr<void> add_while_locked(std::function<void()> give_back);
  void end(const std::function<void()>& give_back);

  int index_;
  cudaStream_t stream_;

  std::mutex mutex_;
  std::vector<std::weak_ptr<void>> all_;
  std::shared_ptr<std::vector<std::shared_ptr<void>>> captured_;  ///< Null outside a capture.
};

}  // namespace tandem::detail::cuda
