#include "runtime.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include <tandem/core/factories.h>
#include <tandem/core/internal/backend.h>
#include <tandem/core/internal/cause.h>

#include "allowed_in_capture.h"
#include "capture.h"

namespace tandem::detail::cuda {
namespace {

CudaRuntime& runtime_of(const Tensor& tensor) {
  return static_cast<CudaRuntime&>(backend(tensor).runtime);
}

void queue_copy(const Context& context, void* to, const void* from, int64_t bytes, cudaMemcpyKind kind) {
  if (bytes > 0) check(cudaMemcpyAsync(to, from, bytes, kind, context.stream()), "copying from the GPU");
}

class CudaDownload final : public Download {
 public:
  explicit CudaDownload(const Context& context) : context_(context), done_(context) {}

  /// The pinned memory must not be reused before the copy has written it.
  ~CudaDownload() override {
    try {
      const AllowedInCapture allowed;
      done_.wait();
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the device has failed, so nothing runs any more
    }
  }

  void start(const Tensor& source) override {
    values_ = {};
    values_ = empty(source.shape(), {.dtype = source.dtype(), .pinned = true});

    queue_copy(context_, values_.raw_data(), source.raw_data(), source.nbytes(), cudaMemcpyDeviceToHost);
    done_.record();
  }

  Tensor values() override { return done_.has_passed() ? values_ : Tensor(); }

 private:
  const Context& context_;
  Event done_;
  Tensor values_;
};

}  // namespace

std::unique_ptr<Download> CudaRuntime::make_download() {
  return std::make_unique<CudaDownload>(context_);
}

void CudaRuntime::transfer(const Tensor& destination, const Tensor& source) {
  if (source.device().is_cpu()) {
    forbid_in_capture("copy a tensor from the CPU", "Copy it before the step");
    if (source.nbytes() > 0) uploader_.upload(destination, source);
  } else if (destination.device().is_cpu()) {
    forbid_in_capture("read a tensor's values", "Read them after the step");
    download(destination, source);
  } else if (source.device() == destination.device()) {
    queue_copy(context_, destination.raw_data(), source.raw_data(), source.nbytes(),
               cudaMemcpyDeviceToDevice);
  } else {
    runtime_of(destination).copy_from_peer(destination, source, runtime_of(source));
  }
}

// CUDA's own copy to pageable memory holds the context's lock while it waits for the stream. Behind a stuck
// collective, that would stop the CUDA calls of all threads.
void CudaRuntime::download(const Tensor& destination, const Tensor& source) {
  auto* to = static_cast<std::byte*>(destination.raw_data());
  const auto* from = static_cast<const std::byte*>(source.raw_data());
  const int64_t total = source.nbytes();

  if (destination.is_pinned() || total == 0) {
    queue_copy(context_, to, from, total, cudaMemcpyDeviceToHost);
    return synchronize();
  }

  const Tensor piece = empty({std::min(total, piece_bytes)}, {.dtype = DType::uint8, .pinned = true});

  for (int64_t offset = 0; offset < total; offset += piece_bytes) {
    const int64_t bytes = std::min(piece_bytes, total - offset);

    queue_copy(context_, piece.raw_data(), from + offset, bytes, cudaMemcpyDeviceToHost);
    synchronize();
    std::memcpy(to + offset, piece.raw_data(), bytes);
  }
}

void CudaRuntime::copy_from_peer(const Tensor& destination, const Tensor& source, const CudaRuntime& peer) {
  for (const CudaRuntime* runtime : {&std::as_const(*this), &peer}) {
    runtime->forbid_in_capture("copy between GPUs", "Copy before or after the step");
  }
  if (source.nbytes() == 0) return;

  Event source_written(peer.context_);
  source_written.record();
  source_written.hold_back(context_);

  check(cudaMemcpyPeerAsync(destination.raw_data(), context_.index(), source.raw_data(),
                            peer.context_.index(), source.nbytes(), context_.stream()),
        "copying between GPUs");

  // The peer may change the source, or reuse its memory, only after the copy.
  Event source_read(context_);
  source_read.record();
  source_read.hold_back(peer.context_);
}

void CudaRuntime::synchronize() {
  forbid_in_capture("wait for the GPU", "Wait after the step");

  check(cudaStreamSynchronize(context_.stream()), "running the queued work");
  uploader_.release_finished();
  throw_if_failed();
}

double CudaRuntime::time(const std::function<void()>& work) {
  forbid_in_capture("time the GPU", "Time the whole step");
  Event start(context_, cudaEventDefault);
  Event stop(context_, cudaEventDefault);

  start.record();
  work();
  stop.record();

  synchronize();
  return stop.seconds_since(start);
}

void CudaRuntime::order_streams(void* earlier, void* later) {
  if (earlier == later) return;
  forbid_in_capture("share a tensor with another stream", "Share it before or after the step");

  Event queued(context_);
  queued.record(static_cast<cudaStream_t>(earlier));
  queued.hold_back(static_cast<cudaStream_t>(later));
}

void CudaRuntime::finish_stream(void* stream) noexcept {
  try {
    if (stream == context_.stream()) return;

    const AllowedInCapture allowed;
    ignore(cudaStreamSynchronize(static_cast<cudaStream_t>(stream)));
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): CUDA has shut down, so nothing runs any more
  }
}

void CudaRuntime::throw_if_failed() {
  throw_if_aborted();

  // A fault can wait for the end of a capture, which would only record the clearing of it.
  if (!capturing_) throw_if_faulted();
}

void CudaRuntime::throw_if_faulted() {
  const std::lock_guard lock(fault_mutex_);
  const FaultRecord record = context_.faults();
  const volatile Fault& reported = *record.first;
  if (reported.kind == Fault::none) return;

  std::atomic_thread_fence(std::memory_order_acquire);
  const Fault fault = std::exchange(*record.first, {});

  // The flag falls in stream order: what is queued by now still skips its updates, and reports nothing new.
  check(cudaMemsetAsync(record.raised, 0, sizeof(int), context_.stream()), "clearing a fault");

  if (fault.kind == Fault::overflow) throw Error(overflow_message());
  if (fault.kind == Fault::unexpected) throw Error(text(fault.text, fault.value));
  if (fault.kind == Fault::bad_offset) throw Error(bad_offset_message(fault.value, fault.limit));
  if (fault.kind == Fault::bad_index) throw Error(bad_index_message(fault.text, fault.value, fault.limit));
  throw Error(fault.kind == Fault::bad_id ? bad_id_message(fault.value, fault.limit)
                                          : bad_label_message(fault.value, fault.limit));
}

void CudaRuntime::mark_failed(const std::string& message) {
  note_abort(message);
}

void CudaRuntime::cancel_updates() {
  static constexpr int raised = 1;
  context_.select();

  cudaStream_t created = nullptr;
  check(cudaStreamCreateWithFlags(&created, cudaStreamNonBlocking), "creating a stream");
  const Owned<cudaStream_t, cudaStreamDestroy> beside(created);

  check(cudaMemcpyAsync(context_.faults().raised, &raised, sizeof raised, cudaMemcpyHostToDevice, created),
        "raising the fault flag");
  check(cudaStreamSynchronize(created), "raising the fault flag");
}

std::unique_ptr<Graph> CudaRuntime::capture(const std::function<void()>& work) {
  forbid_in_capture("start another capture", "Capture only the outer step");

  struct Capturing {
    CudaRuntime& runtime;
    ~Capturing() {
      runtime.capturing_ = false;
      runtime.loans_.end_capture();
    }
  };
  const std::shared_ptr<void> borrowed = loans_.begin_capture();
  const Capturing capturing{*this};
  last_launch_ = std::make_shared<uint64_t>(0);
  capturing_ = true;

  return capture_graph(context_, allocator_, borrowed, last_launch_, work);
}

void CudaRuntime::forbid_in_capture(const char* what, const char* advice) const {
  if (capturing_) {
    fail("cannot ", what, " during capture on ", context_.device(),
         ": the step is being recorded, and does not run yet. ", advice);
  }
}

}  // namespace tandem::detail::cuda
