// The release's headers left these names of the C library free.

#include <tandem/tandem.h>

namespace {
const tandem::Tensor y0, y1, gamma, index;

// And its options were literal types.
constexpr tandem::AttentionOptions causal = {.is_causal = true};
constexpr tandem::CrossEntropyOptions smoothed = {.label_smoothing = 0.1};
static_assert(causal.is_causal && smoothed.label_smoothing > 0);
}  // namespace

bool names_are_free() {
  // And a field had two parts.
  const auto [shape, dtype] = tandem::data::Field{{2}};
  if (shape.size() != 1 || dtype != tandem::DType::float32) return false;

  return !y0.defined() && !y1.defined() && !gamma.defined() && !index.defined();
}
