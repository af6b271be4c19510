#include <tandem/distributed/comm/nccl/check.h>
#include <tandem/distributed/comm/nccl/watchdog.h>
#include <tandem/distributed/launch/ranks_text.h>

namespace tandem::detail {
namespace {

constexpr std::chrono::milliseconds period(10);
constexpr int events_made_ahead = 256;

/// Where a rank says which call it has been awaiting for long, so that the others can tell who is not.
std::string waiting_key(int rank) {
  return text("waiting/", rank);
}

}  // namespace

Watchdog::Watchdog(const NcclSetup& setup, Communicators& communicators)
    : setup_(setup), communicators_(communicators) {
  for (int i = 0; i < events_made_ahead; ++i) {
    spare_.push_back({.done = new_event()});
  }

  setup_.store.set_patience(Store::least_patience);
  thread_ = std::thread([this] { run(); });
}

void Watchdog::watch(const Call& call, const std::shared_ptr<const Team>& team, cudaStream_t stream,
                     double seconds) {
  std::list<Watched> node;
  std::unique_lock lock(mutex_);
  if (spare_.empty()) spare_.push_back({.done = new_event()});
  node.splice(node.end(), spare_, spare_.begin());

  // Recording blocks while the GPU's queue is full, and then the watchdog must be free to act.
  lock.unlock();
  node.front() = {.done = node.front().done, .call = call, .team = team, .seconds = seconds};
  check_cuda(cudaEventRecord(node.front().done, stream), "marking the end of a collective");

  lock.lock();
  unfinished_.splice(unfinished_.end(), node);
}

void Watchdog::stop() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  stop_requested_.notify_one();
  thread_.join();
}

void Watchdog::run() {
  try {
    // Before any other call, which would open a context on GPU 0.
    check_cuda(cudaSetDevice(setup_.device.index()), "selecting the GPU");

    while (!communicators_.have_failed()) {
      if (const Watched* oldest = oldest_unfinished()) {
        inspect(*oldest);
      } else {
        post("");
      }

      std::unique_lock lock(mutex_);
      if (stopping_ && unfinished_.empty()) return;
      stop_requested_.wait_for(lock, period);
    }
  } catch (const std::exception& error) {
    communicators_.abort(error.what());
  }
}

// Only this thread takes nodes off the list, so it may look at the first without the lock.
const Watchdog::Watched* Watchdog::oldest_unfinished() {
  std::unique_lock lock(mutex_);

  while (!unfinished_.empty()) {
    Watched& oldest = unfinished_.front();
    lock.unlock();

    const cudaError_t status = cudaEventQuery(oldest.done);
    if (status == cudaErrorNotReady) {
      if (!oldest.deadline) oldest.deadline = Deadline(oldest.seconds);
      return &oldest;
    }
    check_cuda(status, "running the queued work");

    lock.lock();
    spare_.splice(spare_.begin(), unfinished_, unfinished_.begin());
  }
  return nullptr;
}

void Watchdog::inspect(const Watched& oldest) {
  for (const int rank : oldest.team->ranks) {
    const std::string failure = setup_.mesh.failure_of(rank);
    if (!failure.empty()) fail(title(oldest.call), ": ", failure);
  }
  communicators_.check_for_errors(oldest.call);

  const double waited = oldest.deadline->elapsed();
  const bool is_slow = waited > std::min(1.0, oldest.seconds / 4);
  post(is_slow ? describe(oldest.call) : "");

  if (waited >= oldest.seconds)
    fail(describe(oldest.call), ": ", blame(oldest), setup_.mesh.note_on_cut_links());
}

void Watchdog::post(const std::string& awaited_call) {
  if (awaited_call == posted_) return;
  posted_ = awaited_call;

  try {
    setup_.store.set(waiting_key(setup_.world->self), awaited_call);
  } catch (const Error&) {
    // The store ends with rank 0, which may simply have finished first.
  }
}

std::string Watchdog::blame(const Watched& late) {
  std::vector<int> missing;
  std::vector<std::string> awaited_calls;

  try {
    for (const int rank : late.team->ranks) {
      awaited_calls.push_back(setup_.store.get(waiting_key(rank)).value_or(""));
      if (awaited_calls.back().empty() && takes_part(late.call, rank)) missing.push_back(rank);
    }
  } catch (const Error& error) {
    return text("it did not finish within ", late.seconds, " s, and rank 0 seems to be why: ", error.what());
  }

  if (!missing.empty()) return absence_text(missing, late.seconds);
  return text("it did not finish within ", late.seconds, " s, though all ranks are waiting (",
              texts_by_rank(late.team->ranks, awaited_calls), ")", stuck_link_advice);
}

}  // namespace tandem::detail
