#include "probes.h"

#include <array>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <sstream>

#include <fcntl.h>
#include <poll.h>
#include <sys/wait.h>
#include <unistd.h>

#include <tandem/core/internal/fail.h>
#include <tandem/distributed/launch/deadline.h>
#include <tandem/distributed/launch/process.h>

namespace tandem::tools {
namespace {

using namespace detail;

// Libraries may print anything, so the lines that matter are marked.
constexpr std::string_view result_mark = "result: ";
constexpr std::string_view error_mark = "error: ";

/// Returns false if the writers have not all ended by the deadline.
bool read_to_end(int descriptor, const Deadline& deadline, std::string& output) {
  while (!deadline.passed()) {
    pollfd awaited = {.fd = descriptor, .events = POLLIN};
    if (poll(&awaited, 1, deadline.milliseconds_left()) <= 0) continue;

    std::array<char, 4096> bytes;
    const ssize_t count = read(descriptor, bytes.data(), bytes.size());
    if (count == 0) return true;
    if (count > 0) output.append(bytes.data(), count);
  }
  return false;
}

ProbeOutcome outcome_of(const std::string& output, int status) {
  ProbeOutcome outcome;
  std::string cause;
  std::string last_line;

  std::istringstream lines(output);
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with(result_mark)) {
      const size_t equals = line.find('=');
      std::string& value = outcome.results[line.substr(result_mark.size(), equals - result_mark.size())];
      value += text(value.empty() ? "" : "\n", line.substr(equals + 1));
    } else if (line.starts_with(error_mark) && cause.empty()) {
      cause = line.substr(error_mark.size());
    } else if (!line.empty()) {
      last_line = ": " + line;
    }
  }

  if (status != 0) outcome.failure = cause.empty() ? text("it ended with status ", status, last_line) : cause;
  return outcome;
}

}  // namespace

ProbeOutcome run_probe(const std::string& name, int argument, double timeout,
                       const std::vector<std::string>& variables) {
  std::array<int, 2> pipe_ends;
  if (pipe2(pipe_ends.data(), O_CLOEXEC) != 0) fail("cannot make a pipe: ", std::strerror(errno));

  const pid_t probe =
      start_process({.program = own_command().program,
                     .arguments = {"tandem", "doctor", "--probe", name, "--probe-argument", text(argument)},
                     .variables = variables,
                     .output = pipe_ends[1]});
  close(pipe_ends[1]);

  std::string output;
  const bool has_ended = read_to_end(pipe_ends[0], Deadline(timeout), output);
  close(pipe_ends[0]);

  // The ranks that it started die with it.
  if (!has_ended) kill(probe, SIGKILL);

  int status = 0;
  waitpid(probe, &status, 0);

  if (!has_ended) return {.failure = text("it did not finish within ", timeout, " s")};
  return outcome_of(output, shell_status(status));
}

void print_result(const std::string& name, const std::string& value) {
  std::istringstream lines(value);
  for (std::string line; std::getline(lines, line);) {
    std::puts(text(result_mark, name, "=", line).c_str());
    std::fflush(stdout);
  }
}

}  // namespace tandem::tools
