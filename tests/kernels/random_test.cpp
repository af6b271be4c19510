#include <cmath>

#include <tandem/core/internal/philox.h>

#include "kernel_testing.h"

using namespace tandem;
using namespace tandem::test;
using detail::Distribution;
using detail::RandomBlock;

namespace {

constexpr int64_t seed = 0x123456789abcdef;

const Distribution uniform = {.kind = Distribution::Kind::uniform, .offset = -1, .scale = 3, .limit = 1.75f};
const Distribution normal = {.kind = Distribution::Kind::normal, .offset = 2, .scale = 0.5f};
const Distribution integers = {.kind = Distribution::Kind::integers, .low = -5, .range = 1'000'000'000'039};

int64_t per_block(const Distribution& distribution) {
  return distribution.kind == Distribution::Kind::integers ? 2 : 4;
}

double host_value(const Distribution& distribution, int64_t counter, int64_t i) {
  const RandomBlock block = detail::philox(seed, counter + i / per_block(distribution));

  if (distribution.kind == Distribution::Kind::uniform) return uniform_values(block, distribution)[i % 4];
  if (distribution.kind == Distribution::Kind::normal) return normal_values(block, distribution)[i % 4];
  return integer_values(block, distribution)[i % 2];
}

}  // namespace

TEST_CASE("Philox gives its authors' known answers") {
  CHECK(detail::philox(0, 0, 0) == RandomBlock{0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8});
  CHECK(detail::philox(UINT64_MAX, UINT64_MAX, UINT64_MAX) ==
        RandomBlock{0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd});
  CHECK(detail::philox(0x299f31d0'a4093822, 0x85a308d3'243f6a88, 0x03707344'13198a2e) ==
        RandomBlock{0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1});
}

TEST_CASE("random gives the host's bits, and moves the counter past the blocks used") {
  for (const Distribution& distribution : {uniform, normal, integers}) {
    const DType dtype = per_block(distribution) == 2 ? DType::int64 : DType::float32;
    int64_t counter = (int64_t{1} << 32) - 40;  // so that it carries into its upper word
    const Tensor state = tensor<int64_t>({seed, counter}, device());

    for (const int64_t count : edge_sizes) {
      INFO("kind ", int(distribution.kind), ", ", count, " values");
      const Guarded out({count}, dtype, count % 3);

      kernels().random.draw(out.tensor(), state, distribution);
      CHECK_EQUAL(out, generate(count, [&](int64_t i) { return host_value(distribution, counter, i); }));

      counter += (count + per_block(distribution) - 1) / per_block(distribution);
      CHECK_EQUAL(state, tensor<int64_t>({seed, counter}));
    }
  }
}

TEST_CASE("normal values have the moments of a normal distribution") {
  constexpr int64_t count = 40'000;
  double moments[4] = {};

  for (int64_t i = 0; i < count; ++i) {
    const double standard = (host_value(normal, 0, i) - normal.offset) / normal.scale;
    for (int order = 1; order <= 4; ++order) {
      moments[order - 1] += std::pow(standard, order) / count;
    }
  }

  // Four standard errors each.
  CHECK(std::abs(moments[0]) < 0.02);
  CHECK(std::abs(moments[1] - 1) < 0.03);
  CHECK(std::abs(moments[2]) < 0.08);
  CHECK(std::abs(moments[3] - 3) < 0.2);
}
