#include <algorithm>

#include <tandem/core/internal/region.h>
#include <tandem/core/internal/tensor_impl.h>

namespace tandem::detail {
namespace {

/// A run of evenly spaced elements, and the highest index into it that a part uses.
struct Axis {
  int64_t size;
  int64_t stride;
  int64_t reached = 0;
};

/// The fewest axes that describe `region`, innermost first.
PooledVector<Axis> axes_of(const Region& region) {
  PooledVector<Axis> axes;

  for (size_t dim = region.shape.size(); dim-- > 0;) {
    if (region.shape[dim] == 1) continue;

    if (!axes.empty() && region.strides[dim] == axes.back().size * axes.back().stride) {
      axes.back().size *= region.shape[dim];
    } else {
      axes.push_back({region.shape[dim], region.strides[dim]});
    }
  }
  return axes;
}

}  // namespace

Region Region::whole(const Shape& shape) {
  return {shape, contiguous_strides(shape)};
}

Tensor Region::of(const Tensor& base) const {
  return strided_view(base, shape, strides, offset);
}

std::optional<Region> Region::part(const Region& inner) const {
  if (std::ranges::count(inner.shape, 0) > 0) return {};

  // A distance in row-major order has one digit for each axis. Distances add up as long as no digit carries.
  PooledVector<Axis> axes = axes_of(*this);

  const auto translate = [&](int64_t distance, int64_t times) {
    int64_t translated = 0;
    for (Axis& axis : axes) {
      axis.reached += distance % axis.size * times;
      translated += distance % axis.size * axis.stride;
      distance /= axis.size;
    }
    return translated;
  };

  Region result = {inner.shape, inner.strides, offset + translate(inner.offset, 1)};
  for (size_t dim = 0; dim < inner.shape.size(); ++dim)
    result.strides[dim] = translate(inner.strides[dim], inner.shape[dim] - 1);

  if (std::ranges::any_of(axes, [](const Axis& axis) { return axis.reached >= axis.size; })) return {};
  return result;
}

}  // namespace tandem::detail
