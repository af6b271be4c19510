#include <algorithm>
#include <cmath>

#include "kernel_testing.h"

using namespace tandem;
using namespace tandem::test;
using detail::PointwiseLoss;

namespace {

void check_pointwise(PointwiseLoss loss, const Values& x, DType dtype, int64_t misalignment) {
  const int64_t count = std::ssize(x);
  INFO("loss ", int(loss), " on ", count, " of ", to_string(dtype), ", misaligned by ", misalignment);
  const Values target = sample(count, 2, DType::float32, 0, 1);
  constexpr float scale = 0.25;
  constexpr double grad = -1.5;

  double total = 0;
  Values slopes(count);
  for (int64_t i = 0; i < count; ++i) {
    if (loss == PointwiseLoss::squared_error) {
      total += std::pow(x[i] - target[i], 2);
      slopes[i] = scale * grad * 2 * (x[i] - target[i]);
    } else {
      total += std::log1p(std::exp(x[i])) - x[i] * target[i];
      slopes[i] = scale * grad * (1 / (1 + std::exp(-x[i])) - target[i]);
    }
  }

  const Tensor input = on_device(x, {count}, dtype);
  const Tensor wanted = on_device(target, {count}, DType::float32, misalignment);
  const Guarded out({});
  const Guarded again({});
  const Guarded grad_input({count}, dtype, misalignment);

  kernels().loss.pointwise(loss, out.tensor(), input, wanted, scale);
  kernels().loss.pointwise(loss, again.tensor(), input, wanted, scale);
  kernels().loss.pointwise_backward(loss, grad_input.tensor(), input, wanted, on_device({grad}, {}), scale);

  CHECK_CLOSE(out, Values({scale * total}), tolerance_of(DType::float32));
  CHECK_EQUAL(again, values_of(out.tensor()));
  CHECK_CLOSE(grad_input, slopes, tolerance_of(dtype));
}

struct Classification {
  int64_t classes;
  Values logits;
  Values labels;
  DType dtype = DType::float32;
  DType label_dtype = DType::int64;
  int64_t ignored_label = detail::no_id;
  bool mean = true;
  float smoothing = 0;

  int64_t rows() const { return std::ssize(labels); }
  bool counts(int64_t row) const { return labels[row] != static_cast<double>(ignored_label); }

  /// For the logit at `position` among all.
  double target(int64_t position) const {
    return double{smoothing} / classes +
           (labels[position / classes] == position % classes ? 1.0 - smoothing : 0);
  }

  double log_sum(int64_t row) const {
    const auto first = logits.begin() + row * classes;
    const double largest = *std::max_element(first, first + classes);

    double sum = 0;
    for (int64_t i = 0; i < classes; ++i) {
      sum += std::exp(first[i] - largest);
    }
    return largest + std::log(sum);
  }
};

Classification random_classification(int64_t rows, int64_t classes, DType dtype = DType::float32) {
  return {classes, sample(rows * classes, 1, dtype, -4, 4), sample(rows, 2, DType::int64, 0, classes), dtype};
}

/// The forward kernel's outputs.
struct Forward {
  Guarded losses, normalizers, weight, total;
  detail::CrossEntropy loss;

  explicit Forward(const Classification& task)
      : losses({task.rows()}), normalizers({task.rows(), 2}), weight(Shape{}), total(Shape{}) {
    loss = {.logits = on_device(task.logits, {task.rows(), task.classes}, task.dtype, task.rows() % 2),
            .labels = on_device(task.labels, {task.rows()}, task.label_dtype),
            .ignored_label = task.ignored_label,
            .mean = task.mean,
            .smoothing = task.smoothing,
            .losses = losses.tensor(),
            .normalizers = normalizers.tensor(),
            .weight = weight.tensor(),
            .total = total.tensor()};
    kernels().loss.cross_entropy(loss);
  }
};

void check_cross_entropy(const Classification& task) {
  const int64_t rows = task.rows();
  const int64_t classes = task.classes;
  INFO("[", rows, ", ", classes, "] of ", to_string(task.dtype));

  Values log_sums = generate(rows, [&](int64_t row) { return task.log_sum(row); });
  Values losses(rows);
  double counted = 0;
  double total = 0;

  for (int64_t row = 0; row < rows; ++row) {
    if (!task.counts(row)) continue;

    for (int64_t i = row * classes; i < (row + 1) * classes; ++i) {
      if (task.target(i) > 0) losses[row] += task.target(i) * (log_sums[row] - task.logits[i]);
    }
    total += losses[row];
    counted += 1;
  }
  const double weight = !task.mean ? 1 : counted == 0 ? 0 : 1 / counted;

  const Forward forward(task);
  const double tolerance = tolerance_of(DType::float32);
  CHECK_CLOSE(forward.losses, losses, tolerance);
  CHECK_CLOSE(forward.weight, Values({weight}), tolerance);
  CHECK_CLOSE(forward.total, Values({weight * total}), tolerance);

  for (const int64_t grad_count : {int64_t{1}, rows}) {
    const Values grad = sample(grad_count, 3);
    const Values slopes = generate(rows * classes, [&](int64_t i) {
      const int64_t row = i / classes;
      const double slope = std::exp(task.logits[i] - log_sums[row]) - task.target(i);
      return task.counts(row) ? weight * grad[row % grad_count] * slope : 0;
    });

    const Guarded grad_input({rows, classes}, task.dtype);
    kernels().loss.cross_entropy_backward(grad_input.tensor(), forward.loss, on_device(grad, {grad_count}));
    CHECK_CLOSE(grad_input, slopes, tolerance_of(task.dtype));
  }
}

}  // namespace

TEST_CASE("pointwise losses and their slopes handle every size, aligned or not") {
  for (const PointwiseLoss loss : {PointwiseLoss::squared_error, PointwiseLoss::logistic}) {
    for (const int64_t count : edge_sizes) {
      for (const DType dtype : floating_dtypes) {
        check_pointwise(loss, sample(count, 1, dtype, -4, 4), dtype, count % 3);
      }
    }
  }
  check_pointwise(PointwiseLoss::squared_error, sample(20'011, 1), DType::float32, 0);
}

TEST_CASE("pointwise losses survive extreme inputs and keep NaN") {
  for (const PointwiseLoss loss : {PointwiseLoss::squared_error, PointwiseLoss::logistic}) {
    check_pointwise(loss, {-300, -100, 0, 100, 300}, DType::float32, 0);
    check_pointwise(loss, {1, NAN, 2}, DType::float32, 0);
  }
}

TEST_CASE("cross-entropy and its slopes handle any rows and classes") {
  for (const Shape& shape : {Shape{0, 3}, {1, 1}, {3, 2}, {9, 16}, {7, 45}, {2, 1031}, {263, 3}}) {
    for (const DType dtype : floating_dtypes) {
      check_cross_entropy(random_classification(shape[0], shape[1], dtype));
    }
  }
}

TEST_CASE("cross-entropy takes int32 labels, and sums on request") {
  Classification task = random_classification(11, 33);
  task.label_dtype = DType::int32;
  task.mean = false;
  check_cross_entropy(task);
}

TEST_CASE("label smoothing spreads a share of each target over all classes") {
  for (const int64_t classes : {1, 45, 1031}) {
    for (const DType dtype : floating_dtypes) {
      Classification task = random_classification(3, classes, dtype);
      task.smoothing = classes == 45 ? 1 : 0.1;
      task.labels[1] = task.ignored_label = -100;
      check_cross_entropy(task);
    }
  }
}

TEST_CASE("ignored labels count for nothing, even when all are ignored") {
  for (const int64_t ignored : {-100, 2}) {
    Classification task = random_classification(6, 5);
    task.ignored_label = ignored;

    task.labels[1] = task.labels[4] = ignored;
    check_cross_entropy(task);

    task.labels.assign(6, ignored);
    check_cross_entropy(task);
  }
}

TEST_CASE("cross-entropy survives large and masked logits, and keeps NaN") {
  check_cross_entropy({3, {1000, 999, -1000, -1000, -1001, -1002}, {1, 0}});
  check_cross_entropy({3, {-INFINITY, 1, 2, 3, -INFINITY, -INFINITY}, {1, 0}});
  check_cross_entropy({3, {1, NAN, 2, 1, 2, 3}, {0, 2}});
}

TEST_CASE("a label outside the classes is reported with its value") {
  for (const int64_t label : {int64_t{5}, int64_t{-1}, int64_t{1} << 32}) {
    Classification task = random_classification(3, 5);
    task.labels[1] = label;

    CHECK_ERROR(Forward{task}; synchronize(device()), detail::bad_label_message(label, 5));
  }
  check_cross_entropy(random_classification(3, 5));
}
