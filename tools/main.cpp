// The command line of `tandem`. Each subcommand is a function in a file of its own, which knows nothing of
// CLI11, returns the exit status, and throws on failure.

#include <climits>
#include <cstdio>
#include <functional>
#include <map>

#include <CLI/CLI.hpp>

#include <tandem/core/internal/cause.h>
#include <tandem/core/internal/descriptors.h>
#include <tandem/core/internal/environment.h>
#include <tandem/core/internal/fail.h>
#include <tandem/distributed/launch/children.h>
#include <tandem/distributed/launch/world.h>

#include "demo.h"
#include "doctor/doctor.h"
#include "inspect.h"
#include "run/run.h"
#include "table_flags.h"

namespace tandem::tools {
namespace {

/// What to do once the command line has been read.
using Action = std::function<int()>;

Action add_doctor(CLI::App& command) {
  const auto options = std::make_shared<DoctorOptions>();

  command.add_flag("--json", options->json, "Print one JSON object");
  command.add_option("--timeout", options->timeout, "How long each check may take (default: 120)")
      ->type_name("SECONDS");
  command.callback([options] {
    if (options->timeout > 0) return;
    throw CLI::ValidationError(detail::text("--timeout is ", options->timeout, " s, which is not positive"));
  });

  // An empty group keeps these out of the help.
  command.add_option("--probe", options->probe)->group("");
  command.add_option("--probe-argument", options->probe_argument)->group("");

  return [options] { return doctor(*options); };
}

Action add_inspect(CLI::App& command) {
  const auto options = std::make_shared<InspectOptions>();

  command.add_option("path", options->path, "A file, a folder or a quoted pattern")->required();
  command.add_flag("--verify", options->verify, "Read all of the data, to find damage");
  add_table_flags(command, options->table);

  return [options] { return inspect(*options); };
}

/// Takes away what follows `run ... --`. CLI11 would rewrite some of the program's arguments, such as
/// "[1,2]".
std::vector<std::string> take_program(int& argc, char** argv) {
  if (argc < 2 || argv[1] != std::string_view("run")) return {};

  char** const end = argv + argc;
  char** const dashes = std::find(argv, end, std::string_view("--"));
  argc = static_cast<int>(dashes - argv);
  return {dashes == end ? end : dashes + 1, end};
}

/// Kubeflow describes a job in torchrun's variables: PET_NODE_RANK for --node-rank, and so on. CLI11's own
/// `envname` would not say which variable is bad. Returns "NAME=value" for those that were used.
std::vector<std::string> take_defaults_from_variables(CLI::App& command) {
  std::vector<std::string> used;

  for (const auto& [flag, variable] : {std::pair{"--nproc-per-node", "PET_NPROC_PER_NODE"},
                                       {"--nnodes", "PET_NNODES"},
                                       {"--node-rank", "PET_NODE_RANK"},
                                       {"--master-addr", "PET_MASTER_ADDR"},
                                       {"--master-port", "PET_MASTER_PORT"},
                                       {"--max-restarts", "PET_MAX_RESTARTS"}}) {
    CLI::Option& option = *command.get_option(flag);
    const std::string value = detail::environment_variable(variable);
    if (!option.empty() || value.empty()) continue;

    try {
      option.add_result(value)->run_callback();
    } catch (const CLI::ParseError& error) {
      throw CLI::ValidationError(detail::text(variable, " is '", value, "', and stands for ", error.what()));
    }
    used.push_back(detail::text(variable, "=", value));
  }
  return used;
}

std::string ranks_in_digits(const std::string& word) {
  try {
    std::string digits = spell_out_ranks(word);
    if (digits.find_first_not_of("+-0123456789") == std::string::npos) return digits;
  } catch (const Error& error) {
    throw CLI::ValidationError(error.what());
  }
  throw CLI::ValidationError(detail::text("'", word, "' is not a number, gpu, cpu or auto"));
}

Action add_run(CLI::App& command, std::vector<std::string> program) {
  const auto options = std::make_shared<RunOptions>(RunOptions{.command = std::move(program)});
  const auto add_number = [&](const char* names, int& value, int least, int most, const char* help) {
    return command.add_option(names, value, help)
        ->check(CLI::Range(least, most).description(""))
        ->type_name("N");
  };

  // The second spellings are those of older scripts for torchrun.
  add_number("--nproc-per-node,--nproc_per_node", options->ranks_per_node, 1, detail::most_children,
             "Ranks on each machine, or gpu, cpu or auto (required)")
      ->transform(ranks_in_digits);
  add_number("--nnodes", options->nodes, 1, detail::most_ranks, "Machines (default: 1)");
  add_number("--node-rank,--node_rank", options->node, 0, detail::most_ranks - 1,
             "This machine's number (default: 0)");
  command.add_option("--master-addr,--master_addr", options->master_address, "Node 0's name or address")
      ->type_name("HOST");
  add_number("--master-port,--master_port", options->master_port, 1, 65535,
             "Its port (default: 29500, or a free one for one machine)");
  add_number("--max-restarts,--max_restarts", options->max_restarts, 0, INT_MAX,
             "How often to start a failed job again (default: 0)");
  command
      .add_option("--deadline", options->deadline,
                  "How long to wait for a machine or a stopped rank (default: 300)")
      ->type_name("SECONDS");

  command.callback([options, &command] {
    options->variables = take_defaults_from_variables(command);
    if (command.count("--nproc-per-node") == 0) throw CLI::RequiredError("--nproc-per-node");
  });

  command.footer(
      "The program follows a double dash: tandem run --nproc-per-node 4 -- ./train --steps 100\n"
      "Kubeflow's variables, such as PET_NNODES for --nnodes, stand in for missing flags.");
  return [options] { return run(*options); };
}

int dispatch(int argc, char** argv) {
  // It reads its own flags.
  if (argc > 1 && argv[1] == std::string_view("demo")) demo(argv + 1);

  CLI::App app("Starts and looks after Tandem's training jobs", "tandem");
  app.set_version_flag("--version", "tandem " TANDEM_VERSION);
  app.require_subcommand(1);

  std::map<std::string, Action> actions;
  app.add_subcommand("demo", "Train two models on one word table (see tandem demo --help)");
  actions["demo"] = []() -> int { detail::fail("demo must be the first argument"); };
  actions["doctor"] =
      add_doctor(*app.add_subcommand("doctor", "Check that the GPUs work, and work together"));
  actions["inspect"] = add_inspect(
      *app.add_subcommand("inspect", "Show what a dataset, a weights file or a checkpoint holds"));
  actions["run"] = add_run(*app.add_subcommand("run", "Start a program's ranks, on one machine or several"),
                           take_program(argc, argv));

  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : bad_usage_status;
  }
  return actions.at(app.get_subcommands().front()->get_name())();
}

}  // namespace
}  // namespace tandem::tools

int main(int argc, char** argv) {
  tandem::detail::reserve_standard_descriptors();

  try {
    const int status = tandem::tools::dispatch(argc, argv);
    if (status == 0) tandem::detail::flush_standard_output();
    return status;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "error: %s\n", tandem::detail::cause_of(error).c_str());
    return 1;
  }
}
