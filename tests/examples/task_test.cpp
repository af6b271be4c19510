#include "text/task.h"

#include <cmath>
#include <set>

#include "programs.h"
#include "text/contexts.h"
#include "text/wordnet.h"

using namespace tandem;
using namespace tandem::examples;
using namespace tandem::test;

namespace {

data::Batch all_of(const data::Dataset& dataset) {
  return data::Loader(dataset, {.batch_size = dataset.size(), .shuffle = false}).next();
}

data::Dataset contexts_of(const std::vector<std::string>& texts, const data::Vocabulary& vocabulary) {
  return cbow_contexts(Texts::training(data::Corpus(data::LabelledText{.texts = texts})), vocabulary,
                       1 << 20);
}

std::string repeated(const std::string& text, int count) {
  std::string all;
  for (int i = 0; i < count; ++i) {
    all += text;
  }
  return all;
}

/// Each text is its line's number.
data::Corpus numbered_lines(int64_t lines, int64_t classes, const std::function<int64_t(int64_t)>& label_of) {
  data::LabelledText rows;
  for (int64_t line = 0; line < lines; ++line) {
    rows.texts.push_back(std::to_string(line));
    rows.labels.push_back(label_of(line));
  }
  for (int64_t label = 0; label < classes; ++label) {
    rows.classes.push_back(std::to_string(1000 + label));
  }
  return data::Corpus(rows);
}

}  // namespace

TEST_CASE("a context is four words a side, and never crosses into another text") {
  const data::Vocabulary vocabulary({"a b c d e f g h i"});
  const data::Batch batch = all_of(contexts_of({"a b c d e f", "g", "h i"}, vocabulary));

  CHECK_EQUAL(batch[1].select(1, 0), tensor({1, 2, 3, 4, 5, 6, 8, 9}));
  CHECK_EQUAL(batch[0][0], tensor({0, 0, 0, 0, 2, 3, 4, 5}));
  CHECK_EQUAL(batch[0][5], tensor({2, 3, 4, 5, 0, 0, 0, 0}));
  CHECK_EQUAL(batch[0][7], tensor({0, 0, 0, 8, 0, 0, 0, 0}));
}

TEST_CASE("a window of any size has the words of its text, in memory and streamed") {
  const std::string text = "a b c d e f g h i j k l m n o p q r s t";
  const data::Vocabulary vocabulary({text});
  const Texts texts = Texts::training(data::Corpus(data::LabelledText{.texts = {"a b", text, "a b"}}));

  for (const int64_t window : {1, 7, 8, 14, 16}) {
    for (const int64_t memory : {1, 1 << 20}) {
      const data::Batch batch =
          all_of(cbow_contexts(texts, vocabulary, memory, {.window = window, .negatives = 2}));
      const Tensor words = pad(arange(20) + 1, {window, window});
      CHECK(batch[1].shape() == Shape{24, 3});

      for (int64_t i = 0; i < 20; ++i) {
        CHECK_EQUAL(
            batch[0][2 + i],
            cat({words.slice(0, i, i + window), words.slice(0, i + window + 1, i + 2 * window + 1)}, 0));
      }
    }
  }
}

TEST_CASE("subsampling keeps word2vec's share of a frequent word, and all of a rare one") {
  const std::vector<std::string> lines(9, repeated("a ", 990) + repeated("b ", 10));
  const Texts texts = Texts::training(data::Corpus(data::LabelledText{.texts = lines}));

  const auto kept = [&](int64_t memory) {
    return all_of(cbow_contexts(texts, data::Vocabulary(lines), memory, {.subsample = 0.0099}))[1].select(1,
                                                                                                          0);
  };
  CHECK(std::abs(sum(kept(1 << 20) == 1).item() - 8910 * 0.11) < 100);
  CHECK(sum(kept(1 << 20) == 2).item() == 90);
  CHECK_EQUAL(kept(1), kept(1 << 20));
}

TEST_CASE("negatives are drawn in proportion to count^0.75, and are never padding") {
  std::vector<std::string> texts(81, "a");
  texts.insert(texts.end(), 16, "b");
  texts.emplace_back("c");

  const data::Dataset contexts = contexts_of({repeated("a ", 7200)}, data::Vocabulary(texts));
  const Tensor negatives = all_of(contexts)[1].slice(1, 1, 6);
  const std::vector<double> expected = {0, 27000, 8000, 1000};

  for (int id = 0; id < 4; ++id) {
    CHECK(std::abs(sum(negatives == id).item() - expected[id]) <= 4 * std::sqrt(expected[id]));
  }
}

TEST_CASE("every tenth text is held out, and adds nothing to the vocabulary") {
  const ScratchFolder folder;
  const std::string rows = three_topics(9) + "unseen\tthe the rare rare rare\n";
  const TextTask task = load_text_task({.labelled = folder.write("rows.tsv", rows)});
  const data::Batch held_out = all_of(task.texts.held_out);

  CHECK(task.texts.training.size() == 9);
  CHECK(task.classes.at(held_out[1].item<int64_t>()) == "unseen");
  CHECK_EQUAL(held_out[0][0].slice(0, 0, 3), tensor({1, 1, 0}));
  CHECK_FALSE(task.vocabulary.id("rare"));
}

TEST_CASE("labels that come in turn are all trained on and all held out") {
  for (const int64_t period : {2, 4, 5, 6, 10, 20, 100}) {
    CAPTURE(period);
    const data::Corpus corpus =
        numbered_lines(period * 200, period, [=](int64_t line) { return line % period; });
    const Texts held_out = Texts::held_out(corpus, survey_labels(corpus, {}).holding_out);

    std::vector<int> counts(period);
    held_out.read(0, held_out.size(), [&](std::string_view, int64_t label) { ++counts[label]; });
    CHECK(std::ranges::min(counts) >= 10);
    CHECK(std::ranges::max(counts) <= 30);
  }
}

TEST_CASE("every tenth line stays held out unless that is unfair to a class") {
  const auto staggers = [](int64_t lines, int64_t classes, const std::function<int64_t(int64_t)>& label_of) {
    return survey_labels(numbered_lines(lines, classes, label_of), {}).holding_out == HoldingOut::staggered;
  };

  CHECK(staggers(20, 10, [](int64_t line) { return line % 10; }));
  CHECK(staggers(30, 2, [](int64_t line) { return line % 2; }));
  CHECK(staggers(1000, 2, [](int64_t line) { return line / 5 % 2; }));

  CHECK_FALSE(staggers(1000, 3, [](int64_t line) { return line % 3; }));
  CHECK_FALSE(staggers(1000, 143, [](int64_t line) { return line / 7; }));
  CHECK(survey_labels(data::Corpus(read_wordnet()), {}).holding_out == HoldingOut::tenth);

  for (uint64_t seed = 0; seed < 20; ++seed) {
    const std::vector<int64_t> labels = Generator(seed).integers({500}, 0, 2 + seed).to_vector<int64_t>();
    CHECK_FALSE(staggers(500, 2 + seed, [&](int64_t line) { return labels[line]; }));
  }
}

TEST_CASE("a staggered split has each line in one part, from wherever it is read") {
  const data::Corpus corpus = numbered_lines(237, 1, [](int64_t) { return 0; });
  std::multiset<std::string> seen;

  for (const Texts& part :
       {Texts::training(corpus, HoldingOut::staggered), Texts::held_out(corpus, HoldingOut::staggered)}) {
    for (int64_t i = 0; i < part.size(); ++i) {
      part.read(i, 1, [&](std::string_view text, int64_t) { seen.emplace(text); });
    }
  }
  CHECK(seen.size() == 237);
  CHECK(std::set(seen.begin(), seen.end()).size() == 237);
}

TEST_CASE("a few labels are drawn from all of a sorted file") {
  const ScratchFolder folder;
  std::string rows;
  for (int line = 0; line < 200; ++line) {
    rows += line < 100 ? "first\tsome words\n" : "second\tsome words\n";
  }

  const TextTask task = load_text_task({.labelled = folder.write("rows.tsv", rows), .labels = 20});
  const std::vector<int64_t> labels = all_of(task.texts.training)[1].to_vector<int64_t>();

  CHECK(labels.size() == 20);
  CHECK(std::set(labels.begin(), labels.end()).size() == 2);
}

TEST_CASE("a file whose first column is not the label is refused") {
  const ScratchFolder folder;
  std::string rows;
  for (int line = 0; line < 20; ++line) {
    rows += std::to_string(line) + "\tpets\tsome words\n";
  }

  CHECK_ERROR(load_text_task({.labelled = folder.write("rows.tsv", rows)}),
              "20 different labels on 20 lines");
}

TEST_CASE("CBOW learns from a text of its own, even one that is a single line") {
  const ScratchFolder folder;
  const std::string line = repeated("north south ", 3000);

  const TextTask task = load_text_task(
      {.text = folder.write("line.txt", line), .labelled = folder.write("rows.tsv", three_topics(30))});

  CHECK(task.contexts.training.size() + task.contexts.held_out.size() == 6000);
  CHECK(task.vocabulary.id("north"));
  CHECK(task.vocabulary.id("cat"));
}

TEST_CASE("texts that do not fit the budget stream as the same samples") {
  const ScratchFolder folder;
  for (const int part : {1, 2}) {
    std::string text;
    for (int word = 0; word < 20'000; ++word) {
      text +=
          "w" + std::to_string(word * word % 991 + word % 2 * word) + (word % (7 * part) < 2 ? "\n" : " ");
    }
    folder.write("part" + std::to_string(part) + ".txt", text);
  }

  const TextTaskOptions options = {.text = folder.path(),
                                   .labelled = folder.write("rows.tsv", three_topics(1500))};
  const TextTask whole = load_text_task(options);
  const TextTask streamed = load_text_task(options, 0, 50'000);

  const auto check_same = [](const data::Dataset& expected, const data::Dataset& dataset) {
    data::Loader loader(dataset, {.batch_size = 500, .shuffle = false, .memory_budget = 150'000});
    REQUIRE(dataset.size() == expected.size());

    for (const data::Batch& batch : data::Loader(expected, {.batch_size = 500, .shuffle = false})) {
      const data::Batch found = loader.next();
      CHECK_EQUAL(found[0], batch[0]);
      CHECK_EQUAL(found[1], batch[1]);
    }
  };
  check_same(whole.contexts.training, streamed.contexts.training);
  check_same(whole.contexts.held_out, streamed.contexts.held_out);
  check_same(whole.texts.training, streamed.texts.training);
  check_same(whole.texts.held_out, streamed.texts.held_out);
}

TEST_CASE("WordNet's glosses come with their lexicographer files") {
  const data::LabelledText glosses = read_wordnet();

  CHECK(glosses.texts.size() == 117659);
  CHECK(std::set(glosses.labels.begin(), glosses.labels.end()).size() == 45);
  CHECK(glosses.texts.front().starts_with("that which is perceived"));
  CHECK(glosses.classes.at(glosses.labels.front()) == "noun.Tops");
}
