#include <array>

#include <tandem/autograd/internal/multiply.h>
#include <tandem/autograd/internal/recurrence.h>
#include <tandem/autograd/internal/saved_factor.h>
#include <tandem/autograd/ops.h>
#include <tandem/autograd/record.h>
#include <tandem/core/factories.h>
#include <tandem/core/internal/backend.h>

namespace tandem::detail {
namespace {

using autograd::Backward;
using autograd::Saved;

/// A recurrence through time, which keeps every state. State t + 1 follows state t, or precedes it if
/// reversed.
class Unrolled {
 public:
  explicit Unrolled(const Recurrence& given)
      : cell_(given.cell),
        is_reversed_(given.is_reversed),
        steps_(given.from_inputs.size(0)),
        from_inputs_(given.from_inputs.detach().contiguous()),
        weight_(given.weight.detach(), from_inputs_->dtype()),
        lengths_(given.lengths),
        from_hidden_(empty(from_inputs_->shape(), {.device = from_inputs_->device()})),
        hidden_(states_from(given.hidden, from_inputs_->dtype())),
        memory_(states_from(given.memory, DType::float32)) {}

  std::array<Tensor, 2> forward(const Tensor& bias) const {
    // A transposed factor is slower on the CPU, so for several steps a copy pays.
    const Tensor weight = steps_ > 1 ? (*weight_).transpose().contiguous() : (*weight_).transpose();

    for (int64_t i = 0; i < steps_; ++i) {
      const int64_t time = is_reversed_ ? steps_ - 1 - i : i;
      const CellStep step = step_at(time);

      multiply({.out = step.from_hidden, .a = step.hidden, .b = weight, .bias = bias});
      kernels().forward((*hidden_)[after(time)], state_at(*memory_, after(time)), step);
    }
    return {hidden_->slice(0, after(0), after(steps_)), state_at(*memory_, is_reversed_ ? 0 : steps_)};
  }

  void operator()(Backward& pass) const {
    const Tensor weight = *weight_;
    const Tensor outputs = pass.grad(0).contiguous();
    const Tensor to_inputs = empty(from_inputs_->shape(), from_inputs_->options());
    const Tensor to_hidden = cell_ == Cell::lstm ? to_inputs : empty(to_inputs.shape(), to_inputs.options());

    const auto no_gradient = [&] {
      return zeros({outputs.size(1), outputs.size(2)}, {.device = outputs.device()});
    };
    CellGradients grads = {.through_gates = no_gradient(), .hidden = no_gradient()};
    if (cell_ == Cell::lstm) grads.memory = pass.grad(1).clone();

    for (int64_t left = steps_ - 1; left >= 0; --left) {
      const int64_t time = is_reversed_ ? steps_ - 1 - left : left;
      grads.from_input = to_inputs[time];
      grads.from_hidden = to_hidden[time];
      grads.output = outputs[time];

      kernels().backward(grads, step_at(time));
      if (left > 0 || pass.wants(3))
        multiply({.out = grads.through_gates, .a = grads.from_hidden, .b = weight});
    }

    give_parameter_gradients(pass, to_hidden);
    pass.give(0, to_inputs);
    if (pass.wants(3)) pass.give(3, grads.hidden + grads.through_gates);
    pass.give(4, grads.memory);
  }

 private:
  RecurrentKernels& kernels() const { return backend(*from_inputs_).recurrent; }

  int64_t before(int64_t time) const { return time + is_reversed_; }
  int64_t after(int64_t time) const { return time + !is_reversed_; }
  static Tensor state_at(const Tensor& states, int64_t place) {
    return states.defined() ? states[place] : Tensor();
  }

  Tensor states_from(const Tensor& first, DType dtype) const {
    if (!first.defined()) return {};

    Tensor states =
        empty({steps_ + 1, first.size(0), first.size(1)}, {.dtype = dtype, .device = first.device()});
    states[is_reversed_ ? steps_ : 0].copy_(first.detach());
    return states;
  }

  CellStep step_at(int64_t time) const {
    return {.cell = cell_,
            .from_input = (*from_inputs_)[time],
            .from_hidden = (*from_hidden_)[time],
            .hidden = (*hidden_)[before(time)],
            .memory = state_at(*memory_, before(time)),
            .lengths = *lengths_,
            .time = time};
  }

  /// One GEMM for all steps.
  void give_parameter_gradients(Backward& pass, const Tensor& to_hidden) const {
    if (!pass.wants(1)) return pass.give(2, to_hidden);

    const int64_t rows = steps_ * to_hidden.size(1);
    const int64_t gates = to_hidden.size(2), width = hidden_->size(2);
    const Tensor grad_weight = empty({gates, width}, from_hidden_->options());
    const Tensor grad_bias = pass.wants(2) ? empty({gates}, from_hidden_->options()) : Tensor();

    multiply({.out = grad_weight,
              .a = to_hidden.reshape({rows, gates}).transpose(),
              .b = hidden_->slice(0, before(0), before(steps_)).reshape({rows, width}),
              .row_sums = grad_bias});
    pass.give(1, grad_weight);
    pass.give(2, grad_bias);
  }

  Cell cell_;
  bool is_reversed_;
  int64_t steps_;
  Saved from_inputs_;
  SavedFactor weight_;
  Saved lengths_, from_hidden_, hidden_, memory_;
};

}  // namespace

RecurrentStates run_recurrence(const Recurrence& given) {
  const Unrolled unrolled(given);
  const Tensor bias = given.bias.defined() ? given.bias.detach().to(DType::float32).contiguous() : Tensor();

  const auto [hidden, last_memory] =
      autograd::record(given.cell == Cell::lstm ? "lstm" : "gru", unrolled.forward(bias),
                       {given.from_inputs, given.weight, given.bias, given.hidden, given.memory}, unrolled);
  return {hidden, last_memory};
}

}  // namespace tandem::detail
