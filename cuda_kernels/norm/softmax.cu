#include "../families.h"
#include "../rows.cuh"

namespace tandem::detail::cuda {
namespace {

template <class Group, class T>
__global__ void softmax_kernel(T* out, const T* in, int64_t rows, int64_t width, bool is_log) {
  const int64_t start = Group::number() * width;
  await_previous_kernel();
  if (Group::number() >= rows) return;

  const ExpSum all = exp_sum<Group>(in + start, width);
  const float share = 1 / all.sum;
  const float log_sum = logf(all.sum);

  for_each_part<Group, T>(width, [&](auto part) {
    auto x = part.read(in + start);
    part.for_each([&](int i) {
      x[i] = is_log ? functors::from_largest(x[i], all.max) - log_sum : shifted_exp(x[i], all.max) * share;
    });
    part.write(out + start, x);
  });
}

template <class Group, class T>
__global__ void softmax_backward_kernel(T* grad_in, const T* out, const T* grad, int64_t rows, int64_t width,
                                        bool is_log) {
  const int64_t start = Group::number() * width;
  await_previous_kernel();
  if (Group::number() >= rows) return;

  float expected = 0;
  for_each_part<Group, T>(width, [&](auto part) {
    const auto y = part.read(out + start);
    const auto slopes = part.read(grad + start);
    part.for_each([&](int i) { expected += (is_log ? 1 : y[i]) * slopes[i]; });
  });
  expected = Group::sum(expected);

  for_each_part<Group, T>(width, [&](auto part) {
    const auto y = part.read(out + start);
    auto slopes = part.read(grad + start);
    part.for_each([&](int i) {
      slopes[i] = is_log ? slopes[i] - expf(y[i]) * expected : y[i] * (slopes[i] - expected);
    });
    part.write(grad_in + start, slopes);
  });
}

void launch_softmax(const Context& context, const Tensor& out, const Tensor& in, bool is_log) {
  const int64_t rows = row_count(in);

  with_row_group(in, [&]<class Group, class T>(Group, T) {
    launch(context, softmax_kernel<Group, T>, one_thread_each(rows * Group::threads), out.data<T>(),
           in.data<T>(), rows, in.size(-1), is_log);
  });
}

void launch_softmax_backward(const Context& context, const Tensor& grad_in, const Tensor& out,
                             const Tensor& grad, bool is_log) {
  const int64_t rows = row_count(out);

  with_row_group(out, [&]<class Group, class T>(Group, T) {
    launch(context, softmax_backward_kernel<Group, T>, one_thread_each(rows * Group::threads),
           grad_in.data<T>(), out.data<T>(), grad.data<T>(), rows, out.size(-1), is_log);
  });
}

}  // namespace

void Norms::softmax(const Tensor& out, const Tensor& in) {
  launch_softmax(context_, out, in, /*is_log=*/false);
}

void Norms::softmax_backward(const Tensor& grad_in, const Tensor& out, const Tensor& grad) {
  launch_softmax_backward(context_, grad_in, out, grad, /*is_log=*/false);
}

void Norms::log_softmax(const Tensor& out, const Tensor& in) {
  launch_softmax(context_, out, in, /*is_log=*/true);
}

void Norms::log_softmax_backward(const Tensor& grad_in, const Tensor& out, const Tensor& grad) {
  launch_softmax_backward(context_, grad_in, out, grad, /*is_log=*/true);
}

}  // namespace tandem::detail::cuda
