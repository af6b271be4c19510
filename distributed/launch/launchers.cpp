// How each launcher describes the world in the environment.

#include <charconv>
#include <climits>
#include <numeric>

#include <tandem/core/internal/environment.h>
#include <tandem/core/internal/fail.h>
#include <tandem/distributed/launch/store/socket.h>
#include <tandem/distributed/launch/world.h>

namespace tandem::detail {
namespace {

bool is_set(const char* name) {
  return !environment_variable(name).empty();
}

std::string required_variable(const char* name) {
  if (is_set(name)) return environment_variable(name);
  fail("dist::init: ", name,
       " is not set; to join a world, set RANK, WORLD_SIZE, MASTER_ADDR and MASTER_PORT");
}

int number_variable(const char* name, int least, int most) {
  const std::string digits = required_variable(name);
  const char* end = digits.data() + digits.size();

  int number = 0;
  const std::from_chars_result result = std::from_chars(digits.data(), end, number);
  if (result.ec != std::errc() || result.ptr != end || number < least || number > most) {
    fail("dist::init: ", name, " is '", digits, "', not a number from ", least, " to ", most);
  }
  return number;
}

int master_port() {
  return number_variable("MASTER_PORT", 1, USHRT_MAX);
}

World place_in_world(const char* rank, const char* size, const char* local_rank) {
  World world = {.size = number_variable(size, 1, most_ranks), .starter = Starter::launcher};
  world.rank = number_variable(rank, 0, world.size - 1);
  if (is_set(local_rank)) world.local_rank = number_variable(local_rank, 0, most_ranks);

  world.job = environment_variable("TANDEM_JOB");
  world.serves_store = world.rank == 0;
  return world;
}

void meet_at_master(World& world, const char* local_size) {
  if (world.size == 1) return;

  const bool is_on_one_machine =
      is_set(local_size) && number_variable(local_size, 1, most_ranks) == world.size;
  world.spans_machines = is_set(local_size) && !is_on_one_machine;

  const bool store_is_elsewhere = world.store_is_torchruns || world.starter == Starter::tandem_run;
  world.serves_store = world.rank == 0 && !store_is_elsewhere;
  world.host = is_on_one_machine && !store_is_elsewhere ? loopback : required_variable("MASTER_ADDR");
  world.port = master_port();
}

/// Alike on all machines, and one more for the next Slurm step.
uint64_t digest_of(const std::string& name) {
  return std::accumulate(name.begin(), name.end(), uint64_t{0},
                         [](uint64_t digest, unsigned char letter) { return digest * 131 + letter; });
}

/// For launchers that name the job, but no place to meet. On one machine that needs no port.
void meet_by_job_name(World& world, const std::string& first_host) {
  const uint64_t digest = digest_of(world.job);

  if (!world.spans_machines) {
    world.host = text("@tandem-", digest);
    return;
  }

  // These lie below the ports that Linux hands to outgoing connections.
  constexpr int first_port = 20000;
  constexpr int ports = 10000;

  world.host = is_set("MASTER_ADDR") ? environment_variable("MASTER_ADDR") : first_host;
  world.port = is_set("MASTER_PORT") ? master_port() : first_port + static_cast<int>(digest % ports);
}

/// torchrun's variables, which `tandem run` and scripts set too.
World from_torchrun() {
  World world = place_in_world("RANK", "WORLD_SIZE", "LOCAL_RANK");

  if (is_set("TANDEM_RESTART_COUNT")) {
    world.starter = Starter::tandem_run;
  } else {
    world.starter = is_set("TORCHELASTIC_RUN_ID") ? Starter::launcher : Starter::hand;
    world.store_is_torchruns = environment_variable("TORCHELASTIC_USE_AGENT_STORE") == "True";
    world.job += environment_variable("TORCHELASTIC_RUN_ID");
  }

  meet_at_master(world, "LOCAL_WORLD_SIZE");
  return world;
}

World from_open_mpi() {
  World world = place_in_world("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_RANK");
  world.spans_machines = number_variable("OMPI_COMM_WORLD_LOCAL_SIZE", 1, most_ranks) < world.size;

  // Open MPI 4 draws its namespaces from only 65536, but gives each job a random key as well.
  world.job +=
      environment_variable("PMIX_NAMESPACE") + environment_variable("OMPI_MCA_orte_precondition_transports");

  if (world.spans_machines && !is_set("MASTER_ADDR")) {
    fail("dist::init: mpirun does not say where rank 0 is; name its host with -x MASTER_ADDR=HOST");
  }
  meet_by_job_name(world, "");
  return world;
}

World from_mpich() {
  World world = place_in_world("PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID");
  meet_at_master(world, "MPI_LOCALNRANKS");
  return world;
}

/// "gpu08" of "gpu[08-11,14],spare". A name may hold several ranges.
std::string first_host_of(const std::string& list) {
  std::string host;

  for (size_t at = 0; at < list.size() && list[at] != ','; ++at) {
    if (list[at] != '[') {
      host += list[at];
      continue;
    }

    const size_t range_end = list.find(']', at);
    if (range_end == std::string::npos)
      fail("dist::init: SLURM_STEP_NODELIST is '", list, "', which lacks a ']'");

    host += list.substr(at + 1, list.find_first_of("-,]", at) - at - 1);
    at = range_end;
  }
  return host;
}

World from_slurm() {
  World world = place_in_world("SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_LOCALID");
  world.spans_machines = number_variable("SLURM_STEP_NUM_NODES", 1, most_ranks) > 1;
  world.job +=
      text("slurm-", environment_variable("SLURM_JOB_ID"), ".", environment_variable("SLURM_STEP_ID"));

  meet_by_job_name(world, first_host_of(required_variable("SLURM_STEP_NODELIST")));
  return world;
}

/// A batch script has a rank and a number of tasks too, though nobody started the others. Only srun sets a
/// step's. A step of one task is a shell, or a program that is to start its own ranks.
bool is_one_of_sruns_tasks() {
  return is_set("SLURM_STEP_NUM_TASKS") && environment_variable("SLURM_STEP_NUM_TASKS") != "1";
}

}  // namespace

// The innermost launcher counts: torchrun may run under mpirun, and either under Slurm.
std::optional<World> launchers_world() {
  if (is_set("RANK")) return from_torchrun();
  if (is_set("OMPI_COMM_WORLD_RANK")) return from_open_mpi();
  if (is_set("MPI_LOCALRANKID")) return from_mpich();
  if (is_one_of_sruns_tasks()) return from_slurm();

  if (is_set("WORLD_SIZE")) required_variable("RANK");
  return std::nullopt;
}

}  // namespace tandem::detail
