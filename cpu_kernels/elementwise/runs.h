#pragma once

#include <algorithm>
#include <array>

#include <tandem/core/detail/elements.h>
#include <tandem/core/detail/strided.h>

#include "convert.h"

// How the operands of an elementwise kernel become runs of contiguous elements.
namespace tandem::detail::cpu {

/// Calls `function(offsets, count)` for the elements [begin, end), a piece of the innermost dimension at a
/// time.
template <size_t capacity, class Function>
[[gnu::always_inline]] inline void for_each_run(const StridedLayout<capacity>& layout, size_t operands,
                                                int64_t begin, int64_t end, Function function) {
  int64_t index[max_kernel_rank] = {};
  std::array<int64_t, capacity> offsets = {};

  const auto advance = [&](int dim, int64_t steps) {
    index[dim] += steps;
    for (size_t operand = 0; operand < operands; ++operand) {
      offsets[operand] += steps * layout.strides[operand][dim];
    }
  };

  for (int64_t dim = 0, rest = begin; rest > 0; rest /= layout.sizes[dim++]) {
    advance(dim, rest % layout.sizes[dim]);
  }

  for (int64_t position = begin; position < end;) {
    const int64_t count = std::min(end - position, layout.sizes[0] - index[0]);
    function(offsets, count);
    position += count;

    advance(0, count);
    for (int dim = 0; dim + 1 < layout.rank && index[dim] == layout.sizes[dim]; ++dim) {
      advance(dim, -layout.sizes[dim]);
      advance(dim + 1, 1);
    }
  }
}

/// The memory of a tensor, or of a number as one element.
class Elements {
 public:
  Elements() = default;

  Elements(Operand operand, DType number_dtype) {
    if (operand.is_tensor()) {
      first_ = static_cast<std::byte*>(operand.tensor().raw_data());
      dtype_ = operand.tensor().dtype();
    } else {
      dtype_ = number_dtype;
      with_type(dtype_, [&]<class T>(T) { new (number_) T(convert<T>(operand.number())); });
    }
  }

  DType dtype() const { return dtype_; }
  bool is_number() const { return first_ == nullptr; }
  void* at(int64_t offset) { return first_ ? first_ + offset * size_of(dtype_) : number_; }

 private:
  std::byte* first_ = nullptr;
  DType dtype_ = DType::float32;
  alignas(int64_t) std::byte number_[sizeof(int64_t)] = {};
};

/// Shows pieces of an operand as contiguous elements of the dtype in which they are computed.
class Stage {
 public:
  static constexpr int64_t capacity = 512;

  void show(Operand operand, int64_t stride, DType dtype) {
    dtype_ = dtype == DType::bfloat16 ? DType::float32 : dtype == DType::boolean ? DType::uint8 : dtype;
    elements_ = Elements(operand, dtype_);
    stride_ = stride;
    direct_ = stride == 1 && size_of(elements_.dtype()) == size_of(dtype_);
  }

  void* read(int64_t offset, int64_t count) {
    if (direct_) return elements_.at(offset);

    // A broadcast operand asks for the same piece again and again.
    if (offset != held_offset_ || count > held_count_) {
      converter(dtype_, elements_.dtype())(buffer_, 1, elements_.at(offset), stride_, count);
      held_offset_ = offset;
      held_count_ = count;
    }
    return buffer_;
  }

  void* begin_write(int64_t offset) { return direct_ ? elements_.at(offset) : buffer_; }

  void end_write(int64_t offset, int64_t count) {
    if (direct_ || elements_.is_number()) return;
    converter(elements_.dtype(), dtype_)(elements_.at(offset), stride_, buffer_, 1, count);
  }

 private:
  Elements elements_;
  int64_t stride_;
  DType dtype_;
  bool direct_;

  int64_t held_offset_ = 0;
  int64_t held_count_ = 0;
  alignas(64) std::byte buffer_[capacity * sizeof(int64_t)];
};

}  // namespace tandem::detail::cpu
