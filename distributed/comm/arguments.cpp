#include <tandem/core/internal/backend.h>
#include <tandem/core/internal/fail.h>
#include <tandem/distributed/comm/arguments.h>

namespace tandem::detail {

int64_t& public_calls() {
  thread_local int64_t count = 0;
  return count;
}

void refuse_under_capture(const char* call, const dist::Group& group) {
  if (group.size() > 1 && backend(group.device()).runtime.is_capturing()) {
    fail(call, ": it runs on the host, so it cannot be part of a captured step");
  }
}

Tensor checked_for(const char* call, const dist::Group& group, const Tensor& tensor) {
  if (!tensor.defined()) fail(call, ": the tensor is undefined");

  if (tensor.device().is_cpu()) {
    refuse_under_capture(call, group);
  } else if (tensor.device() != group.device()) {
    fail(call, ": the tensor is on ", tensor.device(), ", but group '", group.name(), "' is on ",
         group.device());
  }

  ++public_calls();
  return tensor.detach();
}

Tensor checked_rows(const char* call, const dist::Group& group, const Tensor& tensor) {
  const Tensor plain = checked_for(call, group, tensor);
  if (plain.dim() == 0) fail(call, ": the tensor is a scalar, but needs a dimension 0");
  return plain.contiguous();
}

Shape with_rows(const Tensor& tensor, int64_t rows) {
  Shape shape = tensor.shape();
  shape[0] = rows;
  return shape;
}

}  // namespace tandem::detail
