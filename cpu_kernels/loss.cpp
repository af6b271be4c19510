#include <tandem/core/internal/data_or_null.h>
#include <tandem/core/internal/normalizers.h>

#include "exponentials.h"
#include "families.h"
#include "summation.h"

namespace tandem::detail::cpu {
namespace {

int64_t work_of(PointwiseLoss loss) {
  return loss == PointwiseLoss::logistic ? 2 * transcendental_work : 1;
}

/// A target for each element of the input.
Tensor written_out(const Tensor& target, int64_t count) {
  if (target.numel() == count) return target;
  return target.reshape({1, -1}).expand({count / target.numel(), target.numel()}).contiguous();
}

/// Throws for a label outside the classes.
template <class Label>
int64_t count_labels(const Label* labels, int64_t rows, int64_t classes, int64_t ignored_label) {
  int64_t counted = 0;

  for (int64_t row = 0; row < rows; ++row) {
    if (labels[row] == ignored_label) continue;
    if (labels[row] < 0 || labels[row] >= classes) throw Error(bad_label_message(labels[row], classes));
    ++counted;
  }
  return counted;
}

/// How far the target's logits lie below the largest, on average.
template <class T>
float shortfall(const T* values, int64_t classes, int64_t label, float largest, float smoothing) {
  const float of_label = -functors::from_largest(static_cast<float>(values[label]), largest);
  if (smoothing == 0) return of_label;

  const float share = smoothing / classes;
  const auto terms = [&](int64_t i, auto count) {
    return -share * functors::from_largest(load(values + i, count), largest);
  };
  return functors::weighted(1 - smoothing, of_label) + serial_sum(0, classes, terms);
}

struct RowLoss {
  float loss;
  Normalizer normalizer;
};

template <class T>
RowLoss loss_of_row(const T* values, int64_t classes, int64_t label, bool ignored, float smoothing) {
  const float largest = largest_of(values, classes);
  const auto terms = [&](int64_t i, auto count) { return shifted_exp(values + i, count, largest); };
  const float sum = serial_sum(0, classes, terms);
  const float log_sum = std::log(sum);

  return {ignored ? 0 : shortfall(values, classes, label, largest, smoothing) + log_sum,
          Normalizer::of(largest, sum, log_sum)};
}

/// out = factor * (softmax - target). It may be `values`.
template <class T>
void slopes_of_row(T* out, const T* values, int64_t classes, int64_t label, Normalizer normalizer,
                   float smoothing, float factor) {
  const float other_target = smoothing / classes;
  const float label_target = 1 - smoothing + other_target;

  for_each_vector(0, classes, [&](int64_t i, auto count) {
    const Floats softmax = normalizer.share * shifted_exp(values + i, count, normalizer.shift);
    const Ints is_label = lane_numbers() == static_cast<int32_t>(std::clamp<int64_t>(label - i, -1, lanes));
    store(out + i, factor * (softmax - (is_label ? splat(label_target) : splat(other_target))), count);
  });
}

template <class T, class Label>
void cross_entropy_forward(const CrossEntropy& loss, const T* logits, const Label* labels) {
  const int64_t rows = loss.logits.size(0);
  const int64_t classes = loss.logits.size(1);
  const int64_t counted = count_labels(labels, rows, classes, loss.ignored_label);
  auto* losses = loss.losses.data<float>();
  auto* normalizers = static_cast<Normalizer*>(loss.normalizers.raw_data());

  parallel_for(rows, transcendental_work * classes, [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      const RowLoss result = loss_of_row(logits + row * classes, classes, labels[row],
                                         labels[row] == loss.ignored_label, loss.smoothing);
      losses[row] = result.loss;
      normalizers[row] = result.normalizer;
    }
  });

  const double weight = !loss.mean ? 1 : counted == 0 ? 0 : 1.0 / counted;
  const auto terms = [&](int64_t i, auto count) { return load(losses + i, count); };
  *loss.weight.data<float>() = weight;
  *loss.total.data<float>() = weight * parallel_sum(rows, 1, terms);
}

template <class T, class Label>
void cross_entropy_slopes(T* slopes, const CrossEntropy& loss, const Label* labels, const Tensor& grad) {
  const int64_t classes = loss.logits.size(1);
  const T* logits = loss.logits.data<T>();
  const auto* normalizers = static_cast<const Normalizer*>(loss.normalizers.raw_data());
  const float weight = *loss.weight.data<float>();
  const float* grads = grad.data<float>();
  const int64_t grad_stride = grad.numel() == 1 ? 0 : 1;

  parallel_for(loss.logits.size(0), transcendental_work * classes, [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      T* out = slopes + row * classes;
      if (labels[row] == loss.ignored_label) {
        std::fill_n(out, classes, T(0));
      } else {
        slopes_of_row(out, logits + row * classes, classes, labels[row], normalizers[row], loss.smoothing,
                      weight * grads[row * grad_stride]);
      }
    }
  });
}

template <class T, class Label>
void chunk_in_place(const LogitChunk& chunk, T* logits, const Label* labels) {
  const int64_t rows = chunk.logits.size(0);
  const int64_t classes = chunk.classes;
  const float* factors = data_or_null<float>(chunk.factors);
  auto* losses = chunk.losses.data<float>();
  count_labels(labels, rows, classes, chunk.ignored_label);

  parallel_for(rows, 2 * transcendental_work * classes, [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      T* values = logits + row * chunk.logits.size(1);
      if (labels[row] == chunk.ignored_label) {
        losses[row] = 0;
        std::fill_n(values, classes, T(0));
        continue;
      }

      const auto [loss, normalizer] = loss_of_row(values, classes, labels[row], false, chunk.smoothing);
      losses[row] = loss;
      if (chunk.makes_gradient)
        slopes_of_row(values, values, classes, labels[row], normalizer, chunk.smoothing,
                      factors ? factors[row] : 1);
    }
  });
}

class Kernels final : public LossKernels {
 public:
  void pointwise(PointwiseLoss loss, const Tensor& total, const Tensor& input, const Tensor& target,
                 float scale) override {
    const Tensor whole_target = written_out(target, input.numel());
    const float* targets = whole_target.data<float>();

    with_floating_type(input.dtype(), [&]<class T>(T) {
      const T* inputs = input.data<T>();

      with_functor(loss, [&](auto functor) {
        const auto terms = [=](int64_t i, auto count) {
          return apply(functor, load(inputs + i, count), load(targets + i, count));
        };
        *total.data<float>() = scale * parallel_sum(input.numel(), work_of(loss), terms);
      });
    });
  }

  void pointwise_backward(PointwiseLoss loss, const Tensor& grad_input, const Tensor& input,
                          const Tensor& target, const Tensor& grad, float scale) override {
    const Tensor whole_target = written_out(target, input.numel());
    const float* targets = whole_target.data<float>();
    const float factor = scale * *grad.data<float>();

    with_floating_type(input.dtype(), [&]<class T>(T) {
      const T* inputs = input.data<T>();
      T* slopes = grad_input.data<T>();

      with_functor(loss, [&](auto functor) {
        const auto slope = [=](float x, float wanted) { return functor.slope(x, wanted); };

        parallel_for(input.numel(), work_of(loss), [=](int64_t begin, int64_t end) {
          for_each_vector(begin, end, [=](int64_t i, auto count) {
            store(slopes + i, factor * apply(slope, load(inputs + i, count), load(targets + i, count)),
                  count);
          });
        });
      });
    });
  }

  void cross_entropy(const CrossEntropy& loss) override {
    with_floating_type(loss.logits.dtype(), [&]<class T>(T) {
      with_ids(loss.labels,
               [&](const auto* labels) { cross_entropy_forward(loss, loss.logits.data<T>(), labels); });
    });
  }

  void cross_entropy_backward(const Tensor& grad_input, const CrossEntropy& loss,
                              const Tensor& grad) override {
    with_floating_type(loss.logits.dtype(), [&]<class T>(T) {
      with_ids(loss.labels,
               [&](const auto* labels) { cross_entropy_slopes(grad_input.data<T>(), loss, labels, grad); });
    });
  }

  void cross_entropy_in_place(const LogitChunk& chunk) override {
    with_floating_type(chunk.logits.dtype(), [&]<class T>(T) {
      with_ids(chunk.labels,
               [&](const auto* labels) { chunk_in_place(chunk, chunk.logits.data<T>(), labels); });
    });
  }

  /// Each chunk's GEMMs pack the whole weight, so they need hundreds of rows for each thread.
  Chunking chunking() const override { return {.bytes = 512 << 20, .column_multiple = 1}; }
};

}  // namespace

std::unique_ptr<LossKernels> make_loss_kernels() {
  return std::make_unique<Kernels>();
}

}  // namespace tandem::detail::cpu
