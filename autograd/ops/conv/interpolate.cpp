// Resizing, one dimension at a time, by selecting slices. Positions are computed in float32, as PyTorch's
// are.

#include <cmath>
#include <numeric>

#include <tandem/autograd/image_ops.h>
#include <tandem/autograd/index_ops.h>
#include <tandem/autograd/internal/compute.h>
#include <tandem/autograd/math_ops.h>
#include <tandem/core/factories.h>
#include <tandem/core/internal/fail.h>

namespace tandem {

using namespace detail;

namespace {

Tensor resized(const Tensor& x, int64_t dim, int64_t size, const InterpolateOptions& options) {
  if (size == x.size(dim)) return x.clone();

  const int64_t last = x.size(dim) - 1;
  const Tensor outputs = arange(size, x.device()).to(DType::float32);
  const double step =
      options.scale_factor ? 1 / *options.scale_factor : static_cast<double>(x.size(dim)) / size;

  if (options.mode == Interpolation::nearest)
    return index_select(x, dim, minimum((outputs * step).to(DType::int64), last));

  const Tensor places = options.align_corners ? outputs * (size > 1 ? last / (size - 1.0) : 0)
                                              : clamp((outputs + 0.5) * step - 0.5, 0);
  const Tensor before = minimum(places.to(DType::int64), last);

  Shape along_dim = {size};
  along_dim.resize(x.dim() - dim, 1);
  const Tensor share = (places - before.to(DType::float32)).reshape(along_dim);

  return index_select(x, dim, before) * (1 - share) + index_select(x, dim, minimum(before + 1, last)) * share;
}

Shape resized_lengths(const Tensor& x, const InterpolateOptions& options) {
  if (x.dim() < 3) fail("interpolate: input ", x.shape(), " is not [N, channels, ...]");
  if (options.size.empty() != options.scale_factor.has_value())
    fail("interpolate: give either a size or a scale factor");

  Shape lengths = options.size;
  for (int64_t dim = 2; options.scale_factor && dim < x.dim(); ++dim) {
    const double length = std::floor(x.size(dim) * *options.scale_factor);
    if (!(length >= 1 && length < 0x1p62))
      fail("interpolate: input ", x.shape(), " cannot be scaled by ", *options.scale_factor);
    lengths.push_back(static_cast<int64_t>(length));
  }

  for (int64_t dim = 2; dim < x.dim(); ++dim) {
    if (std::ssize(lengths) != x.dim() - 2 || lengths[dim - 2] < 1 || x.size(dim) == 0)
      fail("interpolate: input ", x.shape(), " cannot be resized to ", lengths,
           "; give a positive size for each dimension after the channels");
  }
  return lengths;
}

}  // namespace

Tensor interpolate(const Tensor& x, const InterpolateOptions& options) {
  const Shape lengths = resized_lengths(x, options);
  if (options.mode != Interpolation::nearest) check_floating("interpolate", "input", x);
  if (options.mode == Interpolation::nearest && options.align_corners)
    fail("interpolate: align_corners is only for linear interpolation");

  Shape to_last = x.shape();
  std::iota(to_last.begin(), to_last.end(), 0);
  Shape to_first = to_last;
  std::rotate(to_last.begin() + 1, to_last.begin() + 2, to_last.end());
  std::rotate(to_first.begin() + 1, to_first.end() - 1, to_first.end());

  Tensor y = x.permute(to_last);
  for (int64_t dim = std::ssize(lengths); dim > 0; --dim)
    y = resized(y, dim, lengths[dim - 1], options);
  return y.to(x.dtype()).permute(to_first);
}

}  // namespace tandem
