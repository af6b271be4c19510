#pragma once

#include <tandem/core/internal/data_or_null.h>
#include <tandem/core/internal/functors.h>
#include <tandem/core/internal/kernels/recurrent.h>

// The arithmetic of LSTM and GRU cells, once for both back ends. Backward computes the gates again.
//
// `lanes` stands for one unit on a GPU, and for a vector of units on the CPU. It has `read(pointer)`,
// `write(pointer, value)` and `map(functor, value)`.
namespace tandem::detail {

template <class T>
class CellTerms {
 public:
  explicit CellTerms(const CellStep& step)
      : batch(step.hidden.size(0)),
        width(step.hidden.size(1)),
        is_lstm_(step.cell == Cell::lstm),
        gates_(gate_count(step.cell)),
        from_input_(step.from_input.data<T>()),
        from_hidden_(step.from_hidden.data<float>()),
        hidden_(step.hidden.data<T>()),
        memory_(data_or_null<float>(step.memory)),
        lengths_(data_or_null<int64_t>(step.lengths)),
        time_(step.time) {}

  int64_t batch, width;

 protected:
  template <class Value>
  struct LstmGates {
    Value input, forget, candidate, output;
    Value memory, squashed;  ///< The next memory, and its tanh.
  };

  template <class Value>
  struct GruGates {
    Value reset, update, candidate;
    Value recalled;  ///< The hidden state's term of the candidate.
  };

  TANDEM_HOST_DEVICE bool has_ended(int64_t sample) const { return lengths_ && lengths_[sample] <= time_; }

  TANDEM_HOST_DEVICE int64_t place_of(int gate, int64_t sample, int64_t unit) const {
    return (sample * gates_ + gate) * width + unit;
  }

  template <class Lanes, class Functor>
  TANDEM_HOST_DEVICE auto activated(Lanes lanes, Functor functor, int64_t place) const {
    return lanes.map(functor, lanes.read(from_input_ + place) + lanes.read(from_hidden_ + place));
  }

  template <class Lanes>
  TANDEM_HOST_DEVICE auto lstm_gates(Lanes lanes, int64_t sample, int64_t unit) const {
    const auto input = activated(lanes, functors::Sigmoid{}, place_of(0, sample, unit));
    const auto forget = activated(lanes, functors::Sigmoid{}, place_of(1, sample, unit));
    const auto candidate = activated(lanes, functors::Tanh{}, place_of(2, sample, unit));
    const auto output = activated(lanes, functors::Sigmoid{}, place_of(3, sample, unit));

    auto memory = forget * lanes.read(memory_ + sample * width + unit) + input * candidate;
    return LstmGates<decltype(memory)>{input,  forget, candidate,
                                       output, memory, lanes.map(functors::Tanh{}, memory)};
  }

  template <class Lanes>
  TANDEM_HOST_DEVICE auto gru_gates(Lanes lanes, int64_t sample, int64_t unit) const {
    const auto reset = activated(lanes, functors::Sigmoid{}, place_of(0, sample, unit));
    const auto update = activated(lanes, functors::Sigmoid{}, place_of(1, sample, unit));

    const int64_t third = place_of(2, sample, unit);
    auto recalled = lanes.read(from_hidden_ + third);
    const auto candidate = lanes.map(functors::Tanh{}, lanes.read(from_input_ + third) + reset * recalled);
    return GruGates<decltype(recalled)>{reset, update, candidate, recalled};
  }

  bool is_lstm_;
  int gates_;
  const T* from_input_;
  const float* from_hidden_;
  const T* hidden_;
  const float* memory_;
  const int64_t* lengths_;
  int64_t time_;
};

template <class T>
class CellForward : public CellTerms<T> {
 public:
  CellForward(const Tensor& next_hidden, const Tensor& next_memory, const CellStep& step)
      : CellTerms<T>(step),
        next_hidden_(next_hidden.data<T>()),
        next_memory_(data_or_null<float>(next_memory)) {}

  template <class Lanes>
  TANDEM_HOST_DEVICE void operator()(Lanes lanes, int64_t sample, int64_t unit) const {
    const int64_t own = sample * this->width + unit;

    if (this->has_ended(sample)) {
      lanes.write(next_hidden_ + own, lanes.read(this->hidden_ + own));
      if (this->is_lstm_) lanes.write(next_memory_ + own, lanes.read(this->memory_ + own));
    } else if (this->is_lstm_) {
      const auto gates = this->lstm_gates(lanes, sample, unit);
      lanes.write(next_hidden_ + own, gates.output * gates.squashed);
      lanes.write(next_memory_ + own, gates.memory);
    } else {
      const auto gates = this->gru_gates(lanes, sample, unit);
      const auto hidden = lanes.read(this->hidden_ + own);
      lanes.write(next_hidden_ + own, gates.candidate + gates.update * (hidden - gates.candidate));
    }
  }

 private:
  T* next_hidden_;
  float* next_memory_;
};

template <class T>
class CellBackward : public CellTerms<T> {
 public:
  CellBackward(const CellGradients& grads, const CellStep& step)
      : CellTerms<T>(step),
        to_input_(grads.from_input.data<T>()),
        to_hidden_(grads.from_hidden.data<T>()),
        output_(grads.output.data<T>()),
        through_gates_(grads.through_gates.data<float>()),
        grad_hidden_(grads.hidden.data<float>()),
        grad_memory_(data_or_null<float>(grads.memory)) {}

  template <class Lanes>
  TANDEM_HOST_DEVICE void operator()(Lanes lanes, int64_t sample, int64_t unit) const {
    const int64_t own = sample * this->width + unit;
    auto grad = lanes.read(output_ + own) + lanes.read(through_gates_ + own) + lanes.read(grad_hidden_ + own);
    using Value = decltype(grad);

    const auto give = [&](int gate, Value slope) {
      lanes.write(to_input_ + this->place_of(gate, sample, unit), slope);
      if (to_hidden_ != to_input_) lanes.write(to_hidden_ + this->place_of(gate, sample, unit), slope);
    };

    if (this->has_ended(sample)) {
      for (int gate = 0; gate < this->gates_; ++gate) {
        give(gate, Value{});
      }
      lanes.write(grad_hidden_ + own, grad);
    } else if (this->is_lstm_) {
      const auto gates = this->lstm_gates(lanes, sample, unit);
      const Value of_memory =
          lanes.read(grad_memory_ + own) + grad * gates.output * (1 - gates.squashed * gates.squashed);

      give(0, of_memory * gates.candidate * gates.input * (1 - gates.input));
      give(1, of_memory * lanes.read(this->memory_ + own) * gates.forget * (1 - gates.forget));
      give(2, of_memory * gates.input * (1 - gates.candidate * gates.candidate));
      give(3, grad * gates.squashed * gates.output * (1 - gates.output));

      lanes.write(grad_memory_ + own, of_memory * gates.forget);
      lanes.write(grad_hidden_ + own, Value{});
    } else {
      const auto gates = this->gru_gates(lanes, sample, unit);
      const Value of_candidate = grad * (1 - gates.update) * (1 - gates.candidate * gates.candidate);

      give(0, of_candidate * gates.recalled * gates.reset * (1 - gates.reset));
      give(1, grad * (lanes.read(this->hidden_ + own) - gates.candidate) * gates.update * (1 - gates.update));
      lanes.write(to_input_ + this->place_of(2, sample, unit), of_candidate);
      lanes.write(to_hidden_ + this->place_of(2, sample, unit), of_candidate * gates.reset);

      lanes.write(grad_hidden_ + own, grad * gates.update);
    }
  }

 private:
  T *to_input_, *to_hidden_;
  const T* output_;
  const float* through_gates_;
  float *grad_hidden_, *grad_memory_;
};

}  // namespace tandem::detail
