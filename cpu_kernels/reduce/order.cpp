// Running sums and sorting, which depend on the order of a column's elements.

#include <tandem/core/factories.h>

#include "../families.h"
#include "../strips.h"

namespace tandem::detail::cpu {
namespace {

template <class Sum, class T>
void scan_columns(T* out, const T* in, ReducedAxis axis, bool from_end) {
  for_each_strip(axis, [=](int64_t, int64_t first, int64_t width) {
    Sum sums[strip_width];
    std::fill_n(sums, width, 0);

    for (int64_t step = 0; step < axis.length; ++step) {
      const int64_t row = first + (from_end ? axis.length - 1 - step : step) * axis.inner;
      for (int64_t i = 0; i < width; ++i) {
        out[row + i] = sums[i] += in[row + i];
      }
    }
  });
}

template <class T>
void sort_columns(int64_t* order, int64_t count, const T* in, ReducedAxis axis, bool descending) {
  using Key = reducers::SortKey<T>;
  constexpr int64_t sorting_work = 32;
  const ReducedAxis kept = {axis.outer, count, axis.inner};

  parallel_for(axis.columns(), sorting_work * axis.length, [=](int64_t begin, int64_t end) {
    const Tensor memory = empty({axis.length, sizeof(Key)}, {.dtype = DType::uint8});
    Key* keys = static_cast<Key*>(memory.raw_data());

    for (int64_t column = begin; column < end; ++column) {
      const T* values = in + axis.start_of(column);
      for (int64_t i = 0; i < axis.length; ++i) {
        keys[i] = Key::of(values[i * axis.inner], i, descending);
      }

      // A heap is quick for a few, and slow for many.
      count < axis.length / 8 ? std::partial_sort(keys, keys + count, keys + axis.length)
                              : std::sort(keys, keys + axis.length);

      int64_t* positions = order + kept.start_of(column);
      for (int64_t i = 0; i < count; ++i) {
        positions[i * axis.inner] = keys[i].position;
      }
    }
  });
}

}  // namespace

void Reductions::scan(const Tensor& out, const Tensor& in, ReducedAxis axis, bool from_end) {
  in.dtype() == DType::int64 ? scan_columns<uint64_t>(out.data<int64_t>(), in.data<int64_t>(), axis, from_end)
                             : scan_columns<double>(out.data<float>(), in.data<float>(), axis, from_end);
}

void Reductions::sort(const Tensor& order, const Tensor& in, ReducedAxis axis, bool descending) {
  with_sorted_type(in.dtype(), [&]<class T>(T) {
    sort_columns(order.data<int64_t>(), order.numel() / axis.columns(), in.data<T>(), axis, descending);
  });
}

}  // namespace tandem::detail::cpu
