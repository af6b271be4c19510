#include <algorithm>

#include <tandem/core/factories.h>
#include <tandem/core/internal/fail.h>
#include <tandem/core/internal/philox.h>
#include <tandem/data/internal/order.h>
#include <tandem/data/samples.h>

namespace tandem::data {

using namespace detail;

namespace {

/// One random block for each of a few samples, stored word by word so that the loop over them vectorises.
class Blocks {
 public:
  static constexpr int64_t capacity = 64;

  Blocks(uint64_t seed, uint64_t stream, std::span<const int64_t> indices) {
    for (size_t i = 0; i < indices.size(); ++i) {
      const RandomBlock block = philox(seed, indices[i], stream);
      for (int word = 0; word < 4; ++word) {
        words_[word][i] = block[word];
      }
    }
  }

  RandomBlock operator[](int64_t i) const { return {words_[0][i], words_[1][i], words_[2][i], words_[3][i]}; }

 private:
  uint32_t words_[4][capacity];
};

}  // namespace

template <class T, class Convert>
Tensor Samples::draw(int64_t count, Convert convert) {
  constexpr int64_t per_block = sizeof(RandomBlock) / sizeof(T);
  if (count < 0) fail("samples: cannot draw ", count, " numbers for each sample");

  const int64_t rows = std::ssize(indices_);
  Tensor result = empty({rows, count}, {.dtype = dtype_of<T>()});
  T* const out = result.data<T>();

  for (int64_t column = 0; column < count; column += per_block) {
    const uint64_t stream = epoch_stream(epoch_, ++blocks_drawn_);
    const int64_t columns = std::min(per_block, count - column);

    for (int64_t first = 0; first < rows; first += Blocks::capacity) {
      const int64_t some = std::min(Blocks::capacity, rows - first);
      const Blocks blocks(seed_, stream, indices().subspan(first, some));

      for (int64_t i = 0; i < some; ++i) {
        const std::array<T, per_block> values = convert(blocks[i]);
        for (int64_t j = 0; j < per_block; ++j) {
          if (j < columns) out[(first + i) * count + column + j] = values[j];
        }
      }
    }
  }
  return result;
}

Tensor Samples::uniform(int64_t count) {
  const Distribution distribution = {.kind = Distribution::Kind::uniform, .limit = 1};
  return draw<float>(count, [=](const RandomBlock& block) { return uniform_values(block, distribution); });
}

Tensor Samples::normal(int64_t count) {
  const Distribution distribution = {.kind = Distribution::Kind::normal};
  return draw<float>(count, [=](const RandomBlock& block) { return normal_values(block, distribution); });
}

Tensor Samples::integers(int64_t count, int64_t low, int64_t high) {
  if (low >= high) fail("samples: there is no integer in [", low, ", ", high, ")");

  const Distribution distribution = {.kind = Distribution::Kind::integers,
                                     .low = low,
                                     .range = static_cast<uint64_t>(high) - static_cast<uint64_t>(low)};
  return draw<int64_t>(count, [=](const RandomBlock& block) { return integer_values(block, distribution); });
}

}  // namespace tandem::data
