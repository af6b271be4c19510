#include <cstdio>
#include <cstdlib>
#include <numeric>

#include <unistd.h>

#include <tandem/core/internal/cause.h>
#include <tandem/core/internal/descriptors.h>
#include <tandem/core/internal/fail.h>
#include <tandem/core/internal/own_rank.h>
#include <tandem/core/settings.h>
#include <tandem/distributed/comm/cores.h>
#include <tandem/distributed/comm/devices.h>
#include <tandem/distributed/comm/nccl/choice.h>
#include <tandem/distributed/comm/nccl/nccl.h>
#include <tandem/distributed/comm/neighbours.h>
#include <tandem/distributed/comm/service.h>
#include <tandem/distributed/comm/session.h>
#include <tandem/distributed/init.h>
#include <tandem/distributed/launch/children.h>
#include <tandem/distributed/launch/host_names.h>
#include <tandem/distributed/launch/lifeline.h>
#include <tandem/distributed/launch/open_files.h>
#include <tandem/distributed/launch/rendezvous.h>
#include <tandem/distributed/launch/supervisor.h>

namespace tandem::detail {
namespace {

// These last until the process ends.
std::atomic<Session*> the_session = nullptr;
StoreServer* store_server = nullptr;
pid_t joining_process = 0;
std::terminate_handler earlier_terminate = nullptr;

void check_options(const dist::InitOptions& options) {
  if (options.ranks < 0) fail("dist::init: the number of ranks is ", options.ranks, ", which is negative");
  if (options.threads < 0)
    fail("dist::init: the number of threads is ", options.threads, ", which is negative");
  if (!(options.deadline > 0))
    fail("dist::init: the deadline is ", options.deadline, " s, which is not positive");

  if (!uses_gpu(options) && options.transport == dist::Transport::nccl) {
    fail("dist::init: NCCL was asked for, but the ranks are on the CPU");
  }
}

World find_world(const dist::InitOptions& options) {
  const std::optional<World> given = started_world() ? started_world() : launchers_world();

  if (given) {
    if (options.ranks == 0 || options.ranks == given->size) return *given;
    fail("dist::init: ", options.ranks, " ranks were asked for, but the launcher started ", given->size);
  }

  if (options.ranks > most_children) {
    fail("dist::init: ", options.ranks, " ranks were asked for, but it starts at most ", most_children);
  }
  return new_world(options.ranks > 0 ? options.ranks : uses_gpu(options) ? cuda_device_count() : 1);
}

std::shared_ptr<const Team> team_of(const World& world) {
  Team team = {.name = "world", .ranks = std::vector<int>(world.size), .self = world.rank};
  std::iota(team.ranks.begin(), team.ranks.end(), 0);
  return std::make_shared<const Team>(std::move(team));
}

void tell_peers(const std::string& cause) {
  if (session()) session()->mesh.close(cause);
}

void report(const std::string& cause) {
  if (tell_supervisor(cause)) return;

  print_cause(session() ? session()->world->self : -1, cause);
  tell_peers(cause);
}

void report_uncaught_exception() {
  try {
    if (std::current_exception()) throw;
  } catch (const std::exception& error) {
    report(text("uncaught exception: ", cause_of(error)));
    _exit(EXIT_FAILURE);
  } catch (...) {
    report("uncaught exception, of a type that is not a std::exception");
    _exit(EXIT_FAILURE);
  }
  earlier_terminate();
}

int descriptors_for(const World& world) {
  constexpr int besides_peers = 4;  // for the store's client, Gloo's device and the shared memory
  const int peers = world.size - 1;
  const int lifelines = world.starter == Starter::rank_zero && world.rank == 0 ? peers : 0;

  return besides_peers + 2 * peers + lifelines + (world.serves_store ? descriptors_for_store(world.size) : 0);
}

/// Returns the address at which this rank listened for the others.
std::string connect(World world, double deadline) {
  joining_process = getpid();
  earlier_terminate = std::set_terminate(report_uncaught_exception);

  make_room_for_descriptors(descriptors_for(world),
                            text("dist::init: rank ", world.rank, " of ", world.size));

  const bool starts_itself = world.starter == Starter::rank_zero;
  const Deadline for_meeting(starts_itself ? std::max(deadline, start_up_seconds) : deadline);

  world.host = find_host(world.host, for_meeting);
  if (world.serves_store) store_server = serve_store(world).release();
  if (starts_itself && world.rank == 0) start_ranks(world, deadline);

  try {
    Store store = meet(world, for_meeting);
    note_that_ranks_joined();

    std::string address = own_address(store);
    the_session = new Session(world, team_of(world), std::move(store), address,
                              Deadline(std::max(deadline, start_up_seconds)));
    return address;
  } catch (const OutOfDescriptors&) {
    throw;  // it is a cause, and no effect of a peer's failure
  } catch (const Error&) {
    leave_time_for_supervisor();
    throw;
  }
}

/// A rank that saves or evaluates alone still needs this one's sharded parameters.
void serve_until_all_end() {
  try {
    Service::within(*session()->world, &Service::meet);
  } catch (const Error&) {
    return;  // a rank that is affected reports it
  }
}

void leave(int status, void*) {
  if (getpid() != joining_process) return;
  if (status == 0) serve_until_all_end();

  // Under a supervisor, a peer that heard of the failure from this rank would race to report it.
  if (status != 0 && is_supervised()) session()->mesh.keep_silent();
  tell_peers(status == 0 ? "" : text("it exited with status ", status));

  for (Transport* transport : session()->transports) {
    transport->shut_down(status == 0);
  }
}

/// Exit handlers run newest first. Registered after CUDA and NCCL have registered theirs, even by an init
/// that fails, `leave` finds both still alive.
struct LeaveAtExit {
  ~LeaveAtExit() { on_exit(leave, nullptr); }
};

dist::Group join(const World& world, const dist::InitOptions& options) {
  const bool on_loopback = is_loopback(connect(world, options.deadline));
  const LeaveAtExit leave_at_exit;
  Session& joined = *session();

  const std::shared_ptr<const Team>& team = joined.world;
  GroupImpl hosts(team, Device::cpu());
  const Neighbours neighbours = find_neighbours(hosts);

  // Before CUDA starts its threads and pins memory.
  const Device device = device_for(options, world.local_rank >= 0 ? world.local_rank : neighbours.index);
  bind_to_cores_near(device, hosts, neighbours.ranks);
  select_device(device);

  const int cores = num_threads();
  const int sharers = count_ranks_on_same_cores(hosts, neighbours.ranks);
  set_num_threads(options.threads > 0 ? options.threads : std::max(1, cores / sharers));
  if (sharers <= cores) joined.mesh.note_own_core();

  const NcclChoice choice = choose_nccl(hosts, neighbours.ranks, device, options.transport, on_loopback);
  joined.has_isolated_gpus = choice == NcclChoice::without_peer_access;
  share_memory(hosts, neighbours, joined.mesh);

  if (choice != NcclChoice::unused) {
    joined.transports.push_back(
        open_nccl({device, options.deadline, team, joined.mesh, joined.host, joined.store}).release());
    joined.transports.back()->connect(team);
  }

  joined.mesh.set_deadline(options.deadline);
  return dist::Group(std::make_shared<GroupImpl>(team, device));
}

}  // namespace

Session* session() {
  return the_session;
}

}  // namespace tandem::detail

namespace tandem::dist {

using namespace detail;

Group init(const InitOptions& options) {
  if (joining_process != 0) fail("dist::init: it was called before; keep the group that it returned");

  // For the sockets and the shared memory, and for whatever CUDA and NCCL open.
  reserve_standard_descriptors();

  check_options(options);
  const World world = find_world(options);
  own_rank = world.rank;
  end_with_starter(world, tell_peers);

  // Its output goes to a pipe, where whole blocks would wait for long, and be lost at a failure.
  if (world.starter == Starter::tandem_run) setlinebuf(stdout);

  if (world.size > 1) return join(world, options);

  if (options.threads > 0) set_num_threads(options.threads);

  const Device device = device_for(options, std::max(world.local_rank, 0));
  select_device(device);
  return Group(device);
}

bool has_launcher() {
  return launchers_world().has_value();
}

int report_failure(const std::exception& error) {
  report(cause_of(error));
  return EXIT_FAILURE;
}

}  // namespace tandem::dist
