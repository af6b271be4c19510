#include <utility>

#include <tandem/core/internal/recording.h>
#include <tandem/core/internal/tensor_impl.h>
#include <tandem/core/no_grad.h>

namespace tandem {
namespace {
thread_local bool recording = true;
}

NoGrad::NoGrad() : was_enabled_(std::exchange(recording, false)) {}

NoGrad::~NoGrad() {
  recording = was_enabled_;
}

bool detail::is_recording() {
  return recording;
}

bool detail::set_recording(bool records) {
  return std::exchange(recording, records);
}

bool detail::is_tracked(const Tensor& tensor) {
  return recording && tensor.requires_grad();
}

}  // namespace tandem
