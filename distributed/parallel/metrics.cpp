#include <algorithm>
#include <bit>
#include <cmath>

#include <tandem/autograd/index_ops.h>
#include <tandem/autograd/internal/compute.h>
#include <tandem/autograd/math_ops.h>
#include <tandem/autograd/ops.h>
#include <tandem/core/factories.h>
#include <tandem/core/internal/fail.h>
#include <tandem/distributed/metrics.h>

namespace tandem::dist {

using namespace detail;

namespace {

// A float is a whole number of 24 bits times a power of two. So a Mean has an integer sum for each exponent,
// and then some counts.
constexpr int exponents = 255;
enum MeanCount { sample_count = exponents, nan_count, plus_infinities, minus_infinities, mean_sums };

constexpr int64_t most_samples = int64_t{1} << 39;

void check_alike(const char* metric, const char* role, const Shape& shape, const Tensor& labels) {
  if (labels.shape() != shape)
    fail(metric, ": ", role, " need labels ", shape, ", but those are ", labels.shape());
}

void check_labels_below(const char* metric, const Tensor& labels, int64_t limit) {
  check_indices(metric, "labels", labels);

  for (const int64_t label : labels.to_vector<int64_t>()) {
    if (label < 0 || label >= limit)
      fail(metric, ": the label ", label, " is out of range for ", limit, " scores");
  }
}

/// `values` as float32, but NaN for a sample that has a NaN among its scores.
Tensor unless_nan(const Tensor& values, const Tensor& scores) {
  return masked_fill(values.to(DType::float32), sum(scores != scores, {-1}) > 0, NAN);
}

}  // namespace

void Mean::add(const Tensor& values) {
  if (values.dim() == 0) {
    fail(
        "Mean: a scalar may be a batch's mean, so give its count too, or give a value for each sample, as "
        "from ",
        "{.reduction = Reduction::none}");
  }
  for (const float value : values.detach().to_vector()) {
    add_times(value, 1);
  }
}

void Mean::add(const Tensor& mean, int64_t count) {
  if (count < 0 || count > most_samples)
    fail("Mean: the count is ", count, ", but must be from 0 to ", most_samples);
  if (count > 0) add_times(mean.item<float>(), count);
}

void Mean::add_times(float value, int64_t times) {
  sums_.resize(mean_sums);
  sums_[sample_count] += times;

  if (!std::isfinite(value)) {
    ++sums_[std::isnan(value) ? nan_count : value > 0 ? plus_infinities : minus_infinities];
    return;
  }

  const auto bits = std::bit_cast<uint32_t>(value);
  const uint32_t exponent = bits >> 23 & 0xFF;
  const int64_t whole = (bits & 0x7FFFFF) | (exponent > 0 ? 0x800000 : 0);
  sums_[std::max(exponent, 1u)] += (value < 0 ? -whole : whole) * times;
}

double Mean::result(const Group& group) const {
  const Tensor all = sums_.empty() ? zeros({mean_sums}, {.dtype = DType::int64}) : tensor(sums_);
  group.all_reduce(all);
  const int64_t* sums = all.data<int64_t>();

  if (sums[sample_count] > most_samples)
    fail("Mean: ", sums[sample_count], " samples are more than ", most_samples);
  if (sums[sample_count] == 0 || sums[nan_count] > 0) return NAN;

  // The largest first, so that what cancels does so exactly.
  long double total =
      (sums[plus_infinities] > 0 ? INFINITY : 0) - (sums[minus_infinities] > 0 ? INFINITY : 0);
  for (int exponent = exponents - 1; exponent > 0; --exponent) {
    total += std::ldexp(static_cast<long double>(sums[exponent]), exponent - 150);
  }
  return static_cast<double>(total) / sums[sample_count];
}

void Accuracy::add(const Tensor& predictions, const Tensor& labels) {
  check_same_device("Accuracy", predictions, labels);

  if (!is_floating(predictions.dtype())) {
    check_alike("Accuracy", "the predictions", predictions.shape(), labels);
    return hits_.add(
        (predictions.to(DType::int64) == labels.detach().to(DType::int64)).reshape({labels.numel()}));
  }

  if (predictions.dim() == 0 || predictions.shape() == labels.shape() || predictions.size(-1) < 2) {
    fail("Accuracy: predictions ", predictions.shape(), " for labels ", labels.shape(),
         " are not logits [..., classes]; ", "for two classes, give `logits > 0` or `probabilities > 0.5`");
  }
  check_alike("Accuracy", "the logits", predictions.select(-1, 0).shape(), labels);
  check_labels_below("Accuracy", labels, predictions.size(-1));

  const Tensor logits = predictions.detach();
  hits_.add(unless_nan(argmax(logits, -1) == labels.to(DType::int64), logits).reshape({labels.numel()}));
}

RecallAtK::RecallAtK(int64_t k) : k_(k) {
  if (k < 1) fail("RecallAtK: k is ", k, ", but must be at least 1");
}

void RecallAtK::add(const Tensor& given_scores, const Tensor& relevant) {
  const Tensor scores = given_scores.detach();
  const bool is_mask = relevant.dtype() == DType::boolean;

  check_floating("RecallAtK", "scores", scores);
  check_same_device("RecallAtK", scores, relevant);
  if (scores.dim() != 2) fail("RecallAtK: scores ", scores.shape(), " are not [samples, candidates]");

  check_alike("RecallAtK", "the scores", is_mask ? scores.shape() : Shape{scores.size(0)}, relevant);
  if (!is_mask) check_labels_below("RecallAtK", relevant, scores.size(1));
  if (scores.numel() == 0) return;

  const Tensor best = topk(scores, std::min(k_, scores.size(1)), 1).indices;
  const Tensor are_hits =
      is_mask ? gather(relevant, 1, best) : best == relevant.to(DType::int64).unsqueeze(1);

  const std::vector<float> hits = unless_nan(sum(are_hits, {1}), scores).to_vector();
  const std::vector<float> wanted =
      is_mask ? sum(relevant, {1}).to_vector() : std::vector<float>(hits.size(), 1);

  std::vector<float> recalls;
  for (size_t sample = 0; sample < hits.size(); ++sample) {
    if (wanted[sample] > 0) recalls.push_back(hits[sample] / wanted[sample]);
  }
  recalls_.add(tensor(recalls));
}

void Auc::add(const Tensor& scores, const Tensor& labels) {
  check_floating("Auc", "scores", scores);
  check_alike("Auc", "the scores", scores.shape(), labels);

  const std::vector<float> values = scores.detach().to_vector();
  const std::vector<float> kinds = labels.detach().to_vector();

  for (const float label : kinds) {
    if (label != 0 && label != 1) fail("Auc: a label is ", label, ", but must be 0 or 1");
  }
  for (size_t sample = 0; sample < values.size(); ++sample) {
    has_nan_ |= std::isnan(values[sample]);
    (kinds[sample] == 1 ? positives_ : negatives_).push_back(values[sample]);
  }
}

double Auc::result(const Group& group) const {
  const Tensor counts =
      group.all_gather(tensor<int64_t>({std::ssize(positives_), std::ssize(negatives_), has_nan_}));
  const std::vector<int64_t> totals = sum(counts, {0}).to_vector<int64_t>();

  const long double pairs = static_cast<long double>(totals[0]) * totals[1];
  if (pairs == 0 || totals[2] > 0) return NAN;
  if (pairs >= 0x1p62)
    fail("Auc: ", totals[0], " positive and ", totals[1], " negative samples make more than 2^62 pairs");

  std::vector<float> positives = positives_, negatives = negatives_;
  std::ranges::sort(positives);
  std::ranges::sort(negatives);

  // Each rank's positives in turn meet every rank's negatives, so none holds all the scores.
  int64_t half_wins = 0;
  for (int rank = 0; rank < group.size(); ++rank) {
    const Tensor theirs = rank == group.rank() ? tensor(positives) : empty({counts[rank][0].item<int64_t>()});
    group.broadcast(theirs, rank);

    size_t below = 0, up_to = 0;
    for (const float score : std::span(theirs.data<float>(), theirs.numel())) {
      while (below < negatives.size() && negatives[below] < score) {
        ++below;
      }
      while (up_to < negatives.size() && negatives[up_to] <= score) {
        ++up_to;
      }
      half_wins += below + up_to;
    }
  }

  const Tensor all = tensor<int64_t>({half_wins});
  group.all_reduce(all);
  return static_cast<double>(all.item<int64_t>() / (2 * pairs));
}

}  // namespace tandem::dist
