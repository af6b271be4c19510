#include <set>

#include <tandem/core/factories.h>
#include <tandem/core/internal/backend.h>
#include <tandem/core/internal/waits.h>
#include <tandem/distributed/comm/nccl/bundles.h>
#include <tandem/distributed/comm/nccl/check.h>
#include <tandem/distributed/comm/nccl/watchdog.h>

namespace tandem::detail {
namespace {

/// Of the highest priority, so that a collective's few blocks do not queue behind backward's many.
cudaStream_t new_communication_stream(Runtime& runtime) {
  runtime.native_stream();  // selects the GPU

  int least = 0;
  int greatest = 0;
  check_cuda(cudaDeviceGetStreamPriorityRange(&least, &greatest), "asking for stream priorities");

  cudaStream_t stream = nullptr;
  check_cuda(cudaStreamCreateWithPriority(&stream, cudaStreamNonBlocking, greatest), "making a stream");
  return stream;
}

void mark(cudaEvent_t event, cudaStream_t stream) {
  check_cuda(cudaEventRecord(event, stream), "ordering streams");
}

void hold_back(cudaStream_t stream, cudaEvent_t event) {
  check_cuda(cudaStreamWaitEvent(stream, event, 0), "ordering streams");
}

PooledVector<Tensor> tensors_of(const Request& request) {
  PooledVector<Tensor> tensors = {request.output, request.input};
  for (const std::span<const Parcel> parcels : {request.work.sends, request.work.receives}) {
    for (const Parcel& parcel : parcels) {
      tensors.push_back(parcel.tensor);
    }
  }
  return tensors;
}

/// A graph that can be destroyed at exit, whoever still holds it.
using GraphSlot = std::unique_ptr<Graph>;

/// Runs calls on the process's one communication stream. To wait for one makes the device's stream wait, and
/// not the host.
class NcclTransport final : public Transport {
 public:
  explicit NcclTransport(const NcclSetup& setup)
      : setup_(setup),
        runtime_(backend(setup.device).runtime),
        stream_(new_communication_stream(runtime_)),
        communicators_(setup),
        watchdog_(setup, communicators_) {}

  bool carries(const Team&, Device device) const override { return device.is_cuda(); }

  void connect(const std::shared_ptr<const Team>& team) override {
    if (communicators_.serve(*team)) return;

    // Setting up a communicator waits for the GPU, on which no collective may be waiting for a peer.
    wait_for_all();
    runtime_.synchronize();

    communicators_.create(team);
    try_out(team);
  }

  Handle start(Request request) override {
    request.work.call.through_nccl = true;
    if (request.mode == CallMode::checked)
      setup_.host.when_idle().agree(request.work.call, *request.work.team);

    request.work.call.kind == CallKind::exchange ? enqueue_exchange(request)
                                                 : enqueue(request, setup_.deadline);
    return {this, calls_};
  }

  void wait(int64_t number) override {
    const int64_t later_calls = calls_ - number;
    if (later_calls >= std::ssize(pending_)) return;

    const StreamWait wait;
    const auto end = pending_.end() - later_calls;

    // Once the tensors are let go, another thread may queue a kernel on their memory. So the wait comes
    // first.
    try {
      if (later_calls == 0) mark_end_of_last_call();
      hold_back(device_stream(), std::prev(end)->done);

      for (const Pending& call : std::span(pending_.begin(), end)) {
        copy_all(call.unpacking);
      }
    } catch (...) {
      release_before(end);
      throw;
    }
    release_before(end);
  }

  void wait_for_all() override { wait(calls_); }

  bool can_capture() const override { return true; }

  std::unique_ptr<Graph> capture(Device, const std::function<void()>& work) override {
    wait_for_all();
    const int64_t calls_before = calls_;

    std::unique_ptr<Graph> graph = runtime_.capture([&] {
      // A capture can end only once the communication stream is back in it, even after an exception.
      try {
        work();
      } catch (...) {
        wait_for_all();
        throw;
      }
      wait_for_all();
    });
    if (calls_ == calls_before) return graph;

    const auto slot = std::make_shared<GraphSlot>(std::move(graph));
    std::erase_if(graphs_, [](const std::weak_ptr<GraphSlot>& old) { return old.expired(); });
    graphs_.push_back(slot);
    return std::make_unique<WatchedGraph>(*this, slot);
  }

  /// Destroys the graphs, then the communicators. At a normal end, queued calls finish first.
  void shut_down(bool is_normal_end) noexcept override {
    if (!is_normal_end) communicators_.abort("dist: this rank is exiting with an error");
    watchdog_.wait_for_watched();

    for (const std::weak_ptr<GraphSlot>& graph : graphs_) {
      if (const std::shared_ptr<GraphSlot> slot = graph.lock()) slot->reset();
    }
    communicators_.destroy();
    watchdog_.stop();
  }

 private:
  struct Pending {
    PooledVector<Tensor> tensors;
    cudaEvent_t done;
    PooledVector<TensorCopy> unpacking = {};
  };

  class WatchedGraph final : public Graph {
   public:
    WatchedGraph(NcclTransport& transport, std::shared_ptr<GraphSlot> slot)
        : transport_(transport), slot_(std::move(slot)) {}

    void launch() override { transport_.replay(slot_->get()); }

   private:
    NcclTransport& transport_;
    std::shared_ptr<GraphSlot> slot_;
  };

  cudaStream_t device_stream() { return static_cast<cudaStream_t>(runtime_.native_stream()); }

  void enqueue(const Request& request, double seconds) {
    const Work& work = request.work;
    communicators_.throw_if_failed();
    if (bytes_in(work) == 0) return;

    if (!pending_.empty()) mark_end_of_last_call();
    mark(forked_, device_stream());
    hold_back(stream_, forked_);

    if (spare_events_.empty()) spare_events_.push_back(new_event());
    pending_.push_back({tensors_of(request), spare_events_.back()});
    spare_events_.pop_back();
    ++calls_;

    communicators_.enqueue(work, stream_);
    if (!runtime_.is_capturing()) watchdog_.watch({work.call, work.team, seconds}, stream_);
  }

  void enqueue_exchange(Request request) {
    Work& work = request.work;
    connect_pairs(work);

    const bool is_one_machine = setup_.mesh.shares_memory(*work.team);
    const Bundles sends(work.sends, work.team->size(), is_one_machine, Bundles::outgoing);
    Bundles receives(work.receives, work.team->size(), is_one_machine, Bundles::incoming);
    work.sends = sends.parcels;
    work.receives = receives.parcels;

    copy_all(sends.copies);
    enqueue(request, setup_.deadline);
    if (!receives.copies.empty()) pending_.back().unpacking = std::move(receives.copies);
  }

  void copy_all(std::span<const TensorCopy> copies) const {
    backend(setup_.device).elementwise.copy_all(copies);
  }

  /// It is left until the next call or a wait, so that a call that threw halfway can be waited for too.
  void mark_end_of_last_call() { mark(pending_.back().done, stream_); }

  /// A stream waits for what its event marked at the time, so the event is free again at once.
  void release_before(std::vector<Pending>::iterator end) {
    for (const Pending& call : std::span(pending_.begin(), end)) {
      spare_events_.push_back(call.done);
    }
    pending_.erase(pending_.begin(), end);
  }

  void replay(Graph* graph) {
    if (!graph) fail("dist: a captured step cannot run while the process exits");
    communicators_.throw_if_failed();

    wait_for_all();
    graph->launch();
    watchdog_.watch({Call(CallKind::bytes, "a captured step", *setup_.world), setup_.world, setup_.deadline},
                    device_stream());
  }

  /// A broken link shows now and not in some later step, and NCCL is warm before any capture.
  void try_out(const std::shared_ptr<const Team>& team) {
    const Tensor count = ones({1}, {.device = setup_.device});
    const Call call(CallKind::all_reduce, "the first all_reduce", *team, count);

    enqueue(request_for(call, team, CallMode::blocking, count, count),
            std::max(setup_.deadline, start_up_seconds));
    wait_for_all();

    const double counted = count.item();
    if (counted != team->size())
      fail(title(call), " counted ", counted, " of ", team->size(), " ranks", stuck_link_advice);
  }

  /// NCCL connects two ranks at their first send, which no capture can hold. A pair may have nothing for each
  /// other until a captured step, so a team's first exchange connects them all. Teams that never exchange are
  /// spared the buffers.
  void connect_pairs(const Work& first) {
    const Team& team = *first.team;
    if (connected_.contains(team.ranks)) return;
    if (runtime_.is_capturing()) {
      fail(title(first.call),
           ": the group's first exchange connects its ranks, so run it once before capturing");
    }

    const Tensor bytes = zeros({2, team.size()}, {.dtype = DType::uint8, .device = setup_.device});
    std::vector<Parcel> sends;
    std::vector<Parcel> receives;
    for (int peer = 0; peer < team.size(); ++peer) {
      sends.push_back({peer, bytes[0][peer]});
      receives.push_back({peer, bytes[1][peer]});
    }

    enqueue(
        {{first.call, first.team, nullptr, nullptr, sends, receives}, CallMode::overlapped, setup_.device},
        setup_.deadline);
    connected_.insert(team.ranks);
  }

  const NcclSetup setup_;
  Runtime& runtime_;
  cudaStream_t stream_;
  cudaEvent_t forked_ = new_event();
  std::vector<cudaEvent_t> spare_events_;

  Communicators communicators_;
  Watchdog watchdog_;

  std::vector<Pending> pending_;  ///< The calls that have not been waited for, up to number `calls_`.
  std::vector<std::weak_ptr<GraphSlot>> graphs_;
  std::set<std::vector<int>> connected_;  ///< The teams that have exchanged.
  int64_t calls_ = 0;
};

}  // namespace

bool is_built_with_nccl() {
  return true;
}

std::string why_nccl_is_too_old() {
  // If the library is missing, the first real call says so.
  int version = 0;
  if (ncclGetVersion(&version) != ncclSuccess || version >= NCCL_VERSION(2, 27, 3)) return "";

  // Up to 2.8 the code had one digit for the minor version.
  const int unit = version < 10000 ? 1000 : 10000;
  return text("NCCL ", version / unit, ".", version % unit / 100, ".", version % 100,
              " is loaded, but before 2.27.3 it can lose a send or hang");
}

std::unique_ptr<Transport> open_nccl(const NcclSetup& setup) {
  return std::make_unique<NcclTransport>(setup);
}

}  // namespace tandem::detail
