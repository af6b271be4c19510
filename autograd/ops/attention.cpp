#include <cmath>

#include <tandem/autograd/internal/compute.h>
#include <tandem/autograd/internal/self_attention.h>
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
  SavedAttention(const AttentionTensors& tensors, const AttentionOptions& options)
      : query_(tensors.query),
        key_(tensors.key),
        value_(tensors.value),
        out_(tensors.out),
        scale_(options.scale.value_or(1 / std::sqrt(tensors.key.size(3)))),
        is_causal_(options.is_causal),
        normalizers_(empty({out_->size(0), out_->size(1), out_->size(2), 2}, {.device = out_->device()})) {
    if (!std::isfinite(scale_)) fail(attention_op, ": the scale must be finite, but is ", scale_);
    backend(normalizers_).attention.forward(attention());
  }

  void backward(const AttentionTensors& grads) const {
    backend(normalizers_).attention.backward(grads, attention());
  }

 private:
  Attention attention() const { return {{*query_, *key_, *value_, *out_}, scale_, is_causal_, normalizers_}; }

  Saved query_, key_, value_, out_;
  float scale_;
  bool is_causal_;
  Tensor normalizers_;
};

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

void check_shapes(const Tensor& query, const Tensor& key, const Tensor& value) {
  if (query.dim() < 2 || query.size(-1) == 0)
    fail(attention_op, ": query ", query.shape(), " is not [..., queries, width]");
  if (key.shape() != value.shape())
    fail(attention_op, ": key ", key.shape(), " and value ", value.shape(), " differ in shape");

  Shape expected = query.shape();
  if (key.dim() >= 2) expected.end()[-2] = key.size(-2);

  if (key.shape() != expected)
    fail(attention_op, ": query ", query.shape(), " needs key ", expected, ", not ", key.shape());
  if (key.size(-2) == 0 && query.size(-2) > 0)
    fail(attention_op, ": query ", query.shape(), " has no keys to attend to");
}

}  // namespace

Tensor scaled_dot_product_attention(const Tensor& query, const Tensor& key, const Tensor& value,
                                    const AttentionOptions& options) {
  const DType of_scores = product_dtype(attention_op, query, key);
  const DType dtype = product_dtype(attention_op, key, value) == of_scores ? of_scores : DType::float32;
  check_shapes(query, key, value);

  const Tensor q = query.to(dtype), k = key.to(dtype), v = value.to(dtype);
  const Tensor out = empty(q.shape(), q.options());
  const SavedAttention attention({as_heads(q), as_heads(k), as_heads(v), as_heads(out)}, options);

  return record(attention_op, out, {q, k, v}, [attention, key_shape = k.shape()](Backward& pass) {
    const Tensor& grad = pass.grad();
    const auto buffer = [&](int input, const Shape& shape) {
      return pass.wants(input) ? pass.buffer(input) : empty(shape, grad.options());
    };

    const Tensor grad_query = buffer(0, grad.shape());
    const Tensor grad_key = buffer(1, key_shape);
    const Tensor grad_value = buffer(2, key_shape);
    attention.backward({as_heads(grad_query), as_heads(grad_key), as_heads(grad_value), as_heads(grad)});

    pass.give(0, grad_query);
    pass.give(1, grad_key);
    pass.give(2, grad_value);
  });
}

Tensor detail::self_attention(const Tensor& packed, int64_t heads, const AttentionOptions& options) {
  const Tensor out = empty({packed.size(0), packed.size(1), packed.size(2) / 3}, packed.options());
  const SavedAttention attention(unpacked(packed.detach().contiguous(), out, heads), options);

  return record("self_attention", out, {packed}, [attention, heads](Backward& pass) {
    const Tensor grad_packed = pass.buffer(0);
    attention.backward(unpacked(grad_packed, pass.grad().contiguous(), heads));
    pass.give(0, grad_packed);
  });
}

}  // namespace tandem
