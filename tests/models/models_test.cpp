// Five ordinary models. Each matches PyTorch, trains on two ranks as on one, and can be captured.

#include "answers.h"
#include "models/llama.h"
#include "models/lstm_language_model.h"
#include "models/trainers.h"
#include "models/unet.h"
#include "models/vae.h"
#include "support/ranks.h"

using namespace tandem;
using namespace tandem::examples;

namespace {

/// The fixture's name, and how to make its model.
template <class Model>
struct Recipe {
  std::string name;
  Model (*make)();

  /// The inputs, the targets or noise, and a key for each sample.
  data::Batch batch() const {
    const StateDict answers = test::answers_under(name);
    return {answers.at("x"), answers.at("y"), arange(4, test::device())};
  }
};

template <class Model>
struct Run {
  Model model;
  ModelTrainer<Model> trainer;

  Run(const Recipe<Model>& recipe, const dist::Group& world)
      : model(made(recipe)), trainer(world, model, {.lr = 0.01, .eps = 1e-3}) {}

  static Model made(const Recipe<Model>& recipe) {
    manual_seed(0);
    Model model = recipe.make();
    model.to(test::device());
    return model;
  }

  /// A model that takes noise gets its own, by the samples' keys.
  Tensor step(const data::Batch& batch) {
    const SampleKeys keys(batch[2]);
    return trainer(batch[0], is_floating(batch[1].dtype()) ? randn_like(batch[1]) : batch[1]);
  }
};

template <class Model>
void check_matches_pytorch(const Recipe<Model>& recipe) {
  Run run(recipe, dist::Group(test::device()));
  run.model.load_state_dict(test::answers_under(recipe.name + ".state"));
  const StateDict answers = test::answers_under(recipe.name);

  for (int step = 0; step < 3; ++step)
    CHECK_CLOSE(run.trainer(answers.at("x"), answers.at("y")), answers.at("losses")[step], 2e-6);
  test::check_state(run.model, test::answers_under(recipe.name + ".trained"), 5e-6);
}

/// Of four samples, the ranks take three and one.
data::Batch own_part(const dist::Group& world, data::Batch batch) {
  for (Tensor& field : batch)
    field = split(field, 3)[world.rank()];
  return batch;
}

template <class Model>
void check_two_ranks_equal_one(const Recipe<Model>& recipe, const dist::Group& world) {
  INFO(recipe.name);
  Run alone(recipe, dist::Group(world.device())), together(recipe, world);
  dist::CapturedStep step(world, [&](const data::Batch& batch) { together.step(batch); });

  for (int i = 0; i < 3; ++i) {
    alone.step(recipe.batch());
    step(own_part(world, recipe.batch()));
  }
  test::check_state(together.model, alone.model.state_dict(), 5e-6);
}

template <class Model>
void check_replays_equal_eager_steps(const Recipe<Model>& recipe) {
  const dist::Group alone(test::device());
  Run eager(recipe, alone), captured(recipe, alone);

  int calls = 0;
  dist::CapturedStep step(alone, [&](const data::Batch& batch) {
    ++calls;
    return captured.step(batch);
  });

  data::Batch batch = recipe.batch();
  for (int i = 0; i < 3; ++i, batch = {batch[0], batch[1], batch[2] + 4})
    CHECK_EQUAL(step(batch), eager.step(batch));

  CHECK(calls == (test::device().is_cuda() ? 2 : 3));
  test::check_state(captured.model, eager.model.state_dict(), 0);
}

template <class Model>
void check_on_one_rank(const Recipe<Model>& recipe) {
  check_matches_pytorch(recipe);
  check_replays_equal_eager_steps(recipe);
}

const Recipe<Vae> vae = {"vae", [] { return Vae(12, 8, 3); }};
const Recipe<Dcgan> dcgan = {"dcgan", [] { return Dcgan({.latent = 3, .channels = 2, .doublings = 2}); }};
const Recipe<LstmLanguageModel> lstm_model = {"lstm_model", [] { return LstmLanguageModel(11, 6); }};
const Recipe<UNet> unet = {"unet", [] { return UNet(2, 3); }};
const Recipe<Llama> llama = {"llama", [] { return Llama({11, 16, 12, 4, 2, 1}); }};

}  // namespace

TEST_CASE("a VAE matches PyTorch, and can be captured") {
  check_on_one_rank(vae);
}

TEST_CASE("a DCGAN matches PyTorch, and can be captured") {
  check_on_one_rank(dcgan);
}

TEST_CASE("an LSTM language model matches PyTorch, and can be captured") {
  check_on_one_rank(lstm_model);
}

TEST_CASE("a U-Net matches PyTorch, and can be captured") {
  check_on_one_rank(unet);
}

TEST_CASE("a Llama matches PyTorch, and can be captured") {
  check_on_one_rank(llama);
}

TEST_CASE("all five train on two ranks as on one") {
  test::on_ranks(2, [](const dist::Group& world) {
    check_two_ranks_equal_one(vae, world);
    check_two_ranks_equal_one(lstm_model, world);
    check_two_ranks_equal_one(unet, world);
    check_two_ranks_equal_one(llama, world);

    // BatchNorm's statistics are each rank's own, as under PyTorch's DDP.
    const auto with_group_norm = [] {
      return Dcgan({.latent = 3, .channels = 2, .doublings = 2, .batch_norm = false});
    };
    check_two_ranks_equal_one(Recipe<Dcgan>{"dcgan", with_group_norm}, world);
  });
}

TEST_CASE("with BatchNorm, a DCGAN on two ranks with the same batch trains as on one") {
  test::on_ranks(2, [](const dist::Group& world) {
    Run alone(dcgan, dist::Group(world.device())), together(dcgan, world);
    for (int i = 0; i < 2; ++i)
      CHECK_CLOSE(together.step(dcgan.batch()), alone.step(dcgan.batch()), 1e-6);
    test::check_state(together.model, alone.model.state_dict(), 1e-6);
  });
}

TEST_CASE("without keys, ranks that are seeded alike draw different noise") {
  test::on_ranks(2, [](const dist::Group& world) {
    manual_seed(0);
    const Tensor like = empty({50, 41}, test::here());
    const Tensor normal = world.all_gather(randn_like(like)), uniform = world.all_gather(rand_like(like));

    CHECK(std::abs(mean(normal[0] * normal[1]).item()) < 0.07);
    CHECK_CLOSE(stack({mean(normal), var(normal)}), tensor({0, 1}), 0.05);
    CHECK_CLOSE(stack({amin(uniform), mean(uniform), amax(uniform)}), tensor({0, 0.5, 1}), 0.01);

    randn_like(like.slice(0, 0, 1 + 5 * world.rank()));
    const Tensor orders = world.all_gather(randperm(9, test::device()));
    CHECK_EQUAL(orders[0], orders[1]);
    CHECK(sum(uniform[0] == uniform[1]).item() == 0);
  });
}

TEST_CASE("a Llama generates from its caches what it computes without them") {
  const NoGrad no_grad;
  const Llama model = Run<Llama>::made(llama);
  const Tensor ids = llama.batch()[0];

  KeyValueCache caches[] = {KeyValueCache(5, test::device())};
  const Tensor of_prompt = model(ids.slice(1, 0, 4), caches);
  CHECK_CLOSE(cat({of_prompt, model(ids.slice(1, 4, 5), caches)}, 1), model(ids), 2e-6);
}
