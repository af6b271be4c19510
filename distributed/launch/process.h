#pragma once

#include <string>
#include <vector>

#include <sys/types.h>

namespace tandem::detail {

struct Command {
  std::string program;                 ///< A path.
  std::vector<std::string> arguments;  ///< From argv[0] on.
  std::vector<std::string> variables;  ///< "NAME=value", over this process's environment.

  std::vector<int> passed_descriptors;  ///< These stay open in the new process.
  int output = -1;                      ///< If given, its standard output,
  int errors = output;                  ///< and its standard error.

  /// In a process group of its own, it gets no signals from the terminal.
  bool own_group = false;
};

/// What started this process.
Command own_command();

/// Starts a process with no standard input. The kernel kills it when the calling *thread* ends, so it cannot
/// outlive this process, however that dies.
pid_t start_process(const Command& command);

/// From `waitpid`'s status to a shell's: 128 + N after signal N.
int shell_status(int wait_status);

/// Whether a signal or a debugger holds the process.
bool is_stopped(pid_t pid);

/// A copy that closes on exec and is none of the standard three. Negative if there can be none.
int duplicate(int descriptor);

/// From now on a write that nobody can read fails, and no longer kills this process.
void survive_broken_pipes();

/// Waits for room as long as it takes. Returns false, with the cause in `errno`, if some cannot be written.
bool write_fully(int descriptor, std::string_view bytes);

}  // namespace tandem::detail
