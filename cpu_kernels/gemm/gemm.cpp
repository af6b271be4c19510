#include <functional>

#include <tandem/core/factories.h>
#include <tandem/core/internal/backend.h>
#include <tandem/core/internal/tensor_impl.h>

#include "../families.h"
#include "../summation.h"
#include "epilogue.h"
#include "large.h"

namespace tandem::detail::cpu {
namespace {

/// Multiply-adds in registers that take as long as one element of a simple op.
constexpr int64_t products_per_work = 16;

/// Threads split `out` at multiples of this, which keeps whole the tiles and the cache lines.
constexpr int64_t column_granule = 64;
constexpr int64_t row_granule = 12;

int64_t work_of(int64_t m, int64_t n, int64_t k) {
  return m * n * k / products_per_work + m * n + (m + n) * k / 2;
}

/// The last two dimensions. The stride of a dimension of size 1 means nothing, and becomes 1.
Matrix matrix_of(const Tensor& matrices) {
  const TensorImpl& tensor = matrices.impl();
  const auto stride = [&](size_t from_end) {
    const size_t dim = tensor.shape.size() - from_end;
    return tensor.shape[dim] == 1 ? 1 : tensor.strides[dim];
  };
  return {matrices.data<float>(), stride(2), stride(1)};
}

/// For one column of output, with `a` and `b` both contiguous along k. `read` is applied to the vectors of
/// `a`.
template <class Read = std::identity>
void multiply_by_dots(const MatrixProduct& product, Read read = {}) {
  for (int64_t row = 0; row < product.m; ++row) {
    const float* left = product.a.at(row, 0);
    const float* right = product.b.values;
    const auto terms = [=](int64_t i, auto count) {
      return read(load(left + i, count)) * load(right + i, count);
    };

    product.out[row * product.out_stride] = serial_sum(0, product.k, terms);
  }
}

/// The same numbers in the same places, if `out` is a contiguous row or column.
MatrixProduct transposed_without_epilogue(const MatrixProduct& product) {
  return {.m = product.n,
          .n = product.m,
          .k = product.k,
          .a = product.b.transposed(),
          .b = product.a.transposed(),
          .out = product.out,
          .out_stride = 1};
}

/// Up to here our tiles keep pace with a library, and they fuse the epilogue and allocate nothing. In a build
/// for narrow vectors oneDNN wins far sooner, since it picks its instructions at run time.
bool is_large(const MatrixProduct& product) {
  constexpr int64_t shortest_side = lanes > 4 ? 512 : 32;
  constexpr int64_t fewest_products = int64_t{1} << (lanes > 4 ? 29 : 18);

  return std::min({product.m, product.n, product.k}) >= shortest_side &&
         product.m * product.n * product.k >= fewest_products;
}

/// So large that each thread's part is worth oneDNN even if it is narrow, and that packing a factor in every
/// thread counts.
bool is_huge(const MatrixProduct& product) {
  return is_large(product) && product.m * product.n * product.k >= int64_t{1} << 31 && !product.rounds_b;
}

void multiply_on_this_thread(const MatrixProduct& product) {
  const bool along_k = product.a.column_stride == 1 && product.b.row_stride == 1 && product.k > 1;

  if (product.accumulates && !is_large(product)) {
    if (product.k > 0) multiply_tiled(product, /*accumulate=*/true);
  } else if (product.k == 0) {
    for (int64_t row = 0; row < product.m; ++row) {
      std::fill_n(product.out + row * product.out_stride, product.n, 0.f);
    }
  } else if (product.rounds_b) {
    if (product.m > 1 || !along_k) return multiply_tiled(product);
    multiply_by_dots(transposed_without_epilogue(product), [](Floats b) { return rounded_to_bfloat16(b); });
  } else if (product.n == 1 && along_k) {
    multiply_by_dots(product);
  } else if (product.m == 1 && along_k) {
    multiply_by_dots(transposed_without_epilogue(product));
  } else if (product.n == 1 && product.out_stride == 1) {
    multiply_tiled(transposed_without_epilogue(product));
  } else if (is_large(product)) {
    if (!multiply_with_onednn(product)) multiply_with_eigen(product);
  } else {
    return multiply_tiled(product);
  }
  finish_in_place(product);
}

/// Threads take separate parts of `out`, so no sum is split between them.
void multiply_threaded(const MatrixProduct& product) {
  const int64_t m = product.m;
  const int64_t n = product.n;
  if (work_of(m, n, product.k) < 2 * work_per_thread) return multiply_on_this_thread(product);

  const bool huge = is_huge(product);
  const bool by_columns = n >= m || (!huge && n >= 4 * column_granule * num_threads());
  const int64_t length = by_columns ? n : m;
  const int64_t granule = by_columns ? column_granule : row_granule;
  const int64_t granules = std::max<int64_t>(1, length / granule);

  parallel_for(granules, work_of(m, n, product.k) / granules, [&](int64_t begin, int64_t end) {
    const int64_t first = begin * granule;
    const int64_t count = (end == granules ? length : end * granule) - first;
    const MatrixProduct part =
        by_columns ? product.block(0, m, first, count) : product.block(first, count, 0, n);

    if (huge && multiply_with_onednn(part)) return finish_in_place(part);
    multiply_on_this_thread(part);
  });
}

void multiply_batch(const MatrixProduct& first, int64_t batch, int64_t a_stride, int64_t b_stride) {
  const int64_t work = work_of(first.m, first.n, first.k);

  const auto multiply_range = [&](int64_t begin, int64_t end) {
    MatrixProduct product = first;

    for (int64_t i = begin; i < end; ++i) {
      product.a.values = first.a.values + i * a_stride;
      product.b.values = first.b.values + i * b_stride;
      product.out = first.out + i * first.m * first.n;
      multiply_threaded(product);
    }
  };
  batch < num_threads() ? multiply_range(0, batch) : parallel_for(batch, work, multiply_range);
}

void sum_each_row(float* sums, Matrix a, int64_t m, int64_t k) {
  parallel_for(divide_up(m, column_granule), column_granule * k, [=](int64_t begin, int64_t end) {
    const int64_t first = begin * column_granule;
    const int64_t last = std::min(m, end * column_granule);

    if (a.column_stride != 1) {
      return sum_rows(sums + first, last - first, k, 1, [=](int64_t i, auto add) { add(a.at(first, i), 1); });
    }
    for (int64_t row = first; row < last; ++row) {
      sums[row] = serial_sum(0, k, [=](int64_t i, auto count) { return load(a.at(row, i), count); });
    }
  });
}

void multiply_float32(const Gemm& product, bool rounds_b = false) {
  const TensorImpl& a = product.a.impl();
  const TensorImpl& b = product.b.impl();
  const bool batched = a.shape.size() == 3;

  const MatrixProduct matrices = {.m = a.shape[batched],
                                  .n = b.shape.back(),
                                  .k = a.shape.back(),
                                  .a = matrix_of(product.a),
                                  .b = matrix_of(product.b),
                                  .out = product.out.data<float>(),
                                  .out_stride = b.shape.back(),
                                  .bias = data_or_null<float>(product.bias),
                                  .relu = product.relu,
                                  .mask = data_or_null<float>(product.mask),
                                  .rounds_b = rounds_b,
                                  .accumulates = product.accumulates};

  if (product.row_sums.defined())
    sum_each_row(product.row_sums.data<float>(), matrices.a, matrices.m, matrices.k);
  if (matrices.m == 0 || matrices.n == 0) return;

  batched ? multiply_batch(matrices, a.shape[0], a.strides[0], b.strides[0]) : multiply_threaded(matrices);
}

class Kernels final : public GemmKernels {
 public:
  void multiply(const Gemm& product) override {
    if (product.a.dtype() == DType::float32) return multiply_float32(product);

    // With few rows, as in generating text, a copy of the weights would take far longer than the product.
    const bool rounds_b =
        product.b.dtype() == DType::float32 && product.a.size(-2) <= Gemm::few_rows && product.b.size(-1) > 1;

    Gemm wide = product;
    wide.a = converted_matrix(product.a, DType::float32);
    if (!rounds_b) wide.b = converted_matrix(converted_matrix(product.b, DType::bfloat16), DType::float32);
    wide.mask = converted_matrix(product.mask, DType::float32);
    if (product.out.dtype() == DType::float32) return multiply_float32(wide, rounds_b);

    wide.out = empty(product.out.shape());
    multiply_float32(wide, rounds_b);
    cpu_backend().elementwise.copy(product.out, wide.out);
  }
};

}  // namespace

std::unique_ptr<GemmKernels> make_gemm_kernels() {
  return std::make_unique<Kernels>();
}

}  // namespace tandem::detail::cpu
