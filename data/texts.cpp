#include <algorithm>

#include <tandem/core/internal/fail.h>
#include <tandem/data/texts.h>

namespace tandem::data {
namespace {

/// Of some texts from all over the corpus.
int64_t mean_text_length(const Corpus& corpus, const Vocabulary& vocabulary) {
  constexpr int64_t places = 16, run = 64;
  int64_t texts = 0, ids = 0;

  for (int64_t place = 0; place < places; ++place) {
    const int64_t first = corpus.size() * place / places;

    corpus.read(first, std::min(run, corpus.size() - first), [&](std::string_view text, int64_t) {
      ids += std::ssize(vocabulary.encode(text));
      ++texts;
    });
  }
  return 1 + ids / std::max<int64_t>(texts, 1);
}

}  // namespace

Dataset from_texts(const Corpus& corpus, const Vocabulary& vocabulary, const TextOptions& options) {
  const std::optional<int64_t> length = options.length;
  if (length && *length < 1) detail::fail("from_texts: the length is ", *length, ", but must be at least 1");
  if (vocabulary.size() == 1) detail::fail("from_texts: the vocabulary has no words");

  std::vector<Field> fields = {length
                                   ? Field{.shape = {*length}, .dtype = DType::int64}
                                   : Field{.bags = {{.mean_length = mean_text_length(corpus, vocabulary)}}}};
  if (!corpus.classes().empty()) fields.push_back({.dtype = DType::int64});

  return from_ranges(corpus.size(), std::move(fields), [=](int64_t first, const Batch& rows) {
    int64_t* words = length ? rows[0].data<int64_t>() : nullptr;
    int64_t* labels = corpus.classes().empty() ? nullptr : rows[1].data<int64_t>();
    int64_t row = 0;

    corpus.read(first, rows.size(), [&](std::string_view text, int64_t label) {
      std::vector<int64_t> ids = vocabulary.encode(text);
      if (length) ids.resize(*length, Vocabulary::padding_id);

      length ? void(std::ranges::copy(ids, words + row * *length)) : rows.write_bag(0, row, ids);
      if (labels) labels[row] = label;
      ++row;
    });
  });
}

}  // namespace tandem::data
