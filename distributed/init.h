#pragma once

#include <exception>

#include <tandem/distributed/group.h>

namespace tandem::dist {

enum class DeviceKind {
  automatic,  ///< GPUs if there are any.
  cpu,
  cuda,
};

/// What carries tensors that are on a GPU. On the host, tensors go through shared memory within a machine,
/// and through Gloo between machines.
enum class Transport {
  automatic,  ///< NCCL if every rank has a GPU of its own, else Gloo.
  nccl,
  gloo,  ///< Through the host, so ranks may share a GPU.
};

struct InitOptions {
  int ranks = 0;  ///< 0: the launcher's world, else one rank per GPU, else one CPU rank.
  DeviceKind device = DeviceKind::automatic;
  Transport transport = Transport::automatic;
  int threads = 0;        ///< For each rank's CPU kernels. 0: this machine's cores, divided among its ranks.
  double deadline = 300;  ///< Seconds that any call waits for the other ranks.
};

/// Joins the world of the launcher that started this process: `tandem run`, torchrun, mpirun or srun. Without
/// one this process becomes rank 0, and starts the others by running the program again with the same
/// arguments. So call it first in `main`, and once.
///
/// When a rank that was started here fails, rank 0 prints the first cause and all ranks end. A rank also ends
/// when its launcher dies.
Group init(const InitOptions& options = {});

/// Whether a launcher has chosen the number of ranks. It also works before `init`.
bool has_launcher();

/// Makes `error` this rank's cause of failure, and returns the status for `main` to return. The first cause
/// among the ranks is printed, once. It also works before `init`.
///
///     } catch (const std::exception& error) {
///       return dist::report_failure(error);
///     }
int report_failure(const std::exception& error);

}  // namespace tandem::dist
