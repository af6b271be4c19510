#include <algorithm>
#include <csignal>
#include <cstring>
#include <filesystem>
#include <fstream>

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <tandem/core/internal/fail.h>
#include <tandem/distributed/launch/process.h>
#include <tandem/distributed/launch/store/socket.h>

namespace tandem::detail {
namespace {

constexpr int cannot_run_status = 127;

std::vector<std::string> environment_with(const std::vector<std::string>& variables) {
  std::vector<std::string> environment = variables;

  for (char** entry = environ; *entry; ++entry) {
    const std::string_view inherited = *entry;
    const auto has_its_name = [&](const std::string& variable) {
      return variable.starts_with(inherited.substr(0, inherited.find('=') + 1));
    };
    if (std::none_of(variables.begin(), variables.end(), has_its_name)) environment.emplace_back(inherited);
  }
  return environment;
}

std::vector<char*> pointers_to(std::vector<std::string>& strings) {
  std::vector<char*> pointers(strings.size() + 1);
  std::transform(strings.begin(), strings.end(), pointers.begin(), [](std::string& s) { return s.data(); });
  return pointers;
}

/// The child of a threaded process may make only plain system calls until it has run `execve`.
[[noreturn]] void become(const Command& command, char* const* arguments, char* const* environment,
                         pid_t parent) {
  if (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != parent) _exit(cannot_run_status);

  if (command.own_group) setpgid(0, 0);

  for (const int descriptor : command.passed_descriptors) {
    fcntl(descriptor, F_SETFD, 0);
  }

  const auto& passed = command.passed_descriptors;
  if (std::find(passed.begin(), passed.end(), STDIN_FILENO) == passed.end()) {
    dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
  }
  if (command.output >= 0) dup2(command.output, STDOUT_FILENO);
  if (command.errors >= 0) dup2(command.errors, STDERR_FILENO);

  execve(command.program.c_str(), arguments, environment);

  const char* reason = strerrordesc_np(errno);
  write_fully(STDERR_FILENO, "cannot run the program: ");
  write_fully(STDERR_FILENO, reason);
  write_fully(STDERR_FILENO, "\n");
  _exit(cannot_run_status);
}

}  // namespace

Command own_command() {
  std::error_code error;
  Command command = {.program = std::filesystem::read_symlink("/proc/self/exe", error)};
  if (error) fail("dist::init: cannot find this program through /proc/self/exe: ", error.message());

  std::ifstream arguments("/proc/self/cmdline");
  for (std::string argument; std::getline(arguments, argument, '\0');) {
    command.arguments.push_back(argument);
  }
  return command;
}

pid_t start_process(const Command& command) {
  checked_system_call(("running " + command.program).c_str(), access(command.program.c_str(), X_OK));

  std::vector<std::string> arguments = command.arguments;
  std::vector<std::string> environment = environment_with(command.variables);
  const std::vector<char*> argument_pointers = pointers_to(arguments);
  const std::vector<char*> environment_pointers = pointers_to(environment);

  const pid_t parent = getpid();
  const pid_t child = checked_system_call("fork", fork());
  if (child == 0) become(command, argument_pointers.data(), environment_pointers.data(), parent);

  if (command.own_group) setpgid(child, child);  // too, so that the group exists on return
  return child;
}

int shell_status(int wait_status) {
  return WIFSIGNALED(wait_status) ? 128 + WTERMSIG(wait_status) : WEXITSTATUS(wait_status);
}

bool is_stopped(pid_t pid) {
  std::string status;
  std::getline(std::ifstream(text("/proc/", pid, "/stat")), status, '\0');

  // The state follows the program's name, which stands in parentheses and may hold some.
  const size_t name_end = status.rfind(") ");
  return name_end != std::string::npos && (status[name_end + 2] == 'T' || status[name_end + 2] == 't');
}

int duplicate(int descriptor) {
  return fcntl(descriptor, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
}

// Unlike ignoring the signal, a handler is not passed on by exec.
void survive_broken_pipes() {
  struct sigaction action = {};
  checked_system_call("sigaction", sigaction(SIGPIPE, nullptr, &action));
  if (action.sa_handler != SIG_DFL) return;

  action.sa_handler = [](int) {};
  action.sa_flags = SA_RESTART;
  checked_system_call("sigaction", sigaction(SIGPIPE, &action, nullptr));
}

bool write_fully(int descriptor, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = write(descriptor, bytes.data(), bytes.size());
    if (count < 0 && errno != EINTR && errno != EAGAIN) return false;

    if (count >= 0) {
      bytes.remove_prefix(count);
    } else {
      pollfd room = {.fd = descriptor, .events = POLLOUT};
      poll(&room, 1, -1);
    }
  }
  return true;
}

}  // namespace tandem::detail
