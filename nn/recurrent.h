#pragma once

#include <tandem/nn/observable.h>

// Recurrent layers, with the batch first. Names, weight layouts and initial distributions are PyTorch's:
// `weight_ih_l0`, `weight_hh_l0`, `bias_ih_l0` and `bias_hh_l0`, with `_reverse` for the second direction.
namespace tandem::nn {

struct RecurrentOptions {
  int64_t layers = 1;
  bool bias = true;
  double dropout = 0;  ///< Between layers, in training.
  bool bidirectional = false;
};

/// All are optional.
struct RecurrentInputs {
  /// The first state, [layers * directions, batch, hidden]. Only an LSTM has a `cell`.
  Tensor hidden = {};
  Tensor cell = {};

  /// int32 or int64 [batch], in any order. Past a sample's length its input is ignored and its output is
  /// zero, and its last state is that of its own last step.
  Tensor lengths = {};
};

struct LSTMResult {
  Tensor output;  ///< [batch, length, directions * hidden], of the last layer
  Tensor hidden;  ///< The last state, shaped as the first.
  Tensor cell;
};

struct GRUResult {
  Tensor output;
  Tensor hidden;
};

}  // namespace tandem::nn

namespace tandem::detail {

enum class Cell;

class RecurrentLayers : public nn::Observable {
 protected:
  RecurrentLayers(Cell cell, int64_t in_features, int64_t hidden, const nn::RecurrentOptions& options);
  nn::LSTMResult run_layers(const Tensor& x, const nn::RecurrentInputs& inputs) const;

 private:
  struct Direction {
    Tensor &input_weight, &hidden_weight, &input_bias, &hidden_bias;
  };

  void check_call(const Tensor& x, const nn::RecurrentInputs& inputs) const;
  nn::LSTMResult unroll(const Tensor& x, const nn::RecurrentInputs& inputs) const;

  Cell cell_;
  int64_t in_features_, hidden_;
  nn::RecurrentOptions options_;
  std::vector<Direction> directions_;  ///< Those of each layer in turn.
  std::vector<uint64_t> dropout_identities_;
};

}  // namespace tandem::detail

namespace tandem::nn {

/// Over x [batch, length, in_features]. A forward hook sees the result's `output`.
class LSTM : public detail::RecurrentLayers {
 public:
  LSTM(int64_t in_features, int64_t hidden, const RecurrentOptions& options = {});
  LSTMResult operator()(const Tensor& x, const RecurrentInputs& inputs = {}) const;
};

class GRU : public detail::RecurrentLayers {
 public:
  GRU(int64_t in_features, int64_t hidden, const RecurrentOptions& options = {});
  GRUResult operator()(const Tensor& x, const RecurrentInputs& inputs = {}) const;
};

}  // namespace tandem::nn
