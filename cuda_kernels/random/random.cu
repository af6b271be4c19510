// Random numbers: each Philox block becomes 16 bytes of the output.

#include <tandem/core/detail/pack.cuh>
#include <tandem/core/internal/philox.h>

#include "../cooperate.cuh"
#include "../families.h"
#include "../launch.cuh"

namespace tandem::detail::cuda {
namespace {

struct GeneratorState {
  uint64_t seed, counter;
};

template <class T>
__global__ void random_kernel(T* out, int64_t count, GeneratorState* state, Distribution distribution,
                              unsigned* ticket_counter) {
  await_previous_kernel();

  constexpr int n = pack_size<T>;
  const GeneratorState start = *state;
  const int64_t packs = ceil_div(count, n);

  for (int64_t pack = thread_number(); pack < packs; pack += thread_count()) {
    const RandomBlock bits = philox(start.seed, start.counter + pack);

    std::array<T, n> values;
    if constexpr (std::is_integral_v<T>) {
      values = integer_values(bits, distribution);
    } else if (distribution.kind == Distribution::Kind::normal) {
      values = normal_values(bits, distribution);
    } else {
      values = uniform_values(bits, distribution);
    }
    store_some(out + pack * n, std::bit_cast<Pack<T, n>>(values), count - pack * n);
  }

  // The counter may move only once every block has read it.
  if (is_last_block(ticket_counter, gridDim.x) && threadIdx.x == 0) state->counter = start.counter + packs;
}

}  // namespace

void Randoms::draw(const Tensor& out, const Tensor& state, const Distribution& distribution) {
  const auto draw = [&]<class T>(T* data) {
    const LaunchShape shape = one_thread_each(ceil_div(out.numel(), pack_size<T>), 16 * context_.sm_count());
    launch(context_, random_kernel<T>, shape, data, out.numel(),
           static_cast<GeneratorState*>(state.raw_data()), distribution, context_.tickets());
  };

  distribution.kind == Distribution::Kind::integers ? draw(out.data<int64_t>()) : draw(out.data<float>());
}

}  // namespace tandem::detail::cuda
