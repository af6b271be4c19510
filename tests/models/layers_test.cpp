// Recurrent layers and cross-attention against PyTorch, and the layers that only wrap an op.

#include <cmath>

#include "answers.h"

using namespace tandem;
using test::device;
using test::here;

namespace {

/// `call(inputs)` gives the layer's outputs.
template <class Call>
void check_layer(const std::string& name, nn::Module& layer, Call call) {
  for (const Precision precision : {Precision::float32, Precision::bfloat16}) {
    INFO(name, precision == Precision::float32 ? "" : " in bfloat16");
    const double tolerance = precision == Precision::float32 ? 3e-6 : 5e-2;

    layer.load_state_dict(test::answers_under(name + ".state"));
    layer.to(device());
    layer.zero_grad();

    const StateDict answers = test::answers_under(name), inputs = test::answers_under(name + ".in");
    NamedTensors leaves = layer.parameters();
    for (const auto& [input, tensor] : inputs.tensors)
      leaves.push_back({input, tensor.requires_grad_()});

    set_precision(precision);
    const std::vector<Tensor> outputs = call(inputs);
    Tensor loss = zeros({}, here());

    for (size_t i = 0; i < outputs.size(); ++i) {
      CHECK_CLOSE(outputs[i], answers.at("out." + std::to_string(i)), tolerance);
      loss = loss + sum(outputs[i] * answers.at("seed." + std::to_string(i)));
    }
    loss.backward();
    set_precision(Precision::float32);

    for (const NamedTensor& leaf : leaves) {
      INFO(leaf.name);
      CHECK_CLOSE(leaf.tensor.grad(), answers.at("grad." + leaf.name), tolerance);
    }
  }
}

}  // namespace

TEST_CASE("LSTM and GRU match PyTorch: stacked, bidirectional, with lengths and a first state") {
  const Tensor lengths = tensor<int32_t>({2, 4, 1}, device());

  // Whatever the padding holds is ignored.
  const auto padded = [&](const Tensor& x) {
    return masked_fill(x, arange(5, device()).unsqueeze(1) == 4, NAN);
  };

  nn::LSTM lstm(4, 9, {.layers = 2, .bidirectional = true});
  check_layer("lstm", lstm, [&](const StateDict& in) {
    const auto [output, hidden, cell] = lstm(padded(in.at("x")), {in.at("h"), in.at("c"), lengths});
    return std::vector{output, hidden, cell};
  });

  nn::GRU gru(4, 9, {.layers = 2, .bidirectional = true});
  check_layer("gru", gru, [&](const StateDict& in) {
    const auto [output, hidden] = gru(padded(in.at("x")), {.hidden = in.at("h"), .lengths = lengths});
    return std::vector{output, hidden};
  });

  nn::LSTM plain_lstm(4, 3, {.bias = false});
  check_layer("plain_lstm", plain_lstm,
              [&](const StateDict& in) { return std::vector{plain_lstm(in.at("x")).output}; });

  nn::GRU plain_gru(4, 3);
  check_layer("plain_gru", plain_gru,
              [&](const StateDict& in) { return std::vector{plain_gru(in.at("x")).hidden}; });
}

TEST_CASE("a recurrent layer takes an empty batch and an empty sample, and refuses what does not fit") {
  nn::LSTM lstm(2, 3);
  lstm.to(device());
  const Tensor x = ones({2, 4, 2}, here()), first = ones({1, 2, 3}, here());

  sum(lstm(x.slice(0, 0, 0)).output).backward();
  for (const NamedTensor& parameter : lstm.parameters())
    CHECK_EQUAL(parameter.tensor.grad(), zeros(parameter.tensor.shape()));

  const nn::LSTMResult result = lstm(x, {.hidden = first, .lengths = tensor<int64_t>({0, 4}, device())});
  CHECK_EQUAL(result.hidden[0][0], ones({3}));
  CHECK_EQUAL(result.output[0], zeros({4, 3}));

  CHECK_ERROR(lstm(x, {.lengths = tensor<int64_t>({4, 5}, device())}).output.to_vector(), "in sample 1");
  CHECK_ERROR(lstm(x, {.cell = first[0]}), "the first state is [2, 3], but input [2, 4, 2] needs [1, 2, 3]");
  CHECK_ERROR(lstm(x[0]), "LSTM: input [4, 2] is not [batch");
  CHECK_ERROR(nn::GRU(2, 3, {.dropout = 0.5}), "there is only one");
}

TEST_CASE("dropout within layers follows the samples' keys, and the mode") {
  nn::GRU gru(4, 4, {.layers = 2, .dropout = 0.5});
  nn::MultiheadAttention attention(4, 2, {.dropout = 0.5});
  const Tensor x = Generator(1).normal({3, 5, 4}).to(device());

  const auto check = [&](nn::Module& layer, auto call) {
    const auto from_sample = [&](int64_t first) {
      const SampleKeys keys(arange(3, device()).slice(0, first, 3));
      return call(x.slice(0, first, 3));
    };
    layer.to(device());

    const Tensor in_training = from_sample(0);
    CHECK_CLOSE(from_sample(2)[0], in_training[2], 1e-6);

    layer.eval();
    CHECK_EQUAL(from_sample(0), call(x));
    CHECK_FALSE(test::difference(call(x), in_training, 1e-2).empty());
  };
  check(gru, [&](const Tensor& samples) { return gru(samples).output; });
  check(attention, [&](const Tensor& samples) { return attention(samples); });
}

TEST_CASE("cross-attention with padding matches PyTorch, and is self-attention on equal inputs") {
  nn::MultiheadAttention attention(6, 2);
  const Tensor keep = arange(4, device()) < tensor<int64_t>({4, 2}, device()).reshape({2, 1, 1, 1});

  check_layer("cross", attention, [&](const StateDict& in) {
    return std::vector{attention(in.at("x"), in.at("k"), in.at("v"), {.mask = keep})};
  });

  const Tensor x = test::answers_under("cross.in").at("k");
  CHECK_CLOSE(attention(x, {.mask = keep}), attention(x, x, x, {.mask = keep}), 1e-6);
  CHECK_ERROR(attention(x, {.mask = keep.squeeze(1)}), "give it the four dimensions");
}

TEST_CASE("layers that wrap an op pass on their options") {
  const Tensor x = Generator(2).normal({2, 4, 5});

  const nn::Conv1d conv(4, 6, 3, {.stride = 2, .padding = 1, .dilation = 2, .groups = 2});
  CHECK(conv.weight.shape() == Shape{6, 2, 3});
  CHECK_EQUAL(conv(x), conv1d(x, conv.weight, conv.bias, {2, 1, 2, 2}));

  const nn::ConvTranspose2d up(4, 6, 3, {.stride = 2, .output_padding = 1, .groups = 2, .dilation = 2});
  CHECK(up.weight.shape() == Shape{4, 3, 3, 3});
  CHECK_EQUAL(up(x.unsqueeze(2)), conv_transpose2d(x.unsqueeze(2), up.weight, up.bias, {2, 0, 1, 2, 2}));

  const nn::Sequential chain{nn::Identity(),
                             nn::GELUTanh(),
                             nn::Softplus(),
                             nn::Softmax(1),
                             nn::Sigmoid(),
                             nn::LogSoftmax(2),
                             nn::Upsample({.size = {7}})};
  CHECK_EQUAL(chain(x),
              interpolate(log_softmax(sigmoid(softmax(softplus(gelu_tanh(x)), 1)), 2), {.size = {7}}));
}

TEST_CASE("in bfloat16, a linear layer gives the same bits with and without a graph") {
  nn::Linear layer(70, 130);
  layer.to(device());
  set_precision(Precision::bfloat16);

  for (const int64_t rows : {1, 2, 7, 40}) {
    const Tensor x = Generator(rows).normal({rows, 70}).to(device());
    const Tensor recorded = layer(x);

    const NoGrad no_grad;
    CHECK_EQUAL(layer(x), recorded);
  }
  set_precision(Precision::float32);
}
