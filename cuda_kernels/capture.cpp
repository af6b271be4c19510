#include "capture.h"

#include "check.h"

namespace tandem::detail::cuda {
namespace {

using Recording = Owned<cudaGraph_t, cudaGraphDestroy>;

class CudaGraph final : public Graph {
 public:
  CudaGraph(const Context& context, CachingAllocator& allocator, std::shared_ptr<void> borrowed,
            std::shared_ptr<uint64_t> last_launch)
      : context_(context),
        allocator_(allocator),
        borrowed_(std::move(borrowed)),
        last_launch_(std::move(last_launch)) {}

  /// Replays that are still queued come before any later use of the blocks, since there is one stream.
  ~CudaGraph() override {
    if (cache_) allocator_.retire(*cache_);
  }

  void capture(const std::function<void()>& work) {
    const Recording recording = record(work);

    // Without the flag, collectives and sorts lose the priority of their streams.
    cudaGraphExec_t executable = nullptr;
    check(cudaGraphInstantiate(&executable, recording.get(), cudaGraphInstantiateFlagUseNodePriority),
          "building a graph");
    executable_.reset(executable);
  }

  void launch() override {
    check(cudaGraphLaunch(executable_.get(), context_.stream()), "launching a graph");
    *last_launch_ = ++launches;
  }

 private:
  Recording record(const std::function<void()>& work) {
    // The rules of capture bind this thread only, so a loader's thread may go on allocating.
    check(cudaStreamBeginCapture(context_.stream(), cudaStreamCaptureModeThreadLocal), "starting a capture");
    cache_ = allocator_.begin_private_cache();

    std::exception_ptr failure;
    try {
      work();
    } catch (...) {
      failure = std::current_exception();
    }

    // Even a failed capture must be ended, or the stream would never run anything again.
    allocator_.end_private_cache();
    cudaGraph_t graph = nullptr;
    const cudaError_t status = cudaStreamEndCapture(context_.stream(), &graph);
    Recording recording(graph);

    if (failure) {
      ignore(status);
      std::rethrow_exception(failure);
    }
    check(status, "ending a capture");
    return recording;
  }

  const Context& context_;
  CachingAllocator& allocator_;
  std::shared_ptr<void> borrowed_;
  std::shared_ptr<uint64_t> last_launch_;
  std::shared_ptr<CachingAllocator::Cache> cache_;
  Owned<cudaGraphExec_t, cudaGraphExecDestroy> executable_;
};

}  // namespace

std::unique_ptr<Graph> capture_graph(const Context& context, CachingAllocator& allocator,
                                     std::shared_ptr<void> borrowed, std::shared_ptr<uint64_t> last_launch,
                                     const std::function<void()>& work) {
  auto graph = std::make_unique<CudaGraph>(context, allocator, std::move(borrowed), std::move(last_launch));
  graph->capture(work);
  return graph;
}

}  // namespace tandem::detail::cuda
