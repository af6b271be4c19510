#pragma once

#include "consumer.cuh"
#include "producer.cuh"

// The Hopper kernel. One block stays on each SM and takes tile after tile. Its warps have two trades, which
// meet only at the barriers of a ring of stages in shared memory:
//
//                    full                                   TMA
//   Producer  --TMA------->  ring  --wgmma-->  Consumers  ------->  out
//       ^-------------------------------------------'
//                           empty
namespace tandem::detail::cuda::gemm {

template <class Shape>
__device__ __forceinline__ void prepare(typename Shape::Storage& shared, const TensorMaps& maps) {
  if (threadIdx.x == 0) {
    ptx::prefetch_map(maps.a);
    ptx::prefetch_map(maps.b);
    ptx::prefetch_map(maps.out);

    for (int stage = 0; stage < Shape::stages; ++stage) {
      shared.full[stage].initialize(1);
      shared.empty[stage].initialize(Shape::cluster_size * Shape::consumer_warps);
    }
  }

  if (Shape::can_sum_rows && threadIdx.x < sizeof(shared.ones) / 16) {
    shared.ones.template at<Pack<BFloat16, 8>>(threadIdx.x / 8, threadIdx.x % 8 * 16) =
        repeated<8>(BFloat16{1.f});
    ptx::fence_async_proxy();
  }
  ptx::publish_barriers();
}

template <class Shape>
__global__ void __launch_bounds__(Shape::threads, 1) __cluster_dims__(Shape::cluster_size)
    hopper_gemm(const __grid_constant__ Problem problem, const __grid_constant__ TensorMaps maps) {
  extern __shared__ __align__(1024) char hopper_memory[];
  auto& shared = *reinterpret_cast<typename Shape::Storage*>(hopper_memory);

  // After a shuffle the compiler knows that a warp agrees on this, and keeps what follows in uniform
  // registers.
  const int warp = __shfl_sync(~0u, threadIdx.x / 32, 0);

  prepare<Shape>(shared, maps);
  await_previous_kernel();

  if (warp < 4) {
    ptx::shrink_registers_to<40>();
    if (threadIdx.x == 0) Producer<Shape>(shared, maps).run(problem);
  } else {
    ptx::grow_registers_to<232>();
    Consumer<Shape>(shared, problem, maps, warp - 4).run();
  }
}

template <class Shape>
void launch_hopper(const Context& context, const Problem& problem) {
  // The fewest clusters that need no extra round: the SMs left over would only draw power.
  const int64_t turns = Schedule<Shape>(problem).turns();
  const int64_t rounds = ceil_div(turns, context.sm_count() / Shape::cluster_size);
  const dim3 grid(ceil_div(turns, rounds) * Shape::cluster_size);

  launch(context, hopper_gemm<Shape>, {grid, Shape::threads, sizeof(typename Shape::Storage)}, problem,
         make_tensor_maps(problem));
}

}  // namespace tandem::detail::cuda::gemm
