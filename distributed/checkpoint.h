#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <tandem/core/state.h>
#include <tandem/distributed/group.h>

namespace tandem::detail {
class CheckpointState;
}

namespace tandem::dist {

struct CheckpointOptions {
  int64_t every = 1000;  ///< Steps between saves. With 0, only `save` and signals save.
  int keep = 3;          ///< How many of the newest checkpoints stay.

  /// SIGTERM or Ctrl-C on any rank makes the next `step` save and ask for a stop. A second Ctrl-C ends the
  /// process at once.
  bool handle_signals = false;

  /// Is told on the first rank of a damaged checkpoint, of a fingerprint that has changed, and of a failed
  /// save that no call is left to throw. Without one, warnings go to standard error.
  std::function<void(const std::string&)> warn = {};

  /// What `resume` lets differ from the checkpoint: fingerprints by their names, such as "world/data", and
  /// options of optimizers and loaders, such as "lr" or "seed", which then stay as the program has set them.
  std::vector<std::string> may_change = {};
};

/// By name: what was given to `Checkpoint::record`, and for each loader, its data's.
using Fingerprints = std::map<std::string, std::string>;

/// Saves a training run now and then, and resumes it exactly, on the same or another number of ranks.
///
///   dist::Checkpoint checkpoint("runs/model", world, {.every = 1000});
///   checkpoint.track(world, {{"model", model}, {"sgd", sgd}, {"data", loader}});
///   checkpoint.resume();
///
///   while (checkpoint.steps() < 100'000) {
///     train_on(loader.next());
///     if (checkpoint.step().stop_requested) break;
///   }
///   checkpoint.save();
///
/// The constructor, `resume`, `step` and `save` are collective, and a fault of the folder throws on all
/// ranks.
class Checkpoint {
 public:
  /// The object is followed if it is moved. Once it is destroyed, `resume` and saving throw.
  struct Item {
    std::string name;
    Stateful& object;
  };

  struct Step {
    bool stop_requested = false;  ///< On all ranks alike. This step's checkpoint is on disk by then.
  };

  /// Creates `folder`, which all ranks of `world` must see, and locks it against other jobs.
  Checkpoint(const std::string& folder, const Group& world, const CheckpointOptions& options = {});

  Checkpoint(Checkpoint&&) noexcept;
  Checkpoint& operator=(Checkpoint&&) noexcept;

  /// Lets a save that is under way finish, and warns if it fails.
  ~Checkpoint();

  /// Adds items under the names "GROUP/NAME". The default generators are always tracked.
  ///
  /// The ranks that track one name may hold replicas of it, or parts, as a pipeline's stages do. Either way
  /// each tensor is stored once, and must be identical wherever it is held.
  void track(const Group& group, const std::vector<Item>& items);

  /// Notes something that gives the weights their meaning: a setting, or a `data::fingerprint`. Call it
  /// before `resume`, on any ranks. The data of a tracked loader is recorded without it, under the item's
  /// name.
  void record(const std::string& name, const std::string& value);

  /// Loads the newest checkpoint that is whole. Returns false if the folder never held one. Throws if none is
  /// usable, if a fingerprint has changed, or if an item does not fit; the items then have the state that
  /// they had before.
  bool resume();

  /// Counts a training step, and when a save is due, copies the state and writes it in the background.
  /// Throws if an earlier save has failed; training may go on after that.
  Step step();

  /// Saves now, and returns when the checkpoint is on disk.
  void save();

  /// The calls of `step` so far, those before a resume included.
  int64_t steps() const;

 private:
  detail::UniqueState<detail::CheckpointState> state_;
};

/// One item, such as "world/model", on the CPU and without any ranks. `path` is a checkpoint, or a run's
/// folder, from which the newest whole one is taken. Floating buffers are the mean over the ranks.
StateDict load_checkpoint(const std::string& path, const std::string& item);

/// Those of a checkpoint, or of the newest in a run's folder, for a program that must set itself up as that
/// run did. Nothing if there is no checkpoint. It needs no ranks.
std::optional<Fingerprints> load_fingerprints(const std::string& path);

/// Collective. Writes one safetensors file with the tensors of all ranks, as `tandem::save` would in one
/// process. A sharded table is written whole, a few megabytes at a time, so `group` must have all its owners.
/// A tensor that several ranks have must be identical on them, buffers aside, which are the first rank's.
/// Only the group's first rank uses `path`, and any failure throws on all.
void save(const Group& group, const StateDict& state, const std::string& path);

/// `object.load_state_dict(tandem::load(path))`, but a module or optimizer reads straight into its tensors,
/// and only this rank's part of what is sharded. Not collective.
void load(Stateful& object, const std::string& path);

}  // namespace tandem::dist
