#pragma once

#include <list>
#include <optional>

#include <tandem/core/internal/replay.h>
#include <tandem/core/internal/row_demand.h>
#include <tandem/core/internal/runtime.h>
#include <tandem/core/internal/step_modes.h>

namespace tandem::detail {

/// The graphs of one step, by the shapes of its inputs and the host's modes. The first call with a key runs
/// the step, the second captures it, and later ones replay the graph. A batch that needs more rows of a table
/// than the graph has room for, on any rank, is captured anew. If a tensor that a graph uses is freed, all
/// start over.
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
    uint64_t signature;
    Reservations reservations = {};
    bool can_be_outgrown = false;  ///< Some rank has reservations.
    std::optional<GraphInputs> inputs = {};
    std::vector<Tensor> results = {};
    Replay replay = {};
    std::unique_ptr<Graph> graph = {};
  };

  /// The number that each rank of the step gives, whose four lowest bits are flags. The result is valid until
  /// the next call.
  virtual Key& gather(uint64_t number) = 0;
  virtual std::unique_ptr<Graph> record(const std::function<void()>& work) = 0;

  Variant* find_variant(const Key& key);
  void add_variant(const Key& key, uint64_t signature);
  bool has_lost_a_tensor() const;
  bool on_any_rank(bool is_so);
  static bool outgrow(std::span<const Tensor> inputs, const Variant& variant);
  void capture(Variant& variant, std::span<const Tensor> inputs, const Step& step);

  Device device_;
  StepModes modes_;
  std::list<Variant> variants_;  ///< The most recently used first.
  std::vector<Tensor> eager_results_;
};

}  // namespace tandem::detail
