#include "contexts.h"

#include <algorithm>
#include <cmath>
#include <memory>

#include <tandem/core/factories.h>

#include "alias_table.h"

namespace tandem::examples {
namespace {

int64_t words_counted(const data::Vocabulary& vocabulary) {
  int64_t words = 0;
  for (int64_t id = 0; id < vocabulary.size(); ++id) {
    words += vocabulary.count(id);
  }
  return words;
}

std::vector<double> noise_weights(const data::Vocabulary& vocabulary) {
  std::vector<double> weights(vocabulary.size());
  for (int64_t id = 0; id < vocabulary.size(); ++id) {
    weights[id] = std::pow(vocabulary.count(id), 0.75);
  }
  return weights;
}

/// The words of each text that are trained on. Which are left out follows from their places, so it is the
/// same on every rank, and in every epoch.
class KeptWords {
 public:
  KeptWords(const Texts& texts, const data::Vocabulary& vocabulary, const ContextOptions& options)
      : texts_(texts), vocabulary_(vocabulary), seed_(options.seed) {
    const double threshold = options.subsample * words_counted(vocabulary);

    for (int64_t id = 0; threshold > 0 && id < vocabulary.size(); ++id) {
      const double ratio = threshold / vocabulary.count(id);
      if (id > 0 && std::sqrt(ratio) + ratio >= 1) break;
      shares_.push_back(std::sqrt(ratio) + ratio);
    }
  }

  int64_t texts() const { return texts_.size(); }

  /// Calls `visit(ids)` for each text, without ids if it would have only one.
  template <class Visit>
  void read(int64_t first, int64_t count, Visit visit) const {
    texts_.read(first, count, [&](std::string_view text, int64_t) {
      std::vector<int64_t> ids = vocabulary_.encode(text);
      uint64_t random = (seed_ * 0x9e3779b97f4a7c15 + first++) << 20;

      std::erase_if(ids,
                    [&](int64_t id) { return id < std::ssize(shares_) && uniform(++random) >= shares_[id]; });
      if (ids.size() < 2) ids.clear();
      visit(ids);
    });
  }

 private:
  static double uniform(uint64_t counter) {
    for (int round = 0; round < 2; ++round) {
      counter = (counter ^ counter >> 32) * 0xd6e8feb86659fd93;
    }
    return (counter >> 11) * 0x1p-53;
  }

  Texts texts_;
  data::Vocabulary vocabulary_;
  uint64_t seed_;
  std::vector<double> shares_;  ///< That are kept, of the commonest words.
};

// Shuffled samples miss the cache, so each should lie in one place. A word is stored as its id, with two
// counts above it: how many of the words before it and after it belong to the same text.

constexpr int id_bits = 25;
constexpr int count_bits = 3;
constexpr int32_t id_mask = (1 << id_bits) - 1;
constexpr int64_t highest_count = (1 << count_bits) - 1;

/// Some texts in a row, with a window to spare at both ends.
std::vector<int32_t> packed_words(const KeptWords& kept, int64_t first, int64_t count, int64_t window) {
  const int64_t most = std::min(window, highest_count);
  std::vector<int32_t> words(window);

  kept.read(first, count, [&](const std::vector<int64_t>& ids) {
    for (int64_t before = 0, after = std::ssize(ids) - 1; after >= 0; ++before, --after) {
      const int64_t counts = std::min(before, most) << count_bits | std::min(after, most);
      words.push_back(static_cast<int32_t>(counts << id_bits | ids[before]));
    }
  });
  words.resize(words.size() + window);
  return words;
}

/// How many words of its window belong to the text of `middle`, before it (-1) or after it (1). Where a count
/// is full, that of the word which it reaches goes on.
template <int direction>
int64_t reach(const int32_t* middle, int64_t window) {
  constexpr int shift = id_bits + (direction < 0 ? count_bits : 0);
  int64_t words = 0;

  for (int64_t count = highest_count; words < window && count == highest_count; words += count) {
    count = middle[direction * words] >> shift & highest_count;
    if (window <= highest_count) return count;
  }
  return words;
}

/// For a corpus that stays on disk: each sample's stretch of packed words, with its own in the middle.
class Stretches {
 public:
  Stretches(KeptWords kept, int64_t window) : kept_(std::move(kept)), window_(window) {
    Mark end = {};

    kept_.read(0, kept_.texts(), [&](const std::vector<int64_t>& ids) {
      if (marks_.empty() || end.sample - marks_.back().sample >= samples_between_marks) marks_.push_back(end);
      end = {.text = end.text + 1, .sample = end.sample + std::ssize(ids)};
    });
    marks_.push_back(end);
  }

  int64_t size() const { return marks_.back().sample; }

  void read(int64_t first, const data::Batch& rows) const {
    const int64_t end = first + rows.size();
    int32_t* out = rows[0].data<int32_t>();

    auto mark = std::ranges::upper_bound(marks_, first, {}, &Mark::sample) - 1;
    const auto last = std::ranges::lower_bound(marks_, end, {}, &Mark::sample);

    for (auto next = mark; mark != last; mark = next) {
      next += std::min(last - mark, marks_packed_at_once);

      const std::vector<int32_t> words = packed_words(kept_, mark->text, next->text - mark->text, window_);
      const int64_t stop = std::min(std::ssize(words) - 2 * window_, end - mark->sample);

      for (int64_t i = std::max<int64_t>(first - mark->sample, 0); i < stop; ++i) {
        out = std::copy_n(words.begin() + i, 2 * window_ + 1, out);
      }
    }
  }

 private:
  static constexpr int64_t samples_between_marks = 2048;
  static constexpr ptrdiff_t marks_packed_at_once = 64;

  struct Mark {
    int64_t text;
    int64_t sample;
  };

  KeptWords kept_;
  int64_t window_;
  std::vector<Mark> marks_;
};

struct SampleWriter {
  int64_t window, negatives;
  AliasTable noise;

  std::vector<data::Field> fields() const {
    return {{.shape = {2 * window}, .dtype = DType::int32},
            {.shape = {1 + negatives}, .dtype = DType::int32}};
  }

  /// `middle_of(row)` points at the word of the batch's sample `row`.
  template <class Locator>
  void write(Locator middle_of, data::Samples& samples, const data::Batch& batch) const {
    constexpr int64_t lookahead = 16;

    const Tensor drawn = samples.integers(negatives, 0, noise.tickets());
    const int64_t* tickets = drawn.data<int64_t>();

    int32_t* contexts = batch[0].data<int32_t>();
    int32_t* candidates = batch[1].data<int32_t>();

    for (int64_t row = 0, rows = batch.size(); row < rows; ++row) {
      if (row + lookahead < rows) {
        __builtin_prefetch(middle_of(row + lookahead) - window);
        __builtin_prefetch(middle_of(row + lookahead) + window);
      }
      write_context(contexts + row * 2 * window, middle_of(row));

      *candidates++ = *middle_of(row) & id_mask;
      for (int64_t i = 0; i < negatives; ++i) {
        *candidates++ = noise.id_of(*tickets++);
      }
    }
  }

  /// A product with 0 or 1 picks the words that count, without a branch.
  void write_context(int32_t* __restrict context, const int32_t* __restrict middle) const {
    static_assert(data::Vocabulary::padding_id == 0);
    const int64_t before = reach<-1>(middle, window), after = reach<1>(middle, window);

    for (int64_t i = 0; i < window; ++i) {
      context[i] = (middle[i - window] & id_mask) * (window - i <= before);
      context[window + i] = (middle[1 + i] & id_mask) * (i < after);
    }
  }
};

data::Dataset in_memory(const KeptWords& kept, const SampleWriter& writer) {
  // A tensor, because large ones get huge pages.
  const Tensor words = tensor(packed_words(kept, 0, kept.texts(), writer.window));

  const auto read = [words, writer](data::Samples& samples, const data::Batch& batch) {
    const int32_t* middles = words.data<int32_t>() + writer.window;
    writer.write([middles, indices = samples.indices()](int64_t row) { return middles + indices[row]; },
                 samples, batch);
  };
  return {words.numel() - 2 * writer.window, writer.fields(), read};
}

data::Dataset streamed(const KeptWords& kept, const SampleWriter& writer) {
  const int64_t stretch = 2 * writer.window + 1;
  const auto stretches = std::make_shared<const Stretches>(kept, writer.window);
  const data::Dataset rows =
      data::from_ranges(stretches->size(), {{.shape = {stretch}, .dtype = DType::int32}},
                        std::bind_front(&Stretches::read, stretches));

  return rows.map([writer, stretch](data::Samples& samples, const data::Batch& words) {
    data::Batch batch = {empty({words.size(), 2 * writer.window}, {.dtype = DType::int32}),
                         empty({words.size(), 1 + writer.negatives}, {.dtype = DType::int32})};

    const int32_t* middles = words[0].data<int32_t>() + writer.window;
    writer.write([=](int64_t row) { return middles + row * stretch; }, samples, batch);
    return batch;
  });
}

}  // namespace

data::Dataset cbow_contexts(const Texts& texts, const data::Vocabulary& vocabulary, int64_t memory,
                            const ContextOptions& options) {
  if (vocabulary.size() > id_mask) {
    throw Error("the text has " + std::to_string(vocabulary.size()) + " different words; the limit is " +
                std::to_string(id_mask));
  }

  // Packing holds the words twice for a moment.
  const bool fits = 2 * words_counted(vocabulary) * int64_t{sizeof(int32_t)} <= memory;
  return (fits ? in_memory : streamed)(
      KeptWords(texts, vocabulary, options),
      {options.window, options.negatives, AliasTable(noise_weights(vocabulary))});
}

}  // namespace tandem::examples
