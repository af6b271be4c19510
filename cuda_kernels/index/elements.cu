// Gather and scatter along an axis. A scatter sorts its indices first, so that one thread takes all the terms
// of an element in their order, and needs no atomics.

#include "../families.h"
#include "../indices.cuh"
#include "../launch.cuh"

namespace tandem::detail::cuda {
namespace {

/// An AxisIndex, as kernels take it. There is a thread for each element of [outer, count, inner].
struct IndexedColumns {
  const char* op;
  ReducedAxis axis;
  int64_t count;
  Indices index;
  bool is_shared;
  FaultRecord faults;

  IndexedColumns(const AxisIndex& pairs, FaultRecord faults)
      : op(pairs.op),
        axis(pairs.axis),
        count(pairs.count()),
        index(pairs.index),
        is_shared(pairs.is_shared),
        faults(faults) {}

  __host__ __device__ int64_t size() const { return axis.columns() * count; }
  __device__ int64_t own_slot() const { return thread_number() / axis.inner % count; }

  /// Where a slot of this thread's column is: among the elements, and among the indices.
  __device__ int64_t element(int64_t slot) const {
    return thread_number() + (slot - own_slot()) * axis.inner;
  }
  __device__ int64_t entry(int64_t slot) const { return is_shared ? slot : element(slot); }

  /// Where `position` of this thread's column is in the indexed tensor, or -1 after reporting it.
  __device__ int64_t picked(int64_t position) const {
    if (in_range(position, axis.length))
      return (thread_number() / axis.inner / count * axis.length + position) * axis.inner +
             thread_number() % axis.inner;

    report(faults, {Fault::bad_index, position, axis.length, op});
    return -1;
  }
};

template <class T>
__global__ void gather_elements_kernel(T* out, const T* in, IndexedColumns columns) {
  await_previous_kernel();
  if (thread_number() >= columns.size()) return;

  const int64_t picked = columns.picked(columns.index[columns.entry(columns.own_slot())]);
  out[thread_number()] = picked < 0 ? 0 : in[picked];
}

/// `order` lists each column's slots by their index, and is null for columns of one slot.
template <class T>
__global__ void scatter_elements_kernel(T* out, const T* in, IndexedColumns columns, const int64_t* order,
                                        bool adds) {
  await_previous_kernel();
  if (thread_number() >= columns.size()) return;

  const auto slot_at = [&](int64_t rank) { return order ? order[columns.entry(rank)] : rank; };
  const auto index_at = [&](int64_t rank) { return columns.index[columns.entry(slot_at(rank))]; };

  int64_t rank = columns.own_slot();
  const int64_t position = index_at(rank);
  if (rank > 0 && index_at(rank - 1) == position) return;

  const int64_t picked = columns.picked(position);
  if (picked < 0) return;

  T value = out[picked];
  for (; rank < columns.count && index_at(rank) == position; ++rank) {
    const T term = in[columns.element(slot_at(rank))];
    value = adds ? functors::Add{}(value, term) : term;
  }
  out[picked] = value;
}

__global__ void expect_kernel(const bool* holds, int64_t count, const char* failure, FaultRecord faults) {
  await_previous_kernel();

  const int64_t i = thread_number();
  if (i < count && !holds[i]) report(faults, {Fault::unexpected, i, 0, failure});
}

}  // namespace

void Indexing::gather(const Tensor& out, const Tensor& in, const AxisIndex& pairs) {
  const IndexedColumns columns(pairs, context_.faults());

  with_bits_of(in.dtype(), [&]<class T>(T) {
    launch(context_, gather_elements_kernel<T>, one_thread_each(columns.size()),
           static_cast<T*>(out.raw_data()), static_cast<const T*>(in.raw_data()), columns);
  });
}

void Indexing::scatter(const Tensor& out, const Tensor& in, const AxisIndex& pairs, bool adds) {
  const IndexedColumns columns(pairs, context_.faults());
  Tensor order;

  if (columns.count > 1) {
    const ReducedAxis each = {pairs.axis.outer, columns.count, pairs.axis.inner};
    order = empty(pairs.index.shape(), {.dtype = DType::int64, .device = context_});
    Reductions(context_).sort(order, pairs.index, pairs.is_shared ? ReducedAxis{1, columns.count, 1} : each,
                              /*descending=*/false);
  }

  const auto write = [&]<class T>(T) {
    launch(context_, scatter_elements_kernel<T>, one_thread_each(columns.size()),
           static_cast<T*>(out.raw_data()), static_cast<const T*>(in.raw_data()), columns,
           data_or_null<int64_t>(order), adds);
  };
  in.dtype() == DType::float32 ? write(float{}) : with_bits_of(in.dtype(), write);
}

void Indexing::expect(const Tensor& holds, const char* failure) {
  launch(context_, expect_kernel, one_thread_each(holds.numel()), holds.data<bool>(), holds.numel(), failure,
         context_.faults());
}

}  // namespace tandem::detail::cuda
