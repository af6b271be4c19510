#include <algorithm>
#include <array>

#include <tandem/core/internal/functors.h>
#include <tandem/distributed/comm/host/reduce.h>

namespace tandem::detail {
namespace {

template <class T, class Combine>
void reduce_as(std::byte* result, std::span<const std::byte* const> sources, size_t count, Combine combine) {
  using Total = Compute<T>;
  std::array<Total, 1024> totals;

  for (size_t start = 0; start < count; start += totals.size()) {
    const size_t length = std::min(totals.size(), count - start);

    const T* first = reinterpret_cast<const T*>(sources[0]) + start;
    std::transform(first, first + length, totals.begin(), [](T value) { return convert<Total>(value); });

    for (const std::byte* source : sources.subspan(1)) {
      const T* values = reinterpret_cast<const T*>(source) + start;
      for (size_t i = 0; i < length; ++i) {
        totals[i] = combine(totals[i], convert<Total>(values[i]));
      }
    }

    T* out = reinterpret_cast<T*>(result) + start;
    std::transform(totals.begin(), totals.begin() + length, out,
                   [](Total total) { return convert<T>(total); });
  }
}

}  // namespace

void reduce(std::byte* result, std::span<const std::byte* const> sources, size_t count, DType dtype,
            dist::ReduceOp op) {
  with_type(dtype, [&]<class T>(T) {
    using Sum = std::conditional_t<std::is_same_v<T, bool>, functors::Maximum, functors::Add>;

    switch (op) {
      case dist::ReduceOp::sum: return reduce_as<T>(result, sources, count, Sum{});
      case dist::ReduceOp::max: return reduce_as<T>(result, sources, count, functors::Maximum{});
      case dist::ReduceOp::min: return reduce_as<T>(result, sources, count, functors::Minimum{});
    }
  });
}

}  // namespace tandem::detail
