#include <algorithm>

#include <tandem/autograd/internal/compute.h>
#include <tandem/autograd/internal/multiply.h>
#include <tandem/autograd/internal/node.h>
#include <tandem/autograd/internal/recomputation.h>
#include <tandem/autograd/internal/saved_factor.h>
#include <tandem/autograd/math_ops.h>
#include <tandem/autograd/ops.h>
#include <tandem/core/factories.h>
#include <tandem/core/internal/backend.h>
#include <tandem/core/internal/fail.h>
#include <tandem/core/internal/tensor_impl.h>
#include <tandem/core/settings.h>

namespace tandem {

using namespace autograd;
using namespace detail;

namespace {

/// A matrix, or a batch of them, with the strides that kernels take. It is copied only if it has to be.
Tensor as_factor(const Tensor& x) {
  const int64_t rows = x.size(-2);
  const int64_t columns = x.size(-1);

  // The stride of a dimension of size 1 means nothing, so it can be anything that suits.
  const int64_t row_stride = rows > 1 ? x.stride(-2) : std::max<int64_t>(columns, 1);
  const int64_t column_stride = columns > 1 ? x.stride(-1) : 1;

  Shape strides = x.strides();
  if (column_stride == 1 && row_stride >= std::max<int64_t>(columns, 1)) {
    strides.end()[-2] = row_stride;
    strides.end()[-1] = 1;
  } else if ((row_stride == 1 || rows <= 1) && column_stride >= std::max<int64_t>(rows, 1)) {
    strides.end()[-2] = 1;
    strides.end()[-1] = column_stride;
  } else {
    return x.detach().clone();
  }
  return strides == x.strides() ? x : strided_view(x, x.shape(), std::move(strides));
}

Tensor transposed(const Tensor& x) {
  Shape shape = x.shape();
  Shape strides = x.strides();

  std::swap(shape.end()[-2], shape.end()[-1]);
  std::swap(strides.end()[-2], strides.end()[-1]);
  return strided_view(x, std::move(shape), std::move(strides));
}

/// x [..., n] as [rows, n].
Tensor as_rows(const Tensor& x) {
  if (x.dim() == 2) return x;

  int64_t rows = 1;
  for (int64_t dim = 0; dim + 1 < x.dim(); ++dim)
    rows *= x.size(dim);
  return x.reshape({rows, x.size(-1)});
}

/// Where a product of `dtype` can write an input's gradient.
Tensor gradient_buffer(Backward& pass, int input, DType dtype) {
  Tensor buffer = pass.buffer(input);
  if (buffer.dtype() == DType::float32 || buffer.dtype() == dtype) return buffer;

  return empty(buffer.shape(), {.device = buffer.device()});
}

/// Two matrices, or two batches of equal size.
Tensor multiply_matrices(const Tensor& a, const Tensor& b, DType dtype) {
  const SavedFactor left(a, dtype);
  const SavedFactor right(b, dtype);

  Shape shape = a.shape();
  shape.back() = b.size(-1);

  const Tensor result = empty(std::move(shape), {.dtype = dtype, .device = a.device()});
  multiply({.out = result, .a = *left, .b = *right});

  return record("matmul", result, {a, b}, [a = left, b = right, dtype](Backward& pass) {
    if (pass.wants(0)) {
      const Tensor grad_a = gradient_buffer(pass, 0, dtype);
      multiply({.out = grad_a, .a = pass.grad(), .b = transposed(*b)});
      pass.give(0, grad_a);
    }
    if (pass.wants(1)) {
      const Tensor grad_b = gradient_buffer(pass, 1, dtype);
      multiply({.out = grad_b, .a = transposed(*a), .b = pass.grad()});
      pass.give(1, grad_b);
    }
  });
}

Tensor multiply_batches(const Tensor& a, const Tensor& b, DType dtype) {
  if (a.dim() == 3 && b.dim() == 3 && a.size(0) == b.size(0)) return multiply_matrices(a, b, dtype);

  const auto batch_of = [](Shape shape) {
    shape.resize(shape.size() - 2);
    return shape;
  };
  const Shape batch =
      broadcast_shape("matmul, in its batch dimensions", batch_of(a.shape()), batch_of(b.shape()));

  const auto with_batch = [&](int64_t rows, int64_t columns) {
    Shape shape = batch;
    shape.insert(shape.end(), {rows, columns});
    return shape;
  };
  const auto flattened = [&](const Tensor& x) {
    const Tensor expanded = x.expand(with_batch(x.size(-2), x.size(-1)));
    return batch.size() == 1 ? expanded
                             : expanded.reshape({checked_numel("matmul", batch), x.size(-2), x.size(-1)});
  };

  return multiply_matrices(flattened(a), flattened(b), dtype).reshape(with_batch(a.size(-2), b.size(-1)));
}

struct LinearBackward {
  Saved x;             ///< [rows, in]
  SavedFactor weight;  ///< [out, in]
  Saved y;             ///< only after a ReLU

  void operator()(Backward& pass) const {
    const Tensor grad = as_factor(as_rows(y->defined() ? masked_grad(pass, *y) : pass.grad()));

    // Parameters first, so that their all-reduce can start as early as possible.
    give_parameter_gradients(pass, grad);
    if (pass.wants(0)) give_input_gradient(pass, grad);
  }

  void give_parameter_gradients(Backward& pass, const Tensor& grad) const {
    if (!pass.wants(1)) {
      if (pass.wants(2)) pass.give(2, grad);
      return;
    }

    const Tensor grad_weight = gradient_buffer(pass, 1, grad.dtype());
    const Tensor grad_bias = pass.wants(2) ? gradient_buffer(pass, 2, DType::float32) : Tensor();
    multiply({.out = grad_weight, .a = transposed(grad), .b = *x, .row_sums = grad_bias});

    pass.give(1, grad_weight);
    pass.give(2, grad_bias);
  }

  void give_input_gradient(Backward& pass, const Tensor& grad) const {
    const Tensor grad_x = gradient_buffer(pass, 0, grad.dtype());

    Node* relu = as_rectified(Node::of(pass).input(0));
    const bool masks = relu && relu->options().dtype == x->dtype() && x->is_contiguous();
    multiply({.out = as_rows(grad_x), .a = grad, .b = *weight, .mask = masks ? *x : Tensor()});

    masks ? relu->receive_masked(grad_x) : pass.give(0, grad_x);
  }
};

/// As kernels take it.
Tensor bias_values(const Tensor& bias) {
  return bias.defined() ? bias.detach().to(DType::float32).contiguous() : Tensor();
}

Tensor affine(const Tensor& x, const Tensor& weight, const Tensor& bias, DType dtype,
              bool rectifies = false) {
  Shape shape = x.shape();
  shape.back() = weight.size(0);

  const Tensor y = empty(std::move(shape), {.dtype = dtype, .device = x.device()});
  const Tensor rows = as_rows(x.detach().to(dtype));

  // Generating text on the CPU, the kernel rounds the weight as it goes, and needs no copy.
  const Operand inputs[] = {x, weight, bias};
  const bool is_unrounded = dtype == DType::bfloat16 && x.device().is_cpu() && !must_record(inputs) &&
                            rows.size(0) <= Gemm::few_rows;

  LinearBackward backward = {Saved(rows), SavedFactor(weight, is_unrounded ? weight.dtype() : dtype),
                             Saved(rectifies ? y : Tensor())};
  if (!rectifies) Recomputation::skip_result_if_last("linear", inputs);

  multiply({.out = as_rows(y),
            .a = rows,
            .b = transposed(*backward.weight),
            .bias = bias_values(bias),
            .relu = rectifies});

  Tensor result = record("linear", y, inputs, std::move(backward));
  return rectifies ? mark_rectified(result) : result;
}

/// `x` is contiguous bfloat16. The bias is added here and not in the product, so that its gradient costs no
/// pass.
Tensor gelu_with_bias(const Tensor& x, const Tensor& bias, bool uses_tanh) {
  const Tensor rows = as_rows(x.detach());
  const Tensor y = empty(x.shape(), x.options());
  backend(x).elementwise.biased_gelu(as_rows(y), {rows, bias_values(bias), uses_tanh});

  return record("linear", y, {x, bias}, [x = Saved(rows), bias = Saved(bias), uses_tanh](Backward& pass) {
    const Tensor grad_x = empty(pass.grad().shape(), x->options());
    const Tensor grad_bias = pass.wants(1) ? gradient_buffer(pass, 1, DType::float32) : Tensor();

    backend(grad_x).elementwise.biased_gelu_backward(
        as_rows(grad_x), grad_bias, {*x, bias_values(*bias), uses_tanh}, as_rows(pass.grad().contiguous()));
    pass.give(1, grad_bias);
    pass.give(0, grad_x);
  });
}

}  // namespace

void detail::multiply(Gemm product) {
  product.a = as_factor(product.a);
  product.b = as_factor(product.b);
  product.tf32 = precision() == Precision::tf32;

  backend(product.out).gemm.multiply(product);
}

Tensor matmul(const Tensor& a, const Tensor& b) {
  const DType dtype = product_dtype("matmul", a, b);
  if (a.dim() == 0 || b.dim() == 0)
    fail("matmul: ", a.shape(), " and ", b.shape(), " include a scalar; use *");

  const int64_t inner = b.size(b.dim() == 1 ? 0 : -2);
  if (a.size(-1) != inner) {
    fail("matmul: ", a.shape(), " has ", a.size(-1), " columns, but ", b.shape(), " has ", inner, " rows");
  }

  if (b.dim() == 1) return matmul(a, b.unsqueeze(1)).squeeze(-1);
  if (a.dim() == 1) return matmul(a.unsqueeze(0), b).squeeze(-2);
  if (b.dim() > 2) return multiply_batches(a, b, dtype);
  if (a.dim() == 2) return multiply_matrices(a, b, dtype);

  Shape shape = a.shape();
  shape.back() = b.size(1);
  return multiply_matrices(as_rows(a), b, dtype).reshape(shape);
}

Tensor linear(const Tensor& x, const Tensor& weight, const Tensor& bias, Activation activation) {
  const DType dtype = product_dtype("linear", x, weight);

  if (weight.dim() != 2) fail("linear: weight ", weight.shape(), " is not [out, in]");
  if (x.dim() == 0)
    fail("linear: the input is a scalar, but weight ", weight.shape(), " expects ", weight.size(1),
         " features");
  if (x.size(-1) != weight.size(1)) {
    fail("linear: input ", x.shape(), " has ", x.size(-1), " features, but weight ", weight.shape(),
         " expects ", weight.size(1));
  }
  if (bias.defined()) {
    check_floating("linear", "bias", bias);
    check_same_device("linear", weight, bias);
    if (bias.dim() != 1 || bias.size(0) != weight.size(0)) {
      fail("linear: bias ", bias.shape(), " does not fit the ", weight.size(0), " outputs of weight ",
           weight.shape());
    }
  }

  const bool uses_tanh = activation == Activation::gelu_tanh;
  if (activation != Activation::gelu && !uses_tanh)
    return affine(x, weight, bias, dtype, activation == Activation::relu);

  if (dtype == DType::bfloat16) return gelu_with_bias(affine(x, weight, {}, dtype), bias, uses_tanh);

  // In float32 the product adds the bias, which keeps the bits of the two ops.
  const Tensor y = affine(x, weight, bias, dtype);
  return uses_tanh ? gelu_tanh(y) : gelu(y);
}

}  // namespace tandem
