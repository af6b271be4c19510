#pragma once

#include <cstdint>

#include "async_copy.cuh"

// Hopper's asynchronous tensor-core instructions, which the four warps of a warpgroup issue together.
namespace tandem::detail::cuda::ptx {

/// Names a matrix in shared memory, made of lines of 128 bytes in the TMA's 128-byte swizzle.
/// `box_bytes` leads from 64 rows to the next 64 in a matrix that is not K-major.
__device__ __forceinline__ uint64_t describe_matrix(const void* first, uint64_t box_bytes) {
  constexpr uint64_t eight_lines = 8 * 128;
  constexpr uint64_t swizzle_128 = 1;

  const uint64_t address = shared_address(first) & 0x3ffff;
  return address >> 4 | (box_bytes >> 4) << 16 | (eight_lines >> 4) << 32 | swizzle_128 << 62;
}

/// The descriptor of the matrix that starts `bytes` further on.
__device__ __forceinline__ uint64_t advance_matrix(uint64_t descriptor, int bytes) {
  return descriptor + (bytes >> 4);
}

/// Orders earlier uses of the sums before the wgmmas that follow.
__device__ __forceinline__ void begin_wgmmas() {
  asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
}

__device__ __forceinline__ void commit_wgmmas() {
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

/// Waits for all of the warpgroup's groups but the latest `Pending`.
template <int Pending>
__device__ __forceinline__ void await_wgmmas() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(Pending) : "memory");
}

/// Keeps the compiler from moving any use of the sums across this point: it cannot see that wgmma is
/// asynchronous.
template <int Count>
__device__ __forceinline__ void pin(float (&sums)[Count]) {
#pragma unroll
  for (float& sum : sums) {
    asm volatile("" : "+f"(sum)::"memory");
  }
}

/// Warpgroups trade registers: one that only issues copies needs few.
template <int Count>
__device__ __forceinline__ void shrink_registers_to() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(Count));
}

template <int Count>
__device__ __forceinline__ void grow_registers_to() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(Count));
}

// Inline PTX has to spell out every register.
// clang-format off
#define TANDEM_NAMES_0_63 \
  "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, " \
  "%16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31, " \
  "%32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47, " \
  "%48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63"
#define TANDEM_NAMES_64_127 \
  "%64, %65, %66, %67, %68, %69, %70, %71, %72, %73, %74, %75, %76, %77, %78, %79, " \
  "%80, %81, %82, %83, %84, %85, %86, %87, %88, %89, %90, %91, %92, %93, %94, %95, " \
  "%96, %97, %98, %99, %100, %101, %102, %103, %104, %105, %106, %107, %108, %109, %110, %111, " \
  "%112, %113, %114, %115, %116, %117, %118, %119, %120, %121, %122, %123, %124, %125, %126, %127"

#define TANDEM_SUMS_4(i) "+f"(sums[i]), "+f"(sums[(i) + 1]), "+f"(sums[(i) + 2]), "+f"(sums[(i) + 3])
#define TANDEM_SUMS_16(i) TANDEM_SUMS_4(i), TANDEM_SUMS_4((i) + 4), TANDEM_SUMS_4((i) + 8), TANDEM_SUMS_4((i) + 12)
#define TANDEM_SUMS_64(i) TANDEM_SUMS_16(i), TANDEM_SUMS_16((i) + 16), TANDEM_SUMS_16((i) + 32), TANDEM_SUMS_16((i) + 48)

#define TANDEM_WGMMA_128(kind, transposes)                                                  \
  asm volatile("{ .reg .pred keep; setp.ne.b32 keep, %66, 0;"                               \
               "wgmma.mma_async.sync.aligned.m64n128" kind " {" TANDEM_NAMES_0_63 "}, "     \
               "%64, %65, keep, 1, 1" transposes "; }"                                      \
               : TANDEM_SUMS_64(0)                                                          \
               : "l"(a), "l"(b), "r"(int{keep}), "n"(int{!AKMajor}), "n"(int{!BKMajor}))

#define TANDEM_WGMMA_256(kind, transposes)                                                  \
  asm volatile("{ .reg .pred keep; setp.ne.b32 keep, %130, 0;"                              \
               "wgmma.mma_async.sync.aligned.m64n256" kind " {" TANDEM_NAMES_0_63 ", "      \
               TANDEM_NAMES_64_127 "}, %128, %129, keep, 1, 1" transposes "; }"             \
               : TANDEM_SUMS_64(0), TANDEM_SUMS_64(64)                                      \
               : "l"(a), "l"(b), "r"(int{keep}), "n"(int{!AKMajor}), "n"(int{!BKMajor}))
// clang-format on

/// sums[64, 2 * Count] = a @ b, plus the old sums if `keep`, over 32 bytes of K. T is float for TF32.
///
/// Warp w holds rows 16w to 16w + 15. Of each 8 columns, lane i has the pair at column 2 * (i % 4): first in
/// row i / 4, then eight rows below.
template <class T, bool AKMajor, bool BKMajor, int Count>
__device__ __forceinline__ void wgmma(float (&sums)[Count], uint64_t a, uint64_t b, bool keep) {
  constexpr bool is_tf32 = sizeof(T) == 4;
  static_assert(!is_tf32 || (AKMajor && BKMajor), "wgmma transposes only 16-bit elements");

  if constexpr (is_tf32 && Count == 64) {
    TANDEM_WGMMA_128("k8.f32.tf32.tf32", "");
  } else if constexpr (is_tf32) {
    TANDEM_WGMMA_256("k8.f32.tf32.tf32", "");
  } else if constexpr (Count == 64) {
    TANDEM_WGMMA_128("k16.f32.bf16.bf16", ", %67, %68");
  } else {
    TANDEM_WGMMA_256("k16.f32.bf16.bf16", ", %131, %132");
  }
}

/// The same for bfloat16 and 8 columns, with a K-major `b`.
template <bool AKMajor>
__device__ __forceinline__ void narrow_wgmma(float (&sums)[4], uint64_t a, uint64_t b, bool keep) {
  asm volatile(
      "{ .reg .pred keep; setp.ne.b32 keep, %6, 0;"
      "wgmma.mma_async.sync.aligned.m64n8k16.f32.bf16.bf16 {%0, %1, %2, %3}, %4, %5, keep, 1, 1, %7, 0; }"
      : TANDEM_SUMS_4(0)
      : "l"(a), "l"(b), "r"(int{keep}), "n"(int{!AKMajor}));
}

#undef TANDEM_NAMES_0_63
#undef TANDEM_NAMES_64_127
#undef TANDEM_SUMS_4
#undef TANDEM_SUMS_16
#undef TANDEM_SUMS_64
#undef TANDEM_WGMMA_128
#undef TANDEM_WGMMA_256

/// The reverse of `load_matrices`.
__device__ __forceinline__ void store_matrices(void* line, const uint32_t (&words)[4]) {
  asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(shared_address(line)),
               "r"(words[0]), "r"(words[1]), "r"(words[2]), "r"(words[3])
               : "memory");
}

}  // namespace tandem::detail::cuda::ptx
