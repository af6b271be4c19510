// The kernels of attention.

#include <algorithm>
#include <cmath>

#include <tandem/core/internal/gpus.h>

#include "kernels/kernel_testing.h"

using namespace tandem;
using namespace tandem::test;

namespace {

struct Task {
  int64_t heads, queries, keys, width;
  bool is_causal = true;
  DType dtype = DType::float32;
  int64_t misalignment = 0;
  float scale = 1 / std::sqrt(width);

  Shape query_shape() const { return {1, heads, queries, width}; }
  Shape key_shape() const { return {1, heads, keys, width}; }
};

struct Arrays {
  Values query, key, value, out;
};

double dot(const double* a, const double* b, int64_t length) {
  double sum = 0;
  for (int64_t i = 0; i < length; ++i) {
    sum += a[i] * b[i];
  }
  return sum;
}

void add_scaled(double* to, double factor, const double* from, int64_t length) {
  for (int64_t i = 0; i < length; ++i) {
    to[i] += factor * from[i];
  }
}

/// Fills in `values.out` and the other three of `grads`, in double.
void attend_exactly(const Task& task, Arrays& values, Arrays& grads) {
  const int64_t width = task.width;
  values.out = grads.query = Values(values.query.size());
  grads.key = grads.value = Values(values.key.size());

  for (int64_t row = 0; row < task.heads * task.queries; ++row) {
    const int64_t own = row * width;
    const int64_t seen = task.is_causal ? std::min(row % task.queries + 1, task.keys) : task.keys;
    const auto other = [&](int64_t key) { return (row / task.queries * task.keys + key) * width; };

    Values weights = generate(seen, [&](int64_t key) {
      return task.scale * dot(&values.query[own], &values.key[other(key)], width);
    });
    const double largest = *std::max_element(weights.begin(), weights.end());
    double sum = 0;
    for (double& weight : weights) {
      sum += weight = std::exp(weight - largest);
    }

    for (int64_t key = 0; key < seen; ++key) {
      add_scaled(&values.out[own], weights[key] / sum, &values.value[other(key)], width);
      add_scaled(&grads.value[other(key)], weights[key] / sum, &grads.out[own], width);
    }

    const double expected = dot(&values.out[own], &grads.out[own], width);
    for (int64_t key = 0; key < seen; ++key) {
      const double slope =
          weights[key] / sum * (dot(&values.value[other(key)], &grads.out[own], width) - expected);
      add_scaled(&grads.query[own], task.scale * slope, &values.key[other(key)], width);
      add_scaled(&grads.key[other(key)], task.scale * slope, &values.query[own], width);
    }
  }
}

/// With bfloat16 the softmax, its gradient and `out` are rounded on the way, and not only the results.
double tolerance_for(DType dtype) {
  return dtype == DType::float32 ? 1e-5 : 2e-2;
}

void check_attention(const Task& task, double tolerance) {
  INFO(task.queries, " queries and ", task.keys, " keys of width ", task.width, ", ", to_string(task.dtype),
       ", causal: ", task.is_causal, ", misaligned by ", task.misalignment);
  const Shape of_queries = task.query_shape();
  const Shape of_keys = task.key_shape();

  const auto draw = [&](const Shape& shape, int seed) { return sample(count_of(shape), seed, task.dtype); };
  Arrays values = {draw(of_queries, 1), draw(of_keys, 2), draw(of_keys, 3)};
  Arrays grads = {.out = draw(of_queries, 4)};
  attend_exactly(task, values, grads);

  const auto input = [&](const Values& x, const Shape& shape) {
    return on_device(x, shape, task.dtype, task.misalignment);
  };
  const auto output = [&](const Shape& shape) { return Guarded(shape, task.dtype, task.misalignment); };

  const Guarded out = output(of_queries);
  const detail::Attention attention = {{input(values.query, of_queries), input(values.key, of_keys),
                                        input(values.value, of_keys), out.tensor()},
                                       task.scale,
                                       task.is_causal,
                                       empty({1, task.heads, task.queries, 2}, here())};

  kernels().attention.forward(attention);
  CHECK_CLOSE(out, values.out, tolerance);

  const Guarded grad_query = output(of_queries);
  const Guarded grad_key = output(of_keys);
  const Guarded grad_value = output(of_keys);
  kernels().attention.backward(
      {grad_query.tensor(), grad_key.tensor(), grad_value.tensor(), input(grads.out, of_queries)}, attention);

  CHECK_CLOSE(grad_query, grads.query, tolerance);
  CHECK_CLOSE(grad_key, grads.key, tolerance);
  CHECK_CLOSE(grad_value, grads.value, tolerance);
}

void check_in_both_dtypes(Task task) {
  for (const DType dtype : floating_dtypes) {
    task.dtype = dtype;
    check_attention(task, tolerance_for(dtype));
  }
}

/// The result, and the gradients of query, key and value.
std::vector<Tensor> results_of(
    const std::function<Tensor(const Tensor&, const Tensor&, const Tensor&)>& attend, const Tensor& inputs,
    DType dtype) {
  const auto leaf = [&](int index) { return inputs[index].to(dtype).clone().requires_grad_(); };
  const Tensor query = leaf(0), key = leaf(1), value = leaf(2);

  // Heads that lie side by side, as in a layer.
  const Tensor out = attend(query.transpose(1, 2), key.transpose(1, 2), value.transpose(1, 2));
  out.backward(inputs[3].to(dtype).transpose(1, 2));
  return {out.detach(), query.grad(), key.grad(), value.grad()};
}

Tensor fused(const Tensor& query, const Tensor& key, const Tensor& value) {
  return scaled_dot_product_attention(query, key, value, {.is_causal = true});
}

Tensor unfused(const Tensor& query, const Tensor& key, const Tensor& value) {
  const Tensor positions = arange(query.size(2), query.device());
  const Tensor mask = (positions > positions.unsqueeze(1)).to(DType::float32) * -1e30;
  return matmul(softmax(matmul(query, key.transpose()) / std::sqrt(query.size(3)) + mask, -1), value);
}

bool is_simulated() {
  return detail::is_simulated(device_name(device()));
}

}  // namespace

TEST_CASE("attention handles lengths on either side of its tiles") {
  for (const int64_t length : {0, 1, 2, 17, 32, 33, 64, 65, 131}) {
    check_in_both_dtypes({.heads = length < 64 ? 2 : 1, .queries = length, .keys = length, .width = 8});
  }
}

TEST_CASE("attention handles every width, aligned or not") {
  for (const int64_t width : {1, 7, 32, 33, 64, 72, 128}) {
    const int64_t length = width % 32 == 0 ? 67 : 19;
    check_in_both_dtypes({.heads = 1, .queries = length, .keys = length, .width = width});
  }
  check_in_both_dtypes({.heads = 2, .queries = 19, .keys = 19, .width = 16, .misalignment = 1});
}

TEST_CASE("attention takes more or fewer keys than queries, with or without the mask") {
  for (const bool is_causal : {false, true}) {
    check_in_both_dtypes({.heads = 2, .queries = 5, .keys = 71, .width = 8, .is_causal = is_causal});
    check_in_both_dtypes({.heads = 2, .queries = 71, .keys = 5, .width = 8, .is_causal = is_causal});
    check_in_both_dtypes({.heads = 1, .queries = 0, .keys = 3, .width = 8, .is_causal = is_causal});
    check_in_both_dtypes({.heads = 0, .queries = 3, .keys = 3, .width = 8, .is_causal = is_causal});
  }
}

TEST_CASE("attention survives scores whose exponentials overflow, and any sign of the scale") {
  // Scores reach 400, which float32 holds to 3e-5, and the scale multiplies that in the gradients.
  check_attention({.heads = 1, .queries = 70, .keys = 70, .width = 8, .scale = 30}, 3e-3);
  check_in_both_dtypes({.heads = 1, .queries = 9, .keys = 9, .width = 8, .scale = -0.5});
  check_in_both_dtypes({.heads = 1, .queries = 9, .keys = 9, .width = 8, .scale = 0});
}

TEST_CASE("attention over many long heads agrees with unfused ops, and repeats to the bit") {
  const std::vector<Shape> full = {{4, 2, 517, 3, 32}, {4, 2, 517, 3, 64}, {4, 2, 261, 3, 128}};

  for (const Shape& shape : is_simulated() ? std::vector<Shape>{{4, 2, 11, 3, 8}} : full) {
    const Tensor inputs = Generator(1, device()).normal(shape).to(DType::bfloat16);
    const std::vector<Tensor> expected = results_of(unfused, inputs, DType::float32);

    for (const DType dtype : floating_dtypes) {
      INFO(to_string(shape), " of ", to_string(dtype));
      const int threads = num_threads();

      set_num_threads(1);
      const std::vector<Tensor> first = results_of(fused, inputs, dtype);
      set_num_threads(4);
      const std::vector<Tensor> second = results_of(fused, inputs, dtype);
      set_num_threads(threads);

      for (size_t i = 0; i < expected.size(); ++i) {
        CHECK_CLOSE(first[i], expected[i], tolerance_for(dtype));
        CHECK(sum(first[i] != second[i]).item() == 0);
      }
    }
  }
}

TEST_CASE("attention never holds a head's scores") {
  const int64_t length = is_simulated() ? 384 : 2048;
  const Tensor x = randn({length, 8}, here(DType::bfloat16)).requires_grad_();

  // With this, the peak so far is what is in use.
  const MemoryStats earlier = memory_stats(device());
  const Tensor ballast = empty({earlier.peak_bytes_in_use - earlier.bytes_in_use}, here(DType::uint8));
  const int64_t before = memory_stats(device()).bytes_in_use;

  fused(x, x, x).backward(x.detach());
  const int64_t bytes_of_scores = length * length * size_of(DType::bfloat16);
  CHECK(memory_stats(device()).peak_bytes_in_use - before < bytes_of_scores / 4);
}

TEST_CASE("only the CPU takes heads wider than 128") {
  const Task task = {.heads = 1, .queries = 3, .keys = 3, .width = 129};
  if (device().is_cpu()) return check_in_both_dtypes(task);

  const Tensor x = zeros(task.query_shape(), here());
  CHECK_ERROR(fused(x, x, x), "width up to 128, not 129");
}
