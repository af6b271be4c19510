#pragma once

#include <functional>
#include <optional>

#include <tandem/core/state.h>

namespace tandem::detail {

/// Stands in for the memory of fully sharded parameters, of which a rank keeps only a run. Their tensors have
/// ordinary shapes and views, and `raw_data` gathers the values. So no op needs to know.
class ShardedStorage {
 public:
  /// `own` is a float32 run of the `elements`, from number `first` on.
  ShardedStorage(int64_t elements, Tensor own, int64_t first);
  virtual ~ShardedStorage();
  ShardedStorage(const ShardedStorage&) = delete;
  ShardedStorage& operator=(const ShardedStorage&) = delete;

  /// A flat tensor of all the elements, which owns `sharded`.
  static Tensor tensor_over(std::unique_ptr<ShardedStorage> sharded);

  /// All the elements, as float32 or rounded to bfloat16. It may wait for other ranks.
  virtual const Tensor& whole(DType dtype) = 0;

  /// An op on these values has ended, so no pointer into other sharded values is in use.
  virtual void end_op() = 0;

  /// Whether all ranks are about to load these values. If so nothing stays gathered, and each may change its
  /// own run.
  virtual bool rest_if_all_load() = 0;

  /// This rank has changed its own run.
  virtual void mark_updated() = 0;

  int64_t elements() const { return elements_; }
  const Tensor& own() const { return own_; }
  int64_t first() const { return first_; }

  /// Where a tensor over this storage begins.
  int64_t offset_of(const Tensor& view) const;

  /// A hash of where this rank has written, for comparing with the others.
  uint64_t places_written = 0;
  void note_write(const Tensor& view) { places_written = places_written * 31 + offset_of(view); }

 private:
  int64_t elements_;
  Tensor own_;
  int64_t first_;

  /// Without memory behind them. They tell tensors apart, and fault if a kernel gets hold of one.
  std::byte* addresses_;
};

/// Null for an ordinary tensor.
ShardedStorage* sharded_storage(const Tensor& tensor);

/// The values of a sharded tensor, in its shape and strides. Unlike `raw_data`, the result keeps them alive.
Tensor gathered(const Tensor& tensor, DType dtype);

/// Calls `end_op` if the tensor is sharded.
void end_op_on(const Tensor& tensor);

struct OwnRun {
  Tensor values;  ///< Flat, and maybe empty.
  int64_t offset;
};

/// What this rank keeps of a tensor, if that is sharded and contiguous.
std::optional<OwnRun> own_run(const Tensor& tensor);

/// `state` with those runs, as slices, in place of its sharded tensors.
StateDict with_own_runs(StateDict state);

/// If set, modules call it for each new parameter.
inline thread_local std::function<void(const Tensor& parameter)> place_new_parameter;

}  // namespace tandem::detail
