#include <csignal>
#include <sstream>
#include <thread>

#include <sys/wait.h>

#include <tandem/core/internal/environment.h>
#include <tandem/core/internal/fail.h>
#include <tandem/distributed/launch/host_names.h>
#include <tandem/distributed/launch/process.h>
#include <tandem/distributed/launch/store/socket.h>

namespace tandem::detail {
namespace {

/// What the program has printed by its end, or by the deadline.
std::string output_of(std::vector<std::string> arguments, const Deadline& deadline) {
  std::pair<Socket, Socket> ends = Socket::connected_pair();
  arguments.insert(arguments.begin(), "env");

  const pid_t child = start_process(
      {.program = "/usr/bin/env", .arguments = std::move(arguments), .output = ends.second.descriptor()});
  ends.second = Socket();

  std::string output;
  while (ends.first.wait_for(POLLIN, deadline) && ends.first.read_into(output)) {
  }

  kill(child, SIGKILL);
  while (waitpid(child, nullptr, 0) < 0 && errno == EINTR) {
  }
  return output;
}

/// Empty if Slurm does not tell. Its variables hold only the nodes' names.
std::string slurms_address_of(const std::string& node, const Deadline& deadline) {
  constexpr std::string_view field = "NodeAddr=";
  std::istringstream words(output_of({"scontrol", "show", "node", node}, deadline));

  for (std::string word; words >> word;) {
    if (word.starts_with(field)) return word.substr(field.size());
  }
  return "";
}

}  // namespace

std::string find_host(std::string host, const Deadline& deadline) {
  bool asks_slurm = !environment_variable("SLURM_JOB_ID").empty();

  // The pauses grow, since all ranks ask the same servers.
  for (int pause = 50;; pause = std::min(2 * pause, 2000)) {
    const std::string problem = why_host_is_unknown(host);
    if (problem.empty()) return host;

    if (deadline.passed()) {
      fail("cannot find the host '", host, "' within ", deadline.seconds(), " s: ", problem,
           asks_slurm ? "; scontrol gives no address for it either, so name one in MASTER_ADDR" : "");
    }

    const std::string address = asks_slurm ? slurms_address_of(host, deadline) : "";
    if (address.empty()) {
      std::this_thread::sleep_for(std::chrono::milliseconds(std::min(pause, deadline.milliseconds_left())));
    } else {
      host = address;
      asks_slurm = false;
    }
  }
}

}  // namespace tandem::detail
