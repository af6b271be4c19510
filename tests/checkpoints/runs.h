#pragma once

#include <csignal>

#include <sys/resource.h>

#include "support/ranks.h"

namespace tandem::test {

/// A state that a test writes and reads directly.
struct Box : Stateful {
  StateDict state;

  explicit Box(StateDict state = {}) : state(std::move(state)) {}

  StateDict state_dict() const override { return state; }
  void load_state_dict(const StateDict& loaded) override { state = loaded; }
};

/// Has a tied weight, and a statistic of the rows that its rank saw.
struct Network : nn::Module {
  nn::Linear& first = add("first", nn::Linear(4, 4, {.activation = Activation::relu}));
  nn::Linear& second = add("second", nn::Linear(4, 4));
  Tensor& seen = add_buffer("seen", zeros({4}));

  Network() { nn::tie(second.weight, first.weight); }

  Tensor loss(const Tensor& x) const;
};

/// Data-parallel training with every kind of state. An epoch has four batches, the last one short.
class Training {
 public:
  /// `noise` scales what each rank's default generator adds to its rows.
  explicit Training(const dist::Group& world, double noise = 0.1, uint64_t seed = 1,
                    const dist::GradientSyncOptions& options = {});

  void track_in(dist::Checkpoint& checkpoint);
  void step();

  /// Of all that it has, but for the generator.
  int64_t checksum() const;

  dist::Group world;
  double noise;
  Network model;
  dist::GradientSync sync;
  optim::Adam adam;
  optim::Schedule schedule;
  data::Loader loader;
  dist::CapturedStep<std::function<void(const data::Batch&)>> captured;
};

/// Resumes from `folder`, trains until `steps`, and returns the step that it resumed from.
int64_t train_until(Training& training, const std::string& folder, int64_t steps,
                    const dist::CheckpointOptions& options = {.every = 2});

/// A run's folder, which the ranks of all `on_ranks` calls of one case see too.
class RunFolder {
 public:
  RunFolder();
  ~RunFolder();

  std::string path(const std::string& name = "") const { return name.empty() ? path_ : path_ + "/" + name; }

  /// The names in it or in a folder within, sorted, with spaces between.
  std::string listing(const std::string& name = "") const;

  void write(const std::string& name, const std::string& bytes) const;

 private:
  ScratchFolder scratch_;
  std::string path_;
  bool is_owner_;
};

/// Writes fail past `bytes` into a file, as they do on a full disk. With SIG_DFL the process dies there.
void limit_files_to(rlim_t bytes, void (*on_excess)(int) = SIG_IGN);

/// Whether this process is a rank, which passes over what the case does between its `on_ranks` calls.
bool is_a_rank();

}  // namespace tandem::test
