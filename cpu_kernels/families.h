#pragma once

#include <memory>

#include <tandem/core/internal/backend.h>
#include <tandem/core/internal/data_or_null.h>

// The kernel families of the CPU.
namespace tandem::detail::cpu {

std::unique_ptr<ElementwiseKernels> make_elementwise_kernels();
std::unique_ptr<GemmKernels> make_gemm_kernels();
std::unique_ptr<EmbeddingKernels> make_embedding_kernels();
std::unique_ptr<RoutingKernels> make_routing_kernels();
std::unique_ptr<LossKernels> make_loss_kernels();
std::unique_ptr<OptimizerKernels> make_optimizer_kernels();

// Each method of these is defined beside its kernel.

struct Randoms final : RandomKernels {
  void draw(const Tensor& out, const Tensor& state, const Distribution& distribution) override;
  void draw_for_samples(const Tensor& out, const SampleStreams& streams, bool is_normal) override;
  void drop(const Tensor& out, const Tensor& in, const Dropout& dropout) override;
};

struct Reductions final : ReduceKernels {
  void reduce(ReduceOp op, const Tensor& out, const Tensor& in, ReducedAxis axis, float scale) override;
  void scan(const Tensor& out, const Tensor& in, ReducedAxis axis, bool from_end) override;
  void sort(const Tensor& order, const Tensor& in, ReducedAxis axis, bool descending) override;
};

struct Indexing final : IndexKernels {
  void select_rows(std::span<const Selection> lookups) override;
  void pool_rows(std::span<const PooledLookup> lookups) override;
  void spread_bags(std::span<const BagSpread> spreads) override;
  void score_rows(const Tensor& out, const Tensor& table, const Tensor& ids, const Tensor& vectors) override;
  void add_rows(const Tensor& table, const RowSparse& rows) override;
  void gather(const Tensor& out, const Tensor& in, const AxisIndex& pairs) override;
  void scatter(const Tensor& out, const Tensor& in, const AxisIndex& pairs, bool adds) override;
  void expect(const Tensor& holds, const char* failure) override;
};

struct Norms final : NormKernels {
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

struct Attentions final : AttentionKernels {
  void forward(const Attention& attention) override;
  void backward(const AttentionTensors& grads, const Attention& attention) override;
};

struct Recurrences final : RecurrentKernels {
  void forward(const Tensor& next_hidden, const Tensor& next_memory, const CellStep& step) override;
  void backward(const CellGradients& grads, const CellStep& step) override;
};

struct Convolutions final : ConvKernels {
  void convolve(const Convolution& convolution) override;
  void pool(const Tensor& out, const Tensor& winners, const Tensor& in, const Windows& windows) override;
  void pool_backward(const Tensor& grad_in, const Tensor& grad_out, const Tensor& winners,
                     const Windows& windows) override;
};

/// Calls `function` with a pointer to the elements of int32 or int64 `ids`.
template <class Function>
void with_ids(const Tensor& ids, Function&& function) {
  ids.dtype() == DType::int32 ? function(ids.data<const int32_t>()) : function(ids.data<const int64_t>());
}

/// The slots of a RowSparse's `ids` that come before the unused ones.
int64_t rows_in_use(const Tensor& ids);

}  // namespace tandem::detail::cpu
