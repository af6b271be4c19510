#pragma once

#include <optional>

#include <tandem/core/detail/lifetimes.h>
#include <tandem/core/optional_tensor.h>

namespace tandem::detail {
struct CachedKeys;
}

namespace tandem {

/// The keys and values of one attention so far, for generating a token at a time. Its length is on the
/// device, so a step that uses it can be captured. It is for inference: use it under NoGrad.
class KeyValueCache {
 public:
  explicit KeyValueCache(int64_t capacity, Device device = {});
  KeyValueCache(KeyValueCache&&) = default;
  KeyValueCache& operator=(KeyValueCache&&) = default;

  /// int64 [count]: the positions of the next tokens. Ask before the attention, which appends them.
  Tensor positions(int64_t count) const;

  int64_t length() const;  ///< Waits for the device.
  void clear();            ///< For a new sequence, in a batch of the same size.

  // For the library's own use.
  detail::CachedKeys& state() const { return *state_; }

 private:
  detail::SharedState<detail::CachedKeys> state_;
};

struct AttentionOptions {
  bool is_causal = false;            ///< Query i sees only the keys 0 to i, and those in the cache.
  std::optional<double> scale = {};  ///< By default 1 / sqrt(width).

  /// It broadcasts to [..., queries, keys], and is true where a key is seen, or floats to add to the scores.
  /// For padding that is [batch, 1, 1, keys]. A query that sees no key gets zeros.
  OptionalTensor mask = {};

  double dropout_p = 0;  ///< Of the softmax. It follows SampleKeys, as `dropout` does.

  /// Grouped-query attention: `key` and `value` have fewer heads, each shared by neighbouring heads of
  /// `query`.
  bool enable_gqa = false;

  /// The keys and values are appended to it, and the queries attend to all that it then has. A mask has a
  /// column for each place of its capacity.
  KeyValueCache* cache = nullptr;
};

/// softmax(scale * query @ key^T + mask) @ value, without storing the scores. `query` is [..., queries,
/// width], and `key` and `value` are [..., keys, width]. A GPU takes widths up to 128.
Tensor scaled_dot_product_attention(const Tensor& query, const Tensor& key, const Tensor& value,
                                    const AttentionOptions& options = {});

struct RotaryOptions {
  double base = 10000;

  /// Whether neighbouring elements make a pair, as in Meta's weights for Llama. Otherwise element i of the
  /// first half goes with element i of the second, as in Hugging Face's.
  bool interleaved = false;
};

/// Rotary position embedding (RoPE): turns pair i of each row of x [..., length, width] by the angle
/// position / base^(2 i / width). `positions` broadcasts to [..., length], and is 0, 1, 2... by default.
Tensor rotary_embedding(const Tensor& x, const Tensor& positions = {}, const RotaryOptions& options = {});

}  // namespace tandem
