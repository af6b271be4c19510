#include "families.h"
#include "summation.h"

namespace tandem::detail::cpu {
namespace {

/// Columns that are reduced side by side.
constexpr int64_t strip_width = 256;

/// Calls `function(first output, first input, width)` for every strip of columns.
template <class Function>
void for_each_strip(ReducedAxis axis, const Function& function) {
  const int64_t strips = divide_up(axis.inner, strip_width);
  const int64_t work = (axis.length + 1) * std::min(axis.inner, strip_width);

  parallel_for(axis.outer * strips, work, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      const int64_t outer = strips == 1 ? i : i / strips;
      const int64_t column = (i - outer * strips) * strip_width;

      function(outer * axis.inner + column, outer * axis.length * axis.inner + column,
               std::min(strip_width, axis.inner - column));
    }
  });
}

template <class T>
void sum_floating(T* out, const T* in, ReducedAxis axis, float scale) {
  if (axis.inner == 1) {
    return for_each_strip(axis, [&](int64_t to, int64_t from, int64_t) {
      const auto terms = [&](int64_t i, auto count) { return load(in + from + i, count); };
      out[to] = convert<T>(scale * parallel_sum(axis.length, 1, terms));
    });
  }

  for_each_strip(axis, [&](int64_t to, int64_t from, int64_t width) {
    const auto visit_row = [&](int64_t row, auto add) { add(in + from + row * axis.inner, 1); };
    sum_rows(out + to, width, axis.length, scale, visit_row);
  });
}

template <class T>
void sum_integers(int64_t* out, const T* in, ReducedAxis axis) {
  auto* totals = reinterpret_cast<uint64_t*>(out);  // so that overflow wraps

  for_each_strip(axis, [&](int64_t to, int64_t from, int64_t width) {
    if (axis.inner == 1) {
      uint64_t total = 0;
      for (int64_t i = 0; i < axis.length; ++i) {
        total += in[from + i];
      }
      totals[to] = total;
      return;
    }

    std::fill_n(totals + to, width, 0);
    for (int64_t row = 0; row < axis.length; ++row) {
      const T* values = in + from + row * axis.inner;
#pragma omp simd
      for (int64_t column = 0; column < width; ++column) {
        totals[to + column] += values[column];
      }
    }
  });
}

/// An integer that orders like the value, with NaN above all. Without branches, its maximum vectorises.
template <class T>
auto rank_of(T value) {
  if constexpr (std::is_integral_v<T>) {
    return +value;
  } else {
    const auto bits = std::bit_cast<int32_t>(static_cast<float>(value));
    const int32_t magnitude = bits & INT32_MAX;
    constexpr int32_t infinity = 0x7f800000;

    const int32_t sign = bits >> 31;
    const int32_t all_ones_if_nan = (infinity - magnitude) >> 31;

    return (((magnitude ^ sign) - sign) & ~all_ones_if_nan) | (INT32_MAX & all_ones_if_nan);
  }
}

template <class T>
int64_t argmax_of_row(const T* values, int64_t length) {
  constexpr int64_t block = 4096;  // short enough for the first cache, and for narrow indices
  auto best = rank_of(values[0]);
  int64_t best_index = 0;

  for (int64_t first = 0; first < length; first += block) {
    const T* part = values + first;
    const int count = std::min(block, length - first);

    auto largest = best;
    for (int i = 0; i < count; ++i) {
      const auto rank = rank_of(part[i]);
      largest = rank > largest ? rank : largest;
    }
    if (largest == best) continue;

    // The largest distance from the end, since a maximum vectorises and a search does not.
    int from_end = 0;
    for (int i = 0; i < count; ++i) {
      const int candidate = (count - i) & -(rank_of(part[i]) == largest);
      from_end = candidate > from_end ? candidate : from_end;
    }
    best = largest;
    best_index = first + count - from_end;
  }
  return best_index;
}

template <class T>
void argmax_of_columns(int64_t* out, const T* in, int64_t width, ReducedAxis axis) {
  decltype(rank_of(T{})) best[strip_width];

  for (int64_t column = 0; column < width; ++column) {
    best[column] = rank_of(in[column]);
    out[column] = 0;
  }

  for (int64_t row = 1; row < axis.length; ++row) {
#pragma omp simd
    for (int64_t column = 0; column < width; ++column) {
      const auto rank = rank_of(in[row * axis.inner + column]);
      out[column] = rank > best[column] ? row : out[column];
      best[column] = rank > best[column] ? rank : best[column];
    }
  }
}

/// Calls `function` with a pointer to the elements, booleans being bytes.
template <class Function>
void with_elements(const Tensor& tensor, Function function) {
  with_type(tensor.dtype(), [&]<class T>(T) {
    using Element = std::conditional_t<std::is_same_v<T, bool>, uint8_t, T>;
    function(static_cast<const Element*>(tensor.raw_data()));
  });
}

class Kernels final : public ReduceKernels {
 public:
  void sum(const Tensor& out, const Tensor& in, ReducedAxis axis, float scale) override {
    with_elements(in, [&]<class T>(const T* values) {
      if constexpr (std::is_integral_v<T>) {
        sum_integers(out.data<int64_t>(), values, axis);
      } else {
        sum_floating(out.data<T>(), values, axis, scale);
      }
    });
  }

  void argmax(const Tensor& out, const Tensor& in, ReducedAxis axis) override {
    auto* indices = out.data<int64_t>();

    with_elements(in, [&]<class T>(const T* values) {
      for_each_strip(axis, [&](int64_t to, int64_t from, int64_t width) {
        if (axis.inner == 1) {
          indices[to] = argmax_of_row(values + from, axis.length);
        } else {
          argmax_of_columns(indices + to, values + from, width, axis);
        }
      });
    });
  }
};

}  // namespace

std::unique_ptr<ReduceKernels> make_reduce_kernels() {
  return std::make_unique<Kernels>();
}

}  // namespace tandem::detail::cpu
