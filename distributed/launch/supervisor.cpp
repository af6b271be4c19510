#include <condition_variable>
#include <future>
#include <mutex>
#include <thread>

#include <unistd.h>

#include <tandem/core/internal/fail.h>
#include <tandem/distributed/launch/children.h>
#include <tandem/distributed/launch/lifeline.h>
#include <tandem/distributed/launch/supervisor.h>

namespace tandem::detail {
namespace {

class Supervisor {
 public:
  Supervisor(World world, double deadline) : world_(std::move(world)), deadline_(deadline) {}

  /// The thread that starts the children must last as long as they do, so the watching one starts them.
  void start() {
    std::packaged_task<void()> starting([this] { start_children(); });
    std::future<void> started = starting.get_future();

    std::thread([this, starting = std::move(starting)]() mutable {
      starting();
      watch();
    }).detach();
    started.get();
  }

  void note_joined() {
    const std::lock_guard lock(mutex_);
    joined_ = true;
  }

  void fail_rank_zero(const std::string& cause) {
    const std::lock_guard lock(mutex_);

    // A rank that has already given its cause came first.
    if (const std::optional<Failure> failure = children_.reap()) end_everything(*failure);

    if (!std::exchange(cause_shown_, true)) print_cause(0, cause + children_.note_on_stopped_ranks());
    children_.end();
  }

  void on_exit(int status) {
    if (getpid() != owner_) return;

    std::unique_lock lock(mutex_);
    if (status != 0 || !joined_) return children_.end();

    const std::chrono::milliseconds limit(Deadline(deadline_).milliseconds_left());
    if (child_ended_.wait_for(lock, limit, [&] { return !children_.any_running(); })) return;

    end_everything(
        {children_.running_ranks()[0], text("still running ", deadline_, " s after rank 0 finished")});
  }

 private:
  void start_children() {
    const std::lock_guard lock(mutex_);
    Command command = own_command();
    World world = world_;
    lifelines_.reserve(world.size);

    try {
      for (world.rank = 1; world.rank < world.size; ++world.rank) {
        command.variables = {variable_for(world)};
        children_.start(world.rank, command);
      }
    } catch (const Error&) {
      children_.end();
      throw;
    }
  }

  void watch() {
    std::unique_lock lock(mutex_);

    while (children_.any_running()) {
      lifelines_.clear();
      const Deadline pause = children_.add_lifelines(lifelines_);

      lock.unlock();
      poll_until(lifelines_, pause);
      lock.lock();

      check_children();
      child_ended_.notify_all();
    }
  }

  /// Does not return if one has failed. It runs during training, so once all have joined it allocates
  /// nothing.
  void check_children() {
    const std::vector<int> before = joined_ ? std::vector<int>() : children_.running_ranks();
    if (const std::optional<Failure> failure = children_.reap()) end_everything(*failure);
    if (joined_) return;

    const std::vector<int> after = children_.running_ranks();
    if (after == before) return;

    const int ended = *std::mismatch(before.begin(), before.end(), after.begin(), after.end()).first;
    end_everything({ended, "ended before it called dist::init"});
  }

  [[noreturn]] void end_everything(const Failure& failure) {
    print_cause(failure.rank, failure.cause + children_.note_on_stopped_ranks());
    children_.end();
    _exit(failure.status);
  }

  const World world_;
  const double deadline_;
  const pid_t owner_ = getpid();
  std::vector<pollfd> lifelines_;  ///< The watching thread's own, with room from before training starts.

  std::mutex mutex_;
  std::condition_variable child_ended_;
  Children children_;
  bool joined_ = false;
  bool cause_shown_ = false;
};

Supervisor* supervisor = nullptr;  // never freed: its thread outlives main

}  // namespace

void start_ranks(const World& world, double deadline) {
  supervisor = new Supervisor(world, deadline);
  on_exit([](int status, void*) { supervisor->on_exit(status); }, nullptr);
  supervisor->start();
}

void note_that_ranks_joined() {
  if (supervisor) supervisor->note_joined();
}

bool is_supervised() {
  return supervisor || has_lifeline();
}

void leave_time_for_supervisor() {
  if (is_supervised()) std::this_thread::sleep_for(std::chrono::seconds(5));
}

bool tell_supervisor(const std::string& cause) {
  if (!supervisor) return send_up_lifeline(cause);

  supervisor->fail_rank_zero(cause);
  return true;
}

}  // namespace tandem::detail
