// Attention in one pass over the keys. Each query keeps the largest score so far, and rescales its sums when
// that grows.

#include <cfloat>

#include "../families.h"
#include "tiling.cuh"

namespace tandem::detail::cuda {
namespace attention {
namespace {

template <class T, int Width, bool is_plain>
__global__ void __launch_bounds__(Tiling<T, Width>::threads, blocks_per_sm)
    attention_kernel(Task<T, is_plain> task) {
  using Tiles = Tiling<T, Width>;
  auto& shared = Tiles::template shared<1>();
  auto& queries = shared.held[0];

  // Under a causal mask the last queries have the most to do, so they start first.
  const unsigned blocks = Tiles::blocks_for(task.query.length());
  const unsigned head = blockIdx.x / blocks;
  const int first = (blocks - 1 - blockIdx.x % blocks) * Tiles::held_rows;
  await_previous_kernel();

  const Scoring scoring = task.scoring_of(head);
  typename Tiles::Sums sums = {};
  float largest[2] = {-FLT_MAX, -FLT_MAX};
  float total[2] = {};  // of this lane's columns

  const auto attend = [&](auto& keys, auto& values, int first_key) {
    auto scores = Tiles::scores_of(scoring, queries, first, keys, first_key);

    float peak[2] = {largest[0], largest[1]};
    scores.for_each([&](float score, int half) { peak[half] = fmaxf(peak[half], score); });

    float shrink[2];
    for (int half = 0; half < 2; ++half) {
      peak[half] = quad_reduce(peak[half], [](float a, float b) { return fmaxf(a, b); });
      shrink[half] = power_of_two(largest[half] - peak[half]);
      largest[half] = peak[half];
      total[half] *= shrink[half];
    }
    sums.for_each([&](float& sum, int half) { sum *= shrink[half]; });

    scores.for_each([&](float& score, int half) {
      score = power_of_two(score - largest[half]);
      total[half] += score;
    });
    Tiles::drop(scoring, scores, first, first_key);
    WarpProducts<T>::add_weighted(sums, scores, values);
  };

  Tiles::fetch(queries, task.query[head], first);
  Tiles::pass_over(shared.passing, task.read_by(task.key, head, scoring),
                   task.read_by(task.value, head, scoring), 0,
                   scoring.keys_seen_by(first + Tiles::held_rows - 1), attend);

  float share[2];
  for (int half = 0; half < 2; ++half) {
    const int query = first + own_row(half);
    const float sum = quad_reduce(total[half]);
    share[half] = sum == 0 ? 0 : 1 / sum;

    if (place_in_quad() == 0 && query < task.query.length())
      task.normalizers[head * task.query.length() + query] = {largest[half], share[half]};
  }
  sums.for_each([&](float& sum, int half) { sum *= share[half]; });
  Tiles::write(task.out[head], first, sums);
}

template <int Width, class T, bool is_plain>
void launch_forward(const Context& context, const Task<T, is_plain>& task, const Attention& attention) {
  launch(context, attention_kernel<T, Width, is_plain>,
         Tiling<T, Width>::template shape_for<1>(attention.query), task);
}

}  // namespace
}  // namespace attention

void Attentions::forward(const Attention& tensors) {
  attention::with_tiling(tensors, [&]<class Width>(const auto& task, Width) {
    attention::launch_forward<Width::value>(context_, task, tensors);
  });
}

}  // namespace tandem::detail::cuda
