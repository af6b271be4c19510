// Four public models, from their own files, against what answers.py has written.

#include "models/pretrained/gpt2.h"
#include "models/pretrained/minilm.h"
#include "models/pretrained/resnet18.h"
#include "models/trainers.h"
#include "support/testing.h"

using namespace tandem;
using namespace tandem::examples;

namespace {

StateDict answers_for(const std::string& model) {
  const char* folder = std::getenv("TANDEM_ANSWERS");
  REQUIRE_MESSAGE(folder, "start this through tests/models/pretrained/run");
  return load(std::string(folder) + "/" + model + ".safetensors");
}

template <class Model>
void load_pretrained(Model& model, const std::string& path) {
  model.load_pretrained(path);
}

void load_pretrained(Gpt& model, const std::string& path) {
  load_gpt2(model, path);
}

template <class Model>
void check_matches_pytorch(const std::string& name, Model model = {}) {
  const StateDict answers = answers_for(name);
  const Tensor x = answers.at("x").to(test::device()), y = answers.at("y").to(test::device());

  load_pretrained(model, answers.metadata.at("weights"));
  model.to(test::device());

  model.eval();
  CHECK_CLOSE(model(x), answers.at("before"), 2e-5);

  model.train();
  ModelTrainer<Model> step(dist::Group(test::device()), model, {.lr = 2e-5, .eps = 1e-6});
  for (int i = 0; i < 5; ++i)
    CHECK_CLOSE(step(x, y), answers.at("losses")[i], 1e-4);

  model.eval();
  CHECK_CLOSE(model(x), answers.at("after"), 1e-3);
  CHECK_FALSE(test::difference(answers.at("before"), answers.at("after"), 1e-2).empty());
}

}  // namespace

TEST_CASE("GPT-2, through the fused head, with and without recomputation") {
  GptOptions options = gpt2_options;

  for (const bool recomputes : {false, true}) {
    CAPTURE(recomputes);
    options.recomputes = recomputes;
    check_matches_pytorch("Gpt2", Gpt(options));
  }
}

TEST_CASE("DistilGPT-2, with a shorter context") {
  GptOptions options = gpt2_options;
  options.layers = 6;
  options.context = 20;
  check_matches_pytorch("DistilGpt2", Gpt(options));
}

TEST_CASE("MiniLM, on a padded batch") {
  check_matches_pytorch<MiniLm>("MiniLm");
}

TEST_CASE("ResNet-18") {
  check_matches_pytorch<ResNet18>("ResNet18");
}
