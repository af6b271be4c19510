#include <cfloat>
#include <utility>

#include <tandem/core/factories.h>
#include <tandem/core/internal/dropout.h>
#include <tandem/core/internal/normalizers.h>

#include "../exponentials.h"
#include "../families.h"
#include "../gemm/matrix.h"
#include "../transpose.h"
#include "head.h"

// A thread takes whole heads, and a tile of each one's queries at a time. It holds only that tile's scores,
// and holds them transposed: each query is then a lane, and the softmax needs no sums across lanes.
namespace tandem::detail::cpu {
namespace {

constexpr int64_t tile = 32;

int64_t key_count_of(const Attention& attention) {
  return attention.key_count.defined() ? *attention.key_count.data<int64_t>() : attention.key.size(2);
}

/// Some queries of a head, and how many keys the last of them sees.
struct Tile {
  int64_t head, first, queries, keys;
};

/// One thread's memory, and what it computes there.
template <class T>
class Worker {
 public:
  /// In floats. Forward leaves the gradients' half unused.
  static int64_t memory_size(const Attention& attention) {
    const int64_t keys = attention.key.size(2);
    const int64_t width = attention.key.size(3);
    return divide_up(2 * (keys * tile + 2 * (keys + tile) * width), lanes) * lanes;
  }

  Worker(const Attention& attention, float* memory)
      : attention_(attention),
        query_count_(attention.query.size(2)),
        key_count_(key_count_of(attention)),
        earlier_keys_(attention.key_count.defined() ? key_count_ - query_count_ : 0),
        width_(attention.key.size(3)),
        dropout_(attention.dropout, attention.query.size(0) * attention.query.size(1)) {
    const auto take = [&](int64_t size) { return std::exchange(memory, memory + size); };

    for (Buffers* buffers : {&values_, &grads_}) {
      *buffers = {.scores = take(key_count_ * tile),
                  .query = take(tile * width_),
                  .out = take(tile * width_),
                  .key = take(key_count_ * width_),
                  .value = take(key_count_ * width_)};
    }
  }

  void forward(int64_t head) const {
    const Head<T> out(attention_.out, head);
    read_keys(head / attention_.heads_per_key());

    for_each_scored_tile(head, [&](Tile part) {
      float sums[tile];
      exponentiate(part, sums, normalizers_of(part));
      drop(values_.scores, part);
      sum_over_keys(values_.out, values_.scores, values_.value, part);

      for (int64_t i = 0; i < part.queries; ++i) {
        out.write(values_.out + i * width_, part.first + i, 1, 1 / sums[i]);
      }
    });
  }

  /// For a head of the keys, and all heads of the queries that share it.
  void backward(int64_t key_head, const AttentionTensors& grads) const {
    const int64_t group = attention_.heads_per_key();
    read_keys(key_head);

    std::fill_n(grads_.key, key_count_ * width_, 0.f);
    std::fill_n(grads_.value, key_count_ * width_, 0.f);

    for (int64_t head = key_head * group; head < (key_head + 1) * group; ++head) {
      for_each_scored_tile(head, [&](Tile part) { add_gradients(part, grads); });
    }

    Head<T>(grads.key, key_head).write(grads_.key, 0, key_count_);
    Head<T>(grads.value, key_head).write(grads_.value, 0, key_count_);
  }

 private:
  struct Buffers {
    float* scores;  ///< [keys, tile]
    float* query;   ///< [tile, width]
    float* out;
    float* key;  ///< [keys, width]
    float* value;
  };

  Normalizer* normalizers_of(Tile part) const {
    return static_cast<Normalizer*>(attention_.normalizers.raw_data()) + part.head * query_count_ +
           part.first;
  }

  void read_keys(int64_t key_head) const {
    Head<T>(attention_.key, key_head).read(values_.key, 0, key_count_);
    Head<T>(attention_.value, key_head).read(values_.value, 0, key_count_);
  }

  /// Calls `function(Tile)` with the tile's scaled queries and its scores in place.
  template <class Function>
  void for_each_scored_tile(int64_t head, const Function& function) const {
    const Head<T> query(attention_.query, head);

    for (int64_t first = 0; first < query_count_; first += tile) {
      const int64_t queries = std::min(tile, query_count_ - first);
      const int64_t own_key = earlier_keys_ + first;
      const Tile part = {head, first, queries,
                         attention_.is_causal ? std::min(key_count_, own_key + queries) : key_count_};

      query.read(values_.query, first, queries, attention_.scale);
      dot_with_keys(values_.scores, values_.key, values_.query, part);
      if (attention_.mask.defined()) add_mask(part);

      for (int64_t key = own_key + 1; attention_.is_causal && key < part.keys; ++key) {
        std::fill_n(values_.scores + key * tile, key - own_key, -INFINITY);
      }
      function(part);
    }
  }

  void add_mask(Tile part) const {
    const int64_t query_stride = attention_.mask.stride(2);
    const int64_t key_stride = attention_.mask.stride(3);
    const float* mask = start_of_head<float>(attention_.mask, part.head) + part.first * query_stride;

    for (int64_t key = 0; key < part.keys; ++key, mask += key_stride) {
      float* scores = values_.scores + key * tile;

      if (query_stride == 0) {
        for_each_vector(0, part.queries, [&](int64_t i, auto count) {
          store(scores + i, load(scores + i, count) + *mask, count);
        });
      } else {
        for (int64_t i = 0; i < part.queries; ++i) {
          scores[i] += mask[i * query_stride];
        }
      }
    }
  }

  void drop(float* weights, Tile part) const {
    if (attention_.dropout.probability == 0) return;
    const HeadDropout dropout = dropout_[part.head];

    for (int key = 0; key < part.keys; ++key, weights += tile) {
#pragma omp simd
      for (int i = 0; i < static_cast<int>(part.queries); ++i) {
        weights[i] *= dropout.factor(part.first + i, key);
      }
    }
  }

  void add_gradients(Tile part, const AttentionTensors& grads) const {
    Head<T>(grads.out, part.head).read(grads_.out, part.first, part.queries);
    dot_with_keys(grads_.scores, values_.value, grads_.out, part);
    drop(grads_.scores, part);

    const Head<T> out(attention_.out, part.head);
    float expected[tile];
    for (int64_t i = 0; i < part.queries; ++i) {
      expected[i] = out.dot(part.first + i, grads_.out + i * width_);
    }
    differentiate(part, expected, normalizers_of(part));
    drop(values_.scores, part);

    add_over_queries(grads_.value, values_.scores, grads_.out, part);
    add_over_queries(grads_.key, grads_.scores, values_.query, part);
    sum_over_keys(grads_.query, grads_.scores, values_.key, part);
    Head<T>(grads.query, part.head).write(grads_.query, part.first, part.queries, attention_.scale);

    if (grads.mask.defined()) {
      float* rows = start_of_head<float>(grads.mask, part.head) + part.first * key_count_;
      transpose(rows, key_count_, grads_.scores, tile, part.keys, part.queries);
    }
  }

  /// Turns the scores into a softmax that is not yet divided by `sums`.
  void exponentiate(Tile part, float* sums, Normalizer* normalizers) const {
    for_each_vector(0, part.queries, [&](int64_t query, auto count) {
      float* scores = values_.scores + query;
      Floats largest = splat(-FLT_MAX);
      Floats sum = {};

      for (int64_t key = 0; key < part.keys; ++key) {
        largest = larger(largest, load(scores + key * tile, count));
      }
      for (int64_t key = 0; key < part.keys; ++key) {
        const Floats powers = exp_or_zero(load(scores + key * tile, count) - largest, count);
        store(scores + key * tile, powers, count);
        sum += powers;
      }

      // A query that sees no key then has weights of 0.
      sum = sum == 0 ? splat(INFINITY) : sum;
      store(sums + query, sum, count);

      const Floats log_sum = apply(functors::Log{}, sum);
      for (int lane = 0; lane < count; ++lane) {
        normalizers[query + lane] = Normalizer::of(largest[lane], sum[lane], log_sum[lane]);
      }
    });
  }

  /// Turns the scores into their softmax, and the softmax's gradient into theirs.
  void differentiate(Tile part, const float* expected, const Normalizer* normalizers) const {
    for_each_vector(0, part.queries, [&](int64_t query, auto count) {
      const Floats baseline = load(expected + query, count);
      Floats shift = {}, share = {};

      for (int lane = 0; lane < count; ++lane) {
        shift[lane] = normalizers[query + lane].shift;
        share[lane] = normalizers[query + lane].share;
      }

      for (int64_t i = query; i < part.keys * tile; i += tile) {
        const Floats softmax = share * exp_or_zero(load(values_.scores + i, count) - shift, count);
        store(values_.scores + i, softmax, count);
        store(grads_.scores + i, softmax * (load(grads_.scores + i, count) - baseline), count);
      }
    });
  }

  /// scores = of_keys @ of_queries^T
  void dot_with_keys(float* scores, const float* of_keys, const float* of_queries, Tile part) const {
    multiply_tiled(
        {part.keys, part.queries, width_, {of_keys, width_, 1}, {of_queries, 1, width_}, scores, tile});
  }

  /// of_queries = scores^T @ of_keys
  void sum_over_keys(float* of_queries, const float* scores, const float* of_keys, Tile part) const {
    multiply_tiled(
        {part.queries, width_, part.keys, {scores, 1, tile}, {of_keys, width_, 1}, of_queries, width_});
  }

  /// of_keys += scores @ of_queries
  void add_over_queries(float* of_keys, const float* scores, const float* of_queries, Tile part) const {
    multiply_tiled(
        {part.keys, width_, part.queries, {scores, tile, 1}, {of_queries, width_, 1}, of_keys, width_},
        /*accumulate=*/true);
  }

  const Attention& attention_;
  int64_t query_count_, key_count_, earlier_keys_, width_;
  WeightDropout dropout_;
  Buffers values_, grads_;
};

/// Calls `function(worker, head)`. All memory is taken beforehand, so its amount does not depend on timing.
template <class Function>
void for_each_head(const Attention& attention, const Tensor& headed, const Function& function) {
  const int64_t heads = headed.size(0) * headed.size(1);
  const int64_t workers = std::min<int64_t>(heads, num_threads());
  if (heads == 0) return;

  const int64_t scores = heads * attention.query.size(2) * attention.key.size(2);
  const int64_t work =
      std::max<int64_t>(1, scores * (transcendental_work + attention.key.size(3) / 8) / workers);

  with_floating_type(attention.query.dtype(), [&]<class T>(T) {
    const int64_t size = Worker<T>::memory_size(attention);
    const Tensor memory = empty({workers, size});

    parallel_for(workers, work, [&](int64_t begin, int64_t end) {
      const Worker<T> worker(attention, memory.data<float>() + begin * size);

      for (int64_t head = heads * begin / workers; head < heads * end / workers; ++head) {
        function(worker, head);
      }
    });
  });
}

}  // namespace

void Attentions::forward(const Attention& attention) {
  if (attention.out.numel() == 0) return;
  if (key_count_of(attention) == 0) return cpu_backend().elementwise.fill(attention.out, 0);

  for_each_head(attention, attention.query, [](const auto& worker, int64_t head) { worker.forward(head); });
}

void Attentions::backward(const AttentionTensors& grads, const Attention& attention) {
  if (attention.key.numel() == 0) return;
  for_each_head(attention, attention.key,
                [&](const auto& worker, int64_t head) { worker.backward(head, grads); });
}

}  // namespace tandem::detail::cpu
