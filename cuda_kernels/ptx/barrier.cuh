#pragma once

#include <cstdint>

#include "async_copy.cuh"

// Synchronisation within a cluster of blocks, from sm_90 on.
namespace tandem::detail::cuda::ptx {

/// An mbarrier in shared memory. A phase ends once all its arrivals, and all the bytes that they announced,
/// are in. Phases are told apart by their parity.
class Barrier {
 public:
  __device__ __forceinline__ void initialize(int arrivals) {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(address()), "r"(arrivals) : "memory");
  }

  __device__ __forceinline__ void arrive_expecting(int bytes) {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(address()), "r"(bytes)
                 : "memory");
  }

  /// Arrives at this barrier's twin in block `rank` of the cluster.
  __device__ __forceinline__ void arrive_in(unsigned rank) {
    uint32_t twin;
    asm("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(twin) : "r"(address()), "r"(rank));
    asm volatile("mbarrier.arrive.shared::cluster.b64 _, [%0];" ::"r"(twin) : "memory");
  }

  /// On a new barrier, the phase of parity 1 counts as ended.
  __device__ __forceinline__ void await(unsigned parity) {
    uint32_t ended;
    do {
      asm volatile(
          "{ .reg .pred ended;"
          "mbarrier.try_wait.parity.shared::cta.b64 ended, [%1], %2;"
          "selp.u32 %0, 1, 0, ended; }"
          : "=r"(ended)
          : "r"(address()), "r"(parity)
          : "memory");
    } while (!ended);
  }

  __device__ __forceinline__ uint32_t address() const { return shared_address(&state_); }

 private:
  uint64_t state_;
};

/// For all threads of the cluster. After it, any of them may use the barriers that were initialised before.
__device__ __forceinline__ void publish_barriers() {
  asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
  asm volatile("barrier.cluster.arrive;" ::: "memory");
  asm volatile("barrier.cluster.wait;" ::: "memory");
}

}  // namespace tandem::detail::cuda::ptx
