#pragma once

#include <tandem/distributed/gradient_sync.h>
#include <tandem/distributed/parallel/sync/set_aside.h>

namespace tandem::detail {

/// A loss whose count is known to be a number of 0 or more, or else a float32 scalar on the GPU.
struct CheckedLoss {
  CheckedLoss(const char* call, const dist::CountedLoss& given, Device device);

  Tensor loss;  ///< Undefined if the host knows the count to be 0, unless it must lead to a gather.
  double host_count = 0;
  Tensor device_count;

  /// With a count on the GPU: 1 if that is positive, or a gather brings gradients from other ranks, else 0.
  Tensor keeps_gradients;
};

/// One loss's backward passes in a step. Their gradients are weighted by their counts, so that the team's
/// mean is their sum divided by the sum of the counts. Nothing here communicates.
class WeightedLoss {
 public:
  explicit WeightedLoss(Device device) : device_(device) {}

  /// Runs backward for a micro-batch. One that is its team's only batch needs no weight, which saves kernels.
  void add(const CheckedLoss& batch, std::span<Leaf* const> leaves, bool is_weighted);

  /// Counts samples whose backward the caller runs.
  void add_count(double count) { host_count_ += count; }

  /// To be called during `add`, when backward has nothing more to add to `leaf`.
  void settle(Leaf& leaf);

  /// The sum of the counts, or NaN if only the GPU knows it.
  double host_count() const;

  /// A float32 scalar on the device: the sum of the counts if they are weights, and 0 if they all were.
  const Tensor& weight();

  /// The `used` flag of the gradients, if only the GPU knows whether there were any samples.
  Tensor used() const { return has_device_count_ && host_count_ == 0 ? weight_ : Tensor(); }

  /// `total`, which includes this rank's weight, made safe to divide by. If it is 0, so are the gradients.
  Tensor divisor(const Tensor& total) const;

 private:
  void add_with_device_count(const CheckedLoss& batch, std::span<Leaf* const> leaves, bool is_weighted);
  void propagate(const Tensor& loss, const Tensor& count, bool is_weighted);

  Device device_;
  SetAside earlier_batches_;

  double host_count_ = 0;
  bool has_device_count_ = false;
  Tensor weight_;

  /// During a pass whose count is on the device: its loss's `keeps_gradients`.
  Tensor has_samples_;
};

}  // namespace tandem::detail
