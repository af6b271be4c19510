#pragma once

#include "../launch.cuh"

namespace tandem::detail::cuda::gemm {

/// Awaits the previous kernel once the first addresses in the two factors are known.
///
/// Work before the wait is free, and finding the addresses is a good part of a small product. Left alone,
/// ptxas moves the wait to the kernel's very start, so here it hangs on the addresses' being even, which they
/// are.
__device__ __forceinline__ void await_previous_kernel_after(const void* a, const void* b) {
  uintptr_t bits = reinterpret_cast<uintptr_t>(a) | reinterpret_cast<uintptr_t>(b);
  asm volatile("" : "+l"(bits));

  if (bits % 2 == 0) await_previous_kernel();
}

}  // namespace tandem::detail::cuda::gemm
