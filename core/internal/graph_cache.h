#pragma once

#include <list>
#include <optional>

#include <tandem/core/internal/graph_inputs.h>
#include <tandem/core/internal/runtime.h>

namespace tandem::detail {

/// The graphs of one step, by the shapes of its inputs. The first call with a key runs the step, the second
/// captures it, and later ones replay the graph.
class GraphCache {
 public:
  using Step = std::function<std::vector<Tensor>(std::span<const Tensor> inputs)>;
  using Key = std::vector<uint64_t>;

  explicit GraphCache(Device device) : device_(device) {}
  virtual ~GraphCache() = default;

  /// The results are kept until the next call.
  const std::vector<Tensor>& run(std::span<const Tensor> inputs, const Step& step);

 private:
  struct Variant {
    Key key;
    std::optional<GraphInputs> inputs = {};
    std::vector<Tensor> results = {};
    std::unique_ptr<Graph> graph = {};
  };

  /// Which graph serves this call. `signature` is a hash of the inputs' shapes and dtypes.
  virtual const Key& key_for(uint64_t signature) = 0;
  virtual std::unique_ptr<Graph> record(const std::function<void()>& work) = 0;

  Variant* find_variant(const Key& key);
  void add_variant(const Key& key);
  void capture(Variant& variant, std::span<const Tensor> inputs, const Step& step);

  Device device_;
  std::list<Variant> variants_;  ///< The most recently used first.
  std::vector<Tensor> eager_results_;
};

}  // namespace tandem::detail
