#include "task.h"

#include <algorithm>

#include <tandem/core/factories.h>
#include <tandem/data/loader.h>

#include "line_digest.h"
#include "plumbing/activity.h"
#include "wordnet.h"

namespace tandem::examples {
namespace {

struct Source {
  std::string name;
  data::Corpus corpus;
  HoldingOut holding_out = HoldingOut::tenth;
  LineDigest counted = {};
};

Source labelled_source(const TextTaskOptions& options) {
  if (!options.labelled.empty()) return {options.labelled, data::Corpus(options.labelled, options.format)};
  if (options.needs_labels || options.text.empty()) return {"WordNet", data::Corpus(read_wordnet())};

  constexpr int64_t lines = Texts::held_out_every;
  return {"no labels", data::Corpus(data::LabelledText{
                           std::vector<std::string>(lines), std::vector<int64_t>(lines), {"none"}})};
}

Split<Texts> split(const Source& source) {
  if (source.corpus.size() < Texts::held_out_every) {
    throw Error(source.name + " has " + std::to_string(source.corpus.size()) +
                " lines of text, but needs at least 10, since every tenth is held out");
  }
  return {Texts::training(source.corpus, source.holding_out),
          Texts::held_out(source.corpus, source.holding_out)};
}

void check_labels_repeat(const Source& source) {
  const int64_t classes = std::ssize(source.corpus.classes());

  if (classes > source.corpus.size() * 9 / 10) {
    throw Error(source.name + " has " + std::to_string(classes) + " different labels on " +
                std::to_string(source.corpus.size()) + " lines; is the label in the first column?");
  }
}

data::Vocabulary vocabulary_of(std::vector<Source>& sources, int64_t min_count, int64_t memory) {
  data::WordCounts counts(memory);

  for (Source& source : sources) {
    const Texts texts = split(source).training;
    texts.read(0, texts.size(), [&](std::string_view text, int64_t) {
      counts.add(text);
      source.counted.add(text);
    });
  }
  return data::Vocabulary(counts, {.min_count = min_count});
}

Split<data::Dataset> contexts_of(const Source& source, const data::Vocabulary& vocabulary,
                                 const TextTaskOptions& options, uint64_t seed, int64_t memory) {
  const auto contexts_of_part = [&](const Texts& part, const std::string& lines, double subsample) {
    const ContextOptions& given = options.contexts;
    data::Dataset contexts =
        cbow_contexts(part, vocabulary, memory, {given.window, given.negatives, subsample, seed});

    if (contexts.size() == 0) {
      throw Error(source.name + " has too little text: none of the lines " + lines +
                  " has two words that occur " + std::to_string(options.min_count) + " times or more" +
                  (subsample > 0 ? ", after --subsample" : ""));
    }
    return contexts;
  };

  const Split<Texts> texts = split(source);
  return {contexts_of_part(texts.training, "for training", options.contexts.subsample),
          contexts_of_part(texts.held_out, "held out", 0)};
}

data::Dataset whole_texts(const Texts& texts, const data::Vocabulary& vocabulary) {
  int64_t words = 0;
  texts.read(0, texts.size(),
             [&](std::string_view text, int64_t) { words += std::ssize(vocabulary.encode(text)); });

  const auto read = [texts, vocabulary](int64_t first, const data::Batch& rows) {
    int64_t row = 0;
    texts.read(first, rows.size(), [&](std::string_view text, int64_t label) {
      rows.write_bag(0, row, vocabulary.encode(text));
      rows[1].data<int64_t>()[row++] = label;
    });
  };
  return data::from_ranges(
      texts.size(), {{.bags = {{.mean_length = words / texts.size()}}}, {.dtype = DType::int64}}, read);
}

data::Dataset labelled_rows(const Texts& texts, const data::Vocabulary& vocabulary, int64_t text_length,
                            int64_t memory) {
  if (text_length == 0) return whole_texts(texts, vocabulary);

  const auto read = [=](int64_t first, const data::Batch& rows) {
    int32_t* words = rows[0].data<int32_t>();
    int64_t* labels = rows[1].data<int64_t>();

    texts.read(first, rows.size(), [&](std::string_view text, int64_t label) {
      std::vector<int64_t> ids = vocabulary.encode(text);
      ids.resize(text_length, data::Vocabulary::padding_id);

      words = std::copy(ids.begin(), ids.end(), words);
      *labels++ = label;
    });
  };

  const int64_t row_bytes = text_length * sizeof(int32_t) + sizeof(int64_t);
  if (texts.size() * row_bytes > memory) {
    return data::from_ranges(
        texts.size(), {{.shape = {text_length}, .dtype = DType::int32}, {.dtype = DType::int64}}, read);
  }

  const data::Batch rows = {empty({texts.size(), text_length}, {.dtype = DType::int32}),
                            empty({texts.size()}, {.dtype = DType::int64})};
  read(0, rows);
  return data::from_tensors({rows[0], rows[1]});
}

/// Random rather than the first, since files are often sorted by label.
data::Dataset random_rows(const data::Dataset& rows, int64_t count, uint64_t seed, int64_t memory) {
  if (count > rows.size()) {
    throw Error("--labels is " + std::to_string(count) + ", but there are only " +
                std::to_string(rows.size()) + " rows for training");
  }

  const data::Batch chosen =
      data::Loader(rows, {.batch_size = count, .seed = seed, .memory_budget = memory}).next();
  return data::zip({data::from_bags(chosen.bags(0)), data::from_tensors({chosen[1]})});
}

}  // namespace

TextTask load_text_task(const TextTaskOptions& options, uint64_t seed, int64_t memory) {
  Source labelled = labelled_source(options);
  const LabelSurvey labels = survey_labels(labelled.corpus, options.holding_out);
  labelled.holding_out = labels.holding_out;

  const Split<Texts> texts = split(labelled);
  check_labels_repeat(labelled);

  std::vector<Source> sources = {labelled};
  if (!options.text.empty()) sources.push_back({options.text, data::Corpus(options.text)});

  activity = "counting words";
  const data::Vocabulary vocabulary = vocabulary_of(sources, options.min_count, memory);

  activity = "making the samples and the models";
  TextTask task = {.vocabulary = vocabulary,
                   .classes = labelled.corpus.classes(),
                   .contexts = contexts_of(sources.back(), vocabulary, options, seed, memory),
                   .texts = {labelled_rows(texts.training, vocabulary, options.text_words, memory * 9 / 10),
                             labelled_rows(texts.held_out, vocabulary, options.text_words, memory / 10)},
                   .labels = labels};
  if (!options.text.empty()) task.text_fingerprint = sources.back().counted.fingerprint();

  if (options.labels > 0)
    task.texts.training = random_rows(task.texts.training, options.labels, seed, memory);
  return task;
}

}  // namespace tandem::examples
