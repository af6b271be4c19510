#include <algorithm>

#include <tandem/core/factories.h>
#include <tandem/core/internal/fail.h>
#include <tandem/data/formats/word_list.h>
#include <tandem/data/internal/unicode.h>
#include <tandem/data/internal/word_tally.h>
#include <tandem/data/internal/words.h>
#include <tandem/data/vocabulary.h>

namespace tandem::data {

using namespace detail;

struct WordCounts::Table : WordTally {
  using WordTally::WordTally;

  int64_t texts = 0;
};

WordCounts::WordCounts() : WordCounts(INT64_MAX) {}

WordCounts::WordCounts(int64_t memory_budget) : table_(std::make_unique<Table>(memory_budget)) {
  if (memory_budget <= 0)
    fail("word counts: the memory budget is ", memory_budget, ", which is not positive");
}

WordCounts::WordCounts(WordCounts&&) noexcept = default;
WordCounts& WordCounts::operator=(WordCounts&&) noexcept = default;
WordCounts::~WordCounts() = default;

void WordCounts::add(std::string_view text) {
  for_each_word(text, [this](std::string_view word) { table_->add(word); });
  ++table_->texts;
}

namespace {

WordCounts count_words(const std::vector<std::string>& texts) {
  WordCounts counts;
  for (const std::string& text : texts) {
    counts.add(text);
  }
  return counts;
}

WordList with_tokens(WordList list, const VocabularyOptions& options, int64_t unknown_words = 0,
                     int64_t texts = 0) {
  const auto id_of = [&](const std::optional<std::string>& token, int64_t count) -> int64_t {
    if (!token) return 0;

    const int64_t id = std::find(list.words.begin() + 1, list.words.end(), *token) - list.words.begin();
    if (id == std::ssize(list.words)) list.add(*token);
    list.counts[id] += count;
    return id;
  };

  list.unknown_id = id_of(options.unknown, unknown_words);
  list.end_id = id_of(options.end, texts);
  return list;
}

WordList by_frequency(const WordTally& tally, int64_t texts, const VocabularyOptions& options) {
  std::vector<std::pair<int64_t, std::string>> kept;
  int64_t left_out = 0;

  tally.for_each([&](std::string_view word, int64_t count) {
    count >= options.min_count ? void(kept.emplace_back(-count, word)) : void(left_out += count);
  });
  std::ranges::sort(kept);

  WordList list;
  for (auto& [negated_count, word] : kept) {
    list.add(std::move(word), -negated_count);
  }
  return with_tokens(std::move(list), options, left_out, texts);
}

/// One that a line of a file can hold.
bool is_good_word(std::string_view word) {
  return !word.empty() && word == without_spaces(word) && valid_utf8_bytes(word) == word.size() &&
         word.find_first_of(std::string_view("\0\t\r\n", 4)) == std::string_view::npos;
}

}  // namespace

struct Vocabulary::Table {
  Dictionary words;
  std::vector<int64_t> counts;
  int64_t unknown_id, end_id;

  /// For a list with "Paris" but no "paris", which is what a text is split into.
  TextMap<int64_t> by_folded_case = {};

  int64_t checked(int64_t id) const {
    if (id < 0 || id >= std::ssize(counts))
      fail("vocabulary: there is no id ", id, " among its ", counts.size());
    return id;
  }

  /// 0 if it has none.
  int64_t id_in_text(std::string_view word) const {
    if (const std::optional<int64_t> id = words.find(word)) return *id;

    const auto found = by_folded_case.find(word);
    return found == by_folded_case.end() ? unknown_id : found->second;
  }
};

Vocabulary::Vocabulary(WordList list, const std::string& source) {
  auto table = std::make_shared<Table>(
      Table{Dictionary(std::move(list.words)), std::move(list.counts), list.unknown_id, list.end_id});
  const std::vector<std::string>& words = table->words.texts();

  for (int64_t id = 1; id < std::ssize(words); ++id) {
    if (!is_good_word(words[id])) {
      fail(source, ": word ", id, " is ", excerpt(words[id]),
           ", but must be UTF-8 that is not empty, has no tab or ", "line break, and no space at either end");
    }
    if (std::string folded = case_folded(words[id]); folded != words[id])
      table->by_folded_case.emplace(std::move(folded), id);
  }

  if (const std::string* word = table->words.repeated())
    fail(source, ": the word ", excerpt(*word), " is there twice");
  if (list.end_id != 0 && list.end_id == list.unknown_id)
    fail(source, ": the unknown token is the end token too");
  table_ = std::move(table);
}

Vocabulary::Vocabulary() : Vocabulary(WordList(), "vocabulary") {}

Vocabulary::Vocabulary(const std::vector<std::string>& texts, const VocabularyOptions& options)
    : Vocabulary(count_words(texts), options) {}

Vocabulary::Vocabulary(const WordCounts& counts, const VocabularyOptions& options)
    : Vocabulary(by_frequency(*counts.table_, counts.table_->texts, options), "vocabulary") {}

Vocabulary Vocabulary::from_list(const std::vector<std::string>& words, const VocabularyOptions& options) {
  if (options.min_count > 1)
    fail("vocabulary: min_count is ", options.min_count, ", but a list has no counts");

  WordList list;
  for (const std::string& word : words) {
    list.add(word);
  }
  return {with_tokens(std::move(list), options), "vocabulary"};
}

Vocabulary Vocabulary::load(const std::string& path) {
  return {read_word_list(path), path};
}

void Vocabulary::save(const std::string& path) const {
  write_word_list({table_->words.texts(), table_->counts, table_->unknown_id, table_->end_id}, path);
}

int64_t Vocabulary::size() const {
  return std::ssize(table_->counts);
}

std::optional<int64_t> Vocabulary::id(std::string_view word) const {
  return word.empty() ? std::nullopt : table_->words.find(word);
}

std::optional<int64_t> Vocabulary::unknown_id() const {
  return table_->unknown_id == 0 ? std::nullopt : std::optional(table_->unknown_id);
}

std::optional<int64_t> Vocabulary::end_id() const {
  return table_->end_id == 0 ? std::nullopt : std::optional(table_->end_id);
}

const std::string& Vocabulary::word(int64_t id) const {
  return table_->words.texts()[table_->checked(id)];
}

int64_t Vocabulary::count(int64_t id) const {
  return table_->counts[table_->checked(id)];
}

std::vector<int64_t> Vocabulary::encode(std::string_view text) const {
  const Table& table = *table_;
  std::vector<int64_t> ids;

  for_each_word(text, [&](std::string_view word) {
    if (const int64_t id = table.id_in_text(word); id != 0) ids.push_back(id);
  });
  if (table.end_id != 0) ids.push_back(table.end_id);
  return ids;
}

StateDict Vocabulary::state_dict() const {
  return {.tensors = {{"words", texts_as_tensor(table_->words.texts())},
                      {"counts", tensor(table_->counts)},
                      {"tokens", tensor<int64_t>({table_->unknown_id, table_->end_id})}}};
}

void Vocabulary::load_state_dict(const StateDict& state) {
  std::optional<std::vector<std::string>> words = texts_in_tensor(state.at("words"));
  std::vector<int64_t> counts = state.at("counts").to_vector<int64_t>();
  const std::vector<int64_t> tokens = state.at("tokens").to_vector<int64_t>();

  const auto is_id = [&](int64_t id) { return id >= 0 && id < std::ssize(counts); };
  if (!words || words->size() != counts.size() || tokens.size() != 2 || !std::ranges::all_of(tokens, is_id) ||
      !words->front().empty())
    fail("vocabulary: the state's words, counts and tokens do not belong together");

  table_ =
      Vocabulary(WordList{std::move(*words), std::move(counts), tokens[0], tokens[1]}, "vocabulary").table_;
}

}  // namespace tandem::data
