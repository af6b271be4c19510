#pragma once

#include <optional>

#include <tandem/autograd/recompute.h>
#include <tandem/core/internal/journal.h>

namespace tandem::detail {

/// Where a Saved that was made under `recompute` has its tensor.
struct SavedSlot {
  Tensor tensor;
  uint64_t version;
  std::shared_ptr<Recomputation> source = {};  ///< Null unless the tensor was dropped.
};

/// One call of `recompute`. Its first run records the graph as usual, and only the saved tensors are dropped.
/// A rerun makes a graph of its own, just to take that one's saved tensors. So there is one backward pass.
///
/// The slots own it, and the nodes own the slots: a tensor goes when its node has run.
class Recomputation : public std::enable_shared_from_this<Recomputation> {
 public:
  Recomputation(std::unique_ptr<Repeatable> function, std::span<const Tensor> arguments);

  /// The innermost one whose function this thread is running, or null.
  static Recomputation* current() { return Journal::current() ? current_ : nullptr; }

  void begin_first_run();
  void end_first_run();

  std::shared_ptr<SavedSlot> make_slot(Tensor tensor);
  static const Tensor& read(const std::shared_ptr<SavedSlot>& slot);

  /// For each op that joins the graph. A rerun ends here after the last one that `may_save`.
  static void note_op(const char* name, std::span<const Operand> inputs, bool may_save);

  /// For a costly op that has made all its Saved, none of which is its result. If it is the last that a rerun
  /// needs, that ends here.
  static void skip_result_if_last(const char* name, std::span<const Operand> inputs);

  /// After a node has run that keeps its Saved for another pass.
  static void drop_those_read();

 private:
  struct Argument {
    autograd::Saved tensor;
    bool requires_grad;
  };

  /// Hashes of an op's inputs and of what it saved.
  struct Trace {
    uint64_t form, versions;
  };

  void rerun();
  void add_op(const char* name, std::span<const Operand> inputs, bool may_save);
  void check_same(const char* name, const Trace& trace) const;

  static inline thread_local Recomputation* current_ = nullptr;

  std::unique_ptr<Repeatable> function_;
  PooledVector<Argument> arguments_;
  Precision precision_ = precision();
  std::shared_ptr<Journal> journal_ = Journal::for_this_thread();
  Journal::Place start_ = journal_->end();

  PooledVector<Trace> ops_;
  size_t ops_needed_ = 0;
  PooledVector<std::weak_ptr<SavedSlot>> slots_;

  // The run in progress.
  Recomputation* outer_ = nullptr;
  std::optional<Journal::Open> open_;
  PooledVector<std::weak_ptr<SavedSlot>> slots_of_next_op_;
  bool is_rerun_ = false;
  size_t ops_done_ = 0, slots_done_ = 0;
};

}  // namespace tandem::detail
