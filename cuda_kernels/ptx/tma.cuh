#pragma once

#include <cuda.h>

#include "barrier.cuh"

// The tensor memory accelerator: one thread has a whole box of a matrix copied. Loads read zeros outside the
// matrix, and stores leave that part out.
namespace tandem::detail::cuda::ptx {

/// The first element of a box.
struct BoxCorner {
  int index, line;
};

__device__ __forceinline__ void prefetch_map(const CUtensorMap& map) {
  asm volatile("prefetch.tensormap [%0];" ::"l"(&map) : "memory");
}

/// The box's bytes count towards `barrier`.
__device__ __forceinline__ void load_box(void* shared, const CUtensorMap& map, BoxCorner corner,
                                         Barrier& barrier) {
  asm volatile(
      "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%2, %3}], "
      "[%4];"
      :
      : "r"(shared_address(shared)), "l"(&map), "r"(corner.index), "r"(corner.line), "r"(barrier.address())
      : "memory");
}

/// Reads the box once, and delivers it to the same place and barrier in each block named in the bits of
/// `ranks`.
__device__ __forceinline__ void multicast_box(void* shared, const CUtensorMap& map, BoxCorner corner,
                                              Barrier& barrier, uint16_t ranks) {
  asm volatile(
      "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster "
      "[%0], [%1, {%2, %3}], [%4], %5;"
      :
      : "r"(shared_address(shared)), "l"(&map), "r"(corner.index), "r"(corner.line), "r"(barrier.address()),
        "h"(ranks)
      : "memory");
}

/// Makes this thread's writes to shared memory visible to the TMA and to wgmma.
__device__ __forceinline__ void fence_async_proxy() {
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

/// Each store is a group of its own.
__device__ __forceinline__ void store_box(const CUtensorMap& map, BoxCorner corner, const void* shared) {
  asm volatile("cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%0, {%1, %2}], [%3];"
               :
               : "l"(&map), "r"(corner.index), "r"(corner.line), "r"(shared_address(shared))
               : "memory");
  asm volatile("cp.async.bulk.commit_group;" ::: "memory");
}

/// Waits until all of this thread's stores but the latest `Pending` have read their shared memory.
template <int Pending>
__device__ __forceinline__ void await_stores_read() {
  asm volatile("cp.async.bulk.wait_group.read %0;" ::"n"(Pending) : "memory");
}

}  // namespace tandem::detail::cuda::ptx
