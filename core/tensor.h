#pragma once

#include <concepts>
#include <cstdint>
#include <iosfwd>
#include <memory>
#include <string>
#include <vector>

#include <tandem/core/device.h>
#include <tandem/core/dtype.h>
#include <tandem/core/error.h>
#include <tandem/core/shape.h>

namespace tandem {

namespace detail {

struct TensorImpl;

/// Who asks for a tensor's address. The library counts its own writes, but cannot know of a program's.
enum class Caller { library, program };

#ifdef TANDEM_IN_LIBRARY
constexpr Caller this_caller = Caller::library;
#else
constexpr Caller this_caller = Caller::program;
#endif

}  // namespace detail

struct TensorOptions {
  DType dtype = DType::float32;
  Device device = {};
  bool pinned = false;  ///< Page-locked host memory, which a GPU copies from fastest.
};

/// A handle to an array of any rank. Copies of a handle are the same tensor, as in Python; `const` protects
/// the handle, not the elements. A negative `dim` counts from the end.
class Tensor {
 public:
  /// No tensor. Only `defined` and assignment work on it.
  Tensor() = default;
  Tensor(const Tensor&) = default;
  Tensor(Tensor&&) noexcept = default;

  /// Rebinds the handle. So `x[0] = y`, which would change nothing, does not compile: use `copy_`.
  Tensor& operator=(const Tensor&) & = default;
  Tensor& operator=(Tensor&&) & noexcept = default;

  bool defined() const { return impl_ != nullptr; }
  bool is_same(const Tensor& other) const { return impl_ == other.impl_; }

  const Shape& shape() const;
  const Shape& strides() const;  ///< In elements.
  int64_t dim() const;
  int64_t size(int64_t dim) const;
  int64_t stride(int64_t dim) const;
  int64_t numel() const;
  int64_t nbytes() const;
  DType dtype() const;
  Device device() const;
  TensorOptions options() const { return {.dtype = dtype(), .device = device()}; }
  bool is_contiguous() const;
  bool is_pinned() const;

  // Views share their elements with this tensor. `reshape` copies if this tensor is not contiguous.

  Tensor reshape(Shape shape) const;  ///< One size may be -1.
  Tensor transpose(int64_t dim0 = -2, int64_t dim1 = -1) const;
  Tensor permute(const Shape& dims) const;
  Tensor slice(int64_t dim, int64_t start, int64_t stop, int64_t step = 1) const;  ///< Python's bounds.
  Tensor select(int64_t dim, int64_t index) const;
  Tensor operator[](int64_t index) const { return select(0, index); }
  Tensor unsqueeze(int64_t dim) const;
  Tensor squeeze(int64_t dim) const;
  Tensor expand(const Shape& shape) const;

  // Copies. All but `clone` return this very tensor if it is already as asked.

  Tensor to(Device device) const;
  Tensor to(DType dtype) const;
  Tensor contiguous() const;
  Tensor pin_memory() const;
  Tensor clone() const;

  // Writes in place. Autograd does not follow them, so a tensor that requires grad needs a NoGrad scope.

  const Tensor& fill_(double value) const;
  const Tensor& copy_(const Tensor& source) const;  ///< Broadcasts, converts, and crosses devices.

  // Reading waits for the device.

  template <class T = double>
  T item() const {
    if constexpr (std::is_floating_point_v<T> || std::is_same_v<T, bool>) {
      return static_cast<T>(item_as_double());
    } else {
      return static_cast<T>(item_as_integer());
    }
  }

  /// The elements in row-major order, converted to T.
  template <class T = float>
  std::vector<T> to_vector() const {
    const Tensor values = on_host_as(dtype_of<T>());
    const T* first = values.data<T>(detail::Caller::library);
    return std::vector<T>(first, first + values.numel());
  }

  /// The first element, in the device's memory. T must match the dtype.
  template <class T>
  T* data(detail::Caller caller = detail::this_caller) const {
    return static_cast<T*>(data_as(dtype_of<T>(), caller));
  }
  void* raw_data(detail::Caller caller = detail::this_caller) const;

  /// `data`, for writing. It counts as a write in place, so backward notices if it needed the old values.
  template <class T>
  T* mutable_data(detail::Caller caller = detail::this_caller) const {
    count_write();
    return data<T>(caller);
  }

  // Autograd.

  bool requires_grad() const;

  /// With false it freezes a leaf, which keeps the gradient that it has and gets no more until it is
  /// unfrozen.
  Tensor requires_grad_(bool enabled = true) const;
  Tensor detach() const;

  /// Adds this tensor's gradient to every leaf that it was computed from. `grad` may be left out for a
  /// tensor of one element.
  void backward(const Tensor& grad = {}) const;

  /// A leaf's gradient, or no tensor if it has none. The next backward pass reuses its memory. A row-sparse
  /// gradient is returned as a dense copy.
  Tensor grad() const;
  void zero_grad() const;

  // For the library's own use.
  explicit Tensor(std::shared_ptr<detail::TensorImpl> impl) : impl_(std::move(impl)) {}
  detail::TensorImpl& impl() const;

 private:
  double item_as_double() const;
  int64_t item_as_integer() const;
  Tensor on_host_as(DType dtype) const;
  void* data_as(DType dtype, detail::Caller caller) const;
  void count_write() const;

  std::shared_ptr<detail::TensorImpl> impl_;
};

/// A tensor or a plain number, as an argument of arithmetic.
class Operand {
 public:
  Operand(const Tensor& tensor) : tensor_(tensor), is_tensor_(true) {}
  Operand(double number) : number_(number) {}

  template <std::integral Integer>
  requires(sizeof(Integer) == 8) Operand(Integer number)
      : rest_(number / (Integer{1} << 53) == 0 ? 0 : static_cast<int>(number % 2048)),
        number_(static_cast<double>(number - rest_)) {}

  bool is_tensor() const { return is_tensor_; }
  const Tensor& tensor() const { return tensor_; }
  double number() const { return number_; }

  /// What `number` lacks of an integer that has more bits than a double.
  int rest() const { return rest_; }

 private:
  Tensor tensor_;
  bool is_tensor_ = false;
  int rest_ = 0;
  double number_ = 0;
};

/// The values, shortened if there are many, then the shape, dtype and device.
std::string to_string(const Tensor& tensor);
std::ostream& operator<<(std::ostream& stream, const Tensor& tensor);
std::ostream& operator<<(std::ostream& stream, const Shape& shape);

}  // namespace tandem
