#pragma once

#include <memory>
#include <string>
#include <vector>

#include <tandem/core/detail/lifetimes.h>
#include <tandem/core/shard.h>
#include <tandem/core/tensor.h>

namespace tandem::detail {
class GroupImpl;
}

namespace tandem::dist {

enum class ReduceOp { sum, max, min };

/// Ranks that communicate. Copies of a Group are the same group.
///
/// Every rank of a group makes the same collective calls in the same order, from one thread. Each call has a
/// deadline, and a miss throws an error that names the call and the ranks. Tensors may be on the CPU or on
/// the group's device; work on a GPU is queued in order with its kernels.
class Group {
 public:
  /// A group of this process alone.
  explicit Group(Device device = {});

  int rank() const;
  int size() const;
  Device device() const;

  /// "world", or the name given to `split`.
  const std::string& name() const;

  /// This rank's part of each batch, for a loader.
  Shard shard(std::vector<double> weights = {}) const { return {rank(), size(), std::move(weights)}; }

  /// In place. Every rank gets the same bits. The sum of booleans is their "or".
  void all_reduce(const Tensor& tensor, ReduceOp op = ReduceOp::sum) const;

  /// Every rank's tensor, in rank order: [size(), ...].
  Tensor all_gather(const Tensor& tensor) const;

  /// Cuts `tensor` into size() equal parts along dimension 0, and returns this rank's part of the reduction.
  Tensor reduce_scatter(const Tensor& tensor, ReduceOp op = ReduceOp::sum) const;

  /// Cuts `tensor` into size() equal parts along dimension 0, and sends part r to rank r. Returns the parts
  /// that came, in rank order, in a tensor of the same shape.
  Tensor all_to_all(const Tensor& tensor) const;

  /// Sends `parts[r]` to rank r, and returns what each rank sent here. The parts may differ in their first
  /// size, which may be 0.
  std::vector<Tensor> all_to_all(const std::vector<Tensor>& parts) const;

  void broadcast(const Tensor& tensor, int root = 0) const;

  /// Returns once every rank has called it. It does not wait for work that is queued on a GPU.
  void barrier() const;

  /// A send waits for its receive, whose tensor has the same shape and dtype.
  void send(const Tensor& tensor, int to) const;
  void receive(const Tensor& tensor, int from) const;

  /// The group of the ranks that give the same name, in their present order.
  Group split(const std::string& name) const;

  // For the library's own use.
  explicit Group(std::shared_ptr<detail::GroupImpl> impl) : impl_(std::move(impl)) {}
  detail::GroupImpl& impl() const { return *impl_; }

 private:
  detail::SharedState<detail::GroupImpl> impl_;
};

}  // namespace tandem::dist
