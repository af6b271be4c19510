// A merge sort of each column of [outer, length, inner]. In every pass a thread has one element, and finds
// its next place by counting the keys below it. So threads never meet, and short columns take one launch.

#include "../families.h"
#include "../launch.cuh"

namespace tandem::detail::cuda {
namespace {

using reducers::SortKey;

constexpr int64_t first_run = 64;

/// This thread's element.
struct SortedElement {
  int64_t column, position, start;

  __device__ explicit SortedElement(ReducedAxis axis) {
    const int64_t row = thread_number() / axis.inner;
    column = row / axis.length * axis.inner + thread_number() % axis.inner;
    position = row % axis.length;
    start = thread_number() - position * axis.inner;
  }
};

/// Where a pass leaves its keys. The last has no `keys`, and leaves the first of their positions.
template <class T>
struct SortOutput {
  SortKey<T>* keys;
  int64_t* order;
  ReducedAxis kept;

  __device__ void put(const SortedElement& element, int64_t place, SortKey<T> key) const {
    if (keys) {
      keys[element.start + place * kept.inner] = key;
    } else if (place < kept.length) {
      order[kept.start_of(element.column) + place * kept.inner] = key.position;
    }
  }
};

template <class T>
__global__ void sort_runs_kernel(SortOutput<T> out, const T* in, ReducedAxis axis, bool descending) {
  const SortedElement own(axis);
  await_previous_kernel();
  if (own.column >= axis.columns()) return;

  const auto key_at = [&](int64_t i) {
    return SortKey<T>::of(in[own.start + i * axis.inner], i, descending);
  };
  const SortKey<T> key = key_at(own.position);
  const int64_t first = own.position / first_run * first_run;

  int64_t place = first;
  for (int64_t i = first; i < min(first + first_run, axis.length); ++i) {
    place += key_at(i) < key;
  }
  out.put(own, place, key);
}

/// Merges pairs of sorted runs, whose length is a power of two.
template <class T>
__global__ void merge_runs_kernel(SortOutput<T> out, const SortKey<T>* in, ReducedAxis axis, int64_t run) {
  const SortedElement own(axis);
  await_previous_kernel();
  if (own.column >= axis.columns()) return;

  const SortKey<T> key = in[thread_number()];
  const int64_t other_run = (own.position & -run) ^ run;

  int64_t low = other_run;
  for (int64_t high = min(other_run + run, axis.length); low < high;) {
    const int64_t middle = (low + high) / 2;
    in[own.start + middle * axis.inner] < key ? low = middle + 1 : high = middle;
  }
  out.put(own, (own.position & ~run) + low - other_run, key);
}

}  // namespace

void Reductions::sort(const Tensor& order, const Tensor& in, ReducedAxis axis, bool descending) {
  const ReducedAxis kept = {axis.outer, order.numel() / axis.columns(), axis.inner};
  const LaunchShape shape = one_thread_each(in.numel());

  with_sorted_type(in.dtype(), [&]<class T>(T) {
    const Scratch<SortKey<T>> memory(context_, axis.length > first_run ? 2 * in.numel() : 0);
    int64_t half = 0;

    const auto output_for = [&](int64_t run) {
      return SortOutput<T>{run < axis.length ? memory.data() + half : nullptr, order.data<int64_t>(), kept};
    };
    launch(context_, sort_runs_kernel<T>, shape, output_for(first_run), in.data<T>(), axis, descending);

    for (int64_t run = first_run; run < axis.length; run *= 2) {
      const SortKey<T>* runs = memory.data() + std::exchange(half, in.numel() - half);
      launch(context_, merge_runs_kernel<T>, shape, output_for(2 * run), runs, axis, run);
    }
  });
}

}  // namespace tandem::detail::cuda
