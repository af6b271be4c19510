#include "loans.h"

#include <utility>

#include "check.h"

namespace tandem::detail::cuda {

std::shared_ptr<void> Loans::add(std::function<void()> give_back) {
  const std::lock_guard lock(mutex_);
  return add_while_locked(std::move(give_back));
}

std::shared_ptr<void> Loans::add_while_locked(std::function<void()> give_back) {
  std::shared_ptr<void> loan(this,
                             [give_back = std::move(give_back)](Loans* loans) { loans->end(give_back); });

  if (all_.size() == all_.capacity()) std::erase_if(all_, [](const auto& other) { return other.expired(); });
  all_.push_back(loan);
  if (captured_) captured_->push_back(loan);
  return loan;
}

void Loans::end(const std::function<void()>& give_back) {
  {
    // Another thread may just have begun a capture, which a wait would break.
    const std::lock_guard lock(mutex_);
    if (captured_) {
      add_while_locked(give_back);
      return;
    }

    ignore(cudaSetDevice(index_));
    ignore(cudaStreamSynchronize(stream_));
  }
  give_back();
}

std::shared_ptr<void> Loans::begin_capture() {
  const std::lock_guard lock(mutex_);
  captured_ = std::make_shared<std::vector<std::shared_ptr<void>>>();

  for (const std::weak_ptr<void>& loan : all_)
    captured_->push_back(loan.lock());
  return captured_;
}

void Loans::end_capture() {
  const std::lock_guard lock(mutex_);
  captured_ = nullptr;
}

}  // namespace tandem::detail::cuda
