#include <cmath>

#include <tandem/autograd/internal/attention.h>
#include <tandem/autograd/internal/cached_keys.h>
#include <tandem/autograd/internal/compute.h>
#include <tandem/autograd/internal/dropout.h>
#include <tandem/autograd/record.h>
#include <tandem/core/factories.h>
#include <tandem/core/internal/backend.h>
#include <tandem/core/internal/fail.h>
#include <tandem/core/internal/tensor_impl.h>

namespace tandem {

using namespace autograd;
using namespace detail;

namespace {

constexpr const char* attention_op = "scaled_dot_product_attention";

/// An attention that has run, and what its backward needs of it.
class SavedAttention {
 public:
  SavedAttention(const AttentionTensors& tensors, const AttentionOptions& options, const Dropout& dropout)
      : query_(tensors.query),
        key_(tensors.key),
        value_(tensors.value),
        out_(tensors.out),
        mask_(tensors.mask),
        scale_(options.scale.value_or(1 / std::sqrt(tensors.key.size(3)))),
        is_causal_(options.is_causal),
        normalizers_(empty({out_->size(0), out_->size(1), out_->size(2), 2}, {.device = out_->device()})),
        dropout_(dropout),
        sample_keys_(dropout.keys) {
    if (!std::isfinite(scale_)) fail(attention_op, ": the scale must be finite, but is ", scale_);

    Attention task = attention();
    if (options.cache) {
      CachedKeys& cached = options.cache->state();
      cached.append(task.key, task.value);

      task.key = cached.key;
      task.value = cached.value;
      task.key_count = cached.length;
    }
    backend(*out_).attention.forward(task);
  }

  /// Gives the mask, which is that `input` of the op, its gradient.
  void backward(AttentionTensors grads, Backward& pass, int input) const {
    if (pass.wants(input)) grads.mask = zeros(mask_->shape(), mask_->options());

    backend(*out_).attention.backward(grads, attention());
    pass.give(input, grads.mask);
  }

 private:
  Attention attention() const {
    const Dropout dropout = {{*sample_keys_, dropout_.stream}, dropout_.probability};
    return {{*query_, *key_, *value_, *out_, *mask_}, scale_, is_causal_, *normalizers_, dropout};
  }

  Saved query_, key_, value_, out_, mask_;
  float scale_;
  bool is_causal_;
  Saved normalizers_;
  Dropout dropout_;
  Saved sample_keys_;
};

/// The options' mask as kernels take it, for a `query` and so many keys. Only what differs is ever written
/// out.
Tensor additive_mask(const AttentionOptions& options, const Tensor& query, int64_t keys) {
  Tensor mask = options.mask.get();
  if (!mask.defined()) return {};

  check_same_device(attention_op, query, mask);
  if (mask.dtype() != DType::boolean && !is_floating(mask.dtype()))
    fail(attention_op, ": mask ", mask.shape(), " is ", mask.dtype(),
         ", not bool or floating; compare it, as in `mask != 0`");

  Shape scores = query.shape();
  scores.back() = options.cache ? options.cache->state().capacity : keys;
  if (!broadcasts_to(mask.shape(), scores)) {
    fail(attention_op, ": mask ", mask.shape(), " does not broadcast to the scores ", scores,
         "; a padding mask has a 1 for the heads and for the queries",
         options.cache ? ", and with a cache a column for each place of its capacity" : "");
  }

  for (int64_t dim = 0; dim < mask.dim() && !is_tracked(mask); ++dim) {
    if (mask.stride(dim) == 0) mask = mask.slice(dim, 0, 1);
  }
  mask = mask.dtype() == DType::boolean ? where(mask, 0, -INFINITY) : mask.to(DType::float32);

  // As for `as_heads`.
  if (scores.size() > 4) {
    Shape stored = scores;
    stored.end()[-2] = mask.dim() > 1 ? mask.size(-2) : 1;

    const int64_t heads = ReducedAxis::of(scores, 0, query.dim() - 2).length;
    mask = mask.expand(stored).reshape({heads, stored.end()[-2], stored.back()});
    scores = {heads, scores.end()[-2], scores.back()};
  }
  scores.insert(scores.begin(), 4 - scores.size(), 1);
  return mask.expand(scores);
}

/// The kernels write every gradient, wanted or not.
Tensor buffer_or_scratch(Backward& pass, int input, const Shape& shape) {
  return pass.wants(input) ? pass.buffer(input) : empty(shape, pass.grad().options());
}

void check_cache_use(const AttentionOptions& options, std::initializer_list<Operand> inputs) {
  if (options.cache && must_record(inputs))
    fail(attention_op, ": no gradient passes through a KeyValueCache; use it under NoGrad");
}

/// x [..., length, width] as [batch, heads, length, width], with contiguous rows.
Tensor as_heads(const Tensor& x) {
  const NoGrad no_grad;
  if (x.dim() == 4) return x.stride(3) == 1 ? x : x.contiguous();

  Shape leading = x.shape();
  leading.resize(x.dim() - 2);
  return x.reshape({1, checked_numel(attention_op, leading), x.size(-2), x.size(-1)});
}

/// The heads in one of the `parts` equal parts of each row of a contiguous x [batch, length, parts * width].
Tensor heads_within(const Tensor& x, int64_t heads, int64_t part = 0, int64_t parts = 1) {
  const int64_t length = x.size(1);
  const int64_t row = x.size(2);
  const int64_t width = row / parts / heads;

  return strided_view(x, {x.size(0), heads, length, width}, {length * row, width, row, 1},
                      part * heads * width);
}

AttentionTensors unpacked(const Tensor& packed, const Tensor& out, int64_t heads) {
  return {.query = heads_within(packed, heads, 0, 3),
          .key = heads_within(packed, heads, 1, 3),
          .value = heads_within(packed, heads, 2, 3),
          .out = heads_within(out, heads)};
}

void check_shapes(const Tensor& query, const Tensor& key, const Tensor& value,
                  const AttentionOptions& options) {
  if (query.dim() < 2 || query.size(-1) == 0)
    fail(attention_op, ": query ", query.shape(), " is not [..., queries, width]");
  if (key.shape() != value.shape())
    fail(attention_op, ": key ", key.shape(), " and value ", value.shape(), " differ in shape");

  Shape expected = query.shape();
  if (key.dim() >= 2) expected.end()[-2] = key.size(-2);

  const bool has_fewer_heads = key.dim() == query.dim() && key.dim() > 2 && key.size(-3) > 0 &&
                               key.size(-3) < query.size(-3) && query.size(-3) % key.size(-3) == 0;
  if (has_fewer_heads && options.enable_gqa) expected.end()[-3] = key.size(-3);

  if (key.shape() != expected) {
    fail(attention_op, ": query ", query.shape(), " needs key ", expected, ", not ", key.shape(),
         has_fewer_heads && !options.enable_gqa ? "; for grouped-query attention, set enable_gqa" : "");
  }
  if (options.cache && options.is_causal && key.size(-2) != query.size(-2))
    fail(attention_op, ": with a cache and is_causal, query ", query.shape(),
         " needs a new key for each query, not ", key.shape());
  if (key.size(-2) == 0 && query.size(-2) > 0 && !options.cache)
    fail(attention_op, ": query ", query.shape(), " has no keys to attend to");
}

}  // namespace

Tensor scaled_dot_product_attention(const Tensor& query, const Tensor& key, const Tensor& value,
                                    const AttentionOptions& options) {
  return attend(query, key, value, options, /*layer=*/0);
}

Tensor detail::attend(const Tensor& query, const Tensor& key, const Tensor& value,
                      const AttentionOptions& options, uint64_t layer) {
  const DType of_scores = product_dtype(attention_op, query, key);
  const DType dtype = product_dtype(attention_op, key, value) == of_scores ? of_scores : DType::float32;
  check_shapes(query, key, value, options);
  check_cache_use(options, {query, key, value, options.mask.get()});

  const Tensor q = query.to(dtype), k = key.to(dtype), v = value.to(dtype);
  const Tensor out = empty(q.shape(), q.options());
  const Tensor mask = additive_mask(options, q, k.size(-2));

  const Dropout dropout =
      plan_dropout(attention_op, q.dim() > 2 ? q : q.unsqueeze(0), options.dropout_p, layer);
  const SavedAttention attention({as_heads(q), as_heads(k), as_heads(v), as_heads(out), mask}, options,
                                 dropout);

  return record(attention_op, out, {q, k, v, mask}, [attention, key_shape = k.shape()](Backward& pass) {
    const Tensor& grad = pass.grad();
    const Tensor grad_query = buffer_or_scratch(pass, 0, grad.shape());
    const Tensor grad_key = buffer_or_scratch(pass, 1, key_shape);
    const Tensor grad_value = buffer_or_scratch(pass, 2, key_shape);
    attention.backward({as_heads(grad_query), as_heads(grad_key), as_heads(grad_value), as_heads(grad)}, pass,
                       3);

    pass.give(0, grad_query);
    pass.give(1, grad_key);
    pass.give(2, grad_value);
  });
}

Tensor detail::self_attention(const Tensor& packed, int64_t heads, const AttentionOptions& options,
                              uint64_t layer) {
  check_cache_use(options, {packed, options.mask.get()});

  const Tensor out = empty({packed.size(0), packed.size(1), packed.size(2) / 3}, packed.options());
  AttentionTensors tensors = unpacked(packed.detach().contiguous(), out, heads);
  tensors.mask = additive_mask(options, tensors.query, packed.size(1));
  const SavedAttention attention(tensors, options,
                                 plan_dropout(attention_op, packed, options.dropout_p, layer));

  return record("self_attention", out, {packed, tensors.mask},
                [attention, heads, shape = packed.shape()](Backward& pass) {
                  const Tensor grad_packed = buffer_or_scratch(pass, 0, shape);
                  attention.backward(unpacked(grad_packed, pass.grad().contiguous(), heads), pass, 1);
                  pass.give(0, grad_packed);
                });
}

}  // namespace tandem
