#pragma once

#include <tandem/core/internal/backend.h>
#include <tandem/core/internal/data_or_null.h>

#include "context.h"

// The kernel families of one GPU. Each method is defined beside its kernel.
namespace tandem::detail::cuda {

template <class Interface>
class Family : public Interface {
 public:
  explicit Family(const Context& context) : context_(context) {}

 protected:
  const Context& context_;
};

struct Elementwise final : Family<ElementwiseKernels> {
  using Family::Family;

  void copy(const Tensor& out, const Tensor& in) override;
  void copy_all(std::span<const TensorCopy> copies) override;
  void fill(const Tensor& out, double value) override;
  void arange(const Tensor& out) override;
  void map(MapOp op, DType dtype, std::span<const Operand> operands) override;
  void fused(const FusedKernel& kernel, DType dtype, std::span<const Operand> operands) override;
  void biased_gelu(const Tensor& out, const BiasedGelu& gelu) override;
  void biased_gelu_backward(const Tensor& grad_input, const Tensor& grad_bias, const BiasedGelu& gelu,
                            const Tensor& grad) override;
};

struct Randoms final : Family<RandomKernels> {
  using Family::Family;

  void draw(const Tensor& out, const Tensor& state, const Distribution& distribution) override;
  void draw_for_samples(const Tensor& out, const SampleStreams& streams, bool is_normal) override;
  void drop(const Tensor& out, const Tensor& in, const Dropout& dropout) override;
};

struct Reductions final : Family<ReduceKernels> {
  using Family::Family;

  void reduce(ReduceOp op, const Tensor& out, const Tensor& in, ReducedAxis axis, float scale) override;
  void scan(const Tensor& out, const Tensor& in, ReducedAxis axis, bool from_end) override;
  void sort(const Tensor& order, const Tensor& in, ReducedAxis axis, bool descending) override;
};

struct Indexing final : Family<IndexKernels> {
  using Family::Family;

  void select_rows(std::span<const Selection> lookups) override;
  void pool_rows(std::span<const PooledLookup> lookups) override;
  void spread_bags(std::span<const BagSpread> spreads) override;
  void score_rows(const Tensor& out, const Tensor& table, const Tensor& ids, const Tensor& vectors) override;
  void add_rows(const Tensor& table, const RowSparse& rows) override;
  void gather(const Tensor& out, const Tensor& in, const AxisIndex& pairs) override;
  void scatter(const Tensor& out, const Tensor& in, const AxisIndex& pairs, bool adds) override;
  void expect(const Tensor& holds, const char* failure) override;
};

struct Norms final : Family<NormKernels> {
  using Family::Family;

  void softmax(const Tensor& out, const Tensor& in) override;
  void softmax_backward(const Tensor& grad_in, const Tensor& out, const Tensor& grad) override;
  void log_softmax(const Tensor& out, const Tensor& in) override;
  void log_softmax_backward(const Tensor& grad_in, const Tensor& out, const Tensor& grad) override;
  void layer_norm(const Tensor& out, const RowNorm& norm) override;
  void layer_norm_backward(const RowNormGradients& grads, const RowNorm& norm, const Tensor& grad) override;
  void measure_batch(const BatchNorm& norm, const RunningStatistics& running) override;
  void batch_norm(const Tensor& out, const BatchNorm& norm) override;
  void batch_norm_backward(const Tensor& grad_in, const Tensor& grad_weight, const Tensor& grad_bias,
                           const Tensor& grad_out, const BatchNorm& norm, bool was_measured) override;
  void group_norm(const Tensor& out, const GroupNorm& norm) override;
  void group_norm_backward(const Tensor& grad_in, const Tensor& of_samples, const Tensor& grad_out,
                           const GroupNorm& norm) override;
};

struct Attentions final : Family<AttentionKernels> {
  using Family::Family;

  void forward(const Attention& attention) override;
  void backward(const AttentionTensors& grads, const Attention& attention) override;
};

struct Recurrences final : Family<RecurrentKernels> {
  using Family::Family;

  void forward(const Tensor& next_hidden, const Tensor& next_memory, const CellStep& step) override;
  void backward(const CellGradients& grads, const CellStep& step) override;
};

struct Routing final : Family<RoutingKernels> {
  using Family::Family;

  void route(std::span<const Route> routes) override;
  void check_unused(std::span<const Tensor> ids) override;
};

struct Losses final : Family<LossKernels> {
  using Family::Family;

  void pointwise(PointwiseLoss loss, const Tensor& total, const Tensor& input, const Tensor& target,
                 float scale) override;
  void pointwise_backward(PointwiseLoss loss, const Tensor& grad_input, const Tensor& input,
                          const Tensor& target, const Tensor& grad, float scale) override;
  void cross_entropy_in_place(const LogitChunk& chunk) override;
  Chunking chunking() const override;
  void cross_entropy(const CrossEntropy& loss) override;
  void cross_entropy_backward(const Tensor& grad_input, const CrossEntropy& loss,
                              const Tensor& grad) override;
};

struct Optimizers final : Family<OptimizerKernels> {
  using Family::Family;

  void assign(std::span<const ParameterUpdate> updates) override;
  void sum_of_squares(const Tensor& squares, std::span<const Gradient> gradients) override;
  void clip(const Tensor& norm, std::span<const Gradient> gradients, const Tensor& squares,
            float max_norm) override;
  void scale(std::span<const Gradient> gradients, const Tensor& factor) override;
};

}  // namespace tandem::detail::cuda
