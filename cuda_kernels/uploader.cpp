#include "uploader.h"

#include <algorithm>
#include <cstring>

namespace tandem::detail::cuda {
namespace {

/// Pinned memory cannot be swapped out, so a host that is this far ahead waits after all.
constexpr int64_t max_staged_bytes = 256 << 20;

}  // namespace

void Uploader::upload(const Tensor& destination, const Tensor& source) {
  // Before the lock, since gathering a sharded parameter may upload too.
  auto* to = static_cast<std::byte*>(destination.raw_data());
  const auto* from = static_cast<const std::byte*>(source.raw_data());

  const std::lock_guard lock(mutex_);
  if (source.is_pinned()) {
    make_room();
    return queue(to, source);
  }

  // The GPU copies one piece while the host stages the next.
  for (int64_t offset = 0; offset < source.nbytes(); offset += piece_bytes) {
    make_room();

    const int64_t bytes = std::min(piece_bytes, source.nbytes() - offset);
    const Tensor piece = empty({bytes}, {.dtype = DType::uint8, .pinned = true});
    std::memcpy(piece.raw_data(), from + offset, bytes);
    queue(to + offset, piece);
  }
}

void Uploader::release_finished() {
  const std::lock_guard lock(mutex_);
  release_while_done();
}

void Uploader::make_room() {
  release_while_done();
  while (staged_bytes_ >= max_staged_bytes) {
    copies_.front().done.wait();
    release_oldest();
  }
}

void Uploader::queue(void* destination, const Tensor& source) {
  if (spare_events_.empty()) spare_events_.emplace_back(context_);

  // A view of its own holds the memory even if the caller's tensor moves to another device.
  copies_.push_back({source.detach(), std::move(spare_events_.back())});
  spare_events_.pop_back();
  staged_bytes_ += source.nbytes();

  check(cudaMemcpyAsync(destination, source.raw_data(), source.nbytes(), cudaMemcpyHostToDevice,
                        context_.stream()),
        "copying to the GPU");
  copies_.back().done.record();
}

void Uploader::release_oldest() {
  staged_bytes_ -= copies_.front().source.nbytes();
  spare_events_.push_back(std::move(copies_.front().done));
  copies_.erase(copies_.begin());
}

void Uploader::release_while_done() {
  context_.select();
  while (!copies_.empty() && copies_.front().done.has_passed()) {
    release_oldest();
  }
}

}  // namespace tandem::detail::cuda
