#pragma once

#include <memory>

#include <tandem/core/internal/backend.h>

// The kernel families of the CPU.
namespace tandem::detail::cpu {

std::unique_ptr<ElementwiseKernels> make_elementwise_kernels();
std::unique_ptr<ReduceKernels> make_reduce_kernels();
std::unique_ptr<IndexKernels> make_index_kernels();
std::unique_ptr<GemmKernels> make_gemm_kernels();
std::unique_ptr<EmbeddingKernels> make_embedding_kernels();
std::unique_ptr<RoutingKernels> make_routing_kernels();
std::unique_ptr<LossKernels> make_loss_kernels();
std::unique_ptr<OptimizerKernels> make_optimizer_kernels();

// Each method of these is defined beside its kernel.

struct Randoms final : RandomKernels {
  void draw(const Tensor& out, const Tensor& state, const Distribution& distribution) override;
  void drop(const Tensor& out, const Tensor& in, const Dropout& dropout) override;
};

struct Norms final : NormKernels {
  void softmax(const Tensor& out, const Tensor& in) override;
  void softmax_backward(const Tensor& grad_in, const Tensor& out, const Tensor& grad) override;
  void layer_norm(const Tensor& out, const RowNorm& norm) override;
  void layer_norm_backward(const RowNormGradients& grads, const RowNorm& norm, const Tensor& grad) override;
  void measure_batch(const BatchNorm& norm, const RunningStatistics& running) override;
  void batch_norm(const Tensor& out, const BatchNorm& norm) override;
  void batch_norm_backward(const Tensor& grad_in, const Tensor& grad_weight, const Tensor& grad_bias,
                           const Tensor& grad_out, const BatchNorm& norm, bool was_measured) override;
};

struct Attentions final : AttentionKernels {
  void forward(const Attention& attention) override;
  void backward(const AttentionTensors& grads, const Attention& attention) override;
};

struct Convolutions final : ConvKernels {
  void convolve(const Convolution& convolution) override;
  void pool(const Tensor& out, const Tensor& winners, const Tensor& in, const Windows& windows) override;
  void pool_backward(const Tensor& grad_in, const Tensor& grad_out, const Tensor& winners,
                     const Windows& windows) override;
};

/// The elements of a tensor that may be absent.
template <class T>
T* data_or_null(const Tensor& tensor) {
  return tensor.defined() ? tensor.data<T>() : nullptr;
}

/// Calls `function` with a pointer to the elements of int32 or int64 `ids`.
template <class Function>
void with_ids(const Tensor& ids, Function&& function) {
  ids.dtype() == DType::int32 ? function(ids.data<const int32_t>()) : function(ids.data<const int64_t>());
}

/// The slots of a RowSparse's `ids` that come before the unused ones.
int64_t rows_in_use(const Tensor& ids);

}  // namespace tandem::detail::cpu
