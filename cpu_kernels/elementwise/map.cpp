#include <numeric>

#include "../families.h"
#include "../parallel.h"
#include "../simd.h"
#include "../transpose.h"
#include "biased_gelu.h"
#include "runs.h"

// Each op is compiled once, as a loop over contiguous elements of its compute type. Operands that are
// strided, broadcast or bfloat16 pass through small buffers on their way to and from that loop.
namespace tandem::detail::cpu {
namespace {

template <class Functor, class T, size_t... input>
[[gnu::flatten]] void map_loop(void* const* operands, int64_t count, std::index_sequence<input...>) {
  using Out = std::conditional_t<Functor::gives_bool, uint8_t, T>;
  auto* out = static_cast<Out*>(operands[0]);
  const T* const in[] = {static_cast<const T*>(operands[1 + input])...};

  if constexpr (std::is_same_v<Out, float>) {
    for_each_vector(0, count, [=](int64_t i, auto active) {
      store(out + i, apply(Functor{}, load(in[input] + i, active)...), active);
    });
  } else {
#pragma omp simd
    for (int64_t i = 0; i < count; ++i) {
      out[i] = Functor{}(in[input][i]...);
    }
  }
}

template <class Functor, class T>
void loop_of(const void*, void* const* operands, int64_t count) {
  map_loop<Functor, T>(operands, count, std::make_index_sequence<Functor::inputs>());
}

/// An element's work, in that of an addition.
int64_t work_of(MapOp op, int inputs) {
  for (const MapOp costly : {MapOp::power, MapOp::gelu_backward, MapOp::gelu_tanh_backward,
                             MapOp::silu_backward, MapOp::floor_divide, MapOp::remainder}) {
    if (op == costly) return 8;
  }

  const bool is_cheap = op == MapOp::neg || op == MapOp::abs || op == MapOp::sign || op == MapOp::relu;
  return is_cheap || inputs > 1 ? 1 : 4;
}

/// Runs a loop whose inputs are in the compute type of `dtype`. A fixed `extent` has one output, and unrolls.
template <size_t extent>
void run_loop(const FusedKernel& kernel, int64_t element_work, DType dtype,
              std::span<const Operand, extent> operands) {
  constexpr bool is_fixed = extent != std::dynamic_extent;
  constexpr size_t capacity = is_fixed ? extent : FusedKernel::max_operands;

  const StridedLayout<capacity> layout(operands);
  const int64_t elements =
      std::accumulate(layout.sizes, layout.sizes + layout.rank, int64_t{1}, std::multiplies());

  parallel_for(elements, element_work, [&](int64_t begin, int64_t end) {
    const size_t outputs = is_fixed ? 1 : kernel.outputs;
    Stage stages[capacity];
    for (size_t i = 0; i < operands.size(); ++i) {
      const bool is_written = i < outputs && operands[i].is_tensor();
      stages[i].show(operands[i], layout.strides[i][0], is_written ? operands[i].tensor().dtype() : dtype);
    }

    for_each_run(layout, operands.size(), begin, end, [&](const auto& offsets, int64_t run) {
      for (int64_t done = 0; done < run; done += Stage::capacity) {
        const int64_t count = std::min(Stage::capacity, run - done);
        const auto offset = [&](size_t i) { return offsets[i] + done * layout.strides[i][0]; };

        void* pieces[capacity];
        for (size_t i = 0; i < operands.size(); ++i) {
          pieces[i] = i < outputs ? stages[i].begin_write(offset(i)) : stages[i].read(offset(i), count);
        }
        kernel.on_cpu(kernel.functor, pieces, count);

        for (size_t i = 0; i < outputs; ++i) {
          stages[i].end_write(offset(i), count);
        }
      }
    });
  });
}

void copy_elements(const Tensor& out, Operand source, const StridedLayout<2>& layout) {
  Elements to(out, out.dtype());
  Elements from(source, out.dtype());
  const Converter convert_run = converter(to.dtype(), from.dtype());

  parallel_for(out.numel(), 1, [&](int64_t begin, int64_t end) {
    for_each_run(layout, 2, begin, end, [&](const auto& offsets, int64_t count) {
      convert_run(to.at(offsets[0]), layout.strides[0][0], from.at(offsets[1]), layout.strides[1][0], count);
    });
  });
}

/// Whether the two innermost dimensions are contiguous in the output and, the other way round, in the input.
bool swaps_inner_dimensions(const StridedLayout<2>& layout) {
  return layout.rank >= 2 && layout.strides[0][0] == 1 && layout.strides[1][0] > 1 &&
         layout.strides[1][1] == 1;
}

/// Copies in squares, since walking either tensor across its rows would use one element per cache line.
void copy_transposed(const Tensor& out, const Tensor& in, const StridedLayout<2>& layout) {
  constexpr int64_t band = 64;
  const int64_t columns = layout.sizes[1];
  const int64_t out_stride = layout.strides[0][1];
  const int64_t in_stride = layout.strides[1][0];

  // Each run of this layout is a band of the input's rows.
  StridedLayout<2> matrices = layout;
  matrices.sizes[1] = 1;

  parallel_for(out.numel() / columns, columns, [&](int64_t begin, int64_t end) {
    for_each_run(matrices, 2, begin, end, [&](const auto& offsets, int64_t count) {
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
    const StridedLayout<2> layout(std::array<Operand, 2>{out, in});
    const bool floats = out.dtype() == DType::float32 && in.dtype() == DType::float32;

    if (floats && out.numel() > 0 && swaps_inner_dimensions(layout)) {
      copy_transposed(out, in, layout);
    } else {
      copy_elements(out, in, layout);
    }
  }

  void copy_all(std::span<const TensorCopy> copies) override {
    for (const auto& [out, in] : copies) {
      out.copy_(in);
    }
  }

  void fill(const Tensor& out, double value) override {
    copy_elements(out, value, StridedLayout<2>(std::array<Operand, 1>{out}));
  }

  void arange(const Tensor& out) override {
    auto* values = out.data<int64_t>();
    parallel_for(out.numel(), 1,
                 [&](int64_t begin, int64_t end) { std::iota(values + begin, values + end, begin); });
  }

  void map(MapOp op, DType dtype, std::span<const Operand> operands) override {
    with_functor(op, [&]<class Functor>(Functor) {
      FusedKernel kernel = {.outputs = 1};

      with_number_type(dtype, [&]<class T>(T) {
        if constexpr (Functor::takes_integers || !std::is_integral_v<T>) {
          kernel.on_cpu = loop_of<Functor, Compute<T>>;
        }
      });
      run_loop(kernel, work_of(op, Functor::inputs), dtype, operands.first<1 + Functor::inputs>());
    });
  }

  void fused(const FusedKernel& kernel, DType dtype, std::span<const Operand> operands) override {
    constexpr int64_t likely_work = 8;
    run_loop(kernel, likely_work, dtype, operands);
  }

  void biased_gelu(const Tensor& out, const BiasedGelu& gelu) override { cpu::biased_gelu(out, gelu); }

  void biased_gelu_backward(const Tensor& grad_input, const Tensor& grad_bias, const BiasedGelu& gelu,
                            const Tensor& grad) override {
    cpu::biased_gelu_backward(grad_input, grad_bias, gelu, grad);
  }
};

}  // namespace

std::unique_ptr<ElementwiseKernels> make_elementwise_kernels() {
  return std::make_unique<Kernels>();
}

}  // namespace tandem::detail::cpu
