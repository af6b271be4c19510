#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <tandem/core/detail/lifetimes.h>

namespace tandem::data {

/// How often each word occurs in some texts, which need not be in memory together.
class WordCounts {
 public:
  WordCounts();

  /// Holds about `memory_budget` bytes at most, and the other counts in temporary files. They stay exact.
  explicit WordCounts(int64_t memory_budget);

  WordCounts(WordCounts&&) noexcept;
  WordCounts& operator=(WordCounts&&) noexcept;
  ~WordCounts();

  void add(std::string_view text);

 private:
  friend class Vocabulary;

  struct Table;
  detail::UniqueState<Table> table_;
};

struct VocabularyOptions {
  int64_t min_count = 1;  ///< Rarer words are left out.
};

/// Numbers the words of some texts from 1, the commonest first and ties in sorted order.
class Vocabulary {
 public:
  static constexpr int64_t padding_id = 0;  ///< Stands for no word.

  explicit Vocabulary(const std::vector<std::string>& texts, const VocabularyOptions& options = {});
  explicit Vocabulary(const WordCounts& counts, const VocabularyOptions& options = {});

  /// The rows that an embedding needs: the words, and one for padding.
  int64_t size() const;

  /// `word` is one that `split_words` could give, so it is in lower case.
  std::optional<int64_t> id(std::string_view word) const;

  const std::string& word(int64_t id) const;
  int64_t count(int64_t id) const;

  /// The ids of the text's words, leaving out those that have none.
  std::vector<int64_t> encode(std::string_view text) const;

 private:
  struct Table;
  detail::SharedState<const Table> table_;
};

}  // namespace tandem::data
