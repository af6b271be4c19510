// Worlds that dist::init starts by itself. `Process::wait` returns only when no rank is left, so each of
// these cases also shows that there is no orphan. The ranks' deadline is days, so none ends by that unless it
// says so.

#include <cmath>

#include "groups.h"

using namespace tandem;
using namespace tandem::test;

namespace {

Outcome run_alone(const std::string& event, int ranks, int victim = -1, const std::string& deadline = "1e6") {
  return Process({TANDEM_SCENARIO, event, std::to_string(ranks), std::to_string(victim), deadline}).wait();
}

}  // namespace

TEST_CASE("a program starts its own ranks, and the library prints nothing") {
  const Outcome outcome = run_alone("nothing", 4);
  INFO(outcome.output);

  CHECK(outcome.status == 0);
  CHECK(count_of(outcome.output, " of 4 has the sum 10\n") == 4);
  CHECK(count_of(outcome.output, "\n") == 4);
}

TEST_CASE("without a launcher or a GPU there is one rank") {
  CHECK(run_alone("nothing", 0).output == "rank 0 of 1 has the sum 1\n");
  CHECK(run_alone("throw", 0, 0).output == "error: the disk is full\n");
}

TEST_CASE("jobs that start at once find free ports and keep apart") {
  Process first({TANDEM_SCENARIO, "nothing", "2"});
  Process second({TANDEM_SCENARIO, "nothing", "3"});

  CHECK(count_of(first.wait().output, "of 2 has the sum 3") == 2);
  CHECK(count_of(second.wait().output, "of 3 has the sum 6") == 3);
}

TEST_CASE("ranks on one machine use loopback only") {
  const Outcome outcome = run_alone("sockets", 3);
  INFO(outcome.output);

  CHECK(count_of(outcome.output, "socket on ") >= 3 * 3);
  CHECK(count_of(outcome.output, "socket on ") == count_of(outcome.output, "socket on 0100007F\n"));
}

TEST_CASE("the cores are divided among the ranks, unless a number of threads is given") {
  const int cores = num_threads();

  on_ranks(2, [&](const dist::Group&) { CHECK(num_threads() == std::max(1, cores / 2)); });
  on_ranks(2, [](const dist::Group&) { CHECK(num_threads() == 3); }, {.threads = 3});
}

TEST_CASE("when a rank fails all end, and its cause is shown once") {
  check_single_cause(run_alone("kill", 3, 2), "error: rank 2: killed by signal 9", 128 + 9);
  check_single_cause(run_alone("abort", 3, 1), "error: rank 1: killed by signal 6", 128 + 6);
  check_single_cause(run_alone("exit", 3, 1), "error: rank 1: exited with status 3", 3);

  for (const int victim : {0, 2}) {
    const std::string rank = "error: rank " + std::to_string(victim);
    check_single_cause(run_alone("throw", 3, victim), rank + ": the disk is full\n");
    check_single_cause(run_alone("throw-uncaught", 3, victim),
                       rank + ": uncaught exception: nobody catches this\n");
  }
}

TEST_CASE("an error that all ranks meet is shown once") {
  check_single_cause(run_alone("throw-everywhere", 4), "the disk is full");
  check_single_cause(run_alone("init-twice", 2), "dist::init: it was called before");
}

TEST_CASE("ranks that are in no call end too") {
  check_single_cause(run_alone("kill-while-others-compute", 3, 1), "error: rank 1: killed by signal 9",
                     128 + 9);
}

TEST_CASE("when rank 0 is killed, one of the others says so, and all end") {
  for (const char* event : {"kill", "kill-while-others-compute"}) {
    check_single_cause(run_alone(event, 3, 0), "error: rank 0: killed or crashed", 128 + 9);
  }
}

TEST_CASE("when rank 0 exits with a status, the others end in silence") {
  const Outcome outcome = run_alone("exit", 3, 0);
  CHECK(outcome.status == 3);
  CHECK(outcome.output == std::string());
}

TEST_CASE("a stopped rank is named as such, even if it is the one that supervises") {
  for (const int victim : {0, 1}) {
    const Outcome outcome = run_alone("stop", 2, victim, "1");
    check_single_cause(outcome, "did not take part within 1 s; a signal or a debugger had stopped rank " +
                                    std::to_string(victim));
  }
}

TEST_CASE("a rank that ends before it joins is not waited for") {
  check_single_cause(run_alone("throw-before-init", 2), "error: rank 1: there is no such file");
  check_single_cause(run_alone("return-before-init", 2), "error: rank 1: ended before it called dist::init");
}

TEST_CASE("a failure after rank 0 has finished still fails the run") {
  check_single_cause(run_alone("late-throw", 2, 1), "error: rank 1: the disk is full");
  check_single_cause(run_alone("late-exit", 2, 1), "error: rank 1: exited with status 3", 3);
  check_single_cause(run_alone("late-stop", 2, 1, "1.5"),
                     "error: rank 1: still running 1.5 s after rank 0 finished");
}

TEST_CASE("bad options are refused before any rank starts") {
  CHECK_ERROR(dist::init({.ranks = -1}), "the number of ranks is -1");
  CHECK_ERROR(dist::init({.ranks = 100000}), "100000 ranks were asked for, but it starts at most 256");
  CHECK_ERROR(dist::init({.threads = -2}), "the number of threads is -2");
  CHECK_ERROR(dist::init({.deadline = 0}), "the deadline is 0 s");
  CHECK_ERROR(dist::init({.deadline = NAN}), "which is not positive");
  CHECK_ERROR(dist::init({.device = dist::DeviceKind::cpu, .transport = dist::Transport::nccl}),
              "on the CPU");

  if (cuda_device_count() == 0)
    CHECK_ERROR(dist::init({.device = dist::DeviceKind::cuda}), "a GPU was asked for");
}
