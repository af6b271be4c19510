#pragma once

#include <tandem/distributed/group.h>

namespace tandem::detail {

/// How many collectives on tensors this thread has made through the public API.
int64_t& public_calls();

/// Host work would be done once, during the capture, and left out of every replay.
void refuse_under_capture(const char* call, const dist::Group& group);

/// The argument of a public collective, outside autograd, once it is known to suit the group.
Tensor checked_for(const char* call, const dist::Group& group, const Tensor& tensor);

/// The same, contiguous, for a tensor that is cut or joined along dimension 0.
Tensor checked_rows(const char* call, const dist::Group& group, const Tensor& tensor);

/// `tensor`'s shape, with another first size.
Shape with_rows(const Tensor& tensor, int64_t rows);

}  // namespace tandem::detail
