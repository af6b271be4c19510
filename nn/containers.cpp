#include <tandem/core/internal/fail.h>
#include <tandem/nn/containers.h>

namespace tandem {

int64_t detail::checked_position(const char* container, int64_t index, int64_t size) {
  if (index < -size || index >= size)
    fail(container, ": index ", index, " is out of range for ", size, " modules");
  return index < 0 ? index + size : index;
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): by value in the released signature
Tensor nn::Sequential::operator()(Tensor x) const {
  return observed(x, [&] {
    Tensor y = x;
    for (const auto& step : *steps_)
      y = step(y);
    return y;
  });
}

}  // namespace tandem
