#include "synthetic_log.h"

#include <cmath>
#include <numeric>

namespace tandem::examples {

data::Dataset synthetic_log(const DlrmOptions& options) {
  constexpr int64_t size = 40'000, columns = 26, most_values = 10'000;

  std::vector<int64_t> indices(size);
  std::iota(indices.begin(), indices.end(), 0);
  data::Samples samples(indices);

  // Column c has up to 10^(1 + c % 4) values, the small ones far more often.
  const Tensor decades = (1 + arange(columns) % 4).to(DType::float32);
  const Tensor ids = (exp(samples.uniform(columns) * decades * std::log(10)) - 1).to(DType::int64);
  const Tensor counts = exp(1.5 * samples.normal(options.counts)).to(DType::int64).to(DType::float32);

  const Tensor effects = Generator(1).normal({6, most_values});
  const auto effect_of = [&](int64_t column) {
    return index_select(effects[column], 0, ids.select(1, column));
  };

  const Tensor logits =
      log(1 + counts.select(1, 0)) - log(1 + counts.select(1, 1)) - 1.5 +
      0.7 * (effect_of(0) + effect_of(1) + effect_of(2) + effect_of(3) + effect_of(4) * effect_of(5));
  const Tensor clicks = samples.uniform(1).squeeze(1) < sigmoid(logits);

  return data::from_tensors(
      {clicks.to(DType::int64), counts, ids.slice(1, 0, options.tables) % options.rows});
}

}  // namespace tandem::examples
