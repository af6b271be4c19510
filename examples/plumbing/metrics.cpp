#include "metrics.h"

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <numeric>

#include <tandem/core/factories.h>
#include <tandem/core/no_grad.h>
#include <tandem/distributed/metrics.h>

namespace tandem::examples {
namespace {

int64_t evaluation_rows(const data::Dataset& dataset, const Evaluation& options) {
  int64_t row_bytes = 1;
  for (const data::Field& field : dataset.fields()) {
    row_bytes += std::reduce(field.shape.begin(), field.shape.end(), size_of(field.dtype), std::multiplies());
  }
  return std::clamp<int64_t>(options.memory_budget / 16 / row_bytes, 1, options.rows_per_rank);
}

}  // namespace

double mean_over_ranks(const dist::Group& group, double mean, int64_t count) {
  dist::Mean all;
  all.add(full({}, mean), count);
  return all.result(group);
}

void check_finite(double loss) {
  if (std::isfinite(loss)) return;

  throw Error("the model's loss is " + std::string(std::isnan(loss) ? "NaN" : "infinite") +
              ": training diverged, or the data holds values that are not finite");
}

double evaluate(const dist::Group& group, const data::Dataset& dataset, const Metric& metric,
                const Evaluation& options) {
  data::Loader loader(dataset, {.batch_size = evaluation_rows(dataset, options) * group.size(),
                                .shuffle = false,
                                .shard = group.shard(),
                                .device = group.device(),
                                .memory_budget = options.memory_budget});

  const NoGrad no_grad;
  dist::Mean values;

  for (const data::Batch& batch : loader) {
    if (batch.size() > 0) values.add(metric(batch), batch.size());
  }

  const double mean = values.result(group);
  check_finite(mean);
  return mean;
}

void warn_if_worse(const dist::Group& group, double loss, double baseline, const char* doing) {
  if (loss <= baseline || group.rank() != 0) return;

  std::fprintf(
      stderr,
      "warning: the loss of %.4g is worse than the %.4g of %s; check the data and --lr, or train longer\n",
      loss, baseline, doing);
}

void report_skipped_steps(const dist::Group& group, const dist::GradientSync& sync, Report& report) {
  const dist::SkippedSteps skipped = sync.skipped_steps();
  if (skipped.count == 0 || group.rank() != 0) return;

  report.set("skipped_steps", skipped.count);
  std::fprintf(stderr, "warning: skipped %ld of the steps: %s\n", skipped.count, skipped.causes.c_str());
}

RecentLosses::RecentLosses(dist::Group group)
    : group_(std::move(group)), losses_(zeros({capacity}, {.device = group_.device()})), counts_(capacity) {}

void RecentLosses::add(const Tensor& loss, int64_t count) {
  const int64_t place = steps_++ % capacity;

  losses_[place].copy_(loss.detach());
  counts_[place] = count;
}

std::vector<double> RecentLosses::means() const {
  const std::vector<float> losses = losses_.to_vector();
  std::vector<double> means;

  for (int64_t step = std::max<int64_t>(steps_ - capacity, 0); step < steps_; ++step) {
    means.push_back(mean_over_ranks(group_, losses[step % capacity], counts_[step % capacity]));
  }
  return means;
}

}  // namespace tandem::examples
