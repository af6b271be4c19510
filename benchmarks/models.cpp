// Whole training steps of the models in examples/models, from random weights, and generating text.

#include "harness/checks.h"
#include "harness/suite.h"
#include "models/llama.h"
#include "models/lstm_language_model.h"
#include "models/pretrained/gpt2.h"
#include "models/pretrained/minilm.h"
#include "models/pretrained/resnet18.h"
#include "models/trainers.h"
#include "models/unet.h"
#include "models/vae.h"

namespace tandem::bench {
namespace {

using namespace examples;

template <class Model>
void time_steps(Suite& suite, Model model, const Tensor& inputs, const Tensor& targets) {
  model.to(suite.device());
  const Tensor x = inputs.to(suite.device()), y = targets.to(suite.device());

  ModelTrainer<Model> trainer(suite.world(), model, {.lr = 1e-5});
  dist::CapturedStep step(suite.world(), std::ref(trainer));

  const double first_loss = step(x, y).item();
  check_loss_fell(first_loss, step(x, y).item());
  suite.measure({{.work = [&] { step(x, y); }}});
}

template <class Model>
void time_on_tokens(Suite& suite, Model model, int64_t vocabulary, const Shape& shape) {
  time_steps(suite, std::move(model), randint(1, vocabulary, shape), randint(1, vocabulary, shape));
}

/// Each sentence is two words shorter than the one before.
Tensor padded_sentences(int64_t batch, int64_t length) {
  return where(arange(length) < length - 2 * arange(batch).unsqueeze(1),
               randint(1, MiniLm::vocabulary, {batch, length}), 0);
}

Gpt distilgpt2() {
  GptOptions options = gpt2_options;
  options.layers = 6;
  return Gpt(options);
}

/// 16 tokens, one at a time, after a prompt of 4.
void time_generating(Suite& suite, Precision precision) {
  constexpr int64_t prompt_length = 4, generated = 16;
  Gpt model = distilgpt2();
  model.to(suite.device());

  std::vector<KeyValueCache> caches;
  while (std::ssize(caches) < model.options().layers)
    caches.emplace_back(prompt_length + generated, suite.device());

  const NoGrad no_grad;
  const Tensor prompt = randint(1, gpt2_options.vocabulary, {1, prompt_length}, suite.device());
  dist::CapturedStep next(
      suite.device(), [&](const Tensor& ids) { return argmax(model(ids, caches).select(1, -1), 1, true); });

  set_precision(precision);
  check_close("the logits", model(prompt, caches), model(prompt), 5e-2);

  suite.measure({{.work = [&] {
    for (KeyValueCache& cache : caches)
      cache.clear();

    Tensor ids = prompt;
    for (int64_t i = 0; i < generated; ++i)
      ids = next(ids);
  }}});
  set_precision(Precision::float32);
}

}  // namespace

void run_benchmarks(Suite& suite) {
  const auto size = [&](int64_t full, int64_t tiny) { return suite.size(full, tiny); };

  suite.run("VAE", [&] {
    const int64_t batch = size(128, 2), pixels = size(784, 8);
    time_steps(suite, Vae(pixels, size(400, 8), 20), rand({batch, pixels}), randn({batch, 20}));
  });
  suite.run("LSTM, words", [&] {
    time_on_tokens(suite, LstmLanguageModel(size(10000, 8), size(200, 8)), size(10000, 8),
                   {size(20, 2), size(35, 2)});
  });
  suite.run("Llama", [&] {
    const LlamaOptions options = {size(1024, 8), size(256, 16), size(704, 8), 8, 2, size(2, 1)};
    time_on_tokens(suite, Llama(options), options.vocabulary, {size(8, 1), size(128, 4)});
  });
  if (suite.quick()) return;

  suite.run("LSTM, bytes", [&] { time_on_tokens(suite, LstmLanguageModel(256, 256), 256, {32, 100}); });
  suite.run("DCGAN", [&] { time_steps(suite, Dcgan(), randn({16, 3, 64, 64}), randn({16, 100, 1, 1})); });
  suite.run("U-Net", [&] {
    time_steps(suite, UNet(32, 4), randn({4, 3, 64, 64}), randint(0, 4, {4, 64, 64}));
  });
  suite.run("DistilGPT-2", [&] { time_on_tokens(suite, distilgpt2(), gpt2_options.vocabulary, {2, 128}); });
  suite.run("MiniLM", [&] { time_steps(suite, MiniLm(), padded_sentences(8, 64), padded_sentences(8, 64)); });
  suite.run("ResNet-18", [&] {
    time_steps(suite, ResNet18(), randn({4, 3, 224, 224}), randint(0, 1000, {4}));
  });

  suite.run("generating", [&] { time_generating(suite, Precision::float32); });
  suite.run("generating bf16", [&] { time_generating(suite, Precision::bfloat16); });
}

}  // namespace tandem::bench
