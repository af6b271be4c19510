#include "models/gpt.h"

#include "support/ranks.h"

using namespace tandem;
using namespace tandem::test;
using examples::Gpt;

namespace {

/// The model, the batch and the answers of fixtures/make_transformer_fixtures.py.
struct Reference {
  Gpt model{{.layers = 2, .width = 16, .heads = 2, .context = 12}};
  StateDict answers = load(fixture("gpt_results.safetensors"));
  Tensor bytes = answers.at("bytes").to(device());
  Tensor labels = answers.at("labels").to(device());

  Reference() {
    model.load_state_dict(load(fixture("gpt_weights.safetensors")));
    model.to(device());
  }

  /// Each by its 2-norm, so that small gradients count as much as large ones.
  void check_gradients(double tolerance) const {
    for (const NamedTensor& parameter : model.parameters()) {
      INFO(parameter.name);
      const Tensor expected = answers.at(parameter.name);
      const Tensor error = parameter.tensor.grad().to(Device::cpu()) - expected;

      CHECK(sqrt(sum(error * error) / sum(expected * expected)).item() < tolerance);
    }
  }
};

void check_gpt_against_pytorch(Precision precision, double tolerance) {
  const Reference reference;

  set_precision(precision);
  const Tensor loss = Gpt::loss(reference.model(reference.bytes), reference.labels);
  loss.backward();
  set_precision(Precision::float32);

  CHECK_CLOSE(loss, reference.answers.at("loss"), tolerance / 10);
  reference.check_gradients(tolerance);
}

}  // namespace

TEST_CASE("the GPT's loss and gradients are PyTorch's") {
  check_gpt_against_pytorch(Precision::float32, 5e-6);
  check_gpt_against_pytorch(Precision::bfloat16, 4e-2);
}

TEST_CASE("ranks and micro-batches weigh by their tokens, of which some have none") {
  on_ranks(2, [](const dist::Group& world) {
    const Reference reference;
    dist::GradientSync sync(world, reference.model.parameters());

    const auto run = [&](int64_t row, bool counts, auto step) {
      const Tensor own = reference.labels.slice(0, row, row + 1);
      const Tensor labels = counts ? own : full(own.shape(), Gpt::no_label, own.options());
      (sync.*step)(Gpt::loss(reference.model(reference.bytes.slice(0, row, row + 1)), labels),
                   Gpt::count(labels));
    };

    // The three rows have 4, 11 and 10 tokens.
    run(world.rank(), true, &dist::GradientSync::accumulate);
    run(2, world.rank() == 0, &dist::GradientSync::backward);
    reference.check_gradients(5e-6);
  });
}

TEST_CASE("a captured GPT step follows an eager one to the bit, and allocates nothing") {
  const auto train = [](bool captures) {
    const Reference reference;
    const dist::Group alone(device());
    dist::GradientSync sync(alone, reference.model.parameters());
    optim::AdamW adam(reference.model.parameters(), {.lr = 0.01});

    const auto eager = [&](const Tensor& bytes, const Tensor& labels) {
      adam.zero_grad();
      sync.backward(Gpt::loss(reference.model(bytes), labels), Gpt::count(labels));
      adam.step();
    };
    dist::CapturedStep captured(alone, eager);

    int64_t allocations = 0;
    for (const int64_t row : {0, 1, 2, 0}) {
      const Tensor bytes = reference.bytes.slice(0, row, row + 1);
      const Tensor labels = reference.labels.slice(0, row, row + 1);

      allocations = memory_stats(device()).system_allocations;
      captures ? captured(bytes, labels) : eager(bytes, labels);
    }
    CHECK(memory_stats(device()).system_allocations == allocations);
    return dist::checksum(reference.model.parameters());
  };

  CHECK(train(true) == train(false));
}

TEST_CASE("the GPT's stages hold the whole model's parameters once, and only the table twice") {
  const examples::GptOptions options = {.layers = 5, .width = 8, .heads = 2, .context = 4, .seed = 3};
  const Gpt whole(options);
  const StateDict expected = whole.state_dict();
  const Tensor bytes = randint(0, 256, {2, 4});

  for (const int stages : {2, 3, 5}) {
    size_t parameters = 0;
    Tensor x = bytes;

    for (int index = 0; index < stages; ++index) {
      const Gpt stage(options, index, stages);
      CHECK(stage.tied_parameters().size() == (index == 0 || index == stages - 1 ? 1 : 0));

      for (const NamedTensor& parameter : stage.parameters()) {
        CHECK_EQUAL(parameter.tensor, expected.at(parameter.name));
        ++parameters;
      }
      x = stage(x);
    }
    CHECK(parameters == expected.tensors.size() + 1);
    CHECK_EQUAL(x, whole(bytes));
  }

  CHECK(dist::checksum(Gpt({.layers = 5, .width = 8, .heads = 2, .context = 4}).parameters()) !=
        dist::checksum(whole.parameters()));
  CHECK_ERROR(Gpt(options, 0, 6), "stage 0 of 6 from 5 layers");
  CHECK_ERROR(whole(randint(0, 256, {2, 5})), "at most 4 tokens");
}
