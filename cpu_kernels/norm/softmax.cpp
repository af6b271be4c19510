#include "../exponentials.h"
#include "../families.h"
#include "../summation.h"

namespace tandem::detail::cpu {
namespace {

template <class T>
void softmax_row(T* out, const T* in, int64_t width) {
  // A float32 output can hold the exponentials meanwhile. bfloat16 would round them twice.
  constexpr bool keeps_powers = std::is_same_v<T, float>;
  const float largest = largest_of(in, width);

  const float share = 1 / serial_sum(0, width, [&](int64_t i, auto count) {
                        const Floats powers = shifted_exp(in + i, count, largest);
                        if (keeps_powers) store(out + i, powers, count);
                        return powers;
                      });

  for_each_vector(0, width, [&](int64_t i, auto count) {
    store(out + i, share * (keeps_powers ? load(out + i, count) : shifted_exp(in + i, count, largest)),
          count);
  });
}

template <class T>
void softmax_row_backward(T* grad_in, const T* out, const T* grad, int64_t width) {
  const float expected = serial_sum(
      0, width, [&](int64_t i, auto count) { return load(out + i, count) * load(grad + i, count); });

  for_each_vector(0, width, [&](int64_t i, auto count) {
    store(grad_in + i, load(out + i, count) * (load(grad + i, count) - expected), count);
  });
}

}  // namespace

void Norms::softmax(const Tensor& out, const Tensor& in) {
  const int64_t width = in.size(-1);

  with_floating_type(in.dtype(), [&]<class T>(T) {
    T* results = out.data<T>();
    const T* inputs = in.data<T>();

    parallel_for(row_count(in), transcendental_work * width, [=](int64_t begin, int64_t end) {
      for (int64_t first = begin * width; first < end * width; first += width) {
        softmax_row(results + first, inputs + first, width);
      }
    });
  });
}

void Norms::softmax_backward(const Tensor& grad_in, const Tensor& out, const Tensor& grad) {
  const int64_t width = out.size(-1);

  with_floating_type(out.dtype(), [&]<class T>(T) {
    T* slopes = grad_in.data<T>();
    const T* results = out.data<T>();
    const T* grads = grad.data<T>();

    parallel_for(row_count(out), 2 * width, [=](int64_t begin, int64_t end) {
      for (int64_t first = begin * width; first < end * width; first += width) {
        softmax_row_backward(slopes + first, results + first, grads + first, width);
      }
    });
  });
}

}  // namespace tandem::detail::cpu
