#pragma once

#include <bit>

#include "update_loop.cuh"

// The loop of a rule that has its state by rows: see UpdatesRows. One launch takes all parameters. A group of
// lanes reads a row twice, for its mean square and then to move it, and the second time finds it in the
// cache.
namespace tandem::detail::cuda {

template <class Options>
struct RowUpdateJob {
  static constexpr int n = 4;
  static constexpr int64_t most_blocks = 4096;

  UpdateTarget<Options> target;
  const float* grads;
  const int64_t* ids;
  int64_t slots, width;
  int lane_bits;
  bool is_sparse;

  static RowUpdateJob of(const ParameterUpdate& update) {
    const Gradient& gradient = update.gradient;
    const int64_t rows = update.state[0].numel();
    const int64_t width = update.parameter.numel() / std::max<int64_t>(rows, 1);
    const uint64_t lanes = std::bit_ceil<uint64_t>(std::clamp<int64_t>(ceil_div(width, n), 1, warp_size));

    return {.target = UpdateTarget<Options>::of(update),
            .grads = gradient.values.data<float>(),
            .ids = data_or_null<int64_t>(gradient.ids),
            .slots = width == 0               ? 0
                     : gradient.ids.defined() ? gradient.ids.numel()
                                              : rows,
            .width = width,
            .lane_bits = std::countr_zero(lanes),
            .is_sparse = gradient.ids.defined()};
  }

  __host__ __device__ int rows_in_block() const { return usual_block >> lane_bits; }

  /// Even an empty job has a step to count.
  int64_t blocks() const { return std::clamp<int64_t>(ceil_div(slots, rows_in_block()), 1, most_blocks); }

  /// The whole warp must call it.
  __device__ void update_row(const UpdateRule<Options>& rule, int64_t slot) const {
    const int lanes = 1 << lane_bits;
    const int lane = threadIdx.x & (lanes - 1);
    const int64_t id = slot >= slots ? RowSparse::unused : is_sparse ? ids[slot] : slot;
    const bool is_used = id != RowSparse::unused;

    const auto for_each_pack = [&](auto visit) {
      for (int64_t column = lane * n; is_used && column < width; column += lanes * n) {
        float* place = target.parameter + id * width + column;
        const Pack<float, n> values = load_some<n>(place, width - column);

        Pack<float, n> directions = load_some<n>(grads + slot * width + column, width - column);
        for (int i = 0; i < n; ++i) {
          directions[i] = column + i < width ? rule.direction(values[i], directions[i]) : 0;
        }
        visit(place, width - column, values, directions);
      }
    };

    float squares = 0;
    for_each_pack([&](float*, int64_t, const Pack<float, n>&, const Pack<float, n>& directions) {
      for (int i = 0; i < n; ++i) {
        squares += directions[i] * directions[i];
      }
    });
    for (int distance = lanes / 2; distance > 0; distance /= 2) {
      squares += __shfl_xor_sync(all_lanes, squares, distance);
    }

    float rate = 0;
    if (is_used && lane == 0) rate = rule.rate_of_row(squares / width, target.state[0][id]);
    rate = __shfl_sync(all_lanes, rate, 0, lanes);

    for_each_pack(
        [&](float* place, int64_t available, Pack<float, n> values, const Pack<float, n>& directions) {
          values += directions * -rate;
          store_some(place, values, available);
        });
  }
};

template <class Options, class List>
__global__ void update_rows_kernel(const __grid_constant__ List list, const int* fault_raised,
                                   unsigned* ticket_counters) {
  const int index = list.job_of_block();
  const RowUpdateJob<Options>& job = list.jobs[index];
  const int64_t block = blockIdx.x - list.first_block[index];
  const int64_t blocks = list.first_block[index + 1] - list.first_block[index];
  await_previous_kernel();

  const int64_t step =
      job.target.with_rule(job.is_sparse, fault_raised, [&](const UpdateRule<Options>& rule) {
        for (int64_t first = block * job.rows_in_block(); first < job.slots;
             first += blocks * job.rows_in_block()) {
          job.update_row(rule, first + (threadIdx.x >> job.lane_bits));
        }
      });
  job.target.count_step(step, ticket_counters + index, blocks);
}

template <class Options>
void update_all_rows(const Context& context, std::span<const ParameterUpdate> updates) {
  with_launch_lists<RowUpdateJob<Options>>(updates, [&]<class List>(const List& list) {
    static_assert(std::extent_v<decltype(List::jobs)> <= Context::ticket_count);
    launch(context, update_rows_kernel<Options, List>, list.shape(), list, context.faults().raised,
           context.tickets());
  });
}

}  // namespace tandem::detail::cuda
