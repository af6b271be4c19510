#include <cmath>

#include <tandem/autograd/internal/compute.h>
#include <tandem/autograd/internal/dropout.h>
#include <tandem/autograd/internal/recurrence.h>
#include <tandem/autograd/ops.h>
#include <tandem/core/factories.h>
#include <tandem/core/internal/fail.h>
#include <tandem/core/random.h>
#include <tandem/nn/recurrent.h>

namespace tandem {
namespace detail {
namespace {

const char* name_of(Cell cell) {
  return cell == Cell::lstm ? "LSTM" : "GRU";
}

Tensor checked_lengths(const Tensor& given, const Tensor& x) {
  if (!given.defined()) return {};

  Tensor lengths = given.to(x.device()).to(DType::int64).contiguous();
  backend(x).index.expect((lengths >= 0) & (lengths <= x.size(1)),
                          "recurrent layer: a length is negative, or more than the input has, in sample ");
  return lengths;
}

}  // namespace

RecurrentLayers::RecurrentLayers(Cell cell, int64_t in_features, int64_t hidden,
                                 const nn::RecurrentOptions& options)
    : cell_(cell), in_features_(in_features), hidden_(hidden), options_(options) {
  if (in_features < 1 || hidden < 1 || options.layers < 1) {
    fail(name_of(cell), ": the features (", in_features, "), the hidden size (", hidden, ") and the layers (",
         options.layers, ") must be positive");
  }
  if (checked_probability(name_of(cell), options.dropout) > 0 && options.layers == 1)
    fail(name_of(cell), ": the dropout of ", options.dropout,
         " is applied between layers, but there is only one");

  const int64_t gates = gate_count(cell) * hidden;
  const double bound = 1 / std::sqrt(hidden);

  for (int64_t layer = 0; layer < options.layers; ++layer) {
    for (int direction = 0; direction <= options.bidirectional; ++direction) {
      const auto drawn = [&](const char* name, const Shape& shape, bool exists) -> Tensor& {
        return add_parameter(text(name, "_l", layer, direction > 0 ? "_reverse" : ""),
                             exists ? default_generator().uniform(shape, -bound, bound) : Tensor());
      };

      const int64_t features = layer == 0 ? in_features : (1 + options.bidirectional) * hidden;
      directions_.push_back(
          {drawn("weight_ih", {gates, features}, true), drawn("weight_hh", {gates, hidden}, true),
           drawn("bias_ih", {gates}, options.bias), drawn("bias_hh", {gates}, options.bias)});
    }
    if (layer > 0 && options.dropout > 0) dropout_identities_.push_back(draw_layer_identity());
  }
}

nn::LSTMResult RecurrentLayers::run_layers(const Tensor& x, const nn::RecurrentInputs& inputs) const {
  nn::LSTMResult result;

  result.output = observed(x, [&] {
    check_call(x, inputs);
    result = unroll(x, inputs);
    return result.output;
  });
  return result;
}

void RecurrentLayers::check_call(const Tensor& x, const nn::RecurrentInputs& inputs) const {
  const char* name = name_of(cell_);
  check_floating(name, "input", x);
  check_same_device(name, x, directions_.front().input_weight);

  if (x.dim() != 3 || x.size(1) == 0 || x.size(2) != in_features_)
    fail(name, ": input ", x.shape(), " is not [batch, a length of at least 1, ", in_features_, "]");
  if (cell_ == Cell::gru && inputs.cell.defined())
    fail("GRU: it was given a cell state, which only an LSTM has");

  for (const Tensor& state : {inputs.hidden, inputs.cell}) {
    if (!state.defined()) continue;
    check_floating(name, "state", state);
    check_same_device(name, x, state);

    if (const Shape shape = {std::ssize(directions_), x.size(0), hidden_}; state.shape() != shape)
      fail(name, ": the first state is ", state.shape(), ", but input ", x.shape(), " needs ", shape);
  }

  if (!inputs.lengths.defined()) return;
  check_indices(name, "lengths", inputs.lengths);
  if (inputs.lengths.shape() != Shape{x.size(0)})
    fail(name, ": input ", x.shape(), " needs ", x.size(0), " lengths, but got ", inputs.lengths.shape());
}

// Within, time comes first, so that each step's rows are contiguous.
nn::LSTMResult RecurrentLayers::unroll(const Tensor& x, const nn::RecurrentInputs& inputs) const {
  const Tensor lengths = checked_lengths(inputs.lengths, x);
  const Tensor is_within =
      lengths.defined() ? arange(x.size(1), x.device()).reshape({-1, 1, 1}) < lengths.unsqueeze(1) : Tensor();
  const auto without_padding = [&](const Tensor& steps) {
    return lengths.defined() ? where(is_within, steps, 0) : steps.contiguous();
  };

  const Tensor no_state = zeros({}, x.options()).expand({x.size(0), hidden_});
  const auto first_of = [&](const Tensor& states, int64_t i) {
    return states.defined() ? states[i] : no_state;
  };

  Tensor steps = without_padding(x.transpose(0, 1));
  std::vector<Tensor> last_hidden, last_memory;

  for (int64_t layer = 0, i = 0; layer < options_.layers; ++layer) {
    if (layer > 0 && options_.dropout > 0 && is_training())
      steps = dropout_in_layer(steps.transpose(0, 1), options_.dropout, dropout_identities_[layer - 1])
                  .transpose(0, 1)
                  .contiguous();

    std::vector<Tensor> outputs;
    for (int direction = 0; direction <= options_.bidirectional; ++direction, ++i) {
      const Direction& own = directions_[i];
      const RecurrentStates states =
          run_recurrence({.cell = cell_,
                          .is_reversed = direction > 0,
                          .from_inputs = linear(steps, own.input_weight, own.input_bias),
                          .weight = own.hidden_weight,
                          .bias = own.hidden_bias,
                          .hidden = first_of(inputs.hidden, i),
                          .memory = cell_ == Cell::lstm ? first_of(inputs.cell, i) : Tensor(),
                          .lengths = lengths});
      outputs.push_back(states.hidden);
      last_hidden.push_back(states.hidden[direction > 0 ? 0 : -1]);
      last_memory.push_back(states.last_memory);
    }
    steps = options_.bidirectional ? cat(outputs, 2) : outputs[0];
  }

  return {without_padding(steps).transpose(0, 1).contiguous(), stack(last_hidden),
          cell_ == Cell::lstm ? stack(last_memory) : Tensor()};
}

}  // namespace detail

nn::LSTM::LSTM(int64_t in_features, int64_t hidden, const RecurrentOptions& options)
    : RecurrentLayers(detail::Cell::lstm, in_features, hidden, options) {}

nn::LSTMResult nn::LSTM::operator()(const Tensor& x, const RecurrentInputs& inputs) const {
  return run_layers(x, inputs);
}

nn::GRU::GRU(int64_t in_features, int64_t hidden, const RecurrentOptions& options)
    : RecurrentLayers(detail::Cell::gru, in_features, hidden, options) {}

nn::GRUResult nn::GRU::operator()(const Tensor& x, const RecurrentInputs& inputs) const {
  const LSTMResult result = run_layers(x, inputs);
  return {result.output, result.hidden};
}

}  // namespace tandem
