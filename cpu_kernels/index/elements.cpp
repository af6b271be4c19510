// Gather and scatter along an axis.

#include <tandem/core/internal/fail.h>

#include "../families.h"
#include "../strips.h"
#include "../table.h"

namespace tandem::detail::cpu {
namespace {

/// Calls `function(place in the indexed tensor, place in the other)`. One thread takes a column's pairs in
/// turn.
template <class Function>
void for_each_pair(const AxisIndex& pairs, const Function& function) {
  const ReducedAxis axis = pairs.axis;
  const ReducedAxis other = {axis.outer, pairs.count(), axis.inner};

  const Tensor wide = pairs.index.to(DType::int64);
  const int64_t* index = wide.data<int64_t>();
  const int64_t* end = index + wide.numel();

  const int64_t* bad = std::find_if(index, end, [&](int64_t i) { return !is_row(i, axis.length); });
  if (bad != end) fail(bad_index_message(pairs.op, *bad, axis.length));

  // Along the last dimension a strip would be one element.
  if (axis.inner == 1) {
    return parallel_for(axis.outer, other.length, [=, &pairs](int64_t begin, int64_t stop) {
      for (int64_t row = begin; row < stop; ++row) {
        const int64_t* picks = index + (pairs.is_shared ? 0 : row * other.length);
        for (int64_t j = 0; j < other.length; ++j) {
          function(row * axis.length + picks[j], row * other.length + j);
        }
      }
    });
  }

  for_each_strip(other, [&](int64_t column, int64_t first, int64_t width) {
    const int64_t start = axis.start_of(column);

    for (int64_t j = 0; j < other.length; ++j) {
      const int64_t row = first + j * axis.inner;

      if (pairs.is_shared) {
        const int64_t picked = start + index[j] * axis.inner;
#pragma omp simd
        for (int64_t i = 0; i < width; ++i) {
          function(picked + i, row + i);
        }
      } else {
        for (int64_t i = 0; i < width; ++i) {
          function(start + index[row + i] * axis.inner + i, row + i);
        }
      }
    }
  });
}

template <class T>
T* elements_as(const Tensor& tensor) {
  return static_cast<T*>(tensor.raw_data());
}

}  // namespace

void Indexing::gather(const Tensor& out, const Tensor& in, const AxisIndex& pairs) {
  with_bits_of(in.dtype(), [&]<class T>(T) {
    T *to = elements_as<T>(out), *from = elements_as<T>(in);
    for_each_pair(pairs, [=](int64_t picked, int64_t own) { to[own] = from[picked]; });
  });
}

void Indexing::scatter(const Tensor& out, const Tensor& in, const AxisIndex& pairs, bool adds) {
  const auto write = [&]<class T>(T) {
    T *to = elements_as<T>(out), *from = elements_as<T>(in);
    for_each_pair(pairs, [=](int64_t picked, int64_t own) {
      to[picked] = adds ? functors::Add{}(to[picked], from[own]) : from[own];
    });
  };
  in.dtype() == DType::float32 ? write(float{}) : with_bits_of(in.dtype(), write);
}

void Indexing::expect(const Tensor& holds, const char* failure) {
  const bool* first = holds.data<bool>();
  const int64_t position = std::find(first, first + holds.numel(), false) - first;
  if (position < holds.numel()) fail(failure, position);
}

}  // namespace tandem::detail::cpu
