#include "support/testing.h"

namespace tandem::test {
namespace {

/// It has every kind of randomness, and state that its forward moves.
struct NoisyBlock : nn::Module {
  nn::LayerNorm& norm = add("norm", nn::LayerNorm(8));
  nn::MultiheadAttention& attention = add("attention", nn::MultiheadAttention(8, 2, {.dropout = 0.3}));
  nn::BatchNorm& batch_norm = add("batch_norm", nn::BatchNorm(4));
  nn::Linear& up = add("up", nn::Linear(8, 16, {.activation = Activation::relu}));
  nn::Dropout& drop = add("drop", nn::Dropout(0.3));
  nn::Linear& down = add("down", nn::Linear(16, 8));

  NoisyBlock() { to(device()); }

  Tensor operator()(Tensor x) const {
    x = x + dropout(attention(norm(x), {.is_causal = true}), 0.2) * rand(x.shape(), here());
    return x + down(drop(up(batch_norm(x * randn_like(x)))));
  }
};

using BlockCall = std::function<Tensor(NoisyBlock&, const Tensor&)>;

/// All that a step leaves behind. `between` comes before its backward.
std::vector<Tensor> traces_of(const BlockCall& call, const std::function<void(NoisyBlock&)>& between = {}) {
  manual_seed(3);
  NoisyBlock block;
  const Tensor x = randn({2, 4, 8}, here()).requires_grad_();
  const Tensor y = call(block, x);

  if (between) between(block);
  sum(y * y).backward();

  std::vector<Tensor> traces = {y.detach(), x.grad(), rand({2}, here()), full({}, block.drop.is_training())};
  for (const auto& [name, parameter] : block.parameters()) {
    if (parameter.grad().defined()) traces.push_back(parameter.grad());
  }
  for (const auto& [name, buffer] : block.buffers())
    traces.push_back(buffer);
  return traces;
}

void check_same_traces(const std::vector<Tensor>& actual, const std::vector<Tensor>& expected) {
  REQUIRE(actual.size() == expected.size());
  for (size_t i = 0; i < actual.size(); ++i)
    CHECK_EQUAL(actual[i], expected[i]);
}

Tensor plainly(NoisyBlock& block, const Tensor& x) {
  return block(x);
}

BlockCall recomputed(const BlockCall& call) {
  return [call](NoisyBlock& block, const Tensor& x) {
    return recompute([call, &block](const Tensor& input) { return call(block, input); }, x);
  };
}

TEST_CASE("recompute changes no bit of gradients, generators or running statistics") {
  check_same_traces(traces_of([](NoisyBlock& block, const Tensor& x) { return recompute(block, x); }),
                    traces_of(plainly));
}

TEST_CASE("recompute nests") {
  const auto twice = [](const BlockCall& call) -> BlockCall {
    return [call](NoisyBlock& block, const Tensor& x) { return call(block, tanh(call(block, x))); };
  };
  check_same_traces(traces_of(recomputed(twice(recomputed(plainly)))), traces_of(twice(plainly)));
}

TEST_CASE("a rerun has the precision, the samples' keys and the modes of the first run") {
  const auto in_scopes = [](const BlockCall& call) -> BlockCall {
    return [call](NoisyBlock& block, const Tensor& x) {
      const PrecisionScope precision(Precision::bfloat16);
      const SampleKeys keys(arange(2, device()));
      block.norm.weight.requires_grad_(false);
      block.batch_norm.eval();
      return call(block, x);
    };
  };
  const auto change_modes = [](NoisyBlock& block) {
    block.eval();
    block.batch_norm.train();
    block.batch_norm.running_mean.fill_(5);
    block.norm.weight.requires_grad_();
  };
  check_same_traces(traces_of(in_scopes(recomputed(plainly)), change_modes),
                    traces_of(in_scopes(plainly), change_modes));
}

TEST_CASE("a rerun neither changes modes nor seeds generators") {
  const BlockCall call = [](NoisyBlock& block, const Tensor& x) {
    manual_seed(9);
    block.eval();
    const Tensor y = block(x);
    block.train();
    return y;
  };
  check_same_traces(traces_of(recomputed(call)), traces_of(call));
}

TEST_CASE("hooks run once under recompute, and what they return counts") {
  int calls = 0;
  const auto hooked = [&](const BlockCall& call) -> BlockCall {
    return [call, &calls](NoisyBlock& block, const Tensor& x) {
      block.norm.register_forward_hook([&](const Tensor&, const Tensor&) { ++calls; });
      const HookHandle hook = block.up.register_forward_hook(
          [](const Tensor&, const Tensor& y) { return tanh(dropout(y, 0.5)); });

      const Tensor y = call(block, x);
      hook.remove();
      return y;
    };
  };
  check_same_traces(traces_of(hooked(recomputed(plainly))), traces_of(hooked(plainly)));
  CHECK(calls == 2);
}

TEST_CASE("recompute takes several tensors or none, returns anything, and serves users' ops") {
  const auto cube = [](const Tensor& x) {
    return autograd::record(
        "cube", pow(x.detach(), 3), {x},
        [x = autograd::Saved(x)](autograd::Backward& pass) { pass.give(0, pass.grad() * 3 * *x * *x); });
  };
  const Tensor a = tensor({1, 2}, device()).requires_grad_(), b = tensor({3, 4}, device()).requires_grad_();
  int reruns = 0;

  const auto [first, second] = recompute(
      [&](const Tensor& x, const Tensor& y, const Tensor& absent) {
        reruns += is_recomputing();
        return std::pair(cube(x + y), absent.defined() ? absent : (x + 1) * y);
      },
      a, b, Tensor());
  sum(first + second + recompute([&] { return cube(a + 1); })).backward();

  CHECK_CLOSE(a.grad(), tensor({48 + 3 + 12, 108 + 4 + 27}), 1e-6);
  CHECK_CLOSE(b.grad(), tensor({48 + 2, 108 + 3}), 1e-6);
  CHECK(reruns == 1);
}

TEST_CASE("a rerun stops after the last op that saves, which gets to fill what it saved") {
  const Tensor x = tensor({1, 2}, device()).requires_grad_();
  int ends = 0;

  const auto function = [&](const Tensor& input) {
    const Tensor slope = zeros({2}, here());
    const autograd::Saved saved(slope);
    const Tensor twice = input * 2;

    // As a kernel would, without counting a write.
    if (device().is_cpu()) std::fill_n(slope.data<float>(), 2, 1.f);
    const Tensor y = autograd::record("op", twice.detach(), {twice},
                                      [saved](autograd::Backward& pass) { pass.give(0, *saved); });
    ++ends;
    return y + input;
  };
  sum(recompute(function, x)).backward();

  CHECK(ends == 1);
  CHECK_EQUAL(x.grad(), full({2}, device().is_cpu() ? 3 : 1));
}

TEST_CASE("lookups under recompute keep their sparse gradients") {
  const Tensor ids = tensor<int64_t>({4, 1, 4, 0}, device()).reshape({2, 2});
  const Tensor table = randn({5, 3}, here()).requires_grad_();
  const auto function = [&](const Tensor& given) {
    return tanh(embedding_bag(given.transpose(), table, {.sparse = true})) *
           embedding(given[0], table, {.sparse = true});
  };

  sum(function(ids)).backward();
  const Tensor expected = table.grad();
  table.zero_grad();

  sum(recompute(function, ids)).backward();
  CHECK(autograd::sparse_grad(table).ids.defined());
  CHECK_EQUAL(table.grad(), expected);
}

TEST_CASE("recompute keeps only its arguments, and frees each rerun before the next") {
  const Tensor weight = randn({2, 2, 1, 1}, here()).requires_grad_();
  const Tensor scale = ones({2}, here()).requires_grad_();
  const Tensor images = randn({2, 2, 32, 32}, here());
  const auto in_use = [] { return memory_stats(device()).bytes_in_use; };
  std::vector<int64_t> at_reruns;

  const auto block = [&](const Tensor& x) {
    if (is_recomputing()) at_reruns.push_back(in_use());
    const Tensor y = batch_norm(conv2d(x, weight), zeros({2}, here()), ones({2}, here()), scale, scale, true);
    return tanh(max_pool2d(group_norm(y, 1), 3, {.stride = 1, .padding = 1}));
  };

  const int64_t before = in_use();
  const Tensor loss = sum(recompute(block, recompute(block, recompute(block, images))));
  CHECK((in_use() - before) / images.nbytes() == 2);

  loss.backward();
  REQUIRE(at_reruns.size() == 3);
  CHECK(at_reruns[2] < at_reruns[1]);
  CHECK(in_use() - before < images.nbytes());
}

TEST_CASE("recompute under NoGrad only calls the function") {
  const Tensor x = ones({2}, here()).requires_grad_();
  const NoGrad no_grad;
  CHECK(!recompute([](const Tensor& input) { return exp(input); }, x).requires_grad());
}

TEST_CASE("recompute refuses a function that would not give the same again") {
  const Tensor x = ones({1, 2}, here()).requires_grad_();
  const Tensor offset = ones({2}, here());

  const auto check = [&](const auto& function, const char* message) {
    const Tensor input = x.clone();
    const Tensor loss = sum(recompute(function, input));
    offset.fill_(2);
    CHECK_ERROR(loss.backward(), message);
  };

  check([](const Tensor& y) { return is_recomputing() ? exp(y) : tanh(y); }, "its op 1 is now exp");
  check([](const Tensor& y) { return exp(y * (is_recomputing() ? 1 : 2)); }, "other shapes or numbers");
  check([](const Tensor& y) { return is_recomputing() ? y : exp(y); }, "ended after 0 of its 1 ops");
  check([](const Tensor& y) { return exp(is_recomputing() ? dropout(y, 0.5) : y); }, "it came to dropout");
  check([&](const Tensor& y) { return exp(y + offset); }, "gives to add was changed in place");

  CHECK_ERROR(recompute([](const Tensor& y) { sum(y).backward(); }, x), "backward: it cannot run twice");

  KeyValueCache cache(4, device());
  check(
      [&](const Tensor& y) {
        const Tensor plain = y.detach();
        return exp(y + scaled_dot_product_attention(plain, plain, plain, {.cache = &cache}));
      },
      "KeyValueCache: it cannot run twice");
  CHECK(cache.length() == 1);

  const Tensor loss = sum(recompute([&](const Tensor& y) { return exp(x + y); }, offset));
  offset.fill_(3);
  CHECK_ERROR(loss.backward(), "changed in place after it was saved");
}

}  // namespace
}  // namespace tandem::test
