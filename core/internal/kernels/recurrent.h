#pragma once

#include <tandem/core/tensor.h>

namespace tandem::detail {

enum class Cell { lstm, gru };

constexpr int gate_count(Cell cell) {
  return cell == Cell::lstm ? 4 : 3;
}

/// What a time step reads. States are [batch, width], and the gates' terms [batch, gates * width], in
/// PyTorch's order. `from_input` and `hidden` have one floating dtype. None is empty.
struct CellStep {
  Cell cell;
  Tensor from_input;
  Tensor from_hidden;  ///< float32
  Tensor hidden;
  Tensor memory;  ///< float32, and only for an LSTM

  Tensor lengths;  ///< optional int64 [batch]. A sample whose length is at most `time` keeps its state.
  int64_t time;
};

/// The gradient of the next hidden state is the sum of `output`, `through_gates` and `hidden`.
struct CellGradients {
  Tensor from_input, from_hidden;  ///< Written, in the floating dtype. An LSTM's may be one tensor.
  Tensor output;                   ///< floating
  Tensor through_gates;            ///< float32: what the next step's GEMM passes back

  Tensor hidden, memory;  ///< float32: those of the next state, which become those of this step's
};

/// All of a time step but its GEMM, in one launch.
class RecurrentKernels {
 public:
  virtual ~RecurrentKernels() = default;

  virtual void forward(const Tensor& next_hidden, const Tensor& next_memory, const CellStep& step) = 0;
  virtual void backward(const CellGradients& grads, const CellStep& step) = 0;
};

}  // namespace tandem::detail
