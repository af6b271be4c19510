#include <algorithm>
#include <cstdio>
#include <filesystem>
#include <set>

#include <tandem/core/internal/backend.h>
#include <tandem/core/internal/fail.h>
#include <tandem/distributed/checkpoint.h>
#include <tandem/distributed/checkpoint/background_save.h>
#include <tandem/distributed/checkpoint/default_generators.h>
#include <tandem/distributed/checkpoint/fingerprints.h>
#include <tandem/distributed/checkpoint/item_reader.h>
#include <tandem/distributed/checkpoint/restore.h>
#include <tandem/distributed/checkpoint/stop_signals.h>
#include <tandem/distributed/comm/group_impl.h>

namespace tandem::detail {
namespace {

void print_warning(const std::string& warning) {
  std::fputs(text("warning: ", warning, "\n").c_str(), stderr);
}

/// Names become paths, in which a dot starts a suffix.
void check_name(const char* call, const char* what, const std::string& name) {
  const auto is_bad = [](unsigned char c) { return c == '/' || c == '.' || c < ' '; };

  if (name.empty() || std::any_of(name.begin(), name.end(), is_bad)) {
    fail(call, ": the ", what, " '", name, "' is empty, or has a dot, a slash or a control character");
  }
}

}  // namespace

class CheckpointState {
 public:
  CheckpointState(const std::string& folder, const dist::Group& world,
                  const dist::CheckpointOptions& options);
  ~CheckpointState();

  void track(const dist::Group& group, const std::vector<dist::Checkpoint::Item>& items);
  void catch_up_with_items();
  void record(const std::string& name, const std::string& value);
  bool resume();
  dist::Checkpoint::Step step();
  void save(const char* call);

  int64_t steps() const { return steps_; }

 private:
  /// What a rank tells the others at a step.
  struct Status {
    bool was_signalled;
    bool is_writing;
    bool has_failed;
  };

  void take_folder();
  void check_ready(const char* call) const;
  Status exchange_status(const char* call);
  void start_saving(const char* call);
  void finish_saving(const char* call);
  std::string failure_text(int64_t step, const std::string& cause) const;

  /// Runs `work` where the lock is, and throws on all ranks if it fails.
  void on_first_rank(const char* call, const std::function<void()>& work) const;

  std::string folder_;
  dist::Group world_;
  dist::CheckpointOptions options_;
  DefaultGeneratorStates generators_;
  std::vector<Tracked> items_ = {{"default/generators", Follower<Stateful>(generators_)}};
  RunFingerprints fingerprints_;

  std::optional<StopSignals> signals_;
  std::optional<FolderLock> lock_;
  std::string job_id_;
  bool awaits_resume_ = false;
  bool has_resumed_ = false;

  int64_t steps_ = 0;
  int64_t saves_ = 0;
  std::optional<BackgroundSave> saving_;
  std::vector<Status> statuses_;
  const int exceptions_at_start_ = std::uncaught_exceptions();
};

CheckpointState::CheckpointState(const std::string& folder, const dist::Group& world,
                                 const dist::CheckpointOptions& options)
    : world_(world), options_(options), generators_(world.device()), statuses_(world.size()) {
  if (folder.empty()) fail("Checkpoint: the folder's name is empty");
  if (options.every < 0) fail("Checkpoint: every is ", options.every, ", but must be 0 or more");
  if (options.keep < 1) fail("Checkpoint: keep is ", options.keep, ", but must be at least 1");

  std::string mine = text("every ", options.every, options.handle_signals ? " with" : " without", " signals");
  for (const std::string& name : options.may_change) {
    mine += text(", '", name, "' may change");
  }

  if (const std::string all = gather_problems("Checkpoint", world, mine); all != mine) {
    fail("Checkpoint: the ranks' options differ: ", all);
  }

  folder_ = std::filesystem::absolute(folder);
  if (!options_.warn) options_.warn = print_warning;
  if (options.handle_signals) signals_.emplace();
  take_folder();
}

void CheckpointState::take_folder() {
  const char* call = "Checkpoint";

  on_first_rank(call, [&] {
    job_id_ = lock_.emplace(folder_).id();
    lock_->remove_partials();
    awaits_resume_ = !list_checkpoints(folder_).empty() || !list_damaged(folder_).empty();
  });
  job_id_ = world_.impl().all_gather_text(call, job_id_).front();
  awaits_resume_ = !world_.impl().all_gather_text(call, awaits_resume_ ? "yes" : "").front().empty();

  const std::string blind = gather_problems(
      call, world_, sees_lock(folder_, job_id_) ? "" : text(folder_, " is not the folder that rank 0 sees"));
  if (!blind.empty()) fail(call, ": all ranks need one folder, on a file system that they share; ", blind);
}

CheckpointState::~CheckpointState() {
  // After an exception the other ranks may be gone, so nothing waits for them.
  if (!saving_ || std::uncaught_exceptions() > exceptions_at_start_) return;

  const std::string problem = saving_->wait_for_commit();
  if (!problem.empty()) options_.warn(failure_text(saving_->step(), problem));
}

void CheckpointState::track(const dist::Group& group, const std::vector<dist::Checkpoint::Item>& items) {
  const char* call = "Checkpoint::track";
  check_name(call, "group's name", group.name());
  std::vector<Tracked> all = items_;

  std::set<std::string> names;
  for (const Tracked& item : all) {
    names.insert(item.name);
  }

  for (const dist::Checkpoint::Item& item : items) {
    check_name(call, "name", item.name);
    const std::string name = text(group.name(), "/", item.name);

    if (!names.insert(name).second) fail(call, ": ", name, " is tracked already");
    all.push_back({name, Follower(item.object)});
  }
  items_ = std::move(all);
}

void CheckpointState::catch_up_with_items() {
  for (Tracked& item : items_) {
    item.follower.catch_up();
  }
}

void CheckpointState::record(const std::string& name, const std::string& value) {
  const char* call = "Checkpoint::record";
  check_name(call, "name", name);
  if (has_resumed_) fail(call, ": '", name, "' comes after resume, so it would never be compared");

  fingerprints_.record(name, value);
}

bool CheckpointState::resume() {
  const char* call = "Checkpoint::resume";
  finish_saving(call);

  // Even in a new folder: tensors that a program changes as it trains count as they are at its start.
  const dist::Fingerprints present = fingerprints_.gather(call, world_, items_);

  const std::optional<Found> found = find_whole_checkpoint(call, world_, folder_);
  awaits_resume_ = found.has_value();
  has_resumed_ = !found;
  if (!found) return false;

  const Changes changes = changes_between(found->manifest.fingerprints, present, options_.may_change);
  restore(call, world_, *found, items_, options_.may_change, changes.refusal);

  // Only now: a resume that fails leaves the folder as it was.
  on_first_rank(call, [&] {
    for (const std::string& warning : changes.warnings) {
      options_.warn(warning);
    }

    for (const auto& [checkpoint, damage] : found->newer) {
      options_.warn(text(damage, ". That checkpoint is kept as ", lock_->set_aside(checkpoint),
                         ", and training resumes from step ", found->manifest.step));
    }
  });

  steps_ = found->manifest.step;
  awaits_resume_ = false;
  has_resumed_ = true;
  return true;
}

dist::Checkpoint::Step CheckpointState::step() {
  const char* call = "Checkpoint::step";
  check_ready(call);
  ++steps_;

  const Status all = exchange_status(call);
  if (all.has_failed || !all.is_writing) finish_saving(call);

  if (all.was_signalled) {
    save(call);
  } else if (options_.every > 0 && steps_ % options_.every == 0) {
    start_saving(call);
  }
  return {.stop_requested = all.was_signalled};
}

void CheckpointState::save(const char* call) {
  check_ready(call);
  start_saving(call);
  finish_saving(call);
}

void CheckpointState::check_ready(const char* call) const {
  if (awaits_resume_) {
    fail(call, ": ", folder_, " holds checkpoints that this run would replace; call resume first, or use ",
         "another folder");
  }
  if (backend(world_.device()).runtime.is_capturing()) {
    fail(call, ": it runs on the host, so it cannot be part of a captured step");
  }
}

/// Each field is true if it is on any rank.
CheckpointState::Status CheckpointState::exchange_status(const char* call) {
  Status status = {.was_signalled = signals_ && signals_->have_come(),
                   .is_writing = saving_ && !saving_->has_ended(),
                   .has_failed = saving_ && saving_->has_failed()};
  if (!signals_ && !saving_) return status;

  world_.impl().all_gather_bytes(call, statuses_.data(), &status, sizeof status);
  for (const Status& other : statuses_) {
    status.was_signalled |= other.was_signalled;
    status.is_writing |= other.is_writing;
    status.has_failed |= other.has_failed;
  }
  return status;
}

void CheckpointState::start_saving(const char* call) {
  finish_saving(call);

  Snapshot snapshot = take_snapshot(call, world_, items_, steps_);
  snapshot.manifest.fingerprints = fingerprints_.gather(call, world_, items_);

  saving_.emplace(std::move(snapshot), partial_path(folder_, steps_, text(job_id_, "-", ++saves_)),
                  world_.rank(), lock_ ? &*lock_ : nullptr, options_.keep);
}

void CheckpointState::finish_saving(const char* call) {
  if (!saving_) return;

  std::string problem = gather_problems(call, world_, saving_->wait_for_files());
  if (problem.empty()) problem = gather_problems(call, world_, saving_->wait_for_commit());

  const int64_t step = saving_->step();
  saving_.reset();
  if (problem.empty()) return;

  on_first_rank(call, [&] { lock_->remove_partials(); });
  fail(call, ": ", failure_text(step, problem));
}

std::string CheckpointState::failure_text(int64_t step, const std::string& cause) const {
  return text("step ", step, " was not saved, and the earlier checkpoints in ", folder_, " stay: ", cause);
}

void CheckpointState::on_first_rank(const char* call, const std::function<void()>& work) const {
  const std::string problem =
      world_.impl().all_gather_text(call, world_.rank() == 0 ? problem_in(work) : "").front();
  if (!problem.empty()) fail(call, ": ", problem);
}

}  // namespace tandem::detail

namespace tandem::dist {

using namespace detail;

Checkpoint::Checkpoint(const std::string& folder, const Group& world, const CheckpointOptions& options)
    : state_(std::make_unique<CheckpointState>(folder, world, options)) {}

Checkpoint::Checkpoint(Checkpoint&& other) noexcept {
  *this = std::move(other);
}

Checkpoint& Checkpoint::operator=(Checkpoint&& other) noexcept {
  state_ = std::move(other.state_);
  if (state_) state_->catch_up_with_items();
  return *this;
}

Checkpoint::~Checkpoint() = default;

void Checkpoint::track(const Group& group, const std::vector<Item>& items) {
  state_->track(group, items);
}

void Checkpoint::record(const std::string& name, const std::string& value) {
  state_->record(name, value);
}

bool Checkpoint::resume() {
  return state_->resume();
}

Checkpoint::Step Checkpoint::step() {
  return state_->step();
}

void Checkpoint::save() {
  state_->save("Checkpoint::save");
}

int64_t Checkpoint::steps() const {
  return state_->steps();
}

StateDict load_checkpoint(const std::string& path, const std::string& item) {
  const char* call = "load_checkpoint";

  const std::optional<Found> found = find_whole_checkpoint(call, Group(), path, item);
  if (!found) fail(call, ": ", path, " holds no checkpoint");

  for (const Damaged& newer : found->newer) {
    print_warning(text(newer.damage, ". Step ", found->manifest.step, " is loaded instead"));
  }

  const auto saved = found->manifest.items.find(item);
  if (saved == found->manifest.items.end()) {
    std::string names;
    for (const auto& entry : found->manifest.items) {
      names += text(names.empty() ? "" : ", ", entry.first);
    }
    fail(call, ": ", found->checkpoint, " has no item '", item, "', only ", names);
  }

  ItemReader reader(found->checkpoint);
  StateDict state = {.metadata = saved->second.metadata};
  for (const auto& [name, tensor] : saved->second.tensors) {
    state.tensors[name] = reader.whole(name, tensor);
  }
  return with_values(state);
}

std::optional<Fingerprints> load_fingerprints(const std::string& path) {
  if (std::error_code unknown; !std::filesystem::is_directory(path, unknown)) return std::nullopt;

  for (const std::string& checkpoint : list_checkpoints(path)) {
    try {
      return read_manifest(checkpoint).fingerprints;
    } catch (const NewerFormat&) {
      throw;
    } catch (const Error&) {
      // `resume` will warn of it.
    }
  }
  return std::nullopt;
}

}  // namespace tandem::dist
