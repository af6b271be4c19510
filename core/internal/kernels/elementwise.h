#pragma once

#include <span>

#include <tandem/core/detail/strided.h>
#include <tandem/core/internal/integer_functors.h>

namespace tandem::detail {

// clang-format off
enum class MapOp {
  neg, abs, sign, exp, log, sqrt, sin, cos, tanh, sigmoid, relu, softplus, gelu,
  add, subtract, multiply, maximum, minimum, divide, power,
  relu_backward, tanh_backward, sigmoid_backward, gelu_backward,
  equal, not_equal, less, less_equal, where,
  rsqrt, log1p, erf, floor, ceil, round, trunc, silu, gelu_tanh, leaky_relu, clamp, multiply_add,
  silu_backward, gelu_tanh_backward, leaky_relu_backward,
  floor_divide, remainder, bit_and, bit_or, bit_xor, shift_left, shift_right,
};
// clang-format on

template <class Function>
constexpr void with_functor(MapOp op, Function&& function) {
  switch (op) {
    case MapOp::neg: return function(functors::Neg{});
    case MapOp::abs: return function(functors::Abs{});
    case MapOp::sign: return function(functors::Sign{});
    case MapOp::exp: return function(functors::Exp{});
    case MapOp::log: return function(functors::Log{});
    case MapOp::sqrt: return function(functors::Sqrt{});
    case MapOp::sin: return function(functors::Sin{});
    case MapOp::cos: return function(functors::Cos{});
    case MapOp::tanh: return function(functors::Tanh{});
    case MapOp::sigmoid: return function(functors::Sigmoid{});
    case MapOp::relu: return function(functors::Relu{});
    case MapOp::softplus: return function(functors::Softplus{});
    case MapOp::gelu: return function(functors::Gelu{});
    case MapOp::add: return function(functors::Add{});
    case MapOp::subtract: return function(functors::Subtract{});
    case MapOp::multiply: return function(functors::Multiply{});
    case MapOp::maximum: return function(functors::Maximum{});
    case MapOp::minimum: return function(functors::Minimum{});
    case MapOp::divide: return function(functors::Divide{});
    case MapOp::power: return function(functors::Power{});
    case MapOp::relu_backward: return function(functors::ReluBackward{});
    case MapOp::tanh_backward: return function(functors::TanhBackward{});
    case MapOp::sigmoid_backward: return function(functors::SigmoidBackward{});
    case MapOp::gelu_backward: return function(functors::GeluBackward{});
    case MapOp::equal: return function(functors::Equal{});
    case MapOp::not_equal: return function(functors::NotEqual{});
    case MapOp::less: return function(functors::Less{});
    case MapOp::less_equal: return function(functors::LessEqual{});
    case MapOp::where: return function(functors::Where{});
    case MapOp::rsqrt: return function(functors::Rsqrt{});
    case MapOp::log1p: return function(functors::Log1p{});
    case MapOp::erf: return function(functors::Erf{});
    case MapOp::floor: return function(functors::Floor{});
    case MapOp::ceil: return function(functors::Ceil{});
    case MapOp::round: return function(functors::Round{});
    case MapOp::trunc: return function(functors::Trunc{});
    case MapOp::silu: return function(functors::Silu{});
    case MapOp::gelu_tanh: return function(functors::GeluTanh{});
    case MapOp::leaky_relu: return function(functors::LeakyRelu{});
    case MapOp::clamp: return function(functors::Clamp{});
    case MapOp::multiply_add: return function(functors::MultiplyAdd{});
    case MapOp::silu_backward: return function(functors::SiluBackward{});
    case MapOp::gelu_tanh_backward: return function(functors::GeluTanhBackward{});
    case MapOp::leaky_relu_backward: return function(functors::LeakyReluBackward{});
    case MapOp::floor_divide: return function(functors::FloorDivide{});
    case MapOp::remainder: return function(functors::Remainder{});
    case MapOp::bit_and: return function(functors::BitAnd{});
    case MapOp::bit_or: return function(functors::BitOr{});
    case MapOp::bit_xor: return function(functors::BitXor{});
    case MapOp::shift_left: return function(functors::ShiftLeft{});
    case MapOp::shift_right: return function(functors::ShiftRight{});
  }
}

struct TensorCopy {
  Tensor out, in;
};

/// GELU of `input` + `bias`. Outputs and gradients are contiguous, and like the one or the other.
struct BiasedGelu {
  Tensor input;  ///< bfloat16 [rows, width], contiguous
  Tensor bias;   ///< float32 [width], contiguous, or absent
  bool uses_tanh;

  /// Calls `function(functor, its backward)`.
  template <class Function>
  void with_functors(Function&& function) const {
    uses_tanh ? function(functors::GeluTanh{}, functors::GeluTanhBackward{})
              : function(functors::Gelu{}, functors::GeluBackward{});
  }
};

/// Except in `arange`, every tensor has any strides and a rank of at most `max_kernel_rank`. Inputs broadcast
/// to the output, which may be one of them.
class ElementwiseKernels {
 public:
  virtual ~ElementwiseKernels() = default;

  virtual void copy(const Tensor& out, const Tensor& in) = 0;  ///< Converts between any two dtypes.
  virtual void fill(const Tensor& out, double value) = 0;
  virtual void arange(const Tensor& out) = 0;  ///< int64

  /// `out.copy_(in)` for each, into new memory and of any rank. Simple copies share a launch.
  virtual void copy_all(std::span<const TensorCopy> copies) = 0;

  /// The output, then the functor's inputs, which may be numbers. Tensors that the functor's signature does
  /// not make boolean have the one `dtype`, which the functor takes. Booleans are computed as uint8.
  virtual void map(MapOp op, DType dtype, std::span<const Operand> operands) = 0;

  /// The outputs, then the inputs, of one floating dtype. A number stands for an output that is not wanted.
  virtual void fused(const FusedKernel& kernel, DType dtype, std::span<const Operand> operands) = 0;

  virtual void biased_gelu(const Tensor& out, const BiasedGelu& gelu) = 0;

  /// `grad_bias` is optional.
  virtual void biased_gelu_backward(const Tensor& grad_input, const Tensor& grad_bias, const BiasedGelu& gelu,
                                    const Tensor& grad) = 0;
};

}  // namespace tandem::detail
