#pragma once

#include <tandem/core/internal/kernels/recurrent.h>

namespace tandem::detail {

/// One direction of one recurrent layer. Nothing is checked.
struct Recurrence {
  Cell cell;
  bool is_reversed;
  Tensor from_inputs;     ///< [steps, batch, gates * width]: the input's terms of the gates
  Tensor weight, bias;    ///< Those of the hidden state. The bias is optional.
  Tensor hidden, memory;  ///< The first state, [batch, width]. Only an LSTM has a memory.
  Tensor lengths;         ///< optional int64 [batch]
};

struct RecurrentStates {
  Tensor hidden;  ///< [steps, batch, width]. Past a sample's length, its state stays as it was.
  Tensor last_memory;
};

/// Each time step is a GEMM and one kernel, forward and backward.
RecurrentStates run_recurrence(const Recurrence& recurrence);

}  // namespace tandem::detail
