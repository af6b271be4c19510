#include <csignal>
#include <cstring>

#include <sys/wait.h>
#include <unistd.h>

#include <tandem/core/internal/fail.h>
#include <tandem/distributed/launch/children.h>
#include <tandem/distributed/launch/lifeline.h>

namespace tandem::detail {
namespace {

std::string ending_text(int wait_status) {
  if (!WIFSIGNALED(wait_status)) return text("exited with status ", WEXITSTATUS(wait_status));

  const int number = WTERMSIG(wait_status);
  return text("killed by ", signal_text(number),
              number == SIGKILL ? ", as happens when the machine runs out of memory" : "");
}

/// While SIGCHLD is ignored, the kernel throws the children's statuses away.
void keep_statuses() {
  struct sigaction action = {};
  if (sigaction(SIGCHLD, nullptr, &action) == 0 && action.sa_handler == SIG_IGN)
    std::signal(SIGCHLD, SIG_DFL);
}

}  // namespace

void Children::Child::send(int signal) const {
  kill(leads_group ? -pid : pid, signal);
}

std::optional<Failure> Children::Child::check() {
  int status = 0;
  if (waitpid(pid, &status, WNOHANG) != 0) {
    if (leads_group) send(SIGKILL);  // for what it left behind
    pid = 0;
  }

  if (lifeline && !lifeline->read_into(cause)) {
    lifeline = nullptr;
    end_is_near = Deadline(1);
  }

  if (cause.ends_with('\0')) return Failure{rank, cause.substr(0, cause.find('\0'))};
  if (status != 0) return Failure{rank, ending_text(status), shell_status(status)};
  return std::nullopt;
}

void Children::start(int rank, Command command) {
  keep_statuses();
  std::pair<Socket, Socket> ends = Socket::connected_pair();

  // The first rank speaks up if this process dies, and by then nobody would read its own standard error.
  const Socket last_resort(children_.empty() ? duplicate(STDERR_FILENO) : -1);

  command.passed_descriptors = {ends.second.descriptor(), last_resort.descriptor()};
  command.variables.push_back(lifeline_variable(ends.second.descriptor(), last_resort.descriptor()));

  const Socket& lifeline = lifelines_.emplace_back(std::move(ends.first));
  children_.push_back({rank, start_process(command), command.own_group, &lifeline, Deadline()});
}

std::vector<int> Children::running_ranks() const {
  std::vector<int> ranks(children_.size());
  std::transform(children_.begin(), children_.end(), ranks.begin(),
                 [](const Child& child) { return child.rank; });
  return ranks;
}

std::vector<int> Children::stopped_ranks() const {
  std::vector<int> ranks;
  for (const Child& child : children_) {
    // One that has given its cause holds nobody up, and a leak checker stops it on its way out.
    if (child.cause.empty() && is_stopped(child.pid)) ranks.push_back(child.rank);
  }
  return ranks;
}

std::string Children::note_on_stopped_ranks() const {
  return note_on_stopped(stopped_ranks());
}

Deadline Children::add_lifelines(std::vector<pollfd>& sockets) const {
  double pause = 0.1;  // a process that the rank forked may hold its lifeline open

  for (const Child& child : children_) {
    if (child.lifeline) sockets.push_back({.fd = child.lifeline->descriptor(), .events = POLLIN});
    if (!child.end_is_near.passed()) pause = 0.001;
  }
  return Deadline(pause);
}

std::optional<Failure> Children::reap() {
  std::optional<Failure> failure;
  for (Child& child : children_) {
    if (!failure) failure = child.check();
  }

  std::erase_if(children_, [](const Child& child) { return child.pid == 0; });
  return failure;
}

void Children::pass_on(int signal) const {
  for (const Child& child : children_) {
    child.send(signal);
  }
}

void Children::end() {
  pass_on(SIGKILL);

  for (const Child& child : std::exchange(children_, {})) {
    while (waitpid(child.pid, nullptr, 0) < 0 && errno == EINTR) {
    }
  }
}

std::string signal_text(int number) {
  return text("signal ", number, " (", strsignal(number), ")");
}

}  // namespace tandem::detail
