#include <tandem/core/factories.h>
#include <tandem/core/internal/backend.h>
#include <tandem/core/internal/fail.h>
#include <tandem/core/internal/waits.h>
#include <tandem/distributed/comm/gloo/queue.h>

namespace tandem::detail {
namespace {

/// A smaller call takes less time than handing it to another thread and back.
constexpr size_t least_bytes_to_overlap = 64 * 1024;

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

void GlooQueue::start(Work work, const Tensor& output, const Tensor& input, bool overlap) {
  Held held = {.output = output, .host_input = host_stand_in(input)};
  held.host_output = output.is_same(input) ? held.host_input : host_stand_in(output);
  if (is_on_gpu(input)) transfer(held.host_input, input);

  work.input = data_of(held.host_input);
  work.output = data_of(held.host_output);
  held_.push_back(std::move(held));

  const bool wakes_thread = overlap && work.call.bytes() >= least_bytes_to_overlap;
  {
    const std::lock_guard lock(mutex_);
    started_.push_back(std::move(work));
  }
  if (!wakes_thread) return;

  if (!std::exchange(has_thread_, true)) std::thread([this] { run_in_background(); }).detach();
  work_came_.notify_one();
}

void GlooQueue::join() {
  if (held_.empty()) return;
  const Wait wait(Awaited::ranks);

  std::unique_lock lock(mutex_);
  work_done_.wait(lock, [&] { return !running_; });
  run_waiting_calls(lock);

  started_.clear();
  next_ = 0;
  const std::exception_ptr error = std::exchange(error_, nullptr);
  lock.unlock();

  try {
    if (error) std::rethrow_exception(error);

    for (const Held& held : held_) {
      if (is_on_gpu(held.output)) transfer(held.output, held.host_output);
    }
  } catch (...) {
    held_.clear();
    throw;
  }
  held_.clear();
}

void GlooQueue::run_in_background() {
  std::unique_lock lock(mutex_);

  while (true) {
    work_came_.wait(lock, [&] { return !running_ && next_ < started_.size(); });
    run_waiting_calls(lock);
    work_done_.notify_one();
  }
}

void GlooQueue::run_waiting_calls(std::unique_lock<std::mutex>& lock) {
  running_ = true;

  while (next_ < started_.size()) {
    const Work work = std::move(started_[next_++]);
    if (error_) continue;

    lock.unlock();
    try {
      collectives_.run(work);
    } catch (...) {
      error_ = std::current_exception();
    }
    lock.lock();
  }
  running_ = false;
}

}  // namespace tandem::detail
