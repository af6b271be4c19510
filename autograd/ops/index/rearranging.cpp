// Masks, padding and tiling, all made of other ops.

#include <tandem/autograd/index_ops.h>
#include <tandem/autograd/internal/compute.h>
#include <tandem/autograd/internal/reduced_dims.h>
#include <tandem/autograd/math_ops.h>
#include <tandem/autograd/record.h>
#include <tandem/core/factories.h>

namespace tandem {

using namespace autograd;
using namespace detail;

namespace {

/// How far above the main diagonal each element of a matrix in `x` lies.
Tensor diagonals_of(const char* op, const Tensor& x) {
  if (x.dim() < 2) fail(op, ": tensor ", x.shape(), " is not [..., rows, columns]");
  return arange(x.size(-1), x.device()) - arange(x.size(-2), x.device()).unsqueeze(1);
}

/// Takes away the amounts that are negative.
Tensor cropped(const Tensor& x, int64_t dim, int64_t before, int64_t after) {
  return x.slice(dim, std::max<int64_t>(-before, 0), x.size(dim) + std::min<int64_t>(after, 0));
}

Tensor pad_with_value(Tensor x, const Shape& amounts, double value) {
  Shape shape = x.shape();
  Shape start;
  start.resize(x.dim());

  for (int64_t pair = 0, dim = x.dim() - 1; pair < std::ssize(amounts); pair += 2, --dim) {
    const int64_t before = amounts[pair], after = amounts[pair + 1];
    if (before < 0 || after < 0) x = cropped(x, dim, before, after);

    start[dim] = std::max<int64_t>(before, 0);
    shape[dim] += before + after;
  }

  const auto inside = [start, size = x.shape()](Tensor whole) {
    for (int64_t dim = 0; dim < whole.dim(); ++dim)
      whole = whole.slice(dim, start[dim], start[dim] + size[dim]);
    return whole;
  };

  const Tensor padded = full(shape, value, x.options());
  inside(padded).copy_(x.detach());
  return record("pad", padded, {x}, [inside](Backward& pass) { pass.give(0, inside(pass.grad())); });
}

Tensor pad_with_own(const Tensor& x, int64_t dim, int64_t before, int64_t after, PadMode mode) {
  // What is cropped does not come round again.
  if (mode == PadMode::circular && std::min(before, after) < 0)
    return pad_with_own(cropped(x, dim, before, after), dim, std::max<int64_t>(before, 0),
                        std::max<int64_t>(after, 0), mode);

  const int64_t size = x.size(dim);
  const int64_t most = mode == PadMode::reflect ? size - 1 : mode == PadMode::circular ? size : INT64_MAX;
  if (std::max(before, after) > most || size == 0) {
    fail("pad: dimension ", dim, " of tensor ", x.shape(), " is too short to give ", std::max(before, after),
         " elements in this mode");
  }

  const Tensor places = arange(before + size + after, x.device()) - before;
  if (mode == PadMode::reflect) return index_select(x, dim, size - 1 - abs(size - 1 - abs(places)));
  return index_select(x, dim, mode == PadMode::circular ? places % size : clamp(places, 0, size - 1));
}

}  // namespace

Tensor masked_fill(const Tensor& x, const Tensor& mask, Operand value) {
  check_boolean("masked_fill", mask);

  for (const Tensor& other : {mask, value.tensor()}) {
    if (other.defined() && !broadcasts_to(other.shape(), x.shape()))
      fail("masked_fill: ", other.shape(), " does not broadcast to tensor ", x.shape());
  }
  return where(mask, value, x).to(x.dtype());
}

Tensor tril(const Tensor& x, int64_t diagonal) {
  return where(diagonals_of("tril", x) <= diagonal, x, 0);
}

Tensor triu(const Tensor& x, int64_t diagonal) {
  return where(diagonals_of("triu", x) >= diagonal, x, 0);
}

Tensor pad(const Tensor& x, const Shape& amounts, const PadOptions& options) {
  if (amounts.size() % 2 != 0 || std::ssize(amounts) > 2 * x.dim())
    fail("pad: ", amounts, " is not a pair for each of the last dimensions of tensor ", x.shape());
  if (options.mode != PadMode::constant && options.value != 0)
    fail("pad: a value, here ", options.value, ", is only for PadMode::constant");

  Tensor padded = amounts.empty() ? x.clone() : x;

  for (int64_t pair = 0, dim = x.dim() - 1; pair < std::ssize(amounts); pair += 2, --dim) {
    const int64_t before = amounts[pair], after = amounts[pair + 1];
    if (std::min<int64_t>(before, 0) + std::min<int64_t>(after, 0) < -x.size(dim))
      fail("pad: ", amounts, " crops more than there is of tensor ", x.shape());

    if (options.mode != PadMode::constant) padded = pad_with_own(padded, dim, before, after, options.mode);
  }
  return options.mode == PadMode::constant ? pad_with_value(x, amounts, options.value) : padded;
}

Tensor flip(const Tensor& x, const Shape& dims) {
  if (dims.empty()) return x.clone();

  Tensor flipped = x;
  for (const int64_t dim : reduced_dims("flip", x, dims))
    flipped = index_select(flipped, dim, x.size(dim) - 1 - arange(x.size(dim), x.device()));
  return flipped;
}

Tensor repeat(const Tensor& x, const Shape& counts) {
  const int64_t added = std::ssize(counts) - x.dim();
  if (added < 0 || std::ranges::any_of(counts, [](int64_t count) { return count < 0; }))
    fail("repeat: ", counts, " is not a count for each dimension of tensor ", x.shape());

  // Each dimension that is repeated gets one in front of it, which is expanded.
  Shape spread, expanded, result;

  for (int64_t dim = 0; dim < std::ssize(counts); ++dim) {
    const int64_t size = dim < added ? 1 : x.size(dim - added);
    if (counts[dim] != 1) {
      spread.push_back(1);
      expanded.push_back(counts[dim]);
    }
    spread.push_back(size);
    expanded.push_back(size);
    result.push_back(checked_numel("repeat", {counts[dim], size}));
  }
  return x.reshape(spread).expand(expanded).clone().reshape(result);
}

}  // namespace tandem
