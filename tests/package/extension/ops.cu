#include <tandem/cuda.h>

#include "ops.h"

using namespace tandem;

namespace {

__global__ void row_means_kernel(const float* x, float* means, int width) {
  float total = 0;
  for (int column = threadIdx.x; column < width; column += warpSize) {
    total += x[blockIdx.x * width + column];
  }
  for (int distance = warpSize / 2; distance > 0; distance /= 2) {
    total += __shfl_xor_sync(0xffffffff, total, distance);
  }
  if (threadIdx.x == 0) means[blockIdx.x] = total / width;
}

__global__ void subtract_kernel(const float* x, const float* means, float* y) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  y[i] = x[i] - means[blockIdx.x];
}

Tensor centered(const Tensor& x) {
  if (x.device().is_cpu()) return x - mean(x, {1}, true);

  const unsigned rows = x.size(0);
  const unsigned width = x.size(1);
  const cuda::Scratch<float> means(x.device(), rows);
  const Tensor y = empty(x.shape(), x.options());

  // One through the checked launch, and one by hand.
  cuda::launch("row means", row_means_kernel, x.device(), {.grid = rows, .block = 32}, x, means.data(),
               width);
  subtract_kernel<<<rows, width, 0, cuda::stream(x.device())>>>(x.data<float>(), means.data(),
                                                                y.mutable_data<float>());
  cuda::check(cudaGetLastError(), "subtracting the means");
  return y;
}

}  // namespace

struct SwiGlu {
  template <class T>
  TANDEM_HOST_DEVICE T operator()(T gate, T up) const {
    return gate / (1 + exp(-gate)) * up;
  }
};

Tensor center(const Tensor& x) {
  return autograd::record("center", centered(x.detach().contiguous()), {x},
                          [](autograd::Backward& pass) { pass.give(0, centered(pass.grad().contiguous())); });
}

Tensor swiglu(const Tensor& gate, const Tensor& up) {
  return elementwise(SwiGlu{}, gate, up);
}
