#pragma once

#include <span>

#include <tandem/autograd/internal/leaf.h>

namespace tandem::detail {

/// Gradients that were taken from their leaves, to be added again once the new ones have been rescaled.
class SetAside {
 public:
  void take_from(std::span<Leaf* const> leaves);
  void give_back(Leaf& leaf);
  void give_back_all();

 private:
  struct Entry {
    Leaf* leaf;  ///< Null once it is given back.
    Tensor dense;
    RowSparse rows;
    Tensor used;
  };

  static void give_back(Entry& entry);

  PooledVector<Entry> entries_;
};

/// One rank's part of a step: backward passes whose gradients are weighted by their counts, so that the
/// team's mean is their sum divided by the sum of the counts. Nothing here communicates.
class WeightedStep {
 public:
  WeightedStep(Device device, bool has_teammates) : device_(device), has_teammates_(has_teammates) {}

  /// Starts afresh. Gradients that `leaves` hold from earlier steps are set aside until `end`.
  void begin(std::span<Leaf* const> leaves);

  /// Adds a micro-batch. A batch that is its team's only one needs no weight, which saves the kernels.
  void backward(const char* call, const Tensor& loss, Operand count, bool is_last);

  /// To be called during `backward`, when it has nothing more to add to `leaf`.
  void settle(Leaf& leaf);

  /// Marks the gradients as reduced.
  void end();

  /// Whether micro-batches are waiting for the last one, and `zero_grad` has not discarded them.
  bool is_under_way() const;

  bool is_weighted() const { return is_weighted_; }

  /// A float32 scalar on the device: the sum of the counts if the step is weighted, and 0 if they all were.
  const Tensor& weight();

  /// `total`, which includes this rank's weight, made safe to divide by. If it is 0, so are the gradients.
  Tensor divisor(const Tensor& total) const;

 private:
  void backward_with_host_count(const Tensor& loss, double count);
  void backward_with_device_count(const Tensor& loss, const Tensor& count);
  void add_weight(const Tensor& count);
  void propagate(const Tensor& loss, const Tensor& count) const;
  void set_used_flags(const Tensor& flag) const;
  bool any_gradient() const;

  Device device_;
  bool has_teammates_;
  std::span<Leaf* const> leaves_;
  SetAside earlier_steps_;
  SetAside earlier_batches_;

  bool is_open_ = false;
  bool had_gradients_ = false;
  bool is_weighted_ = false;
  bool has_host_samples_ = false;
  bool has_device_count_ = false;
  Tensor weight_;

  /// During a pass whose count is on the device: 1 if that is positive, else 0.
  Tensor has_samples_;
};

}  // namespace tandem::detail
