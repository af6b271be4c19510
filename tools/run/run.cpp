#include "run.h"

#include <cstdio>
#include <cstring>
#include <filesystem>
#include <sstream>

#include <unistd.h>

#include <tandem/core/internal/backend.h>
#include <tandem/core/internal/environment.h>
#include <tandem/core/internal/fail.h>
#include <tandem/core/settings.h>
#include <tandem/distributed/launch/lifeline.h>
#include <tandem/distributed/launch/open_files.h>

#include "attempt.h"

namespace tandem::tools {
namespace {

using namespace detail;

constexpr int no_program_status = 127;

/// Empty if there is none.
std::string problem_with(const RunOptions& options) {
  if (options.command.empty()) return "name the program after a double dash, as in: -- ./train";
  if (options.node >= options.nodes) {
    return text("--node-rank is ", options.node, ", but with --nnodes ", options.nodes, " the last is ",
                options.nodes - 1);
  }
  if (options.nodes > 1 && options.master_address.empty()) {
    return "with several nodes, --master-addr must name node 0";
  }
  if (options.nodes * options.ranks_per_node > most_ranks)
    return text("a job may have ", most_ranks, " ranks at most");
  if (!(options.deadline > 0)) return text("--deadline is ", options.deadline, ", which is not positive");
  return "";
}

std::string note_on_variables(const RunOptions& options) {
  std::string note;
  for (const std::string& variable : options.variables) {
    note += (note.empty() ? "; the environment gives " : ", ") + variable;
  }
  return note;
}

int descriptors_for(const RunOptions& options) {
  constexpr int for_each_rank = 3;  // two pipes and a lifeline
  constexpr int besides_ranks = 8;  // for the store's clients, signals, and the rank that is being started
  const int clients = options.nodes * (options.ranks_per_node + 2);

  return besides_ranks + for_each_rank * options.ranks_per_node +
         (options.node == 0 ? descriptors_for_store(clients) : 0);
}

bool is_program(const std::string& path) {
  std::error_code unknown;
  return std::filesystem::is_regular_file(path, unknown) && access(path.c_str(), X_OK) == 0;
}

/// As a shell would. Empty if there is none.
std::string find_program(const std::string& name) {
  if (name.find('/') != std::string::npos) return is_program(name) ? name : "";

  std::istringstream folders(environment_variable("PATH"));
  for (std::string folder; std::getline(folders, folder, ':');) {
    std::string path = text(folder.empty() ? "." : folder, "/", name);
    if (is_program(path)) return path;
  }
  return "";
}

int end_with(const Failure& failure) {
  if (failure.status != 0) print_cause(failure.rank, failure.cause);
  return failure.status;
}

}  // namespace

std::string spell_out_ranks(const std::string& word) {
  if (word != "auto" && word != "gpu" && word != "cpu") return word;

  const int gpus = word == "cpu" ? 0 : cuda_device_count();
  if (word == "gpu" && gpus == 0) fail("a rank for each GPU was asked for, but ", why_no_cuda());
  return text(gpus > 0 ? gpus : std::min(num_threads(), most_children));
}

int run(const RunOptions& options) {
  const std::string problem = problem_with(options);
  if (!problem.empty())
    return end_with({.cause = problem + note_on_variables(options), .status = bad_usage_status});

  const std::string& name = options.command.at(0);
  const std::string program = find_program(name);
  if (program.empty()) {
    const std::string hint = is_program(name) ? "; for the one in this folder, write ./" + name : "";
    return end_with({.cause = text("there is no program '", name, "' that may be run", hint),
                     .status = no_program_status});
  }

  make_room_for_descriptors(descriptors_for(options),
                            text("the launcher of node ", options.node, ", in a job of ",
                                 options.nodes * options.ranks_per_node, " ranks,"));

  Nodes nodes(options);
  Signals signals;
  int write_error = 0;

  while (true) {
    const Verdict verdict = Attempt(options, program, nodes, signals, write_error).run();
    const int status = end_with(verdict.failure);

    if (status == 0 || verdict.is_final || nodes.restarts() >= options.max_restarts) {
      nodes.leave();

      // Only now, since lost output is no reason to end or to restart a job.
      if (status == 0 && write_error != 0)
        fail("cannot write to standard output: ", std::strerror(write_error));
      return status;
    }
    std::fprintf(stderr, "tandem run: restart %d of %d\n", nodes.restarts() + 1, options.max_restarts);
  }
}

}  // namespace tandem::tools
