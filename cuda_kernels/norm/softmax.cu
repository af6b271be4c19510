#include "../families.h"
#include "../rows.cuh"

namespace tandem::detail::cuda {
namespace {

template <class Group, class T>
__global__ void softmax_kernel(T* out, const T* in, int64_t rows, int64_t width) {
  const int64_t start = Group::number() * width;
  await_previous_kernel();
  if (Group::number() >= rows) return;

  const ExpSum all = exp_sum<Group>(in + start, width);
  const float share = 1 / all.sum;

  for_each_part<Group, T>(width, [&](auto part) {
    auto x = part.read(in + start);
    part.for_each([&](int i) { x[i] = shifted_exp(x[i], all.max) * share; });
    part.write(out + start, x);
  });
}

template <class Group, class T>
__global__ void softmax_backward_kernel(T* grad_in, const T* out, const T* grad, int64_t rows,
                                        int64_t width) {
  const int64_t start = Group::number() * width;
  await_previous_kernel();
  if (Group::number() >= rows) return;

  float expected = 0;
  for_each_part<Group, T>(width, [&](auto part) {
    const auto y = part.read(out + start);
    const auto slopes = part.read(grad + start);
    part.for_each([&](int i) { expected += y[i] * slopes[i]; });
  });
  expected = Group::sum(expected);

  for_each_part<Group, T>(width, [&](auto part) {
    const auto y = part.read(out + start);
    auto slopes = part.read(grad + start);
    part.for_each([&](int i) { slopes[i] = y[i] * (slopes[i] - expected); });
    part.write(grad_in + start, slopes);
  });
}

}  // namespace

void Norms::softmax(const Tensor& out, const Tensor& in) {
  const int64_t rows = row_count(in);

  with_row_group(in, [&]<class Group, class T>(Group, T) {
    launch(context_, softmax_kernel<Group, T>, one_thread_each(rows * Group::threads), out.data<T>(),
           in.data<T>(), rows, in.size(-1));
  });
}

void Norms::softmax_backward(const Tensor& grad_in, const Tensor& out, const Tensor& grad) {
  const int64_t rows = row_count(out);

  with_row_group(out, [&]<class Group, class T>(Group, T) {
    launch(context_, softmax_backward_kernel<Group, T>, one_thread_each(rows * Group::threads),
           grad_in.data<T>(), out.data<T>(), grad.data<T>(), rows, out.size(-1));
  });
}

}  // namespace tandem::detail::cuda
