#include <tandem/core/internal/cells.h>

#include "exponentials.h"
#include "families.h"
#include "parallel.h"

namespace tandem::detail::cpu {
namespace {

template <class Count>
struct VectorLanes {
  Count count;

  Floats read(const auto* from) const { return load(from, count); }
  void write(auto* to, Floats values) const { store(to, values, count); }
  Floats map(auto functor, Floats values) const { return apply(functor, values); }
};

template <class Pass>
[[gnu::flatten]] void run_on_sample(const Pass& pass, int64_t sample) {
  for_each_vector(0, pass.width, [&]<class Count>(int64_t unit, Count count) {
    pass(VectorLanes<Count>{count}, sample, unit);
  });
}

template <class Pass>
void run_on_batch(const Pass& pass) {
  parallel_for(pass.batch, 8 * transcendental_work * pass.width, [&](int64_t begin, int64_t end) {
    for (int64_t sample = begin; sample < end; ++sample) {
      run_on_sample(pass, sample);
    }
  });
}

}  // namespace

void Recurrences::forward(const Tensor& next_hidden, const Tensor& next_memory, const CellStep& step) {
  with_floating_type(step.hidden.dtype(),
                     [&]<class T>(T) { run_on_batch(CellForward<T>(next_hidden, next_memory, step)); });
}

void Recurrences::backward(const CellGradients& grads, const CellStep& step) {
  with_floating_type(step.hidden.dtype(), [&]<class T>(T) { run_on_batch(CellBackward<T>(grads, step)); });
}

}  // namespace tandem::detail::cpu
