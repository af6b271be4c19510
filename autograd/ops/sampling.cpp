// Permutations and weighted draws, made of other ops. They work on integers where they can, so that the CPU
// and a GPU draw alike.

#include <bit>
#include <cmath>

#include <tandem/autograd/index_ops.h>
#include <tandem/autograd/internal/anomalies.h>
#include <tandem/autograd/internal/compute.h>
#include <tandem/autograd/math_ops.h>
#include <tandem/autograd/sampling.h>
#include <tandem/core/factories.h>
#include <tandem/core/internal/fail.h>

namespace tandem {

using namespace detail;

namespace {

Tensor random_integers(Shape shape, Device device, Generator* generator) {
  return (generator ? *generator : default_generator(device))
      .integers(std::move(shape), 0, INT64_MAX)
      .to(device);
}

/// Each class waits for an exponential time, at the rate of its weight, and the first to finish are drawn.
Tensor draw_by_race(const Tensor& shares, int64_t count, Generator* generator) {
  // In (0, 1), and with all its bits where the wait is short, which is where a rare class wins.
  const Tensor bits = random_integers(shares.shape(), shares.device(), generator);
  const Tensor uniform = clamp(bits.to(DType::float32) * 0x1p-63, 0x1p-63, 1 - 0x1p-24);

  const Tensor speeds = log(shares) - log(-log1p(-uniform));
  return count == 1 ? argmax(speeds, -1, /*keepdim=*/true) : topk(speeds, count).indices;
}

/// Each class has tickets in proportion to its weight. A binary search finds the holder of each one drawn.
Tensor draw_tickets(const Tensor& shares, int64_t count, Generator* generator) {
  const int64_t classes = shares.size(-1);
  const int levels = std::bit_width<uint64_t>(classes - 1);
  const Tensor ends = cumsum((shares * std::ldexp(1, std::min(40, 56 - levels))).to(DType::int64), -1);

  Shape shape = shares.shape();
  shape.back() = count;
  const Tensor total = maximum(ends.slice(-1, classes - 1, classes), 1);
  const Tensor tickets = random_integers(shape, shares.device(), generator) % total;

  Tensor passed = zeros(shape, tickets.options());
  for (int level = levels - 1; level >= 0; --level) {
    const Tensor further = minimum(passed + (int64_t{1} << level), classes - 1);
    passed = where(gather(ends, -1, further - 1) <= tickets, further, passed);
  }
  return passed;
}

}  // namespace

Tensor randperm(int64_t count, Device device, Generator* generator) {
  if (count < 0) fail("randperm: the count must not be negative, but is ", count);
  return sort(random_integers({count}, device, generator)).indices;
}

Tensor multinomial(const Tensor& weights, int64_t count, bool replacement, Generator* generator) {
  check_floating("multinomial", "weights", weights);
  if (weights.dim() == 0 || weights.size(-1) == 0)
    fail("multinomial: weights ", weights.shape(), " are not [..., classes]");
  if (count < 1 || (!replacement && count > weights.size(-1))) {
    fail("multinomial: cannot draw ", count, " of ", weights.size(-1), " classes",
         count < 1 ? "" : " without replacement");
  }

  const UncheckedOps unchecked;
  const Tensor rows = weights.detach().to(DType::float32);
  const Tensor shares = rows / amax(rows, {-1}, /*keepdim=*/true);

  const Tensor are_enough = sum(shares > 0, {-1}) >= (replacement ? 1 : count);
  backend(rows).index.expect(
      (are_enough & (amin(rows, {-1}) >= 0)).contiguous(),
      "multinomial: a weight is negative or not finite, or too few are positive, in row ");

  return replacement ? draw_tickets(shares, count, generator) : draw_by_race(shares, count, generator);
}

}  // namespace tandem
