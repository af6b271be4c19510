#include <array>
#include <numeric>

#include <tandem/core/internal/strided.h>

#include "../families.h"
#include "../parallel.h"
#include "../simd.h"
#include "../transpose.h"
#include "convert.h"

// Each op is compiled once, as a loop over contiguous elements of its compute type. Operands that are
// strided, broadcast or bfloat16 pass through small buffers on their way to and from that loop.
namespace tandem::detail::cpu {
namespace {

using Offsets = std::array<int64_t, 3>;

/// Calls `function(offsets, count)` for the elements [begin, end), a piece of the innermost dimension at a
/// time.
template <class Function>
void for_each_run(const StridedLayout& layout, int64_t begin, int64_t end, Function function) {
  int64_t index[max_kernel_rank] = {};
  Offsets offsets = {};

  const auto advance = [&](int dim, int64_t steps) {
    index[dim] += steps;
    for (size_t operand = 0; operand < offsets.size(); ++operand) {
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

/// A tensor's memory, or a number's.
struct Elements {
  void* first;
  DType dtype;

  Elements(void* first, DType dtype) : first(first), dtype(dtype) {}
  Elements(const Tensor& tensor) : Elements(tensor.raw_data(), tensor.dtype()) {}

  void* at(int64_t offset) const { return static_cast<std::byte*>(first) + offset * size_of(dtype); }
};

DType compute_dtype(DType dtype) {
  if (dtype == DType::bfloat16) return DType::float32;
  return dtype == DType::boolean ? DType::uint8 : dtype;
}

/// A number as one element of a dtype.
class Number {
 public:
  Number(double value, DType dtype) : dtype_(dtype) {
    with_type(dtype, [&]<class T>(T) { new (bytes_) T(convert<T>(value)); });
  }

  Elements elements() { return {bytes_, dtype_}; }

 private:
  alignas(int64_t) std::byte bytes_[sizeof(int64_t)];
  DType dtype_;
};

/// Shows pieces of an operand as contiguous elements of its compute type.
class Stage {
 public:
  static constexpr int64_t capacity = 512;

  Stage(Elements elements, int64_t stride)
      : elements_(elements),
        stride_(stride),
        dtype_(compute_dtype(elements.dtype)),
        direct_(stride == 1 && elements.dtype != DType::bfloat16) {}

  const void* read(int64_t offset, int64_t count) {
    if (direct_) return elements_.at(offset);

    // A broadcast operand asks for the same piece again and again.
    if (offset != held_offset_ || count > held_count_) {
      converter(dtype_, elements_.dtype)(buffer_, 1, elements_.at(offset), stride_, count);
      held_offset_ = offset;
      held_count_ = count;
    }
    return buffer_;
  }

  template <class Producer>
  void write(int64_t offset, int64_t count, Producer produce) {
    if (direct_) return produce(elements_.at(offset));

    produce(buffer_);
    converter(elements_.dtype, dtype_)(elements_.at(offset), stride_, buffer_, 1, count);
  }

  int64_t stride() const { return stride_; }

 private:
  Elements elements_;
  int64_t stride_;
  DType dtype_;
  bool direct_;

  int64_t held_offset_ = 0;
  int64_t held_count_ = 0;
  alignas(64) std::byte buffer_[capacity * sizeof(int64_t)];
};

using Loop = void (*)(void* out, const void* a, const void* b, int64_t count);

template <class Functor>
[[gnu::flatten]] void unary_loop(void* out, const void* in, const void*, int64_t count) {
  for_each_vector(0, count, [&](int64_t i, auto active) {
    store(static_cast<float*>(out) + i, apply(Functor{}, load(static_cast<const float*>(in) + i, active)),
          active);
  });
}

template <class Functor, class Out, class In>
[[gnu::flatten]] void binary_loop(void* out, const void* a, const void* b, int64_t count) {
  auto* results = static_cast<Out*>(out);
  const auto* left = static_cast<const In*>(a);
  const auto* right = static_cast<const In*>(b);

  if constexpr (std::is_same_v<Out, float>) {
    for_each_vector(0, count, [&](int64_t i, auto active) {
      store(results + i, apply(Functor{}, load(left + i, active), load(right + i, active)), active);
    });
  } else {
#pragma omp simd
    for (int64_t i = 0; i < count; ++i) {
      results[i] = Functor{}(left[i], right[i]);
    }
  }
}

/// Calls `function(T{})` with the type in which `dtype` is computed.
template <class Function>
void with_compute_type(DType dtype, Function function) {
  with_type(dtype, [&]<class T>(T) {
    function(std::conditional_t<std::is_same_v<T, bool>, uint8_t, Compute<T>>{});
  });
}

DType input_dtype(Operand a, Operand b) {
  return (a.is_tensor() ? a : b).tensor().dtype();
}

void run_loop(Loop loop, int64_t element_work, const Tensor& out, Operand a, Operand b) {
  const StridedLayout layout = strided_layout(out, a, b);
  Number number((a.is_tensor() ? b : a).number(), compute_dtype(input_dtype(a, b)));

  parallel_for(out.numel(), element_work, [&](int64_t begin, int64_t end) {
    Stage results(out, layout.strides[0][0]);
    Stage left(a.is_tensor() ? a.tensor() : number.elements(), layout.strides[1][0]);
    Stage right(b.is_tensor() ? b.tensor() : number.elements(), layout.strides[2][0]);

    for_each_run(layout, begin, end, [&](const Offsets& offsets, int64_t run) {
      for (int64_t done = 0; done < run; done += Stage::capacity) {
        const int64_t count = std::min(Stage::capacity, run - done);
        const void* x = left.read(offsets[1] + done * left.stride(), count);
        const void* y = right.read(offsets[2] + done * right.stride(), count);

        results.write(offsets[0] + done * results.stride(), count, [&](void* to) { loop(to, x, y, count); });
      }
    });
  });
}

void copy_elements(const Tensor& out, Elements from, const StridedLayout& layout) {
  const Elements to = out;
  const Converter convert_run = converter(to.dtype, from.dtype);

  parallel_for(out.numel(), 1, [&](int64_t begin, int64_t end) {
    for_each_run(layout, begin, end, [&](const Offsets& offsets, int64_t count) {
      convert_run(to.at(offsets[0]), layout.strides[0][0], from.at(offsets[1]), layout.strides[1][0], count);
    });
  });
}

/// Whether the two innermost dimensions are contiguous in the output and, the other way round, in the input.
bool swaps_inner_dimensions(const StridedLayout& layout) {
  return layout.rank >= 2 && layout.strides[0][0] == 1 && layout.strides[1][0] > 1 &&
         layout.strides[1][1] == 1;
}

/// Copies in squares, since walking either tensor across its rows would use one element per cache line.
void copy_transposed(const Tensor& out, const Tensor& in, const StridedLayout& layout) {
  constexpr int64_t band = 64;
  const int64_t columns = layout.sizes[1];
  const int64_t out_stride = layout.strides[0][1];
  const int64_t in_stride = layout.strides[1][0];

  // Each run of this layout is a band of the input's rows.
  StridedLayout matrices = layout;
  matrices.sizes[1] = 1;

  parallel_for(out.numel() / columns, columns, [&](int64_t begin, int64_t end) {
    for_each_run(matrices, begin, end, [&](const Offsets& offsets, int64_t count) {
      for (int64_t column = 0; column < columns; column += band) {
        transpose(out.data<float>() + offsets[0] + column * out_stride, out_stride,
                  in.data<float>() + offsets[1] + column, in_stride, count, std::min(band, columns - column));
      }
    });
  });
}

class Kernels final : public ElementwiseKernels {
 public:
  void copy(const Tensor& out, const Tensor& in) override {
    const StridedLayout layout = strided_layout(out, in);
    const bool floats = out.dtype() == DType::float32 && in.dtype() == DType::float32;

    if (floats && out.numel() > 0 && swaps_inner_dimensions(layout)) {
      copy_transposed(out, in, layout);
    } else {
      copy_elements(out, in, layout);
    }
  }

  void fill(const Tensor& out, double value) override {
    Number number(value, out.dtype());
    copy_elements(out, number.elements(), strided_layout(out));
  }

  void unary(UnaryOp op, const Tensor& out, const Tensor& in) override {
    const bool cheap = op == UnaryOp::neg || op == UnaryOp::abs || op == UnaryOp::sign || op == UnaryOp::relu;
    with_functor(op,
                 [&]<class Functor>(Functor) { run_loop(unary_loop<Functor>, cheap ? 1 : 4, out, in, 0); });
  }

  void binary(BinaryOp op, const Tensor& out, Operand a, Operand b) override {
    Loop loop = nullptr;
    with_functor(op, [&]<class Functor>(Functor) {
      if constexpr (Functor::takes_integers) {
        with_compute_type(out.dtype(), [&]<class T>(T) { loop = binary_loop<Functor, T, T>; });
      } else {
        loop = binary_loop<Functor, float, float>;
      }
    });
    run_loop(loop, op == BinaryOp::power || op == BinaryOp::gelu_backward ? 8 : 1, out, a, b);
  }

  void compare(CompareOp op, const Tensor& out, Operand a, Operand b) override {
    Loop loop = nullptr;

    with_functor(op, [&]<class Functor>(Functor) {
      with_compute_type(input_dtype(a, b), [&]<class T>(T) { loop = binary_loop<Functor, uint8_t, T>; });
    });
    run_loop(loop, 1, out, a, b);
  }

  void arange(const Tensor& out) override {
    auto* values = out.data<int64_t>();
    parallel_for(out.numel(), 1,
                 [&](int64_t begin, int64_t end) { std::iota(values + begin, values + end, begin); });
  }
};

}  // namespace

std::unique_ptr<ElementwiseKernels> make_elementwise_kernels() {
  return std::make_unique<Kernels>();
}

}  // namespace tandem::detail::cpu
