// Attention with masks, dropout, shared keys and a cache, against the same written out on the CPU.

#include <cmath>

#include "support/testing.h"

using namespace tandem;
using test::device;
using test::here;

namespace {

/// What dropout multiplies the weights [samples, heads, queries, keys] by, when each of them is 1 / keys.
Tensor dropout_factors(const Shape& weights, const Tensor& sample_keys, double probability) {
  const SampleKeys scope(sample_keys);
  const int64_t keys = weights[3];
  const Tensor identity =
      one_hot(arange(keys), keys).to(DType::float32).expand({weights[0], weights[1], keys, keys});

  return keys * scaled_dot_product_attention(zeros(weights), identity, identity, {.dropout_p = probability});
}

/// The result, then the gradient of each input.
template <class Attend>
std::vector<Tensor> with_gradients(std::vector<Tensor> inputs, const Tensor& seed, Attend attend) {
  for (Tensor& input : inputs)
    input = input.to(seed.device()).clone().requires_grad_();

  std::vector<Tensor> results = {attend(inputs)};
  results[0].backward(seed);

  for (const Tensor& input : inputs)
    results.push_back(input.grad());
  return results;
}

void check_against_written_out(int64_t width, DType dtype, bool is_causal) {
  constexpr int64_t queries = 67, keys = 70;
  Generator generator(width);
  const auto drawn = [&](const Shape& shape) {
    return generator.normal(shape).to(DType::bfloat16).to(DType::float32);
  };

  // The first query sees no key.
  const Tensor is_hidden = (generator.uniform({queries, keys}) < 0.2) | (arange(queries).unsqueeze(1) == 0);
  const std::vector<Tensor> inputs = {drawn({1, 2, queries, width}), drawn({1, 1, keys, width}),
                                      drawn({1, 1, keys, width}),
                                      masked_fill(drawn({queries, keys}), is_hidden, -INFINITY)};
  const Tensor seed = drawn({1, 2, queries, width});
  const Tensor sample_keys = tensor<int64_t>({width});

  const auto expected = with_gradients(inputs, seed, [&](const auto& x) {
    const Tensor is_seen = is_causal ? tril(~is_hidden) : ~is_hidden;
    const Tensor scores = where(is_seen, matmul(x[0], x[1].transpose()) / std::sqrt(width) + x[3], -1e9);
    return matmul(where(is_seen, softmax(scores, -1), 0) * dropout_factors(scores.shape(), sample_keys, 0.25),
                  x[2]);
  });

  const auto actual = with_gradients(inputs, seed.to(device()), [&](const auto& x) {
    const SampleKeys scope(sample_keys.to(device()));
    return scaled_dot_product_attention(
        x[0].to(dtype), x[1].to(dtype), x[2].to(dtype),
        {.is_causal = is_causal, .mask = x[3], .dropout_p = 0.25, .enable_gqa = true});
  });

  for (size_t i = 0; i < expected.size(); ++i) {
    INFO("width ", width, " in ", to_string(dtype), ", result ", i);
    CHECK_CLOSE(actual[i], expected[i], dtype == DType::float32 ? 1e-5 : 5e-2);
  }
}

}  // namespace

TEST_CASE("a mask, dropout and shared keys together give the written-out values and gradients") {
  for (const int64_t width : {7, 40, 72}) {
    check_against_written_out(width, DType::float32, /*is_causal=*/width != 7);
    check_against_written_out(width, DType::bfloat16, /*is_causal=*/width != 40);
  }
}

TEST_CASE("attention's dropout drops its share, independently, and follows the sample") {
  const Tensor factors = dropout_factors({2, 2, 100, 100}, tensor<int64_t>({5, 6}), 0.25);
  const Tensor dropped = (factors == 0).to(DType::float32);
  CHECK_CLOSE(factors, (1 - dropped) / 0.75, 1e-5);
  CHECK(std::abs(mean(dropped).item() - 0.25) < 0.01);

  for (int64_t dim = 0; dim < 4; ++dim) {
    const Tensor both = dropped.slice(dim, 0, -1) * dropped.slice(dim, 1, 100);
    CHECK(std::abs(mean(both).item() - 0.0625) < 0.006);
  }
  CHECK_CLOSE(dropout_factors({1, 2, 30, 40}, tensor<int64_t>({6}), 0.25)[0],
              factors[1].slice(1, 0, 30).slice(2, 0, 40), 1e-5);
}

TEST_CASE("a row that is masked with the lowest float has even weights, as in PyTorch") {
  const Tensor x = Generator(1).normal({3, 4}).to(device());
  const Tensor lowest = full({3}, std::numeric_limits<float>::lowest(), here());
  CHECK_CLOSE(scaled_dot_product_attention(x, x, x, {.mask = lowest}), mean(x, {0}).expand({3, 4}), 1e-6);
}

TEST_CASE("a mask takes no memory for the scores") {
  const Tensor x = ones({1, 2, 256, 2}, here()).requires_grad_();
  const Tensor keep = (arange(256, device()) < 200).expand({1, 2, 256, 256});

  const int64_t before = memory_stats(device()).bytes_in_use;
  const Tensor y = scaled_dot_product_attention(x, x, x, {.mask = keep, .dropout_p = 0.1});
  CHECK(memory_stats(device()).bytes_in_use - before < 256 * 256);
}

TEST_CASE("with a cache, pieces of a sequence give what the whole does, also in replays") {
  const NoGrad no_grad;
  nn::MultiheadAttention attention(8, 2);
  attention.to(device());

  const Tensor x = Generator(2).normal({2, 75, 8}).to(device());
  const Tensor keep = arange(80, device()) >= tensor<int64_t>({0, 3}, device()).reshape({2, 1, 1, 1});
  const Tensor whole = attention(x, {.is_causal = true, .mask = keep.slice(3, 0, 75)});

  KeyValueCache cache(80, device());
  dist::CapturedStep next(device(), [&](const Tensor& piece) {
    return attention(piece, {.is_causal = true, .mask = keep, .cache = &cache});
  });

  // What an earlier sequence left behind must not matter.
  next(full({2, 80, 8}, NAN, here()));
  cache.clear();

  int64_t done = 0;
  for (const int64_t length : {30, 40, 1, 1, 1, 1, 1}) {
    CHECK_EQUAL(cache.positions(1), tensor<int64_t>({done}));
    CHECK_CLOSE(next(x.slice(1, done, done + length)), whole.slice(1, done, done + length), 1e-6);
    done += length;
  }
  CHECK(cache.length() == 75);
  CHECK_ERROR(next(x.slice(1, 0, 6)).to_vector(), "KeyValueCache is full: index 80");
  CHECK(cache.length() <= 80);
  CHECK_ERROR(attention(x.slice(0, 0, 1), {.cache = &cache}), "cannot join");
}

TEST_CASE("cross-attention reads a cache without adding to it") {
  const Tensor memory = Generator(3).normal({2, 5, 40}).to(device());
  const Tensor query = memory.slice(1, 0, 2), none = memory.slice(1, 0, 0);
  KeyValueCache cache(5, device());

  CHECK_EQUAL(scaled_dot_product_attention(query, none, none, {.cache = &cache}), zeros(query.shape()));
  const Tensor expected = scaled_dot_product_attention(query, memory, memory);

  for (const Tensor& added : {memory, none})
    CHECK_CLOSE(scaled_dot_product_attention(query, added, added, {.cache = &cache}), expected, 1e-6);
  CHECK_ERROR(scaled_dot_product_attention(query, none, none, {.is_causal = true, .cache = &cache}),
              "a new key for each");
}

TEST_CASE("masks, heads and caches that do not fit are refused") {
  const Tensor x = ones({2, 4, 3, 6}, here());
  const Tensor fewer = x.slice(1, 0, 2);
  KeyValueCache cache(8, device());

  CHECK_ERROR(scaled_dot_product_attention(x, fewer, fewer), "set enable_gqa");
  CHECK_ERROR(scaled_dot_product_attention(x, x, x, {.mask = ones({2, 3}, here())}),
              "a padding mask has a 1");
  CHECK_ERROR(scaled_dot_product_attention(x, x, x, {.mask = ones({3}, here(DType::int64))}), "mask != 0");
  CHECK_ERROR(scaled_dot_product_attention(x, x, x, {.dropout_p = 2}), "must be from 0 to 1");
  CHECK_ERROR(scaled_dot_product_attention(x.clone().requires_grad_(), x, x, {.cache = &cache}),
              "under NoGrad");
  CHECK_ERROR(rotary_embedding(x, zeros({4, 3}, here(DType::int64))), "[batch, 1, length]");
}
