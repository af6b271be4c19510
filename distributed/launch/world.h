#pragma once

#include <optional>
#include <string>

namespace tandem::detail {

inline constexpr int most_ranks = 65536;

/// Who started the ranks.
enum class Starter {
  hand,        ///< Whoever set the variables. It need not stay.
  rank_zero,   ///< dist::init.
  tandem_run,  ///< It hosts the store.
  launcher,    ///< torchrun, mpirun or srun.
};

/// This process's place among the ranks, and where they meet.
struct World {
  int rank = 0;
  int size = 1;
  int local_rank = -1;  ///< Negative unless the launcher gave one.
  Starter starter = Starter::hand;

  std::string host;  ///< Of the store.
  int port = 0;
  std::string job;  ///< Only ranks of one job are let in.

  bool serves_store = false;
  bool store_is_torchruns = false;
  bool spans_machines = false;  ///< False too if the launcher does not say.
};

/// What a launcher's variables say. Nothing if there was no launcher.
std::optional<World> launchers_world();

/// The world of a rank that dist::init started. Nothing in any other process.
const std::optional<World>& started_world();

/// A world of `size` ranks on loopback, with this process as rank 0. Its port is still to be chosen.
World new_world(int size);

/// The "NAME=value" that makes `started_world` return `world` in a new process.
std::string variable_for(const World& world);

/// A name that no other job has.
std::string new_job_name();

}  // namespace tandem::detail
