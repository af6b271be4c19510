#include <cstring>

#include <tandem/core/internal/philox.h>

#include "../families.h"
#include "../parallel.h"
#include "../simd.h"

namespace tandem::detail::cpu {
namespace {

constexpr int64_t blocks_per_batch = 32;

/// Separate loops over independent blocks, which the compiler spreads over the lanes of a vector.
template <class T, class ValuesOf>
[[gnu::flatten]] void draw_batch(T* out, uint64_t seed, uint64_t counter, ValuesOf values_of) {
  uint32_t words[4][blocks_per_batch];

  for (int64_t block = 0; block < blocks_per_batch; ++block) {
    const RandomBlock bits = philox(seed, counter + block);
    unrolled<4>([&](auto i) { words[i][block] = bits[i]; });
  }

  for (int64_t block = 0; block < blocks_per_batch; ++block) {
    const auto values = values_of({words[0][block], words[1][block], words[2][block], words[3][block]});
    constexpr int per_block = std::tuple_size_v<decltype(values)>;
    unrolled<per_block>([&](auto i) { out[block * per_block + i] = values[i]; });
  }
}

/// `values_of(block)` is the array of elements that one block of random bits makes.
template <class T, class ValuesOf>
void draw_blocks(const Tensor& out, const Tensor& state, ValuesOf values_of) {
  constexpr int64_t per_block = sizeof(RandomBlock) / sizeof(T);
  constexpr int64_t per_batch = per_block * blocks_per_batch;

  T* elements = out.data<T>();
  const int64_t count = out.numel();
  auto* seed_and_counter = static_cast<uint64_t*>(state.raw_data());
  const uint64_t seed = seed_and_counter[0];
  const uint64_t counter = seed_and_counter[1];

  parallel_for(divide_up(count, per_batch), 8 * per_batch, [&](int64_t begin, int64_t end) {
    for (int64_t batch = begin; batch < end; ++batch) {
      T values[per_batch];
      draw_batch(values, seed, counter + batch * blocks_per_batch, values_of);

      const int64_t first = batch * per_batch;
      std::memcpy(elements + first, values, std::min(per_batch, count - first) * sizeof(T));
    }
  });
  seed_and_counter[1] += divide_up(count, per_block);
}

}  // namespace

void Randoms::draw(const Tensor& out, const Tensor& state, const Distribution& distribution) {
  switch (distribution.kind) {
    case Distribution::Kind::uniform:
      return draw_blocks<float>(out, state,
                                [=](const RandomBlock& bits) { return uniform_values(bits, distribution); });
    case Distribution::Kind::normal:
      return draw_blocks<float>(out, state,
                                [=](const RandomBlock& bits) { return normal_values(bits, distribution); });
    case Distribution::Kind::integers:
      return draw_blocks<int64_t>(
          out, state, [=](const RandomBlock& bits) { return integer_values(bits, distribution); });
  }
}

}  // namespace tandem::detail::cpu
