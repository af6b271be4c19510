#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <tandem/core/state.h>

namespace tandem::detail {
struct WordList;
}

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

  // Tokens such as "<unk>" and "</s>". They get the last ids, unless they are among the words.

  std::optional<std::string> unknown = {};  ///< `encode` gives it for a word without an id.
  std::optional<std::string> end = {};      ///< `encode` gives it after each text.
};

/// Numbers the words of some texts from 1, the commonest first and ties in sorted order. Copies share their
/// words, until one of them loads a state.
class Vocabulary : public Stateful {
 public:
  static constexpr int64_t padding_id = 0;  ///< Stands for no word.

  /// Without words, until it loads a state.
  Vocabulary();

  explicit Vocabulary(const std::vector<std::string>& texts, const VocabularyOptions& options = {});
  explicit Vocabulary(const WordCounts& counts, const VocabularyOptions& options = {});

  /// `words[i]` gets the id i + 1, and a count of 0.
  static Vocabulary from_list(const std::vector<std::string>& words, const VocabularyOptions& options = {});

  // A text file with a line for each id. A plain list of words loads too.

  static Vocabulary load(const std::string& path);
  void save(const std::string& path) const;

  /// The rows that an embedding needs: the words, and one for padding.
  int64_t size() const;

  /// Counted words are as `split_words` gives them, so in lower case.
  std::optional<int64_t> id(std::string_view word) const;

  std::optional<int64_t> unknown_id() const;
  std::optional<int64_t> end_id() const;

  const std::string& word(int64_t id) const;
  int64_t count(int64_t id) const;

  /// The ids of the text's words, whatever their case. Without an unknown token, it leaves out those that
  /// have none.
  std::vector<int64_t> encode(std::string_view text) const;

  StateDict state_dict() const override;
  void load_state_dict(const StateDict& state) override;

 private:
  /// Errors start with `source`.
  Vocabulary(detail::WordList list, const std::string& source);

  struct Table;
  detail::SharedState<const Table> table_;
};

}  // namespace tandem::data
