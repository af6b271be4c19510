#include "kernel_testing.h"

#include <cmath>
#include <cstring>

namespace tandem::test {
namespace {

constexpr int64_t margin = 32;
constexpr double rubbish = 77;

double rounded_to(DType dtype, double value) {
  if (dtype == DType::bfloat16) return static_cast<float>(BFloat16(static_cast<float>(value)));
  return dtype == DType::float32 ? static_cast<float>(value) : std::floor(value);
}

Tensor view_from(const Tensor& whole, int64_t start, const Shape& shape) {
  return detail::strided_view(whole, shape, detail::contiguous_strides(shape), start);
}

}  // namespace

double tolerance_of(DType dtype) {
  if (dtype == DType::bfloat16) return 4e-3;
  return dtype == DType::float32 ? 2e-6 : 0;
}

int64_t count_of(const Shape& shape) {
  int64_t count = 1;
  for (const int64_t size : shape) {
    count *= size;
  }
  return count;
}

Values generate(int64_t count, const std::function<double(int64_t)>& value_at) {
  Values values(count);
  for (int64_t i = 0; i < count; ++i) {
    values[i] = value_at(i);
  }
  return values;
}

Values sample(int64_t count, int seed, DType dtype, double low, double high) {
  uint64_t state = (seed + 1) * 0x9E3779B97F4A7C15;

  return generate(count, [&](int64_t) {
    state = state * 6364136223846793005 + 1442695040888963407;
    return rounded_to(dtype, low + (high - low) * std::ldexp(state >> 11, -53));
  });
}

Values sample_of(DType dtype, int64_t count, int seed) {
  if (dtype == DType::boolean) return sample(count, seed, dtype, 0, 2);
  return sample(count, seed, dtype, dtype == DType::uint8 ? 0 : -6, 6);
}

Tensor on_host(const Values& values, const Shape& shape, DType dtype) {
  REQUIRE(std::ssize(values) == count_of(shape));
  Tensor host = empty(shape, {.dtype = dtype});

  detail::with_type(dtype, [&]<class T>(T) {
    T* element = host.data<T>();
    for (const double value : values) {
      *element++ = static_cast<T>(static_cast<detail::Compute<T>>(value));
    }
  });
  return host;
}

Tensor on_device(const Values& values, const Shape& shape, DType dtype, int64_t misalignment) {
  Tensor placed = view_from(empty({count_of(shape) + misalignment}, here(dtype)), misalignment, shape);
  const Tensor host = on_host(values, shape, dtype);

  if (!values.empty()) kernels().runtime.transfer(placed, host);
  return placed;
}

Values values_of(const Tensor& contiguous) {
  const Tensor host = contiguous.to(Device::cpu());
  Values values(host.numel());

  detail::with_type(host.dtype(), [&]<class T>(T) {
    const T* element = host.data<T>();
    for (double& value : values) {
      value = static_cast<detail::Compute<T>>(*element++);
    }
  });
  return values;
}

std::string difference(const Tensor& actual, const Values& expected, double tolerance) {
  const DType dtype = is_floating(actual.dtype()) ? DType::float32 : DType::int64;
  return difference(actual, on_host(expected, actual.shape(), dtype), tolerance);
}

Guarded::Guarded(const Shape& shape, DType dtype, int64_t misalignment) : start_(margin + misalignment) {
  const int64_t total = start_ + count_of(shape) + margin;

  whole_ = on_device(Values(total, rubbish), {total}, dtype);
  inside_ = view_from(whole_, start_, shape);
}

std::string Guarded::difference(const Values& expected, double tolerance) const {
  const Values whole = values_of(whole_);
  const double untouched = whole_.dtype() == DType::boolean ? 1 : rubbish;

  for (int64_t i = 0; i < whole_.numel(); ++i) {
    const bool inside = i >= start_ && i < start_ + inside_.numel();
    if (!inside && whole[i] != untouched) return "element " + std::to_string(i - start_) + " was overwritten";
  }
  return test::difference(inside_, expected, tolerance);
}

}  // namespace tandem::test
