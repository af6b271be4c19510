// LSTM and GRU cells. A time step is small and waits for the one before, so each unit has a thread of its
// own.

#include <tandem/core/internal/cells.h>

#include "families.h"
#include "launch.cuh"

namespace tandem::detail::cuda {
namespace {

struct OneLane {
  template <class T>
  TANDEM_HOST_DEVICE float read(const T* from) const {
    return convert<float>(*from);
  }

  template <class T>
  TANDEM_HOST_DEVICE void write(T* to, float value) const {
    *to = convert<T>(value);
  }

  template <class Functor>
  TANDEM_HOST_DEVICE float map(Functor functor, float value) const {
    return functor(value);
  }
};

template <class Pass>
__global__ void cell_kernel(Pass pass) {
  const int64_t sample = thread_number() / pass.width;
  await_previous_kernel();

  if (sample < pass.batch) pass(OneLane{}, sample, thread_number() % pass.width);
}

template <class Pass>
void launch_cells(const Context& context, const Pass& pass) {
  launch(context, cell_kernel<Pass>, one_thread_each(pass.batch * pass.width), pass);
}

}  // namespace

void Recurrences::forward(const Tensor& next_hidden, const Tensor& next_memory, const CellStep& step) {
  with_floating_type(step.hidden.dtype(), [&]<class T>(T) {
    launch_cells(context_, CellForward<T>(next_hidden, next_memory, step));
  });
}

void Recurrences::backward(const CellGradients& grads, const CellStep& step) {
  with_floating_type(step.hidden.dtype(),
                     [&]<class T>(T) { launch_cells(context_, CellBackward<T>(grads, step)); });
}

}  // namespace tandem::detail::cuda
