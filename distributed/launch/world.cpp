#include <cstdlib>
#include <random>
#include <sstream>

#include <tandem/core/internal/environment.h>
#include <tandem/core/internal/fail.h>
#include <tandem/distributed/launch/store/socket.h>
#include <tandem/distributed/launch/world.h>

namespace tandem::detail {
namespace {

constexpr const char* started_variable = "TANDEM_STARTED_RANK";

std::optional<World> read_started_world() {
  World world = {.starter = Starter::rank_zero, .host = loopback};

  std::istringstream fields(environment_variable(started_variable));
  if (!(fields >> world.rank >> world.size >> world.port >> world.job)) return std::nullopt;

  unsetenv(started_variable);  // programs that this rank runs are not ranks
  return world;
}

}  // namespace

const std::optional<World>& started_world() {
  static const auto* world = new std::optional<World>(read_started_world());
  return *world;
}

World new_world(int size) {
  if (size == 1) return {};
  return {.size = size,
          .starter = Starter::rank_zero,
          .host = loopback,
          .job = new_job_name(),
          .serves_store = true};
}

std::string variable_for(const World& world) {
  return text(started_variable, "=", world.rank, " ", world.size, " ", world.port, " ", world.job);
}

std::string new_job_name() {
  std::random_device entropy;
  return text(entropy(), "-", entropy());
}

}  // namespace tandem::detail
