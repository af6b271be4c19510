#include <csignal>
#include <cstdio>
#include <sstream>
#include <thread>

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <tandem/core/internal/environment.h>
#include <tandem/core/internal/fail.h>
#include <tandem/distributed/launch/lifeline.h>
#include <tandem/distributed/launch/process.h>
#include <tandem/distributed/launch/ranks_text.h>
#include <tandem/distributed/launch/store/socket.h>

namespace tandem::detail {
namespace {

constexpr const char* variable = "TANDEM_LIFELINE";

struct Lifeline {
  int socket = -1;
  int last_resort = -1;
};

ino_t inode_of(int descriptor) {
  struct stat status = {};
  return fstat(descriptor, &status) == 0 ? status.st_ino : 0;
}

Lifeline read_lifeline() {
  std::istringstream fields(environment_variable(variable));
  Lifeline lifeline;
  ino_t inode = 0;

  // A script between the supervisor and this program may have closed the socket, and its number be reused.
  if (!(fields >> lifeline.socket >> inode >> lifeline.last_resort) || inode != inode_of(lifeline.socket))
    return {};

  // Programs that this rank runs are not ranks.
  unsetenv(variable);
  fcntl(lifeline.socket, F_SETFD, FD_CLOEXEC);
  fcntl(lifeline.last_resort, F_SETFD, FD_CLOEXEC);
  return lifeline;
}

const Lifeline& lifeline() {
  static const Lifeline given = read_lifeline();
  return given;
}

/// Without waiting for a thread that is stuck in the middle of printing.
void flush_output() {
  if (ftrylockfile(stdout) != 0) return;

  std::fflush(stdout);
  funlockfile(stdout);
}

/// On a terminal, it first clears away any unfinished line, such as a progress bar.
std::string error_line(int descriptor, int rank, const std::string& cause) {
  return text(isatty(descriptor) ? "\r\033[K" : "", "error: ", rank < 0 ? "" : text("rank ", rank, ": "),
              cause, "\n");
}

void wait_for_death_of(pid_t parent) {
  pollfd closing = {.fd = lifeline().socket, .events = POLLRDHUP};

  while (getppid() == parent && !poll_until({&closing, 1}, Deadline(0.2))) {
  }
}

}  // namespace

std::string lifeline_variable(int lifeline, int last_resort) {
  return text(variable, "=", lifeline, " ", inode_of(lifeline), " ", last_resort);
}

bool has_lifeline() {
  return lifeline().socket >= 0;
}

bool send_up_lifeline(const std::string& cause) {
  if (!has_lifeline()) return false;

  // A rank 0 that is stopped supervises nothing until it is woken.
  const bool must_wake = started_world() && is_stopped(getppid());

  constexpr size_t longest_cause = 16000;  // what the supervisor reads at once
  const std::string message = cause.substr(0, longest_cause) + (must_wake ? note_on_stopped({0}) : "") + '\0';

  flush_output();
  const bool was_sent = send(lifeline().socket, message.data(), message.size(), MSG_NOSIGNAL) > 0;

  if (must_wake) kill(getppid(), SIGCONT);
  return was_sent;
}

void end_with_starter(const World& world, std::function<void(const std::string& cause)> last_words) {
  const bool is_started_rank = world.starter == Starter::rank_zero;
  if (world.starter == Starter::hand || (is_started_rank && world.rank == 0)) return;

  // The kernel would kill this rank before it had spoken. Now it wakes it, should it be stopped.
  const int output = has_lifeline() ? lifeline().last_resort : STDERR_FILENO;
  if (output >= 0) prctl(PR_SET_PDEATHSIG, SIGCONT);

  // So would printing, since the launcher reads this rank's output.
  if (world.starter == Starter::tandem_run) survive_broken_pipes();

  std::thread([=, rank = world.rank, parent = getppid(), last_words = std::move(last_words)] {
    wait_for_death_of(parent);

    // Last words would make the rank that reports this throw, and perhaps exit before it has spoken.
    if (output < 0) _exit(1);

    const std::string cause = is_started_rank ? text("killed or crashed (process ", parent, ")")
                                              : text("its launcher (process ", parent, ") has died");
    write_fully(output, error_line(output, is_started_rank ? 0 : rank, cause));

    if (!is_started_rank) last_words(cause);
    _exit(1);
  }).detach();
}

std::string note_on_stopped(const std::vector<int>& ranks) {
  return ranks.empty() ? "" : text("; a signal or a debugger had stopped ", ranks_text(ranks));
}

void print_cause(int rank, const std::string& cause) {
  flush_output();
  std::fputs(error_line(STDERR_FILENO, rank, cause).c_str(), stderr);
}

}  // namespace tandem::detail
