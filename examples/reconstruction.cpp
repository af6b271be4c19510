#include "reconstruction.h"

#include <algorithm>
#include <cstdio>

#include "plumbing/metrics.h"

namespace tandem::examples {
namespace {

constexpr const char* scaling_advice = "scale the columns to about 1, lower --lr, or use --optimizer adam";

Tensor column_variance(const Tensor& rows) {
  return mean(pow(rows - mean(rows, {0}, true), 2));
}

}  // namespace

double evaluate_reconstruction(const dist::Group& world, const Autoencoder& model,
                               const Autoencoder& untrained, const data::Dataset& rows,
                               const AutoencoderSettings& settings) {
  dist::Mean at_first, of_zeros, variance, unexplained;

  const auto loss_of = [&](const data::Batch& batch) {
    const Tensor x = model.rows_of(batch);
    const Tensor output = model(x);

    at_first.add(untrained.loss(batch), batch.size());
    of_zeros.add(mean(x * x), batch.size());
    variance.add(column_variance(x), batch.size());
    unexplained.add(column_variance(x - output), batch.size());
    return mse_loss(output, x);
  };
  const double loss = evaluate(world, rows, loss_of, {.memory_budget = settings.memory_budget()});
  if (settings.epochs == 0) return loss;

  const double baseline = of_zeros.result(world);
  warn_if_worse(world, loss, baseline, "predicting zero");

  if (loss > std::max(baseline, at_first.result(world))) {
    throw Error(
        std::string("training diverged: it ended worse than it began, and worse than predicting zero; ") +
        scaling_advice);
  }

  // Steps that are too large switch the ReLUs off for good, and leave only the output's bias to learn.
  const double of_rows = variance.result(world);
  if (unexplained.result(world) > 0.95 * of_rows && loss <= baseline && world.rank() == 0) {
    std::fprintf(
        stderr,
        "warning: the model does hardly better than predicting each column's mean; train longer, %s\n",
        scaling_advice);
  }
  return loss;
}

}  // namespace tandem::examples
