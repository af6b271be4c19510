#include <algorithm>
#include <bit>

#include "../cooperate.cuh"
#include "epilogue.cuh"
#include "kernels.h"
#include "overlap.cuh"

// Products too small or too thin to fill a tile. Their time is latency, so there is no shared memory and no
// barrier: a group of lanes loads all the terms of one output at once, and adds them up with shuffles.
namespace tandem::detail::cuda::gemm {
namespace {

/// A thread's work: `Width` neighbouring outputs, and `Terms` values of K at a time.
template <int Width, int Terms>
struct Share {
  static constexpr int width = Width, terms = Terms;
};

using Deep = Share<1, 8>;
using Wide = Share<4, 2>;  ///< For a K so short that finding an output costs more than computing it.

/// Some rows of a factor, from one value of K on, every `lanes`-th value.
template <class T>
class Walk {
 public:
  __device__ Walk(const Factor& factor, int64_t batch, int64_t row, int k, int lanes)
      : row_stride_(factor.k_major ? factor.line_stride : 1) {
    const int64_t k_stride = factor.k_major ? 1 : factor.line_stride;
    next_ =
        static_cast<const T*>(factor.data) + batch * factor.batch_stride + row * row_stride_ + k * k_stride;
    step_ = lanes * k_stride;
  }

  __device__ const void* position() const { return next_; }

  /// The values stay as they are stored: a conversion here would wait for each load in turn.
  template <int Rows>
  __device__ Pack<T, Rows> next_or(T otherwise, bool exists) {
    Pack<T, Rows> values = repeated<Rows>(otherwise);
#pragma unroll
    for (int row = 0; row < Rows; ++row) {
      if (exists) values[row] = next_[row * row_stride_];
    }
    next_ += step_;
    return values;
  }

 private:
  const T* next_;
  int64_t row_stride_, step_;
};

/// A row's sum is one more column: that of a `b` made of ones.
template <class Work>
__host__ __device__ int64_t shares_per_row(const Problem& problem) {
  return problem.n / Work::width + (problem.out.row_sums ? 1 : 0);
}

/// A group is 2^`group_bits` neighbouring lanes.
template <class T, class Work>
__global__ void __launch_bounds__(usual_block)
    direct_gemm(const __grid_constant__ Problem problem, int group_bits) {
  const unsigned thread = blockIdx.x * usual_block + threadIdx.x;
  const int lanes = 1 << group_bits;
  const int member = thread & (lanes - 1);

  const unsigned across = shares_per_row<Work>(problem);
  const unsigned rows = problem.m;
  const unsigned share = thread >> group_bits;
  const unsigned column = share % across * Work::width;
  const unsigned row = share / across % rows;
  const unsigned batch = share / across / rows;

  const bool exists = batch < problem.batches;
  const bool is_row_sum = column == problem.n;
  const int depth = exists ? problem.k : 0;
  Walk<T> a(problem.a, batch, row, member, lanes);
  Walk<T> b(problem.b, batch, column, member, lanes);

  await_previous_kernel_after(a.position(), b.position());
  const Pack<float, Work::width> bias = bias_from<Work::width>(problem, column);
  Pack<float, Work::width> sums[1] = {};

#pragma unroll 1
  for (int k = member; k < depth;) {
    Pack<T, 1> a_terms[Work::terms];
    Pack<T, Work::width> b_terms[Work::terms];
#pragma unroll
    for (int i = 0; i < Work::terms; ++i, k += lanes) {
      a_terms[i] = a.template next_or<1>(T{0.f}, k < depth);
      b_terms[i] = b.template next_or<Work::width>(T{1.f}, k < depth && !is_row_sum);
    }
#pragma unroll
    for (int i = 0; i < Work::terms; ++i) {
      sums[0] += convert_all<float>(b_terms[i]) * static_cast<float>(a_terms[i][0]);
    }
  }

  for (int distance = lanes / 2; distance > 0; distance /= 2) {
    sums[0] += shuffle_xor(sums[0], distance);
  }
  if (!exists || member != 0) return;

  if (is_row_sum) {
    problem.out.row_sums[row] = sums[0][0];
  } else {
    sums[0] += bias;
    finish(problem, {.batch = batch, .first_row = row, .column = column}, sums);
  }
}

int64_t group_size(const Problem& problem) {
  return std::min<uint64_t>(std::bit_ceil<uint64_t>(ceil_div(problem.k, Deep::terms)), warp_size);
}

template <class Work>
int64_t thread_count(const Problem& problem) {
  return problem.batches * problem.m * shares_per_row<Work>(problem) * group_size(problem);
}

template <class Work>
void launch_direct(const Context& context, const Problem& problem) {
  const bool is_bfloat16 = problem.arithmetic == Arithmetic::bfloat16;
  const auto kernel = is_bfloat16 ? direct_gemm<BFloat16, Work> : direct_gemm<float, Work>;
  const dim3 grid(ceil_div(thread_count<Work>(problem), usual_block));

  launch(context, kernel, {grid, usual_block}, problem, std::countr_zero<uint64_t>(group_size(problem)));
}

}  // namespace

bool direct_accepts(const Problem& problem) {
  constexpr int64_t limit = int64_t{1} << 30;
  return problem.k <= limit && thread_count<Deep>(problem) <= limit;
}

void multiply_directly(const Context& context, const Problem& problem) {
  if (problem.k <= 2 * Wide::terms && has_packs(problem, Wide::width)) {
    launch_direct<Wide>(context, problem);
  } else {
    launch_direct<Deep>(context, problem);
  }
}

}  // namespace tandem::detail::cuda::gemm
