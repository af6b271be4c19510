#pragma once

#include <optional>

#include <tandem/core/internal/backend.h>
#include <tandem/core/internal/fail.h>
#include <tandem/core/internal/kernels/index.h>
#include <tandem/core/internal/storage.h>
#include <tandem/core/internal/tensor_impl.h>
#include <tandem/core/state.h>

namespace tandem::detail {

/// When rows were fetched from a table that trains. They are a copy, which its next update outdates.
class FetchTime {
 public:
  explicit FetchTime(const Tensor& weight)
      : values_(weight.impl().storage),
        version_(version_of(weight)),
        runtime_(&backend(weight).runtime),
        graph_(runtime_->last_launch()) {}

  void check_is_current(const char* op) const {
    if (const auto values = values_.lock(); !values || values->version() != version_) {
      fail(op,
           ": a ShardedTable has changed since these rows were fetched from it; fetch after the optimizer's "
           "step");
    }
    if (runtime_->is_capturing() && runtime_->last_launch() != graph_) {
      fail(op,
           ": these rows were fetched outside the captured step, so replays would not renew them; fetch "
           "inside it");
    }
  }

 private:
  std::weak_ptr<Storage> values_;  ///< Weak, since the table holds its loans.
  uint64_t version_;
  Runtime* runtime_;
  std::shared_ptr<const uint64_t> graph_;
};

/// Marks a tensor as a rank's rows of a sharded table, or as the rows or ids of a fetch from one. It stays
/// with the tensor through freezing, tying and a move to another device.
struct TableTag {
  virtual ~TableTag() = default;

  std::optional<StateDict::Rows> owned = {};  ///< Absent for fetched rows, and for a table of one owner.
  int64_t padding_id = no_id;                 ///< As the user knows it.
  int64_t padding_row = no_id;                ///< Where that row is in this tensor.
  bool is_from_fetch = false;
  std::optional<FetchTime> fetched = {};  ///< Only if the table trains.

  /// The padding id for the kernels of a lookup in this tensor, given the one in the lookup's options.
  int64_t padding_for_lookup(const char* op, std::optional<int64_t> given) const {
    if (owned) fail(op, ": this rank has only some rows of the table; fetch those that it needs first");
    if (given && *given != padding_id) {
      fail(op, ": the padding id is ", *given, ", but the ShardedTable was made with ",
           padding_id == no_id ? "none" : text(padding_id));
    }
    return padding_row;
  }
};

inline TableTag* table_tag(const Tensor& tensor) {
  return tensor.impl().table_tag.get();
}

inline bool is_from_fetch(const Tensor& tensor) {
  return table_tag(tensor) != nullptr && table_tag(tensor)->is_from_fetch;
}

/// Which rows of its table `tensor` is, unless it is a whole tensor.
inline std::optional<StateDict::Rows> owned_rows(const Tensor& tensor) {
  const TableTag* tag = table_tag(tensor);
  return tag ? tag->owned : std::nullopt;
}

}  // namespace tandem::detail
