// Cross-entropy of logits. Forward reads them once, and never stores the softmax.

#include <tandem/core/internal/data_or_null.h>
#include <tandem/core/internal/normalizers.h>

#include "../families.h"
#include "../indices.cuh"
#include "../rows.cuh"

namespace tandem::detail::cuda {
namespace {

/// A CrossEntropy, as kernels take it.
template <class T>
struct Batch {
  const T* logits;
  Indices labels;
  int64_t rows, classes, ignored_label;
  float smoothing;
  float other_target;  ///< Of each class that is not the label.
  Normalizer* normalizers;
  float* weight;

  explicit Batch(const CrossEntropy& loss)
      : logits(loss.logits.data<T>()),
        labels(loss.labels),
        rows(loss.logits.size(0)),
        classes(loss.logits.size(1)),
        ignored_label(loss.ignored_label),
        smoothing(loss.smoothing),
        other_target(smoothing / classes),
        normalizers(static_cast<Normalizer*>(loss.normalizers.raw_data())),
        weight(loss.weight.data<float>()) {}

  __device__ bool counts(int64_t label) const { return label != ignored_label && in_range(label, classes); }
};

struct Tally {
  float loss;
  unsigned rows;

  __device__ Tally operator+(const Tally& other) const { return {loss + other.loss, rows + other.rows}; }
};

/// The sum of how far a row's logits lie below `max`, each times `share`.
template <class Group, class T>
__device__ float total_shortfall(const T* row, int64_t classes, float max, float share) {
  float sum = 0;

  for_each_part<Group, T>(classes, [&](auto part) {
    const auto x = part.read(row);
    part.for_each([&](int i) { sum -= share * functors::from_largest(x[i], max); });
  });
  return Group::sum(sum);
}

template <class Group, class T>
__global__ void cross_entropy_kernel(Batch<T> batch, float* losses, float* total, bool mean,
                                     GridSum<Tally> grid_sum, FaultRecord faults) {
  await_previous_kernel();

  Tally tally = {};

  for (int64_t row = Group::number(); row < batch.rows; row += Group::count()) {
    const T* logits = batch.logits + row * batch.classes;
    const int64_t label = Group::is_leader() ? batch.labels[row] : 0;
    const ExpSum all = exp_sum<Group>(logits, batch.classes);
    const float spread =
        batch.smoothing > 0 ? total_shortfall<Group>(logits, batch.classes, all.max, batch.other_target) : 0;
    if (!Group::is_leader()) continue;

    // Subtracting first keeps the small loss of a confident answer.
    const float log_sum = logf(all.sum);
    float loss = 0;
    if (batch.counts(label)) {
      const float of_label = -functors::from_largest(convert<float>(logits[label]), all.max);
      loss = functors::weighted(1 - batch.smoothing, of_label) + spread + log_sum;
    }
    batch.normalizers[row] = Normalizer::of(all.max, all.sum, log_sum);
    losses[row] = loss;

    if (batch.counts(label)) {
      tally = tally + Tally{loss, 1};
    } else if (label != batch.ignored_label) {
      report(faults, {Fault::bad_label, label, batch.classes});
    }
  }

  grid_sum(tally, [&](Tally all) {
    const float share = all.rows > 0 ? 1.f / all.rows : 0;
    *batch.weight = mean ? share : 1;
    *total = mean ? share * all.loss : all.loss;
  });
}

/// A thread for each pack of each row. `grad_stride` is 0 if one gradient serves all rows.
template <class T>
__global__ void cross_entropy_backward_kernel(T* grad_input, Batch<T> batch, const float* grad,
                                              int grad_stride) {
  constexpr int n = pack_size<T>;
  const int64_t packs_in_row = ceil_div(batch.classes, n);
  const int64_t row = thread_number() / packs_in_row;
  const int64_t column = thread_number() % packs_in_row * n;
  await_previous_kernel();
  if (row >= batch.rows) return;

  const int64_t first = row * batch.classes + column;
  auto x = load_some<n>(batch.logits + first, batch.classes - column);
  const int64_t label = batch.labels[row];
  const Normalizer normalizer = batch.normalizers[row];
  const float factor = *batch.weight * grad[row * grad_stride];

  for (int i = 0; i < n; ++i) {
    const float target = batch.other_target + (column + i == label ? 1 - batch.smoothing : 0);
    const float slope = normalizer.share * shifted_exp(convert<float>(x[i]), normalizer.shift) - target;
    x[i] = convert<T>(batch.counts(label) ? factor * slope : 0);
  }
  store_some(grad_input + first, x, batch.classes - column);
}

/// A LogitChunk, as its kernel takes it.
template <class T>
struct Chunk {
  T* logits;
  Indices labels;
  int64_t rows, classes, stride, ignored_label;
  float smoothing;
  bool makes_gradient;
  const float* factors;
  float* losses;
};

/// For a long row. An SM then holds two: few enough that the second pass should find them in the L2 cache.
constexpr int widest_row_group = 512;

template <class Group, class T>
__global__ void __launch_bounds__(widest_row_group)
    cross_entropy_in_place_kernel(Chunk<T> chunk, FaultRecord faults) {
  await_previous_kernel();

  const int64_t row = Group::number();
  if (row >= chunk.rows) return;

  T* logits = chunk.logits + row * chunk.stride;
  const int64_t label = chunk.labels[row];
  const bool counts = label != chunk.ignored_label && in_range(label, chunk.classes);
  const float of_label = counts && Group::is_leader() ? convert<float>(logits[label]) : 0;
  __syncwarp();  // Another thread will overwrite it.

  const float other_target = chunk.smoothing / chunk.classes;
  const ExpSum all = exp_sum<Group>(logits, chunk.classes);
  const float spread =
      chunk.smoothing > 0 ? total_shortfall<Group>(logits, chunk.classes, all.max, other_target) : 0;

  if (Group::is_leader()) {
    const float shortfall =
        functors::weighted(1 - chunk.smoothing, -functors::from_largest(of_label, all.max));
    chunk.losses[row] = counts ? shortfall + spread + logf(all.sum) : 0;
    if (!counts && label != chunk.ignored_label) report(faults, {Fault::bad_label, label, chunk.classes});
  }
  if (!chunk.makes_gradient) return;

  const float factor = chunk.factors ? chunk.factors[row] : 1;
  const float share = 1 / all.sum;

  for_each_part<Group, T>(chunk.classes, [&](auto part) {
    auto x = part.read(logits);
    const int place_of_label = in_range(label - part.first, pack_size<T>) ? label - part.first : -1;

    for (int i = 0; i < pack_size<T>; ++i) {
      const float target = other_target + (i == place_of_label ? 1 - chunk.smoothing : 0);
      x[i] = counts ? factor * (share * shifted_exp(x[i], all.max) - target) : 0;
    }
    store_some(logits + part.first, rounded<T>(x), part.available);
  });
}

template <int threads, class T>
void launch_in_place(const Context& context, const Chunk<T>& chunk) {
  constexpr int block = std::max(threads, usual_block);
  const dim3 grid(ceil_div(chunk.rows * threads, block));
  launch(context, cross_entropy_in_place_kernel<RowGroup<threads>, T>, {grid, block}, chunk,
         context.faults());
}

}  // namespace

void Losses::cross_entropy_in_place(const LogitChunk& given) {
  with_floating_type(given.logits.dtype(), [&]<class T>(T) {
    const Chunk<T> chunk = {.logits = given.logits.data<T>(),
                            .labels = Indices(given.labels),
                            .rows = given.logits.size(0),
                            .classes = given.classes,
                            .stride = given.logits.size(1),
                            .ignored_label = given.ignored_label,
                            .smoothing = given.smoothing,
                            .makes_gradient = given.makes_gradient,
                            .factors = data_or_null<float>(given.factors),
                            .losses = given.losses.data<float>()};

    chunk.classes > 4096 ? launch_in_place<widest_row_group>(context_, chunk)
                         : launch_in_place<warp_size>(context_, chunk);
  });
}

/// Thousands of rows hide the weight gradient's trip through memory behind its GEMM. Rows of whole 128-byte
/// lines let all three GEMMs use their fastest kernels.
Chunking Losses::chunking() const {
  return {.bytes = 1 << 30, .column_multiple = 64};
}

void Losses::cross_entropy(const CrossEntropy& loss) {
  with_row_group(loss.logits, [&]<class Group, class T>(Group, T) {
    const Batch<T> batch(loss);

    // An empty batch still has a total.
    const int64_t threads = std::max<int64_t>(1, batch.rows * Group::threads);

    // Fewer of these blocks fit on the GPU at once than of a plain sum's, so more of them even out the end.
    const LaunchShape shape = one_thread_each(threads, 4 * max_summing_blocks);
    const Scratch<Tally> of_block(context_, shape.grid.x);

    launch(context_, cross_entropy_kernel<Group, T>, shape, batch, loss.losses.data<float>(),
           loss.total.data<float>(), loss.mean, GridSum<Tally>{of_block.data(), context_.tickets()},
           context_.faults());
  });
}

void Losses::cross_entropy_backward(const Tensor& grad_input, const CrossEntropy& loss, const Tensor& grad) {
  with_floating_type(loss.logits.dtype(), [&]<class T>(T) {
    const Batch<T> batch(loss);

    launch(context_, cross_entropy_backward_kernel<T>,
           one_thread_each(batch.rows * ceil_div(batch.classes, pack_size<T>)), grad_input.data<T>(), batch,
           grad.data<float>(), grad.numel() == 1 ? 0 : 1);
  });
}

}  // namespace tandem::detail::cuda
