#pragma once

#include <functional>

#include <tandem/core/internal/runtime.h>
#include <tandem/distributed/comm/gloo/collectives.h>

namespace tandem::detail {

/// Runs calls through NCCL, on the process's one communication stream and under the deadline. It is abstract
/// so that a build without NCCL links a stub.
class NcclQueue {
 public:
  virtual ~NcclQueue() = default;

  /// Makes and tries out a communicator for these ranks, unless they have one. All of them call it.
  virtual void connect(const std::shared_ptr<const Team>& team) = 0;

  /// Queues the call behind what the device has queued so far, and keeps its tensors until `join`.
  /// `output` is undefined for a send, and `input` for a receive.
  virtual void start(Work work, const Tensor& output, const Tensor& input) = 0;

  /// Makes the device's stream wait for all started calls.
  virtual void join() = 0;

  /// See `capture_with_collectives`.
  virtual std::unique_ptr<Graph> capture(const std::function<void()>& work) = 0;

  /// At exit: destroys the graphs, then the communicators. Queued calls finish first if `is_normal_end`.
  virtual void shut_down(bool is_normal_end) noexcept = 0;
};

struct NcclSetup {
  Device device;
  double deadline;
  std::shared_ptr<const Team> world;
  Mesh& mesh;
  HostCollectives& host;
  Store& store;  ///< The watchdog's thread takes it over.
};

bool is_built_with_nccl();

/// Tells one GPU of a machine from the others, however each process numbers them.
std::string gpu_identity(Device device);

std::unique_ptr<NcclQueue> open_nccl(const NcclSetup& setup);

}  // namespace tandem::detail
