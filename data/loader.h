#pragma once

#include <optional>

#include <tandem/core/shard.h>
#include <tandem/core/state.h>
#include <tandem/data/dataset.h>

namespace tandem::detail {
struct LoaderImpl;
}

namespace tandem::data {

struct LoaderOptions {
  int64_t batch_size = 1;  ///< Of the global batch, which the shards divide among them.
  bool shuffle = true;
  bool drop_last = false;  ///< Leaves out each epoch's short last batch.
  uint64_t seed = 0;       ///< For the order and for the samples' random draws.
  Shard shard = Shard();   // not {}, for which GCC 12 falsely warns of uninitialised weights
  Device device = {};

  /// Bytes that each shard may hold. Files that take more than three quarters of it are streamed, and then it
  /// is a setting of the shuffle too: give all shards the same.
  int64_t memory_budget = int64_t{1} << 30;

  /// Threads that make batches ahead. With 0, the calling thread makes each. By default the loader chooses.
  std::optional<int> workers = {};
};

/// Deals a dataset into batches. Each sample comes once an epoch, in an order that depends on the seed, the
/// epoch and the memory budget alone. Every shard gets a part of every global batch, even if that part is
/// empty.
class Loader : public Stateful {
 public:
  class Iterator;
  struct End {};

  explicit Loader(Dataset dataset, const LoaderOptions& options = {});
  Loader(Loader&&) noexcept;
  Loader& operator=(Loader&&) noexcept;
  ~Loader() override;

  /// A loop over the loader takes what is left of this epoch, and moves on to the next when it finishes.
  Iterator begin();
  End end() const { return {}; }

  /// The next batch, from the next epoch if this one is used up. An empty dataset gives empty batches.
  Batch next();

  const Dataset& dataset() const;

  /// Counts from 0.
  int64_t epoch() const;
  int64_t batches_per_epoch() const;

  /// How long the calling thread has waited for batches so far.
  double seconds_waited() const;

  /// The order, and the position after the last batch handed out. It fits any shard and batch size, and any
  /// memory budget that can hold that order.
  StateDict state_dict() const override;
  void load_state_dict(const StateDict& state) override;

 private:
  std::optional<Batch> next_of_epoch();

  detail::UniqueState<detail::LoaderImpl> impl_;
};

class Loader::Iterator {
 public:
  explicit Iterator(Loader& loader) : loader_(loader), batch_(loader.next_of_epoch()) {}

  const Batch& operator*() const { return *batch_; }
  const Batch* operator->() const { return &*batch_; }
  bool operator==(End) const { return !batch_; }
  Iterator& operator++();

 private:
  detail::Follower<Loader> loader_;
  std::optional<Batch> batch_;
};

}  // namespace tandem::data
