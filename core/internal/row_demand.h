#pragma once

#include <optional>
#include <span>
#include <vector>

#include <tandem/core/internal/graph_inputs.h>
#include <tandem/core/internal/kernels/index.h>

// An exchange of rows has sizes that the host must know, and that a graph fixes. They come from counting the
// distinct ids in the host's mirror of a batch.
namespace tandem::detail {

/// Lookups in one table, whose row `id` belongs to the owner `id % owners`.
struct RowDemand {
  PooledVector<Tensor> host_ids;
  int64_t table_rows;
  int64_t owners = 1;
  int64_t padding_id = no_id;

  /// The most distinct rows that any owner is asked for, other than the padding row.
  int64_t count() const;
};

/// The most that any `slots` ids can ask of one owner.
int64_t worst_case_rows(int64_t slots, int64_t table_rows, int64_t owners);

/// The room that one graph has for rows, by which the host knows whether the graph can take a batch.
class Reservations {
 public:
  /// While this lives, `room_for` reserves here. It never reserves less than for the graph before.
  class Recording {
   public:
    Recording(Reservations& reservations, const GraphInputs& inputs);
    ~Recording();
    Recording(const Recording&) = delete;
    Recording& operator=(const Recording&) = delete;

    std::optional<int64_t> reserve(const RowDemand& demand);

   private:
    Reservations& reservations_;
    const GraphInputs& inputs_;
    std::vector<int64_t> earlier_rows_;
  };

  bool is_empty() const { return rows_.empty(); }

  /// For the ids that are now in the mirrors of the graph's inputs.
  bool suffice() const;

 private:
  std::vector<RowDemand> demands_;
  std::vector<int64_t> rows_;
};

/// How many rows to provide for each owner. Outside a capture that is the count. In a captured step it is a
/// size class above the count, and later batches are checked against it; but there is no answer for ids that
/// are not inputs of the step.
std::optional<int64_t> room_for(const RowDemand& demand, Device device);

}  // namespace tandem::detail
