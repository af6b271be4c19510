#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>

#include <cuda_runtime.h>

#include "check.h"
#include "context.h"

namespace tandem::detail::cuda {

__host__ __device__ constexpr int64_t ceil_div(int64_t count, int64_t divisor) {
  return (count + divisor - 1) / divisor;
}

/// Every kernel calls this before it touches global memory.
///
/// From sm_90 on, `launch` lets a kernel take its place on the GPU while the one before it still runs, which
/// hides the gap between the two. This waits for that one's results, then invites the next. Do not mark
/// pointers `__restrict__`: the compiler may move such loads above the wait.
__device__ __forceinline__ void await_previous_kernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

/// The thread's number in a one-dimensional grid.
__device__ __forceinline__ int64_t thread_number() {
  return int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
}

__device__ __forceinline__ int64_t thread_count() {
  return int64_t{gridDim.x} * blockDim.x;
}

using tandem::cuda::LaunchShape;

/// The block size of every kernel that has no reason for another.
inline constexpr int usual_block = 256;

/// The most blocks along a grid's y or z.
constexpr int64_t grid_limit = 65535;

/// A thread for each item, or as many as `max_blocks` blocks hold.
inline LaunchShape one_thread_each(int64_t items, int64_t max_blocks = INT32_MAX) {
  return {.grid = dim3(std::min(ceil_div(items, usual_block), max_blocks)), .block = usual_block};
}

/// Queues a kernel on the context's stream, or throws. An empty grid queues nothing.
template <class... Parameters, class... Arguments>
void launch(const Context& context, void (*kernel)(Parameters...), LaunchShape shape,
            Arguments&&... arguments) {
  const bool overlaps = context.code_architecture() >= 90;
  KernelLaunch{"a kernel", shape, context.stream(), overlaps}.queue(kernel,
                                                                    std::forward<Arguments>(arguments)...);
}

}  // namespace tandem::detail::cuda
