// The losses over classes. Plain labels have a fused kernel, and the rest is made of `log_softmax`.

#include <tandem/autograd/internal/compute.h>
#include <tandem/autograd/internal/indexing.h>
#include <tandem/autograd/record.h>
#include <tandem/core/factories.h>
#include <tandem/core/internal/fail.h>
#include <tandem/core/internal/tensor_impl.h>
#include <tandem/nn/internal/losses.h>

namespace tandem {

using namespace autograd;
using namespace detail;

namespace {

Shape without_dim(Shape shape, int64_t dim) {
  shape.erase(shape.begin() + dim);
  return shape;
}

/// Checks a loss's scores and class weights. It shows any tensor shaped like the scores as rows of classes.
class ClassRows {
 public:
  ClassRows(const char* op, const Tensor& scores, const Tensor& targets, const Tensor& weight,
            std::optional<int64_t> dim)
      : op_(op), shape_(scores.shape()) {
    check_floating(op, "logits", scores);
    check_same_device(op, scores, targets);
    if (scores.dim() > 0) dim_ = checked_dim(op, dim.value_or(-1), scores.dim(), shape_);
    if (scores.dim() == 0 || shape_[dim_] == 0) fail(op, ": logits ", shape_, " are not [samples, classes]");

    const bool fit_either_way =
        scores.dim() > 3 && (targets.shape() == shape_ || samples() == without_dim(shape_, 1));
    if (fit_either_way && !dim)
      fail(op, ": logits ", shape_, " may have their classes second or last; give {.dim = 1} or {.dim = -1}");
    if (!weight.defined()) return;

    check_floating(op, "weight", weight);
    check_same_device(op, scores, weight);
    if (weight.shape() != Shape{shape_[dim_]})
      fail(op, ": logits ", shape_, " have ", shape_[dim_], " classes, but the weight is ", weight.shape());
  }

  Shape samples() const { return without_dim(shape_, dim_); }

  Tensor of(Tensor x) const {
    for (int64_t dim = dim_; dim + 1 < x.dim(); ++dim)
      x = x.transpose(dim, dim + 1);
    return x.dim() == 2 ? x.contiguous() : x.reshape({x.numel() / x.size(-1), x.size(-1)});
  }

  Tensor of_labels(const Tensor& labels) const {
    check_indices(op_, "labels", labels);

    if (labels.shape() != samples()) {
      const bool classes_are_second = shape_.size() > 2 && labels.shape() == without_dim(shape_, 1);
      fail(op_, ": logits ", shape_, " need ", shape_.size() == 2 ? text(samples()[0]) : text(samples()),
           " labels, but got ", labels.shape(),
           classes_are_second ? "; for classes in dimension 1, give {.dim = 1}" : "");
    }
    return labels.dim() == 1 ? labels.contiguous() : labels.reshape({labels.numel()});
  }

 private:
  const char* op_;
  Shape shape_;
  int64_t dim_ = 0;
};

/// Labels [N] and what each counts for: its class's weight, or 0 if it is ignored.
class WeightedLabels {
 public:
  WeightedLabels(const char* op, const Tensor& labels, std::optional<int64_t> ignored, const Tensor& weight)
      : op_(op),
        counts_(ignored ? labels.to(DType::int64) != *ignored
                        : labels == labels),  // NOLINT(misc-redundant-expression)
        labels_(where(counts_, labels, 0)),
        weights_(only_counted(weight.defined() ? take_along(op, weight.to(DType::float32), 0, labels_, true)
                                               : counts_.to(DType::float32))) {}

  Tensor only_counted(const Tensor& values) const { return where(counts_, values, 0); }

  /// From logarithms of probabilities [N, classes].
  Tensor losses(const Tensor& logs) const {
    return weighted_logs(weights_, -take_along(op_, logs, 1, labels_.unsqueeze(1), false).squeeze(1));
  }

  Tensor reduce(const Tensor& losses, const Shape& samples, Reduction reduction) const {
    if (reduction != Reduction::mean) return reduced(losses.reshape(samples), reduction);

    const Tensor total = sum(weights_);
    return sum(losses) / where(total == 0, 1, total);
  }

 private:
  const char* op_;
  Tensor counts_, labels_, weights_;
};

/// For logits [N, classes], and any reduction but `batchmean`.
Tensor fused_cross_entropy(const Tensor& logits, const Tensor& labels, const CrossEntropyOptions& options) {
  const TensorOptions float32 = {.device = logits.device()};
  CrossEntropy loss = {.logits = logits,
                       .labels = labels,
                       .ignored_label = options.ignore_index.value_or(no_id),
                       .mean = options.reduction == Reduction::mean,
                       .smoothing = static_cast<float>(options.label_smoothing),
                       .losses = empty(labels.shape(), float32),
                       .normalizers = empty({labels.numel(), 2}, float32),
                       .weight = empty({}, float32),
                       .total = empty({}, float32)};
  backend(logits).loss.cross_entropy(loss);

  const Tensor& result = options.reduction == Reduction::none ? loss.losses : loss.total;
  const Saved saved_logits(std::exchange(loss.logits, {}));

  return record(
      "cross_entropy", result, {logits},
      [rest = loss, logits = saved_logits, labels = Saved(labels)](Backward& pass) {
        CrossEntropy loss = rest;
        loss.logits = *logits;
        loss.labels = *labels;

        const Tensor grad_logits = pass.buffer(0);
        backend(grad_logits).loss.cross_entropy_backward(grad_logits, loss, pass.grad().contiguous());
        pass.give(0, grad_logits);
      });
}

}  // namespace

Tensor cross_entropy(const Tensor& logits, const Tensor& labels, const CrossEntropyOptions& options) {
  constexpr const char* op = "cross_entropy";
  const double smoothing = options.label_smoothing;
  const Tensor weight = options.weight.get();

  const ClassRows rows(op, logits, labels, weight, options.dim);
  if (!(smoothing >= 0 && smoothing <= 1))
    fail(op, ": label_smoothing must be from 0 to 1, but is ", smoothing);

  const bool are_soft = is_floating(labels.dtype()) && labels.shape() == logits.shape();
  if (!are_soft && !weight.defined() && options.reduction != Reduction::batchmean) {
    const Tensor loss = fused_cross_entropy(rows.of(logits), rows.of_labels(labels), options);
    return options.reduction == Reduction::none && logits.dim() != 2 ? loss.reshape(rows.samples()) : loss;
  }

  const Tensor logs = log_softmax(rows.of(logits).to(DType::float32), 1);
  const Tensor class_weights = weight.defined() ? weight.to(DType::float32) : ones({}, logs.options());
  const double spread = smoothing / logs.size(1);

  if (are_soft) {
    if (options.ignore_index)
      fail(op, ": labels ", labels.shape(), " are probabilities, so none can be ignored by its index");

    Tensor targets = rows.of(labels).to(DType::float32);
    if (smoothing > 0) targets = targets * (1 - smoothing) + spread;
    if (weight.defined()) targets = targets * class_weights;
    return reduced(-sum(weighted_logs(targets, logs), {1}).reshape(rows.samples()), options.reduction);
  }

  const WeightedLabels targets(op, rows.of_labels(labels), options.ignore_index, weight);
  Tensor losses = targets.losses(logs);
  if (smoothing > 0)
    losses = (1 - smoothing) * losses -
             targets.only_counted(sum(weighted_logs(spread * class_weights, logs), {1}));
  return targets.reduce(losses, rows.samples(), options.reduction);
}

Tensor nll_loss(const Tensor& input, const Tensor& labels, const NLLOptions& options) {
  const ClassRows rows("nll_loss", input, labels, options.weight.get(), options.dim);
  const WeightedLabels targets("nll_loss", rows.of_labels(labels), options.ignore_index,
                               options.weight.get());

  return targets.reduce(targets.losses(rows.of(input)), rows.samples(), options.reduction);
}

}  // namespace tandem
