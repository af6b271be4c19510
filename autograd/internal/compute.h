#pragma once

#include <tandem/core/internal/elementwise.h>

// Elementwise ops without autograd: these check their inputs in the name of `op`, allocate, and launch.
namespace tandem::detail {

/// `operands` is a free place for the output, then the inputs.
Tensor compute_map(const char* op, MapOp kind, std::span<Operand> operands);

/// Each input is a tensor or a number.
template <class... Inputs>
Tensor compute(const char* op, MapOp kind, const Inputs&... inputs) {
  Operand operands[] = {0, Operand(inputs)...};
  return compute_map(op, kind, operands);
}

/// An op's inputs, checked, and converted where they stand to one dtype. The first `masks` stay boolean.
class MapInputs {
 public:
  MapInputs(const char* op, std::span<Operand> inputs, int masks = 0);
  MapInputs(const MapInputs&) = delete;
  MapInputs& operator=(const MapInputs&) = delete;

  const Shape& shape() const { return *shape_; }

  /// Unwritten memory for a result.
  Tensor empty_result(DType result_dtype) const;

  DType dtype = DType::float32;

 private:
  const Shape* shape_ = nullptr;  ///< An input's own, if that spares a copy.
  Shape broadcast_;
  Device device_;
  bool has_channels_last_;
};

/// a = kind(a, b), in place.
void update(const char* op, MapOp kind, const Tensor& a, Operand b);

/// A number becomes a scalar with these options.
Tensor as_tensor(const Operand& operand, const TensorOptions& options);

// Checks that many ops share.

void check_floating(const char* op, const char* role, const Tensor& tensor);
void check_boolean(const char* op, const Tensor& tensor);
void check_indices(const char* op, const char* role, const Tensor& tensor);  ///< int32 or int64
void check_same_device(const char* op, const Tensor& a, const Tensor& b);

/// The dtype in which two tensors are combined: their own, or float32 for it and bfloat16.
DType common_dtype(const char* op, const Tensor& a, const Tensor& b);

/// The dtype in which two floating tensors on one device are multiplied, which follows `precision()`.
DType product_dtype(const char* op, const Tensor& a, const Tensor& b);

Shape broadcast_shape(const char* op, const Shape& a, const Shape& b);

}  // namespace tandem::detail
