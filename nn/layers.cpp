#include <cmath>

#include <tandem/autograd/internal/attention.h>
#include <tandem/autograd/internal/dropout.h>
#include <tandem/autograd/internal/leaf.h>
#include <tandem/core/factories.h>
#include <tandem/core/internal/fail.h>
#include <tandem/core/random.h>
#include <tandem/nn/layers.h>

namespace tandem::nn {
namespace {

Tensor initial_linear(Shape shape, int64_t in_features) {
  const double bound = in_features > 0 ? 1 / std::sqrt(in_features) : 0;
  return default_generator().uniform(std::move(shape), -bound, bound);
}

Tensor initial_table(int64_t rows, int64_t width, std::optional<int64_t> padding_id, bool sparse) {
  if (padding_id && (*padding_id < 0 || *padding_id >= rows)) {
    detail::fail("Embedding: padding id ", *padding_id, " is out of range for a table of ", rows, " rows");
  }

  Tensor table = randn({rows, width});
  if (padding_id) table[*padding_id].fill_(0);

  table.requires_grad_();
  if (sparse) detail::leaf_of(table)->expect_rows();
  return table;
}

/// Xavier's uniform distribution, over the three matrices as one.
Tensor initial_in_projection(int64_t width, int64_t heads) {
  if (width < 1 || heads < 1 || width % heads != 0)
    detail::fail("MultiheadAttention: a width of ", width, " does not divide into ", heads, " heads");

  const double bound = std::sqrt(6.0 / (4 * width));
  return default_generator().uniform({3 * width, width}, -bound, bound);
}

Linear out_projection(int64_t width) {
  Linear layer(width, width);
  layer.bias.detach().fill_(0);
  return layer;
}

}  // namespace

Linear::Linear(int64_t in_features, int64_t out_features, const LinearOptions& options)
    : weight(add_parameter("weight", initial_linear({out_features, in_features}, in_features))),
      bias(add_parameter("bias", options.bias ? initial_linear({out_features}, in_features) : Tensor())),
      activation_(options.activation) {}

Tensor Linear::operator()(const Tensor& x) const {
  return observed(x, [&] { return linear(x, weight, bias, activation_); });
}

LayerNorm::LayerNorm(int64_t width, const LayerNormOptions& options)
    : weight(add_parameter("weight", ones({width}))),
      bias(add_parameter("bias", zeros({width}))),
      options_(options) {}

Tensor LayerNorm::operator()(const Tensor& x) const {
  return observed(x, [&] { return layer_norm(x, weight, bias, options_); });
}

// Hooks run after the work, and so get the sum as the input.
NormalizedSum LayerNorm::of_sum(const Tensor& a, const Tensor& b) const {
  NormalizedSum both;
  both.normalized =
      observed(both.sum, [&] { return (both = add_layer_norm(a, b, weight, bias, options_)).normalized; });
  return both;
}

RMSNorm::RMSNorm(int64_t width, const RMSNormOptions& options)
    : weight(add_parameter("weight", ones({width}))), options_(options) {}

Tensor RMSNorm::operator()(const Tensor& x) const {
  return observed(x, [&] { return rms_norm(x, weight, options_); });
}

NormalizedSum RMSNorm::of_sum(const Tensor& a, const Tensor& b) const {
  NormalizedSum both;
  both.normalized =
      observed(both.sum, [&] { return (both = add_rms_norm(a, b, weight, options_)).normalized; });
  return both;
}

MultiheadAttention::MultiheadAttention(int64_t width, int64_t heads, const MultiheadAttentionOptions& options)
    : in_proj_weight(add_parameter("in_proj_weight", initial_in_projection(width, heads))),
      in_proj_bias(add_parameter("in_proj_bias", zeros({3 * width}))),
      out_proj(add("out_proj", out_projection(width))),
      heads_(heads),
      dropout_(detail::checked_probability("MultiheadAttention's dropout", options.dropout)),
      identity_(dropout_ > 0 ? detail::draw_layer_identity() : 0) {}

Tensor MultiheadAttention::operator()(const Tensor& x, const AttentionOptions& options) const {
  return observed(x, [&] {
    check_input("input", x);
    return out_proj(detail::self_attention(linear(x, in_proj_weight, in_proj_bias), heads_,
                                           completed(options), identity_));
  });
}

Tensor MultiheadAttention::operator()(const Tensor& query, const Tensor& key, const Tensor& value,
                                      const AttentionOptions& options) const {
  const int64_t width = in_proj_weight.size(1);

  const auto heads_of = [&](const char* role, const Tensor& x, int64_t part) {
    check_input(role, x);
    const auto own = [&](const Tensor& all) { return all.slice(0, part * width, (part + 1) * width); };

    const Tensor projected = linear(x, own(in_proj_weight), own(in_proj_bias));
    return projected.reshape({x.size(0), x.size(1), heads_, width / heads_}).transpose(1, 2);
  };

  return observed(query, [&] {
    const Tensor q = heads_of("query", query, 0), k = heads_of("key", key, 1),
                 v = heads_of("value", value, 2);
    return out_proj(
        detail::attend(q, k, v, completed(options), identity_).transpose(1, 2).reshape(query.shape()));
  });
}

void MultiheadAttention::check_input(const char* role, const Tensor& x) const {
  const int64_t width = in_proj_weight.size(1);
  if (x.dim() != 3 || x.size(2) != width)
    detail::fail("MultiheadAttention: ", role, " ", x.shape(), " is not [batch, length, ", width, "]");
}

AttentionOptions MultiheadAttention::completed(AttentionOptions options) const {
  if (options.dropout_p != 0)
    detail::fail("MultiheadAttention: give the dropout of ", options.dropout_p,
                 " to the constructor, so that it follows eval()");
  if (const Tensor mask = options.mask.get(); mask.defined() && mask.dim() == 3) {
    detail::fail("MultiheadAttention: mask ", mask.shape(),
                 " may be one for each sample or for each head; give it the four ",
                 "dimensions [batch, heads, queries, keys]");
  }

  if (dropout_ > 0 && is_training()) options.dropout_p = dropout_;
  return options;
}

Embedding::Embedding(int64_t rows, int64_t width, const EmbeddingOptions& options)
    : weight(add_parameter("weight", initial_table(rows, width, options.padding_id, options.sparse))),
      options_(options) {}

Tensor Embedding::operator()(const Tensor& ids) const {
  return observed(ids, [&] { return embedding(ids, weight, options_); });
}

EmbeddingBag::EmbeddingBag(int64_t rows, int64_t width, const EmbeddingBagOptions& options)
    : weight(add_parameter("weight", initial_table(rows, width, options.padding_id, options.sparse))),
      options_(options) {}

Tensor EmbeddingBag::operator()(const Tensor& ids) const {
  return observed(ids, [&] { return embedding_bag(ids, weight, options_); });
}

Tensor EmbeddingBag::operator()(const Bags& bags) const {
  return observed(bags.ids, [&] { return embedding_bag(bags, weight, options_); });
}

}  // namespace tandem::nn
