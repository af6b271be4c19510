#pragma once

#include <atomic>
#include <memory>
#include <mutex>

#include <tandem/core/tensor.h>

namespace tandem::detail {

/// The bfloat16 form of a floating tensor, outside autograd and only for reading. That of a parameter, or of
/// a view of one, is kept until the parameter changes. Any other tensor is converted anew.
Tensor rounded(const Tensor& weight);

/// Whether `tensor` is a view of a leaf, or the leaf itself, which may be frozen.
bool is_of_parameter(const Tensor& tensor);

/// What `rounded` keeps with a Storage.
class RoundedCopies {
 public:
  Tensor of(const Tensor& weight);

  std::atomic<bool> is_parameter = false;

  /// Code outside the library has had the memory's address, and so may write there unnoticed at any time.
  std::atomic<bool> is_exposed = false;

 private:
  /// The copies hold for as long as this does.
  struct Moment {
    uint64_t version = 0;
    uint64_t graph_launches = 0;              ///< A replay may write anywhere, and tells the host nothing.
    std::shared_ptr<const uint64_t> capture;  ///< A graph makes its own copies, in each replay.

    bool operator==(const Moment&) const = default;
  };

  /// Of a run of the storage's elements.
  struct Copy {
    const float* source;
    Tensor values;
  };

  std::mutex mutex_;
  Moment made_at_;
  PooledVector<Copy> copies_;
};

}  // namespace tandem::detail
