#include "../families.h"
#include "../strips.h"
#include "../summation.h"

namespace tandem::detail::cpu {
namespace {

using reducers::rank_of;

/// Reduces `rows` rows into one partial result for each of `width` columns, as vector instructions. Element
/// [row, column] has the index row * row_step + column * column_step.
template <class Reducer, class T>
void reduce_columns(typename Reducer::Partial* partials, const T* in, int64_t rows, int64_t width,
                    int64_t stride, int64_t row_step, int64_t column_step) {
  std::fill_n(partials, width, Reducer::nothing());

  for (int64_t row = 0; row < rows; ++row) {
#pragma omp simd
    for (int64_t column = 0; column < width; ++column) {
      const auto term = Reducer::of(in[row * stride + column], row * row_step + column * column_step);
      partials[column] = Reducer::combine(partials[column], term);
    }
  }
}

/// Most of a long row is folded into columns.
template <class Reducer, class T>
auto reduce_row(const T* in, int64_t length) {
  constexpr int64_t width = 2 * lanes;
  const int64_t rows = length < 2 * width ? 0 : length / width;
  auto result = Reducer::nothing();

  if (rows > 0) {
    typename Reducer::Partial partials[width];
    reduce_columns<Reducer>(partials, in, rows, width, width, width, 1);
    for (const auto& partial : partials) {
      result = Reducer::combine(result, partial);
    }
  }
  for (int64_t i = rows * width; i < length; ++i) {
    result = Reducer::combine(result, Reducer::of(in[i], i));
  }
  return result;
}

template <class Reducer, class T>
void reduce_axis(Reducer reducer, typename Reducer::Out* out, const T* in, ReducedAxis axis) {
  for_each_strip(axis, [&](int64_t to, int64_t from, int64_t width) {
    typename Reducer::Partial partials[strip_width];

    if (axis.inner == 1) {
      partials[0] = reduce_row<Reducer>(in + from, axis.length);
    } else {
      reduce_columns<Reducer>(partials, in + from, axis.length, width, axis.inner, 1, 0);
    }
    std::transform(partials, partials + width, out + to,
                   [&](auto partial) { return reducer.finish(partial); });
  });
}

// Two reducers have loops of their own.

/// With so few accumulators, a long floating sum stays accurate only through the subtotals of summation.h.
template <class T>
requires(!std::is_integral_v<T>) void reduce_axis(reducers::Sum<T> sum, T* out, const T* in,
                                                  ReducedAxis axis) {
  if (axis.inner == 1) {
    return for_each_strip(axis, [&](int64_t to, int64_t from, int64_t) {
      const auto terms = [&](int64_t i, auto count) { return load(in + from + i, count); };
      out[to] = convert<T>(sum.scale * parallel_sum(axis.length, 1, terms));
    });
  }

  for_each_strip(axis, [&](int64_t to, int64_t from, int64_t width) {
    const auto visit_row = [&](int64_t row, auto add) { add(in + from + row * axis.inner, 1); };
    sum_rows(out + to, width, axis.length, sum.scale, visit_row);
  });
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

/// The compiler does not vectorise partial results that are pairs, and is then 8 times as slow.
template <class T>
void reduce_axis(reducers::ArgMax<T>, int64_t* out, const T* in, ReducedAxis axis) {
  for_each_strip(axis, [&](int64_t to, int64_t from, int64_t width) {
    if (axis.inner == 1) {
      out[to] = argmax_of_row(in + from, axis.length);
    } else {
      argmax_of_columns(out + to, in + from, width, axis);
    }
  });
}

}  // namespace

void Reductions::reduce(ReduceOp op, const Tensor& out, const Tensor& in, ReducedAxis axis, float scale) {
  with_number_type(in.dtype(), [&]<class T>(T) {
    with_reducer<T>(op, scale, [&]<class Reducer>(Reducer reducer) {
      reduce_axis(reducer, static_cast<typename Reducer::Out*>(out.raw_data()),
                  static_cast<const T*>(in.raw_data()), axis);
    });
  });
}

}  // namespace tandem::detail::cpu
