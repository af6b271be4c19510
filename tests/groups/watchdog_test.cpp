#include <atomic>
#include <csignal>

#include <dlfcn.h>
#include <sys/statvfs.h>

#include <tandem/distributed/comm/session.h>

#include "groups.h"

using namespace tandem;
using namespace tandem::test;
using dist::Group;

namespace {

std::atomic<bool> nccl_is_broken = false;
std::atomic<int> device_of_last_query = -1;

template <class Function>
Function* in_libraries(const char* name) {
  return reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name));
}

/// Starts a sum that rank 1 never joins, and waits for it.
void sum_without_rank_one(const Group& world, const std::function<void()>& once_started) {
  const Tensor values = pattern_on(world, 3);
  if (world.rank() == 1) await_flag("never");

  world.impl().all_reduce(values);
  once_started();
  synchronize(world.device());
}

}  // namespace

// The library calls these three in place of the real ones.

extern "C" int ncclCommGetAsyncError(void* communicator, int* state) {
  constexpr int system_error = 2;

  const int result = in_libraries<int(void*, int*)>("ncclCommGetAsyncError")(communicator, state);
  if (nccl_is_broken) *state = system_error;
  return result;
}

extern "C" int statvfs(const char* path, struct statvfs* space) noexcept {
  if (!nccl_is_broken) return in_libraries<int(const char*, struct statvfs*)>("statvfs")(path, space);

  *space = {.f_frsize = 1 << 20, .f_bavail = 64};
  return 0;
}

extern "C" int cudaEventQuery(void* event) {
  int device = -1;
  in_libraries<int(int*)>("cudaGetDevice")(&device);

  const bool is_main_thread = gettid() == getpid();
  if (!is_main_thread) device_of_last_query = device;
  return in_libraries<int(void*)>("cudaEventQuery")(event);
}

TEST_CASE("the watchdog's thread uses its rank's GPU, and not GPU 0") {
  const auto body = [](const Group& world) {
    while (device_of_last_query < 0) {
      usleep(1000);
    }
    CHECK(device_of_last_query == world.rank());
  };
  on_ranks(2, body, nccl_with_deadline());
}

TEST_CASE("an error in NCCL's background ends the wait, with advice where shared memory is short") {
  const auto body = [](const Group& world) { sum_without_rank_one(world, [] { nccl_is_broken = true; }); };
  const Outcome outcome = outcome_on_ranks(2, body, nccl_with_deadline(1e6));

  check_single_cause(outcome, "rank 0: all_reduce on 'world': NCCL failed: unhandled system error");
  check_single_cause(outcome, "free; give a container more with --shm-size");
}

TEST_CASE("an error in NCCL's background also ends a wait on the host, as its cause") {
  const auto body = [](const Group& world) {
    sum_without_rank_one(world, [&] {
      nccl_is_broken = true;
      world.barrier();
    });
  };
  check_single_cause(outcome_on_ranks(2, body, nccl_with_deadline(1e6)),
                     "NCCL failed: unhandled system error");
}

TEST_CASE("a peer's failure ends the wait, with its cause") {
  const auto body = [](const Group& world) {
    if (world.rank() == 1) {
      await_flag("started");
      detail::session()->mesh.close("the disk is full");
    }
    sum_without_rank_one(world, [] { raise_flag("started"); });
  };
  check_single_cause(outcome_on_ranks(2, body, nccl_with_deadline(1e6)),
                     "rank 0: all_reduce on 'world': rank 1 failed: the disk is full");
}

TEST_CASE("a rank that exits amid stuck calls gives its own status") {
  for (const int leaver : {0, 2}) {
    const auto body = [&](const Group& world) {
      sum_without_rank_one(world, [&] {
        if (world.rank() == leaver) std::exit(3);
      });
    };

    const Outcome outcome = outcome_on_ranks(3, body, nccl_with_deadline(1e6));
    CHECK_MESSAGE(outcome.status == 3, outcome.output);
  }
}

TEST_CASE("a replay that a rank skips misses the deadline, and the device stays failed") {
  const auto body = [](const Group& world) {
    const Tensor values = pattern_on(world, 3);
    const auto graph = captured_sum(world, values);

    if (world.rank() == 1) {
      usleep(200000);  // for its watchdog to note that the earlier calls have ended
      raise(SIGSTOP);
    }

    graph->launch();
    CHECK_ERROR(synchronize(world.device()), "a captured step on 'world'");
    CHECK_ERROR(values.to_vector(), "a captured step on 'world'");
    graph->launch();
  };

  const Outcome outcome = outcome_on_ranks(3, body, nccl_with_deadline(3));
  check_single_cause(outcome, "a captured step on 'world': rank 1 did not take part within 3 s");
  CHECK_FALSE(contains(outcome.output, "ERROR"));
}

TEST_CASE("ranks that all wait are listed, with a hint at the links") {
  const auto body = [](const Group& world) {
    // Pair k leaves out rank k. Each rank then waits in the pair with the next rank, which waits in another.
    std::vector<Group> pairs;
    for (const int left_out : {0, 1, 2}) {
      pairs.push_back(world.split(world.rank() == left_out ? "single" : "pair"));
    }

    pairs[(world.rank() + 2) % 3].impl().all_reduce(pattern_on(world, 3));
    synchronize(world.device());
  };

  const Outcome outcome = outcome_on_ranks(3, body, nccl_with_deadline(3));
  check_single_cause(outcome, "did not finish within 3 s, though all ranks are waiting (ranks ");
  check_single_cause(outcome, "NCCL_P2P_DISABLE=1");
}
