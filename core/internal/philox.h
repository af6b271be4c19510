#pragma once

#include <array>
#include <bit>

#include <tandem/core/internal/functors.h>
#include <tandem/core/internal/kernels/random.h>

// Philox4x32-10 (Salmon and others, 2011), and the step from its bits to numbers. That step uses only
// operations that IEEE 754 rounds exactly, with every fused multiply-add spelled out, so that the CPU and
// a GPU give the same bits.
namespace tandem::detail {

using RandomBlock = std::array<uint32_t, 4>;

/// Block number `counter` of a stream. Tensors draw from stream 0; the others are free for keyed draws.
TANDEM_HOST_DEVICE RandomBlock philox(uint64_t seed, uint64_t counter, uint64_t stream = 0) {
  RandomBlock x = {uint32_t(counter), uint32_t(counter >> 32), uint32_t(stream), uint32_t(stream >> 32)};
  auto key0 = uint32_t(seed);
  auto key1 = uint32_t(seed >> 32);

  for (int round = 0; round < 10; ++round) {
    const uint64_t first = uint64_t{0xD2511F53} * x[0];
    const uint64_t second = uint64_t{0xCD9E8D57} * x[2];

    x = {uint32_t(second >> 32) ^ x[1] ^ key0, uint32_t(second), uint32_t(first >> 32) ^ x[3] ^ key1,
         uint32_t(first)};
    key0 += 0x9E3779B9;
    key1 += 0xBB67AE85;
  }
  return x;
}

/// In [0, 1).
TANDEM_HOST_DEVICE float unit_interval(uint32_t bits) {
  return static_cast<float>(static_cast<int32_t>(bits >> 8)) * 0x1p-24f;
}

/// log(x) for a normal, positive x, as 2 atanh((m - 1) / (m + 1)) of a mantissa m near 1.
TANDEM_HOST_DEVICE float exact_log(float x) {
  constexpr int32_t root_half = 0x3f3504f3;
  const auto bits = std::bit_cast<int32_t>(x);
  const int32_t exponent = (bits - root_half) >> 23;
  const auto mantissa = std::bit_cast<float>(bits - exponent * (1 << 23));

  const float s = (mantissa - 1) / (mantissa + 1);
  const float s2 = s * s;
  const float series = fmaf(fmaf(fmaf(fmaf(2.f / 9, s2, 2.f / 7), s2, 2.f / 5), s2, 2.f / 3), s2, 2.f);
  return fmaf(static_cast<float>(exponent), 0.69314718f, s * series);
}

/// Box and Muller's transform. The angle is drawn within one quadrant, where short series are accurate, and
/// two spare bits reflect it into the others.
TANDEM_HOST_DEVICE std::array<float, 2> normal_pair(uint32_t radius_bits, uint32_t angle_bits) {
  const float above_zero = static_cast<float>(static_cast<int32_t>(radius_bits >> 8) + 1) * 0x1p-24f;
  const float radius = sqrtf(-2 * exact_log(above_zero));

  const float angle = fmaf(unit_interval(angle_bits), 1.57079633f, -0.78539816f);
  const float a2 = angle * angle;
  const float sine = angle * fmaf(fmaf(fmaf(-1.f / 5040, a2, 1.f / 120), a2, -1.f / 6), a2, 1.f);
  const float cosine = fmaf(fmaf(fmaf(fmaf(1.f / 40320, a2, -1.f / 720), a2, 1.f / 24), a2, -0.5f), a2, 1.f);

  const float signed_radius = angle_bits & 1 ? -radius : radius;
  const bool swap = angle_bits & 2;
  return {signed_radius * (swap ? sine : cosine), signed_radius * (swap ? cosine : sine)};
}

// A block makes four consecutive floats, or two integers.

TANDEM_HOST_DEVICE std::array<float, 4> uniform_values(const RandomBlock& block, const Distribution& d) {
  std::array<float, 4> values;
  for (int i = 0; i < 4; ++i) {
    const float value = fmaf(unit_interval(block[i]), d.scale, d.offset);
    values[i] = value < d.limit ? value : d.limit;
  }
  return values;
}

TANDEM_HOST_DEVICE std::array<float, 4> normal_values(const RandomBlock& block, const Distribution& d) {
  const std::array<float, 2> a = normal_pair(block[0], block[1]);
  const std::array<float, 2> b = normal_pair(block[2], block[3]);
  return {fmaf(a[0], d.scale, d.offset), fmaf(a[1], d.scale, d.offset), fmaf(b[0], d.scale, d.offset),
          fmaf(b[1], d.scale, d.offset)};
}

/// In [0, range).
TANDEM_HOST_DEVICE uint64_t integer_below(uint64_t range, uint32_t low_bits, uint32_t high_bits) {
  const uint64_t bits = uint64_t{high_bits} << 32 | low_bits;
  return static_cast<uint64_t>(static_cast<__uint128_t>(bits) * range >> 64);
}

TANDEM_HOST_DEVICE std::array<int64_t, 2> integer_values(const RandomBlock& block, const Distribution& d) {
  return {static_cast<int64_t>(d.low + integer_below(d.range, block[0], block[1])),
          static_cast<int64_t>(d.low + integer_below(d.range, block[2], block[3]))};
}

}  // namespace tandem::detail
