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

template <class T>
void log_softmax_row(T* out, const T* in, int64_t width) {
  const float largest = largest_of(in, width);
  const float log_sum = std::log(
      serial_sum(0, width, [&](int64_t i, auto count) { return shifted_exp(in + i, count, largest); }));

  for_each_vector(0, width, [&](int64_t i, auto count) {
    store(out + i, functors::from_largest(load(in + i, count), largest) - log_sum, count);
  });
}

template <class T>
void log_softmax_row_backward(T* grad_in, const T* out, const T* grad, int64_t width) {
  const float total = serial_sum(0, width, [&](int64_t i, auto count) { return load(grad + i, count); });

  for_each_vector(0, width, [&](int64_t i, auto count) {
    store(grad_in + i, load(grad + i, count) - total * exp_or_zero(load(out + i, count), count), count);
  });
}

/// Calls `function(a row of out, that row of each input..., width)`.
template <class Function, class... Inputs>
void map_rows(const Function& function, const Tensor& out, const Inputs&... inputs) {
  const int64_t width = out.size(-1);

  with_floating_type(out.dtype(), [&]<class T>(T) {
    const auto map = [&](auto*... data) {
      parallel_for(row_count(out), transcendental_work * width, [=](int64_t begin, int64_t end) {
        for (int64_t first = begin * width; first < end * width; first += width) {
          function((data + first)..., width);
        }
      });
    };
    map(out.data<T>(), inputs.template data<T>()...);
  });
}

}  // namespace

void Norms::softmax(const Tensor& out, const Tensor& in) {
  map_rows([](auto... row) { softmax_row(row...); }, out, in);
}

void Norms::softmax_backward(const Tensor& grad_in, const Tensor& out, const Tensor& grad) {
  map_rows([](auto... row) { softmax_row_backward(row...); }, grad_in, out, grad);
}

void Norms::log_softmax(const Tensor& out, const Tensor& in) {
  map_rows([](auto... row) { log_softmax_row(row...); }, out, in);
}

void Norms::log_softmax_backward(const Tensor& grad_in, const Tensor& out, const Tensor& grad) {
  map_rows([](auto... row) { log_softmax_row_backward(row...); }, grad_in, out, grad);
}

}  // namespace tandem::detail::cpu
