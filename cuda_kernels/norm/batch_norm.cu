// Batch normalisation with its ReLU. Each direction is two launches: one sums over the batch, and one applies
// the result.

#include <tandem/core/internal/batch_norm.h>

#include "../families.h"
#include "channel_walk.cuh"

namespace tandem::detail::cuda {
namespace {

/// Enough to fill a large GPU, and few enough for the last block to add up quickly.
constexpr int64_t summing_blocks = max_summing_blocks / 4;
static_assert(summing_blocks <= Context::ticket_count);

template <int n>
__device__ std::array<ChannelNorm<float>, n> load_norms(const ChannelNorms& norms, int64_t first) {
  std::array<ChannelNorm<float>, n> own;
  for (int i = 0; i < n; ++i) {
    own[i] = {norms.mean[first + i], norms.inverse_deviation[first + i], norms.weight[first + i],
              norms.bias[first + i]};
  }
  return own;
}

template <class T, int n>
__global__ void measure_kernel(Moments moments, const T* in, ChannelWalk<n> walk,
                               ChannelSums<n> sum_channels) {
  await_previous_kernel();

  Pack<float, n> origin = {};
  TwoSums<n> sums = {};

  if (walk.has_channels()) {
    origin = load_floats<n>(in + walk.channel());

    const auto read = [&](int64_t at) { return load<n>(in + at); };
    walk.for_own_rows(read, [&](int64_t, const Pack<T, n>& x) {
      for (int i = 0; i < n; ++i) {
        const float offset = convert<float>(x[i]) - origin[i];
        sums.first[i] += offset;
        sums.second[i] += offset * offset;
      }
    });
  }

  sum_channels(walk, sums, [&](const TwoSums<n>& total) {
#pragma unroll
    for (int i = 0; i < n; ++i) {
      moments.store(in, walk.channel() + i, origin[i], total.first[i], total.second[i]);
    }
  });
}

template <class T, int n>
__global__ void normalize_kernel(T* out, const T* in, ChannelNorms norms, ChannelWalk<n> walk) {
  await_previous_kernel();
  if (!walk.has_channels()) return;

  const auto own = load_norms<n>(norms, walk.channel());
  const auto read = [&](int64_t at) { return load<n>(in + at); };

  walk.for_own_rows(read, [&](int64_t at, Pack<T, n> x) {
    for (int i = 0; i < n; ++i) {
      x[i] = convert<T>(own[i].output(convert<float>(x[i]), norms.relu));
    }
    store(out + at, x);
  });
}

/// What both kernels of backward work on.
template <class T, int n>
struct Gradients {
  const T* in;
  const T* grad_out;
  float* grad_weight;
  float* grad_bias;

  struct Packs {
    Pack<T, n> x, grad;
  };

  __device__ Packs operator()(int64_t at) const { return {load<n>(in + at), load<n>(grad_out + at)}; }
};

template <class T, int n>
__global__ void norm_parameters_backward_kernel(Gradients<T, n> gradients, ChannelNorms norms,
                                                ChannelWalk<n> walk, ChannelSums<n> sum_channels) {
  await_previous_kernel();
  TwoSums<n> sums = {};

  if (walk.has_channels()) {
    const auto own = load_norms<n>(norms, walk.channel());

    walk.for_own_rows(gradients, [&](int64_t, const auto& packs) {
      for (int i = 0; i < n; ++i) {
        const float x = convert<float>(packs.x[i]);
        const float grad = own[i].masked(convert<float>(packs.grad[i]), x, norms.relu);
        sums.first[i] += grad;
        sums.second[i] += grad * own[i].standardized(x);
      }
    });
  }

  sum_channels(walk, sums, [&](const TwoSums<n>& total) {
    for (int i = 0; i < n; ++i) {
      gradients.grad_bias[walk.channel() + i] = total.first[i];
      gradients.grad_weight[walk.channel() + i] = total.second[i];
    }
  });
}

/// `scale` turns the parameters' gradients into the means that `input_gradient` takes.
template <class T, int n>
__global__ void norm_input_backward_kernel(T* grad_in, Gradients<T, n> gradients, ChannelNorms norms,
                                           ChannelWalk<n> walk, float scale) {
  await_previous_kernel();
  if (!walk.has_channels()) return;

  const auto own = load_norms<n>(norms, walk.channel());
  const auto mean_grad = load_some<n>(gradients.grad_bias + walk.channel(), n) * scale;
  const auto mean_product = load_some<n>(gradients.grad_weight + walk.channel(), n) * scale;

  walk.for_own_rows(gradients, [&](int64_t at, const auto& packs) {
    Pack<T, n> result;
    for (int i = 0; i < n; ++i) {
      const float x = convert<float>(packs.x[i]);
      const float grad = own[i].masked(convert<float>(packs.grad[i]), x, norms.relu);
      result[i] = convert<T>(own[i].input_gradient(grad, x, mean_grad[i], mean_product[i]));
    }
    store(grad_in + at, result);
  });
}

/// For a kernel whose last two parameters are a walk and its ChannelSums.
template <int n, class Kernel, class... Arguments>
void launch_summing(const Context& context, Kernel kernel, const ChannelWalk<n>& walk,
                    Arguments... arguments) {
  const LaunchShape shape = walk.shape(summing_blocks);
  const Scratch<TwoSums<n>> of_block(context,
                                     shape.grid.y > 1 ? shape.grid.x * shape.grid.y * walk.width : 0);

  launch(context, kernel, shape, arguments..., walk, ChannelSums<n>{of_block.data(), context.tickets()});
}

template <int n>
LaunchShape applying_shape(const Context& context, const ChannelWalk<n>& walk) {
  return walk.shape(8 * context.sm_count());
}

}  // namespace

void Norms::measure_batch(const BatchNorm& norm, const RunningStatistics& running) {
  with_channel_pack(norm.channels(), {norm.input}, [&]<class T, int n>(Pack<T, n>) {
    const ChannelWalk<n> walk(norm.rows(), norm.channels());
    launch_summing(context_, measure_kernel<T, n>, walk, Moments(norm, running), norm.input.data<T>());
  });
}

void Norms::batch_norm(const Tensor& out, const BatchNorm& norm) {
  with_channel_pack(norm.channels(), {out, norm.input}, [&]<class T, int n>(Pack<T, n>) {
    const ChannelWalk<n> walk(norm.rows(), norm.channels());
    launch(context_, normalize_kernel<T, n>, applying_shape(context_, walk), out.data<T>(),
           norm.input.data<T>(), ChannelNorms(norm), walk);
  });
}

void Norms::batch_norm_backward(const Tensor& grad_in, const Tensor& grad_weight, const Tensor& grad_bias,
                                const Tensor& grad_out, const BatchNorm& norm, bool was_measured) {
  with_channel_pack(norm.channels(), {grad_out, grad_in, norm.input}, [&]<class T, int n>(Pack<T, n>) {
    const ChannelWalk<n> walk(norm.rows(), norm.channels());
    const Gradients<T, n> gradients = {norm.input.data<T>(), grad_out.data<T>(), grad_weight.data<float>(),
                                       grad_bias.data<float>()};

    launch_summing(context_, norm_parameters_backward_kernel<T, n>, walk, gradients, ChannelNorms(norm));
    if (!grad_in.defined()) return;

    launch(context_, norm_input_backward_kernel<T, n>, applying_shape(context_, walk), grad_in.data<T>(),
           gradients, ChannelNorms(norm), walk, was_measured ? 1.f / walk.rows : 0.f);
  });
}

}  // namespace tandem::detail::cuda
