#include <utility>

#include <tandem/autograd/internal/compute.h>
#include <tandem/autograd/internal/gradient_sum.h>
#include <tandem/core/factories.h>

namespace tandem::detail {

void GradientSum::clear() {
  values_ = {};
  region_.reset();
  is_own_ = false;
}

void GradientSum::add(const Tensor& gradient) {
  if (is_empty()) {
    values_ = gradient;
    return;
  }
  values_ = compute("backward", MapOp::add, whole(gradient.shape()), gradient);
  is_own_ = true;
}

void GradientSum::add(const Shape& shape, const Region& region, const Tensor& values) {
  if (is_empty()) {
    values_ = values;
    region_ = region;
    return;
  }

  // Unlike a clone, a sum keeps an image's channels last.
  whole(shape);
  if (!std::exchange(is_own_, true)) values_ = compute("backward", MapOp::add, values_, 0);

  const std::optional<Region> in_memory = Region{shape, values_.strides()}.part(region);
  if (!in_memory) values_ = values_.contiguous();

  const Tensor part = in_memory.value_or(region).of(values_);
  compute_into(part, MapOp::add, part, values);
}

const Tensor& GradientSum::whole(const Shape& shape) {
  if (!region_) return values_;

  Tensor all = empty(shape, values_.options());
  densify(all, *region_, values_);

  region_.reset();
  is_own_ = true;
  return values_ = std::move(all);
}

void densify(const Tensor& whole, const Region& region, const Tensor& values) {
  region.of(whole.fill_(0)).copy_(values);
}

}  // namespace tandem::detail
