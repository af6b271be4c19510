#include "signals.h"

#include <atomic>
#include <cerrno>
#include <csignal>

#include <sys/socket.h>

#include <tandem/distributed/launch/process.h>

namespace tandem::tools {
namespace {

using namespace detail;

/// A tool that signals a process and then its group has not asked twice.
constexpr double echo_seconds = 0.05;

std::atomic<int> handlers_end = -1;

void note_signal(int number) {
  const int saved_errno = errno;
  const char byte = static_cast<char>(number);

  send(handlers_end, &byte, 1, MSG_NOSIGNAL);
  errno = saved_errno;
}

}  // namespace

Signals::Signals() {
  std::pair<Socket, Socket> ends = Socket::connected_pair();
  caught_ = std::move(ends.first);
  handlers_end = checked_system_call("fcntl", duplicate(ends.second.descriptor()));

  for (const int number : {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2}) {
    struct sigaction action = {};
    checked_system_call("sigaction", sigaction(number, nullptr, &action));
    if (action.sa_handler == SIG_IGN) continue;

    action.sa_handler = note_signal;
    action.sa_flags = SA_RESTART;
    checked_system_call("sigaction", sigaction(number, &action, nullptr));
  }
}

std::string Signals::take() {
  std::string numbers;
  caught_.read_into(numbers);

  for (const unsigned char number : numbers) {
    if (number != SIGUSR1 && number != SIGUSR2) request_to_end_ = number;
    if (number != SIGINT) continue;

    if (!first_interrupt_) first_interrupt_ = Deadline(echo_seconds);
    was_interrupted_twice_ = first_interrupt_->passed();
  }
  return numbers;
}

}  // namespace tandem::tools
