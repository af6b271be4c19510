#include <tandem/core/factories.h>
#include <tandem/core/internal/backend.h>
#include <tandem/core/internal/fail.h>
#include <tandem/core/internal/waits.h>
#include <tandem/distributed/comm/host/transport.h>

namespace tandem::detail {
namespace {

bool is_on_gpu(const Tensor& tensor) {
  return tensor.defined() && tensor.device().is_cuda();
}

Tensor host_stand_in(const Tensor& tensor) {
  return is_on_gpu(tensor) ? empty(tensor.shape(), {.dtype = tensor.dtype(), .pinned = true}) : tensor;
}

void transfer(const Tensor& to, const Tensor& from) {
  if (to.numel() > 0) backend(is_on_gpu(to) ? to : from).runtime.transfer(to, from);
}

}  // namespace

/// The same call on host memory, which the result keeps alive.
HostTransport::Pending HostTransport::stage(const Request& request) {
  const auto& [work, mode, device, output, input] = request;

  Pending call = {.work = work, .output = output, .host_input = host_stand_in(input)};
  call.host_output = output.is_same(input) ? call.host_input : host_stand_in(output);
  if (is_on_gpu(input)) transfer(call.host_input, input);

  if (device.is_cuda()) {
    call.work.input = data_of(call.host_input);
    call.work.output = data_of(call.host_output);
  }

  for (const auto& [peer, tensor] : work.sends) {
    call.host_sends.push_back({peer, host_stand_in(tensor)});
    if (device.is_cuda()) transfer(call.host_sends.back().tensor, tensor);
  }
  for (const Parcel& parcel : work.receives) {
    call.host_receives.push_back({parcel.peer, host_stand_in(parcel.tensor)});
    if (device.is_cuda()) call.receives.push_back(parcel);
  }
  call.work.sends = call.host_sends;
  call.work.receives = call.host_receives;
  return call;
}

void HostTransport::unstage(const Pending& call) {
  if (is_on_gpu(call.output)) transfer(call.output, call.host_output);

  for (size_t i = 0; i < call.receives.size(); ++i) {
    transfer(call.receives[i].tensor, call.host_receives[i].tensor);
  }
}

Handle HostTransport::start(Request request) {
  const Work& work = request.work;
  const CallMode mode = request.mode;
  if (backend(request.device).runtime.is_capturing()) {
    fail(title(work.call), ": a call through Gloo cannot be captured; give each rank a GPU of its own");
  }

  // A call that need not be queued or staged is done at once.
  if (mode != CallMode::overlapped && pending_.empty() && request.device.is_cpu()) {
    collectives_.run(work);
    return {};
  }

  Pending call = stage(request);
  const bool wakes_thread = mode == CallMode::overlapped && is_worth_a_thread(request);
  {
    const std::lock_guard lock(mutex_);
    pending_.push_back(std::move(call));
    ++started_;
    if (wakes_thread) overlapped_ = started_;
  }

  if (wakes_thread) {
    if (!std::exchange(has_thread_, true)) std::thread([this] { run_in_background(); }).detach();
    work_came_.notify_one();
  }
  return {this, started_};
}

void HostTransport::wait(int64_t number) {
  if (number > dropped_ && number <= released_) return;

  const Wait wait(Awaited::ranks);
  finish(number);

  try {
    for (const Pending& call : std::span(pending_).first(number - released_)) {
      unstage(call);
    }
  } catch (...) {
    release(number);
    throw;
  }
  release(number);
}

void HostTransport::wait_for_all() {
  if (started_ > released_) wait(started_);
}

std::unique_ptr<Graph> HostTransport::capture(Device device, const std::function<void()>& work) {
  return backend(device).runtime.capture(work);
}

HostCollectives& HostTransport::when_idle() {
  wait_for_all();
  return collectives_;
}

/// A small call takes less time than handing it to another thread and back. Between CPU ranks that share
/// memory, a call is nothing but copying, for which that thread would take a core from the kernels.
bool HostTransport::is_worth_a_thread(const Request& request) const {
  const bool only_copies = request.device.is_cpu() && mesh_.shares_memory(*request.work.team);
  return bytes_in(request.work) >= (only_copies ? 4 << 20 : 64 << 10);
}

void HostTransport::run_in_background() {
  std::unique_lock lock(mutex_);

  while (true) {
    work_came_.wait(lock, [&] { return !running_ && finished_ < overlapped_; });
    while (finished_ < started_) {
      run_next(lock);
    }
  }
}

void HostTransport::run_next(std::unique_lock<std::mutex>& lock) {
  if (failed_ == 0) {
    const Work work = std::move(pending_[finished_ - released_].work);
    running_ = true;
    lock.unlock();

    try {
      collectives_.run(work);
      lock.lock();
    } catch (...) {
      lock.lock();
      failed_ = finished_ + 1;
      error_ = std::current_exception();
    }
    running_ = false;
  }

  if (++finished_ == awaited_) work_done_.notify_one();
}

/// Runs the calls up to `number` here, unless the communication thread is at them.
void HostTransport::finish(int64_t number) {
  std::unique_lock lock(mutex_);
  awaited_ = number;
  work_done_.wait(lock, [&] { return finished_ >= number || !running_; });

  while (finished_ < number) {
    run_next(lock);
  }

  if (failed_ > 0 && failed_ <= number) {
    pending_.clear();
    dropped_ = released_ = finished_ = started_;
    failed_ = 0;
  }
  if (number <= dropped_) std::rethrow_exception(error_);

  if (finished_ < overlapped_) work_came_.notify_one();
}

void HostTransport::release(int64_t number) {
  const std::lock_guard lock(mutex_);
  pending_.erase(pending_.begin(), pending_.begin() + (number - released_));
  released_ = number;
}

}  // namespace tandem::detail
