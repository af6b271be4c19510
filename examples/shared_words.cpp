// An LSTM language model in one team and an attention classifier in the other, on one word table. The
// classifier gets few labels, so most of what it knows of words comes from the language model.
// docs/shared-words.md goes through it.
//
//   shared_words [LABELLED_FILE [STEPS [LABELS]]]

#include <cstdio>

#include <tandem/tandem.h>

#include "text/wordnet.h"

using namespace tandem;

constexpr int64_t width = 64, length = 20;

struct LanguageModel : nn::Module {
  nn::LSTM& lstm = add("lstm", nn::LSTM(width, width));
  nn::Linear& next = add("next", nn::Linear(width, width));

  /// Tells each next word from all the others in the team's batch, which spares a softmax over the
  /// vocabulary.
  Tensor loss(const dist::Group& team, const Tensor& vectors, const Tensor& is_word) const {
    const Tensor guesses = next(lstm(vectors.slice(1, 0, -1)).output).reshape({-1, width});
    const auto [candidates, offset] = dist::gather(team, vectors.slice(1, 1, length).reshape({-1, width}));

    const Tensor places = arange(guesses.size(0), team.device()) + offset;
    const Tensor targets = masked_fill(places, ~is_word.slice(1, 1, length).reshape({-1}), -1);
    return cross_entropy(linear(guesses, candidates), targets, {.ignore_index = -1});
  }
};

struct Classifier : nn::Module {
  nn::MultiheadAttention& attention = add("attention", nn::MultiheadAttention(width, 4));
  nn::Linear& head;

  explicit Classifier(int64_t classes) : head(add("head", nn::Linear(width, classes))) {}

  Tensor operator()(const Tensor& vectors, const Tensor& is_word) const {
    const Tensor mixed = vectors + attention(vectors, {.mask = is_word.unsqueeze(1).unsqueeze(1)});
    const Tensor weights = is_word.to(DType::float32).unsqueeze(2);
    return head(sum(mixed * weights, {1}) / sum(weights, {1}));
  }
};

struct Task {
  data::Dataset texts, labelled, held_out;
  int64_t words, classes, steps;
};

/// The classifier's held-out accuracy.
double train(const dist::Group& world, const Task& task, uint64_t seed, bool shares) {
  const bool classifies = world.rank() >= world.size() / 2;
  const dist::Group team = world.split(classifies ? "classifier" : "language");

  manual_seed(seed);
  nn::Embedding words(task.words, width, {.padding_id = 0, .sparse = true});
  words.load_state_dict({{{"weight", 0.1 * words.weight.detach()}}});

  LanguageModel language;
  Classifier classifier(task.classes);
  nn::Module& model = classifies ? static_cast<nn::Module&>(classifier) : language;
  words.to(world.device());
  model.to(world.device());

  dist::GradientSync sync(team, model.parameters());
  sync.share(shares ? world : team, words.parameters("words"));

  optim::Adam adam(words.parameters("words"), {.lr = shares ? 0.02 : 0.04, .lazy = true});
  adam.add_group(model.parameters(), {.lr = !classifies ? 0.003 : shares ? 0.0003 : 0.00002});

  const auto load = [&](const data::Dataset& rows) {
    return data::Loader(rows,
                        {.batch_size = 32, .seed = seed, .shard = team.shard(), .device = team.device()});
  };
  data::Loader loader = load(classifies ? task.labelled : task.texts);

  for (int64_t step = 0; step < task.steps && (shares || classifies); ++step) {
    const data::Batch batch = loader.next();
    const Tensor vectors = words(batch[0]), is_word = batch[0] != 0;

    adam.zero_grad();
    if (classifies) {
      // So small a weight leaves the table to the language model. Adam scales it back up for the layers.
      sync.backward((shares ? 1e-4 : 1) * cross_entropy(classifier(vectors, is_word), batch[1]),
                    batch.size());
    } else {
      sync.backward(language.loss(team, vectors, is_word), sum(is_word.slice(1, 1, length)));
    }
    adam.step();
  }

  const NoGrad no_grad;
  dist::Accuracy accuracy;
  for (const data::Batch& batch : load(task.held_out)) {
    if (classifies) accuracy.add(classifier(words(batch[0]), batch[0] != 0), batch[1]);
  }
  return accuracy.result(world);
}

int main(int argc, char** argv) try {
  const dist::Group world =
      dist::init({.ranks = dist::has_launcher() ? 0 : std::max(cuda_device_count(), 2)});
  if (world.size() < 2) throw Error("two teams need at least two ranks");

  const int64_t steps = argc > 2 ? std::stol(argv[2]) : 6000;
  const int64_t labels = argc > 3 ? std::stol(argv[3]) : 2000;

  const data::Corpus corpus = argc > 1 && *argv[1] != '\0' ? data::Corpus(argv[1], {.labelled = true})
                                                           : data::Corpus(examples::read_wordnet());
  data::WordCounts counts;
  corpus.read(0, corpus.size(), [&](std::string_view text, int64_t) { counts.add(text); });

  const data::Vocabulary words(counts, {.min_count = 3, .unknown = "<unk>", .end = "</s>"});
  const auto [texts, held_out] =
      data::random_split(data::from_texts(corpus, words, {.length = length}), corpus.size() / 10);

  for (const uint64_t seed : {0, 1, 2}) {
    const data::Dataset labelled = data::random_split(texts, labels, seed).chosen;
    const Task task = {texts, labelled, held_out, words.size(), std::ssize(corpus.classes()), steps};

    const double apart = train(world, task, seed, false), shared = train(world, task, seed, true);
    if (world.rank() == 0)
      std::printf("seed %lu: accuracy %.3f alone, %.3f with the shared table\n", seed, apart, shared);
  }
} catch (const std::exception& error) {
  return dist::report_failure(error);
}
