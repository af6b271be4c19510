#include <cmath>

#include "answers.h"

// Indexing, order, masked attention, norms and losses against PyTorch, with ties, repeated indices, empty
// inputs and masked rows. The inputs and answers come from fixtures/make_model_op_fixtures.py.

using namespace tandem;
using test::Case;
using test::In;

namespace {

Tensor class_weights() {
  static const Tensor weights = tensor({0.5, 2, 1, 0}, test::device());
  return weights;
}

Tensor on_integers(const Tensor& a, const Tensor& b) {
  std::vector<Tensor> results = {floor_divide(a, b),
                                 a % b,
                                 floor_divide(a, 3),
                                 a % 3,
                                 a & b,
                                 a | b,
                                 a ^ b,
                                 ~a,
                                 a & 6,
                                 a << b,
                                 a >> b,
                                 clamp(a, b, b + 2),
                                 amin(a),
                                 argmin(a).to(a.dtype()),
                                 sort(a).values,
                                 index_add(a, 0, (a % 3).to(DType::int64), a)};
  for (Tensor& result : results)
    result = result.expand({b.numel(), a.numel()});
  return stack(results);
}

// clang-format off
const Case model_ops[] = {
    {"gather", [](In x) { return gather(x[0], 1, x[1]); }},
    {"gather_long", [](In x) { return gather(x[0], -1, x[1].to(DType::int32)); }},
    {"gather_none", [](In x) { return gather(x[0], 0, x[1]); }},
    {"scatter", [](In x) { return scatter(x[0], 1, x[1], x[2]); }},
    {"scatter_number", [](In x) { return scatter(x[0], 0, x[1], 1.5); }},
    {"scatter_add", [](In x) { return scatter_add(x[0], 0, x[1], x[2]); }},
    {"scatter_add_counts", [](In x) { return scatter_add(x[0], 0, x[1], x[1]); }},
    {"scatter_add_none", [](In x) { return scatter_add(x[0], 1, x[1], x[2]); }},
    {"index_select", [](In x) { return index_select(x[0], 1, x[1]); }},
    {"index_add", [](In x) { return index_add(x[0], 1, x[1], x[2]); }},
    {"masked_fill", [](In x) { return masked_fill(x[0], x[1], -INFINITY); }},
    {"one_hot", [](In x) { return one_hot(x[0], 5); }},
    {"tril", [](In x) { return tril(x[0]) + 2 * tril(x[0], -2) + 4 * triu(x[0], 1); }},
    {"pad", [](In x) { return pad(x[0], {1, 2, -1, 3}, {.value = 0.5}); }},
    {"pad_reflect", [](In x) { return pad(x[0], {3, 1, 0, 2}, {.mode = PadMode::reflect}); }},
    {"pad_replicate", [](In x) { return pad(x[0], {3, 1, 0, 2}, {.mode = PadMode::replicate}); }},
    {"pad_circular", [](In x) { return pad(x[0], {3, 1, 0, 2}, {.mode = PadMode::circular}); }},
    {"flip", [](In x) { return flip(x[0], {0, -1}); }},
    {"flip_none", [](In x) { return flip(x[0], {0, 1}); }},
    {"repeat", [](In x) { return repeat(x[0], {2, 1, 3}); }},

    {"amin", [](In x) { return amin(x[0], {0, 2}, true); }},
    {"argmin", [](In x) { return argmin(x[0], 1); }},
    {"argmin_nan", [](In x) { return argmin(x[0]); }},
    {"var", [](In x) { return var(x[0], {0, 2}) + var(x[0], {}, {.correction = 0}); }},
    {"stddev", [](In x) { return stddev(x[0], {1}, {.keepdim = true}); }},
    {"logsumexp", [](In x) { return logsumexp(x[0], {0, 2}); }},
    {"logsumexp_masked_row", [](In x) { return logsumexp(x[0], {1}, true); }},
    {"logsumexp_none", [](In x) { return logsumexp(x[0], {1}); }},
    {"log_softmax", [](In x) { return log_softmax(x[0], 1); }},
    {"log_softmax_wide", [](In x) { return log_softmax(x[0], -1); }},
    {"cumsum", [](In x) { return cumsum(x[0], 1); }},
    {"cumsum_flags", [](In x) { return cumsum(x[0], 0); }},
    {"cumsum_none", [](In x) { return cumsum(x[0], 1); }},
    {"any_all",
     [](In x) { return stack({any(x[0], {1}), all(x[0], {1}), any(x[0].slice(1, 0, 0), {1}), all(x[0].slice(1, 0, 0), {1})}); }},
    {"sort", [](In x) { return sort(x[0], 1).values; }},
    {"sort_indices", [](In x) { return sort(x[0], -1, true).indices; }},
    {"sort_special", [](In x) { return sort(x[0]).indices; }},
    {"sort_none", [](In x) { return sort(x[0]).values; }},
    {"topk", [](In x) { return topk(x[0], 3, 0).values; }},
    {"topk_smallest", [](In x) { return topk(x[0], 4, -1, false).indices; }},
    {"normalize", [](In x) { return normalize(x[0]); }},
    {"normalize_p",
     [](In x) { return normalize(x[0], {.p = 1, .dim = 0}) + normalize(x[0], {.p = 3, .dim = -1}) + normalize(x[0], {.p = INFINITY}); }},

    {"clamp", [](In x) { return clamp(x[0], -1, 1) + 2 * clamp(x[0], 0) + 4 * clamp(x[0], {}, 0); }},
    {"clamp_tensors", [](In x) { return clamp(x[0], x[1], x[2]); }},
    {"clamp_integers", [](In x) { return clamp(x[0], 2, 5) + clamp(x[0], 3) + clamp(x[0], {}, 4); }},
    {"silu", [](In x) { return silu(x[0]); }},
    {"leaky_relu", [](In x) { return leaky_relu(x[0], 0.2) + leaky_relu(x[0]); }},
    {"gelu_tanh", [](In x) { return gelu_tanh(x[0]); }},
    {"rsqrt", [](In x) { return rsqrt(x[0]); }},
    {"log1p", [](In x) { return log1p(x[0]); }},
    {"erf", [](In x) { return erf(x[0]); }},
    {"rounding", [](In x) { return stack({floor(x[0]), ceil(x[0]), round(x[0]), trunc(x[0])}); }},
    {"isnan_isfinite", [](In x) { return stack({isnan(x[0]), isfinite(x[0])}); }},
    {"remainder", [](In x) { return x[0] % x[1]; }},
    {"floor_divide", [](In x) { return floor_divide(x[0].detach(), x[1].detach()); }},
    {"whole_int64", [](In x) { return on_integers(x[0], x[1]); }},
    {"whole_int32", [](In x) { return on_integers(x[0], x[1]); }},
    {"whole_uint8", [](In x) { return on_integers(x[0], x[1]); }},
    {"logical",
     [](In x) { return stack({x[0] & x[1], x[0] | x[1], x[0] ^ x[1], ~x[0], cumsum(x[0], 0) > 2, flip(x[0], {0}), sort(x[0]).values}); }},

    {"attention_padded", [](In x) { return scaled_dot_product_attention(x[0], x[1], x[2], {.mask = x[3]}); }},
    {"attention_additive",
     [](In x) { return scaled_dot_product_attention(x[0], x[1], x[2], {.mask = x[3]}); }},
    {"attention_masked_row",
     [](In x) { return scaled_dot_product_attention(x[0], x[1], x[2], {.mask = x[3]}); }},
    {"attention_five_dims",
     [](In x) { return scaled_dot_product_attention(x[0], x[1], x[2], {.mask = x[3]}); }},
    {"attention_grouped",
     [](In x) { return scaled_dot_product_attention(x[0], x[1], x[2], {.is_causal = true, .enable_gqa = true}); }},
    {"attention_none", [](In x) { return scaled_dot_product_attention(x[0], x[1], x[2], {.mask = x[3]}); }},
    {"rotary", [](In x) { return rotary_embedding(x[0]); }},
    {"rotary_interleaved",
     [](In x) { return rotary_embedding(x[0], x[1], {.base = 500, .interleaved = true}); }},

    {"rms_norm", [](In x) { return rms_norm(x[0], x[1], {.eps = 1e-5}) + rms_norm(x[0]); }},
    {"group_norm", [](In x) { return group_norm(x[0], 2, x[1], x[2]); }},
    {"group_norm_plain", [](In x) { return group_norm(x[0], 3, {}, {}, {.eps = 0.1}); }},
    {"group_norm_none", [](In x) { return group_norm(x[0], 2, x[1]); }},
    {"conv1d",
     [](In x) { return conv1d(x[0], x[1], x[2], {.stride = 2, .padding = 3, .dilation = 2, .groups = 2}); }},
    {"conv_transpose2d",
     [](In x) { return conv_transpose2d(x[0], x[1], x[2], {.stride = 2, .padding = 1}); }},
    {"conv_transpose2d_grouped",
     [](In x) { return conv_transpose2d(x[0], x[1], {}, {{3, 1}, {0, 1}, {2, 0}, 2, {1, 2}}); }},
    {"conv_transpose2d_depthwise",
     [](In x) { return conv_transpose2d(x[0], x[1], {}, {.stride = 2, .groups = 3}); }},
    {"conv_transpose2d_none", [](In x) { return conv_transpose2d(x[0], x[1], x[2]); }},
    {"nearest", [](In x) { return interpolate(x[0], {.size = {7, 3}}); }},
    {"nearest_scaled", [](In x) { return interpolate(x[0], {.scale_factor = 1.7}); }},
    {"bilinear",
     [](In x) { return interpolate(x[0], {.scale_factor = 2.5, .mode = Interpolation::bilinear}); }},
    {"bilinear_aligned",
     [](In x) { return interpolate(x[0], {.size = {2, 7}, .mode = Interpolation::bilinear, .align_corners = true}); }},

    {"l1_loss", [](In x) { return l1_loss(x[0], x[1]); }},
    {"smooth_l1_loss",
     [](In x) { return smooth_l1_loss(x[0], x[1], {.reduction = Reduction::none}) + smooth_l1_loss(x[0], x[1], {.beta = 1.5}); }},
    {"kl_div", [](In x) { return kl_div(x[0], x[1], {.reduction = Reduction::batchmean}); }},
    {"kl_div_zeros",
     [](In x) { return kl_div(x[0], x[1].to(DType::float32) / 2, {.reduction = Reduction::none}); }},
    {"kl_div_logs",
     [](In x) { return kl_div(x[0], x[1], {.reduction = Reduction::sum, .log_target = true}); }},
    {"nll_loss", [](In x) { return nll_loss(x[0], x[1], {.ignore_index = 1, .weight = class_weights()}); }},
    {"nll_loss_images", [](In x) { return nll_loss(x[0], x[1], {.reduction = Reduction::none, .dim = 1}); }},
    {"cross_entropy_tokens",
     [](In x) { return cross_entropy(x[0], x[1], {.reduction = Reduction::none, .ignore_index = 1}); }},
    {"cross_entropy_one", [](In x) { return cross_entropy(x[0], x[1]); }},
    {"cross_entropy_weighted",
     [](In x) { return cross_entropy(x[0], x[1], {.ignore_index = 2, .label_smoothing = 0.2, .weight = class_weights(), .dim = 1}); }},
    {"cross_entropy_soft",
     [](In x) { return cross_entropy(x[0], x[1], {.label_smoothing = 0.1, .weight = class_weights()}); }},
    {"cross_entropy_soft_tokens",
     [](In x) { return cross_entropy(x[0], x[1], {.reduction = Reduction::none}); }},

    {"pad_circular_cropped", [](In x) { return pad(x[0], {-1, 2}, {.mode = PadMode::circular}); }},
    {"normalize_root", [](In x) { return normalize(x[0], {.p = 0.5, .dim = 0}); }},
    {"linear_unchanged",
     [](In x) { return interpolate(x[0], {.scale_factor = 1.1, .mode = Interpolation::linear}); }},
    {"nearest_unchanged", [](In x) { return interpolate(x[0], {.scale_factor = 1.1}); }},
    {"group_norm_wide", [](In x) { return group_norm(x[0], 1, x[1], x[2]); }},
    {"group_norm_rows", [](In x) { return group_norm(x[0], 2); }},
};
// clang-format on

template <class Change>
std::vector<Tensor> each_of(std::vector<Tensor> tensors, Change change) {
  std::ranges::transform(tensors, tensors.begin(), change);
  return tensors;
}

/// Neither in row-major order, nor with neighbouring elements.
Tensor strided(const Tensor& x) {
  if (x.dim() < 2) return stack({x, x}, -1).select(-1, 1);
  return stack({x.transpose(), x.transpose()}, -1).select(-1, 1).transpose();
}

}  // namespace

TEST_CASE("the ops of ordinary models give PyTorch's values and gradients, with any strides") {
  const test::Answers answers("model_ops.safetensors");
  answers.check_all_are_among(model_ops);

  for (const Case& op : model_ops) {
    for (const bool is_strided : {false, true}) {
      INFO(op.name, is_strided ? ", strided" : "");
      const std::vector<Tensor> leaves = answers.inputs(op);
      answers.check(op, op.op(is_strided ? each_of(leaves, strided) : leaves), leaves, 5e-6);
    }
  }
}

TEST_CASE("in bfloat16 they stay near their float32 results") {
  const test::Answers answers("model_ops.safetensors");

  for (const Case& op : model_ops) {
    INFO(op.name);
    if (!answers.has(op, "seed")) continue;

    const auto run = [&](DType dtype) {
      const std::vector<Tensor> leaves = answers.inputs(op);
      const auto rounded = [&](const Tensor& x) {
        return x.requires_grad() ? x.to(DType::bfloat16).to(dtype) : x;
      };

      const Tensor output = op.op(each_of(leaves, rounded));
      output.backward(answers.of(op, "seed").to(DType::bfloat16));
      return std::pair(output, leaves[0].grad());
    };

    const auto narrow = run(DType::bfloat16), wide = run(DType::float32);
    CHECK_CLOSE(narrow.first, wide.first, 3e-2);
    CHECK_CLOSE(narrow.second, wide.second, 3e-2);
  }
}

TEST_CASE("they can be captured, backward included, and a replay gives the same bits") {
  const test::Answers answers("model_ops.safetensors");
  class_weights();

  for (const Case& op : model_ops) {
    INFO(op.name);

    dist::CapturedStep step(test::device(), [&](In inputs) {
      const auto as_leaf = [](const Tensor& x) {
        return is_floating(x.dtype()) ? x.clone().requires_grad_() : x;
      };
      const std::vector<Tensor> leaves = each_of(inputs, as_leaf);

      const Tensor output = op.op(leaves);
      if (output.requires_grad()) output.backward(output.detach());
      return std::vector{output, output.requires_grad() ? leaves[0].grad() : output};
    });

    const std::vector<Tensor> inputs = each_of(answers.inputs(op), std::mem_fn(&Tensor::detach));
    const std::vector<Tensor> eager = each_of(step(inputs), std::mem_fn(&Tensor::clone));
    const std::vector<Tensor> replayed = step(inputs);

    CHECK_EQUAL(replayed[0], eager[0]);
    CHECK_EQUAL(replayed[1], eager[1]);
  }
}
