#pragma once

#include <optional>

#include <tandem/core/internal/region.h>

namespace tandem::detail {

/// The gradient of an op's result, while its parts come in. They are added in that order.
///
/// The first part is only referred to. Others may refer to it too, so only memory made here is written.
class GradientSum {
 public:
  bool is_empty() const { return !values_.defined(); }
  void clear();

  void add(const Tensor& gradient);

  /// Adds a gradient of `shape` that is zero outside `region`.
  void add(const Shape& shape, const Region& region, const Tensor& values);

  /// Set while one region is all there is. A view passes that on without making the rest.
  const std::optional<Region>& region() const { return region_; }
  const Tensor& values_in_region() const { return values_; }

  const Tensor& whole(const Shape& shape);

 private:
  Tensor values_;
  std::optional<Region> region_;
  bool is_own_ = false;
};

/// Writes `values` into `region` of `whole`, and zeros elsewhere.
void densify(const Tensor& whole, const Region& region, const Tensor& values);

}  // namespace tandem::detail
