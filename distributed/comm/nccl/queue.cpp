#include <tandem/core/factories.h>
#include <tandem/core/internal/backend.h>
#include <tandem/core/internal/gpus.h>
#include <tandem/core/internal/waits.h>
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

void order(cudaStream_t earlier, cudaEvent_t event, cudaStream_t later) {
  check_cuda(cudaEventRecord(event, earlier), "ordering streams");
  check_cuda(cudaStreamWaitEvent(later, event, 0), "ordering streams");
}

/// A graph that can be destroyed at exit, whoever still holds it.
using GraphSlot = std::unique_ptr<Graph>;

class StreamQueue final : public NcclQueue {
 public:
  explicit StreamQueue(const NcclSetup& setup)
      : setup_(setup),
        runtime_(backend(setup.device).runtime),
        stream_(new_communication_stream(runtime_)),
        communicators_(setup),
        watchdog_(setup, communicators_) {}

  void connect(const std::shared_ptr<const Team>& team) override {
    if (communicators_.serve(*team)) return;

    // Setting up a communicator waits for the GPU, on which no collective may be waiting for a peer.
    join();
    runtime_.synchronize();

    communicators_.create(team);
    try_out(team);
  }

  void start(Work work, const Tensor& output, const Tensor& input) override {
    enqueue(std::move(work), output, input, setup_.deadline);
  }

  void join() override {
    if (held_.empty()) return;

    const StreamWait wait;

    // Once the tensors are let go, another thread may queue a kernel on their memory. So the wait comes
    // first.
    try {
      order(stream_, joined_, device_stream());
    } catch (...) {
      held_.clear();
      throw;
    }
    held_.clear();
  }

  std::unique_ptr<Graph> capture(const std::function<void()>& work) override {
    join();
    const int64_t calls_before = calls_;

    std::unique_ptr<Graph> graph = runtime_.capture([&] {
      // A capture can end only once the communication stream is back in it, even after an exception.
      try {
        work();
      } catch (...) {
        join();
        throw;
      }
      join();
    });
    if (calls_ == calls_before) return graph;

    const auto slot = std::make_shared<GraphSlot>(std::move(graph));
    std::erase_if(graphs_, [](const std::weak_ptr<GraphSlot>& old) { return old.expired(); });
    graphs_.push_back(slot);
    return std::make_unique<WatchedGraph>(*this, slot);
  }

  void shut_down(bool is_normal_end) noexcept override {
    if (!is_normal_end) communicators_.abort("dist: this rank is exiting with an error");
    watchdog_.stop();

    for (const std::weak_ptr<GraphSlot>& graph : graphs_) {
      if (const std::shared_ptr<GraphSlot> slot = graph.lock()) slot->reset();
    }
    communicators_.destroy();
  }

 private:
  class WatchedGraph final : public Graph {
   public:
    WatchedGraph(StreamQueue& queue, std::shared_ptr<GraphSlot> slot)
        : queue_(queue), slot_(std::move(slot)) {}

    void launch() override { queue_.replay(slot_->get()); }

   private:
    StreamQueue& queue_;
    std::shared_ptr<GraphSlot> slot_;
  };

  cudaStream_t device_stream() { return static_cast<cudaStream_t>(runtime_.native_stream()); }

  void enqueue(Work work, const Tensor& output, const Tensor& input, double seconds) {
    communicators_.throw_if_failed();
    if (work.call.count == 0) return;

    work.output = data_of(output);
    work.input = data_of(input);
    order(device_stream(), forked_, stream_);
    held_.emplace_back(output, input);

    communicators_.enqueue(work, stream_);
    ++calls_;
    if (!runtime_.is_capturing()) watchdog_.watch(work.call, work.team, stream_, seconds);
  }

  void replay(Graph* graph) {
    if (!graph) fail("dist: a captured step cannot run while the process exits");
    communicators_.throw_if_failed();

    join();
    graph->launch();
    watchdog_.watch(Call(CallKind::bytes, "a captured step", *setup_.world), setup_.world, device_stream(),
                    setup_.deadline);
  }

  /// A broken link shows now and not in some later step, and NCCL is warm before any capture.
  void try_out(const std::shared_ptr<const Team>& team) {
    const Tensor count = ones({1}, {.device = setup_.device});
    const Call call(CallKind::all_reduce, "the first all_reduce", *team, count);

    enqueue({call, team}, count, count, std::max(setup_.deadline, start_up_seconds));
    join();

    const double counted = count.item();
    if (counted != team->size())
      fail(title(call), " counted ", counted, " of ", team->size(), " ranks", stuck_link_advice);
  }

  const NcclSetup setup_;
  Runtime& runtime_;
  cudaStream_t stream_;
  cudaEvent_t forked_ = new_event();
  cudaEvent_t joined_ = new_event();

  Communicators communicators_;
  Watchdog watchdog_;

  std::vector<std::pair<Tensor, Tensor>> held_;
  std::vector<std::weak_ptr<GraphSlot>> graphs_;
  int64_t calls_ = 0;
};

}  // namespace

bool is_built_with_nccl() {
  return true;
}

std::string gpu_identity(Device device) {
  return text("the GPU at ", gpu_info(device).bus_id);
}

std::unique_ptr<NcclQueue> open_nccl(const NcclSetup& setup) {
  return std::make_unique<StreamQueue>(setup);
}

}  // namespace tandem::detail
