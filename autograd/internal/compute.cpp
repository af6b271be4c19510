#include <algorithm>

#include <tandem/autograd/internal/compute.h>
#include <tandem/autograd/internal/images.h>
#include <tandem/core/factories.h>
#include <tandem/core/internal/fail.h>
#include <tandem/core/internal/tensor_impl.h>
#include <tandem/core/no_grad.h>
#include <tandem/core/settings.h>

namespace tandem::detail {
namespace {

void check_dtype_suits(const char* op, MapOp kind, DType dtype) {
  bool suits = is_floating(dtype);

  with_functor(kind, [&](auto functor) {
    // The maximum and minimum of booleans are their or and and; other arithmetic would not give 0 or 1.
    const bool keeps_booleans =
        functor.gives_bool || functor.masks > 0 || kind == MapOp::maximum || kind == MapOp::minimum;
    suits |= dtype == DType::boolean ? keeps_booleans : functor.takes_integers;
  });
  if (!suits)
    fail(op, ": tensors of ", dtype, " are not supported; convert with to(DType::float32)",
         kind == MapOp::divide ? ", or use floor_divide" : "");
}

}  // namespace

MapInputs::MapInputs(const char* op, std::span<Operand> inputs, int masks) {
  const Tensor* first = nullptr;
  const Tensor* first_values = nullptr;

  for (int i = 0; i < std::ssize(inputs); ++i) {
    if (!inputs[i].is_tensor()) continue;
    const Tensor& tensor = inputs[i].tensor();

    if (!first) {
      first = &tensor;
      shape_ = &tensor.shape();
    } else {
      check_same_device(op, *first, tensor);
      if (!broadcasts_to(tensor.shape(), *shape_))
        shape_ = &(broadcast_ = broadcast_shape(op, *shape_, tensor.shape()));
    }
    if (i < masks) continue;

    if (!first_values) {
      first_values = &tensor;
      dtype = tensor.dtype();
    } else if (tensor.dtype() != dtype) {
      dtype = common_dtype(op, *first_values, tensor);
      if (tensor.dtype() == dtype) first_values = &tensor;
    }
  }
  if (!first)
    fail(op, ": neither ", inputs.front().number(), " nor ", inputs.back().number(), " is a tensor");
  device_ = first->device();

  has_channels_last_ =
      shape_->size() == 4 && std::any_of(inputs.begin(), inputs.end(), [&](const Operand& x) {
        return x.is_tensor() && x.tensor().shape() == *shape_ && has_channels_last(x.tensor());
      });

  for (Operand& input : inputs.subspan(masks)) {
    if (!input.is_tensor()) {
      check_number_fits(op, input.number(), dtype);
      if (input.rest() != 0 && dtype == DType::int64) input = as_tensor(input, {dtype, device_});
    } else if (input.tensor().dtype() != dtype) {
      input = input.tensor().detach().to(dtype);
    }
  }
}

// Images keep their channels last, or the next convolution would have to move them there again.
Tensor MapInputs::empty_result(DType result_dtype) const {
  const Shape& shape = *shape_;
  const TensorOptions options = {.dtype = result_dtype, .device = device_};
  if (!has_channels_last_ || result_dtype == DType::boolean) return empty(shape, options);

  return channels_first(empty({shape[0], shape[2], shape[3], shape[1]}, options));
}

Tensor compute_map(const char* op, MapOp kind, std::span<Operand> operands) {
  int masks = 0;
  bool gives_bool = false;
  with_functor(kind, [&](auto functor) {
    masks = functor.masks;
    gives_bool = functor.gives_bool;
  });

  if (operands.size() == 2) check_floating(op, "input", operands[1].tensor());
  const MapInputs inputs(op, operands.subspan(1), masks);
  check_dtype_suits(op, kind, inputs.dtype);

  Tensor result = inputs.empty_result(gives_bool ? DType::boolean : inputs.dtype);
  operands[0] = result;
  launch_map(kind, inputs.dtype, operands);
  return result;
}

void update(const char* op, MapOp kind, const Tensor& a, Operand b) {
  check_writable(op, a);

  Operand operands[] = {a, b};
  const MapInputs inputs(op, operands);
  check_dtype_suits(op, kind, inputs.dtype);
  if (inputs.shape() != a.shape()) fail(op, ": ", b.tensor().shape(), " does not broadcast to ", a.shape());

  if (inputs.dtype != a.dtype()) {
    a.copy_(compute(op, kind, a, b));
  } else if (operands[1].is_tensor()) {
    compute_into(a, kind, a, safe_to_read(operands[1].tensor(), a));
  } else {
    compute_into(a, kind, a, b);
  }
  mark_changed(a);
}

Tensor as_tensor(const Operand& operand, const TensorOptions& options) {
  if (operand.is_tensor()) return operand.tensor();

  Tensor scalar = full({}, operand.number(), options);
  if (operand.rest() != 0) compute_into(scalar, MapOp::add, scalar, operand.rest());
  return scalar;
}

void check_floating(const char* op, const char* role, const Tensor& tensor) {
  if (!is_floating(tensor.dtype())) {
    fail(op, ": ", role, " ", tensor.shape(), " is ", tensor.dtype(),
         ", not floating; convert it with to(DType::float32)");
  }
}

void check_boolean(const char* op, const Tensor& tensor) {
  if (tensor.dtype() != DType::boolean)
    fail(op, ": tensor ", tensor.shape(), " is ", tensor.dtype(), ", not bool");
}

void check_indices(const char* op, const char* role, const Tensor& tensor) {
  if (tensor.dtype() != DType::int64 && tensor.dtype() != DType::int32)
    fail(op, ": ", role, " ", tensor.shape(), " are ", tensor.dtype(), ", not int64 or int32");
}

void check_same_device(const char* op, const Tensor& a, const Tensor& b) {
  if (a.device() != b.device()) {
    fail(op, ": tensor ", a.shape(), " is on ", a.device(), ", but tensor ", b.shape(), " is on ", b.device(),
         "; move one with to()");
  }
}

DType common_dtype(const char* op, const Tensor& a, const Tensor& b) {
  if (a.dtype() == b.dtype()) return a.dtype();
  if (is_floating(a.dtype()) && is_floating(b.dtype())) return DType::float32;

  fail(op, ": tensor ", a.shape(), " is ", a.dtype(), ", but tensor ", b.shape(), " is ", b.dtype(),
       "; convert one with to()");
}

DType product_dtype(const char* op, const Tensor& a, const Tensor& b) {
  check_floating(op, "tensor", a);
  check_floating(op, "tensor", b);
  check_same_device(op, a, b);

  return precision() == Precision::bfloat16 ? DType::bfloat16 : common_dtype(op, a, b);
}

Shape broadcast_shape(const char* op, const Shape& a, const Shape& b) {
  Shape shape = a.size() >= b.size() ? a : b;
  const Shape& shorter = a.size() >= b.size() ? b : a;

  for (size_t from_end = 1; from_end <= shorter.size(); ++from_end) {
    int64_t& size = shape[shape.size() - from_end];
    const int64_t other = shorter[shorter.size() - from_end];

    if (size != other && size != 1 && other != 1) fail(op, ": shapes ", a, " and ", b, " do not broadcast");
    if (size == 1) size = other;
  }
  return shape;
}

}  // namespace tandem::detail
