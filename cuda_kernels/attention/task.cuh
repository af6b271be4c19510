#pragma once

#include <cfloat>

#include <tandem/core/internal/dropout.h>
#include <tandem/core/internal/normalizers.h>

#include "heads.cuh"

// What an attention computes. A plain one has no mask, dropout, shared keys or cache, and kernels of its own
// that spend no registers on them.
namespace tandem::detail::cuda::attention {

/// Scores are kept in units of log 2, in which exp is one instruction.
inline constexpr float log2_e = 1.44269504f;

/// One head's matrix [queries, keys] of a mask or of its gradient. It may be absent.
struct ScoreMatrix {
  float* first;
  int64_t query_stride, key_stride;

  __device__ float& at(int query, int key) const { return first[query * query_stride + key * key_stride]; }
};

class ScoreMatrices {
 public:
  explicit ScoreMatrices(const Tensor& tensor) {
    if (!tensor.defined()) return;

    matrix_ = {tensor.data<float>(), tensor.stride(2), tensor.stride(3)};
    batch_stride_ = tensor.stride(0);
    head_stride_ = tensor.stride(1);
    heads_ = tensor.size(1);
  }

  __device__ ScoreMatrix operator[](unsigned head) const {
    ScoreMatrix matrix = matrix_;
    matrix.first += head / heads_ * batch_stride_ + head % heads_ * head_stride_;
    return matrix;
  }

 private:
  ScoreMatrix matrix_ = {};
  int64_t batch_stride_ = 0, head_stride_ = 0;
  unsigned heads_ = 1;
};

/// How one head's dot products become the weights of its values.
struct Scoring {
  float scale;
  bool is_causal;
  int queries, keys;

  int earlier_keys = 0;  ///< Those of a cache that come before the first query's own.
  ScoreMatrix mask = {};
  HeadDropout dropout = {};

  /// A query sees this many keys, from the first on.
  __device__ int keys_seen_by(int query) const {
    return is_causal ? min(earlier_keys + query + 1, keys) : keys;
  }

  __device__ bool has_score(int query, int key) const { return query < queries && key < keys; }
  __device__ bool drops() const { return dropout.probability > 0; }

  // Never fused with a later sum: all kernels must round a large score alike.

  __device__ float scaled(float dot) const { return __fmul_rn(dot, scale * log2_e); }

  /// Masks are often made with the lowest float, which must stay finite in our units.
  __device__ float masked(float score, int query, int key) const {
    const float term = has_score(query, key) ? mask.at(query, key) : 0;
    const float in_units = __fmul_rn(term, log2_e);
    return __fadd_rn(score, in_units == -INFINITY && term != -INFINITY ? -FLT_MAX : in_units);
  }
};

template <class T, bool is_plain>
struct Task : Tensors<T> {
  float scale;
  bool is_causal;
  Normalizer* normalizers;  ///< [heads, queries], in units of log 2

  unsigned group;
  ScoreMatrices masks;
  WeightDropout dropout;
  const int64_t* key_count;

  explicit Task(const Attention& attention)
      : Tensors<T>(attention),
        scale(attention.scale),
        is_causal(attention.is_causal),
        normalizers(static_cast<Normalizer*>(attention.normalizers.raw_data())),
        group(attention.heads_per_key()),
        masks(attention.mask),
        dropout(attention.dropout, attention.query.size(0) * attention.query.size(1)),
        key_count(data_or_null<int64_t>(attention.key_count)) {}

  __device__ unsigned heads_per_key() const { return is_plain ? 1 : group; }

  /// For a head of the queries. It reads global memory.
  __device__ Scoring scoring_of(unsigned head) const {
    Scoring scoring = {scale, is_causal, this->query.length(), this->key.length()};
    if constexpr (!is_plain) {
      scoring.mask = masks[head];
      scoring.dropout = dropout[head];

      if (key_count) scoring.keys = *key_count;
      if (key_count) scoring.earlier_keys = max(scoring.keys - scoring.queries, 0);
    }
    return scoring;
  }

  /// The keys or values that a head of the queries reads.
  __device__ Rows<T> read_by(const Heads<T>& heads, unsigned head, const Scoring& scoring) const {
    Rows<T> rows = heads[head / heads_per_key()];
    rows.count = scoring.keys;
    return rows;
  }
};

}  // namespace tandem::detail::cuda::attention
