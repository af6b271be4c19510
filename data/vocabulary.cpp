#include <algorithm>
#include <tuple>
#include <unordered_map>

#include <tandem/core/internal/fail.h>
#include <tandem/data/internal/word_tally.h>
#include <tandem/data/internal/words.h>
#include <tandem/data/vocabulary.h>

namespace tandem::data {

struct WordCounts::Table : detail::WordTally {
  using WordTally::WordTally;
};

WordCounts::WordCounts() : WordCounts(INT64_MAX) {}

WordCounts::WordCounts(int64_t memory_budget) : table_(std::make_unique<Table>(memory_budget)) {
  if (memory_budget <= 0)
    detail::fail("word counts: the memory budget is ", memory_budget, ", which is not positive");
}

WordCounts::WordCounts(WordCounts&&) noexcept = default;
WordCounts& WordCounts::operator=(WordCounts&&) noexcept = default;
WordCounts::~WordCounts() = default;

void WordCounts::add(std::string_view text) {
  detail::for_each_word(text, [this](std::string_view word) { table_->add(word); });
}

namespace {

WordCounts count_words(const std::vector<std::string>& texts) {
  WordCounts counts;
  for (const std::string& text : texts) {
    counts.add(text);
  }
  return counts;
}

}  // namespace

struct Vocabulary::Table {
  struct Entry {
    std::string word;
    int64_t count = 0;
  };

  std::vector<Entry> entries;
  std::unordered_map<std::string_view, int64_t> ids;  ///< Its keys point into `entries`.

  const Entry& at(int64_t id) const {
    if (id < 0 || id >= std::ssize(entries)) {
      detail::fail("vocabulary: there is no id ", id, " among its ", entries.size());
    }
    return entries[id];
  }
};

Vocabulary::Vocabulary(const std::vector<std::string>& texts, const VocabularyOptions& options)
    : Vocabulary(count_words(texts), options) {}

Vocabulary::Vocabulary(const WordCounts& counts, const VocabularyOptions& options) {
  auto table = std::make_shared<Table>();
  std::vector<Table::Entry>& entries = table->entries;

  entries.emplace_back();  // padding
  counts.table_->for_each([&](std::string_view word, int64_t count) {
    if (count >= options.min_count) entries.push_back({std::string(word), count});
  });
  std::sort(entries.begin() + 1, entries.end(), [](const Table::Entry& a, const Table::Entry& b) {
    return std::tie(b.count, a.word) < std::tie(a.count, b.word);
  });

  for (int64_t id = 1; id < std::ssize(entries); ++id) {
    table->ids.emplace(entries[id].word, id);
  }
  table_ = std::move(table);
}

int64_t Vocabulary::size() const {
  return std::ssize(table_->entries);
}

std::optional<int64_t> Vocabulary::id(std::string_view word) const {
  const auto found = table_->ids.find(word);
  if (found == table_->ids.end()) return std::nullopt;
  return found->second;
}

const std::string& Vocabulary::word(int64_t id) const {
  return table_->at(id).word;
}

int64_t Vocabulary::count(int64_t id) const {
  return table_->at(id).count;
}

std::vector<int64_t> Vocabulary::encode(std::string_view text) const {
  std::vector<int64_t> ids;
  detail::for_each_word(text, [&](std::string_view word) {
    if (const std::optional<int64_t> known = id(word)) ids.push_back(*known);
  });
  return ids;
}

}  // namespace tandem::data
