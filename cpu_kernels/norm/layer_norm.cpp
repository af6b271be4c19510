#include <tandem/core/factories.h>
#include <tandem/core/internal/normalizers.h>

#include "../families.h"
#include "../summation.h"

namespace tandem::detail::cpu {
namespace {

/// A row is passed over this often, mostly in the first cache.
constexpr int64_t passes = 3;

/// A pass of its own over a row in the first cache, so that all rounds as it does with a separate sum.
template <class T>
[[gnu::noinline]] void add_row(T* out, const T* a, const T* b, int64_t row, int64_t width) {
  for_each_vector(row * width, (row + 1) * width, [=](int64_t i, auto count) {
    store(out + i, load(a + i, count) + load(b + i, count), count);
  });
}

/// A RowNorm, as plain pointers.
template <class T>
class Rows {
 public:
  explicit Rows(const RowNorm& norm)
      : input_(norm.input.data<T>()),
        a_(data_or_null<T>(norm.a)),
        b_(data_or_null<T>(norm.b)),
        weight_(data_or_null<float>(norm.weight)),
        bias_(data_or_null<float>(norm.bias)),
        means_(norm.means.data<float>()),
        scales_(norm.scales.data<float>()),
        width_(norm.input.size(-1)),
        eps_(norm.eps),
        centres_(norm.centres) {}

  /// The variance has a pass of its own: the mean of squares would lose it beside a large mean.
  [[gnu::flatten]] void normalize(T* out, int64_t row) const {
    if (a_) add_row(input_, a_, b_, row, width_);

    const T* x = input_ + row * width_;
    const float mean = centres_ ? mean_of([&](int64_t i, auto count) { return load(x + i, count); }) : 0;
    const float variance = mean_of([&](int64_t i, auto count) {
      const Floats centred = load(x + i, count) - mean;
      return centred * centred;
    });

    const RowMoments moments = are_ordinary(mean, variance) ? RowMoments{mean, 1 / std::sqrt(variance + eps_)}
                                                            : measure_again(x, mean, variance);
    means_[row] = moments.mean;
    scales_[row] = moments.scale;

    for_each_vector(0, width_, [&](int64_t i, auto count) {
      const Floats y = weighted((load(x + i, count) - moments.mean) * moments.scale, i, count);
      store(out + i, bias_ ? y + load(bias_ + i, count) : y, count);
    });
  }

  [[gnu::flatten]] void input_gradient(T* out, const T* grad, int64_t row) const {
    const auto normalized = normalized_row(row);
    const auto slopes = [&](int64_t i, auto count) { return weighted(load(grad + i, count), i, count); };

    const float shift = centres_ ? mean_of(slopes) : 0;
    const float stretch =
        mean_of([&](int64_t i, auto count) { return slopes(i, count) * normalized(i, count); });
    const float scale = scales_[row];

    for_each_vector(0, width_, [&](int64_t i, auto count) {
      store(out + i, scale * (slopes(i, count) - shift - stretch * normalized(i, count)), count);
    });
  }

  /// `sums` is [2, width]: for the weight, and for the bias.
  [[gnu::flatten]] void add_parameter_gradients(float* sums, const T* grad, int64_t row) const {
    const auto normalized = normalized_row(row);

    for_each_vector(0, width_, [&](int64_t i, auto count) {
      const Floats slopes = load(grad + i, count);
      store(sums + i, load(sums + i, count) + slopes * normalized(i, count), count);
      store(sums + width_ + i, load(sums + width_ + i, count) + slopes, count);
    });
  }

 private:
  template <class Terms>
  float mean_of(const Terms& terms) const {
    return serial_sum(0, width_, terms) / width_;
  }

  [[gnu::noinline]] RowMoments measure_again(const T* x, float mean, float variance) const {
    return careful_moments(mean, variance, eps_, centres_, [&](auto term) {
      return mean_of([&](int64_t i, auto count) { return term(load(x + i, count)); });
    });
  }

  template <class Count>
  Floats weighted(Floats values, int64_t i, Count count) const {
    return weight_ ? values * load(weight_ + i, count) : values;
  }

  auto normalized_row(int64_t row) const {
    return [x = input_ + row * width_, mean = means_[row], scale = scales_[row]](int64_t i, auto count) {
      return (load(x + i, count) - mean) * scale;
    };
  }

  T* input_;
  const T* a_;
  const T* b_;
  const float* weight_;
  const float* bias_;
  float* means_;
  float* scales_;
  int64_t width_;
  float eps_;
  bool centres_;
};

/// `subtotals` is [segments, width], with any stride between segments.
void add_up(const Tensor& total, const Tensor& subtotals) {
  if (!total.defined()) return;

  const float* first = subtotals.data<float>();
  const int64_t stride = subtotals.stride(0);
  sum_rows(total.data<float>(), total.numel(), subtotals.size(0), 1,
           [=](int64_t segment, auto add) { add(first + segment * stride, 1); });
}

}  // namespace

void Norms::layer_norm(const Tensor& out, const RowNorm& norm) {
  const int64_t width = out.size(-1);

  with_floating_type(out.dtype(), [&]<class T>(T) {
    const Rows<T> rows(norm);
    T* results = out.data<T>();

    parallel_for(row_count(out), passes * width, [&](int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; ++row) {
        rows.normalize(results + row * width, row);
      }
    });
  });
}

// The parameters' gradients are summed in segments of a fixed length, so any number of threads gives the same
// bits.
void Norms::layer_norm_backward(const RowNormGradients& grads, const RowNorm& norm, const Tensor& grad) {
  constexpr int64_t length = terms_per_subtotal;
  const int64_t width = grad.size(-1);
  const int64_t count = row_count(grad);
  const int64_t segments = divide_up(count, length);

  const Tensor subtotals = zeros({segments, 2, width});
  auto* sums = subtotals.data<float>();

  with_floating_type(grad.dtype(), [&]<class T>(T) {
    const Rows<T> rows(norm);
    const T* slopes = grad.data<T>();
    const T* residual = data_or_null<T>(grads.residual);
    T* results = data_or_null<T>(grads.input);

    parallel_for(segments, passes * length * width, [&](int64_t begin, int64_t end) {
      for (int64_t row = begin * length; row < std::min(count, end * length); ++row) {
        if (results) rows.input_gradient(results + row * width, slopes + row * width, row);
        if (results && residual) add_row(results, results, residual, row, width);
        rows.add_parameter_gradients(sums + row / length * 2 * width, slopes + row * width, row);
      }
    });
  });

  add_up(grads.weight, subtotals.select(1, 0));
  add_up(grads.bias, subtotals.select(1, 1));
}

}  // namespace tandem::detail::cpu
