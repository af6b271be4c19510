#pragma once

#include <tandem/distributed/pipeline.h>

namespace tandem::detail {

/// One stage's part in a training step. It runs as many micro-batches ahead as there are stages behind it,
/// and then one forward for each backward. With three stages and four micro-batches:
///
///   stage 0:  F0 F1 F2       B0 F3 B1    B2    B3
///   stage 1:     F0 F1    B0 F2 B1 F3 B2    B3
///   stage 2:        F0 B0 F1 B1 F2 B2 F3 B3
class StageSchedule {
 public:
  StageSchedule(const dist::Group& chain, const dist::Group& replicas, dist::GradientSync& sync,
                const dist::Stage& stage, const Tensor& inputs, const Tensor& targets, int64_t micro_batches);

  /// Leaves the gradients reduced. Returns the mean loss.
  Tensor run();

 private:
  struct MicroBatch {
    Tensor input;
    Tensor output;
  };

  void take_input(int64_t index);
  void forward(int64_t index);
  void backward(int64_t index);
  void return_gradient(int64_t index);

  Tensor stand_in_for_loss(const Tensor& output, Operand count) const;
  void add_to_mean(const Tensor& loss, Operand count);
  Tensor mean_loss() const;

  bool is_first() const { return chain_.rank() == 0; }
  bool is_last() const { return chain_.rank() == chain_.size() - 1; }
  int64_t size() const { return std::ssize(batches_); }

  const dist::Group& chain_;
  const dist::Group& replicas_;
  dist::GradientSync& sync_;
  const dist::Stage& stage_;
  const Tensor& inputs_;
  const Tensor& targets_;

  PooledVector<MicroBatch> batches_;
  bool is_reduced_ = false;
  Tensor total_loss_;
  Tensor total_count_;
};

}  // namespace tandem::detail
