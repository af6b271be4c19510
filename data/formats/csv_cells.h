#pragma once

#include <string_view>
#include <vector>

namespace tandem::detail {

/// One line of a table.
class Cells {
 public:
  static constexpr size_t most = 1 << 20;

  /// Takes the spaces and quotes off each cell. The delimiter ' ' stands for any run of spaces. It stops
  /// after `most` + 1 cells.
  void split(std::string_view line, char delimiter);

  size_t size() const { return cells_.size(); }
  std::string_view operator[](size_t index) const { return cells_[index]; }

  /// The cells before `first()`, and those from `last()` on, are empty.
  size_t first() const;
  size_t last() const;
  bool are_blank() const { return last() == 0; }

  /// The line ends within quotes, so its last cell may go on in the next.
  bool are_unfinished() const { return unfinished_; }

  auto begin() const { return cells_.begin(); }
  auto end() const { return cells_.end(); }

 private:
  std::vector<std::string_view> cells_;
  bool unfinished_ = false;
};

/// Without spaces at either end, be they no-break ones or stray byte-order marks. Any encoding will do.
std::string_view without_padding(std::string_view text);

/// In text that starts with a quote, the place of the one that closes it, or npos.
size_t closing_quote(std::string_view text);

/// The line's last cell may go on in the next.
bool ends_within_quotes(std::string_view line, char delimiter);

/// Where a quoted cell from an earlier line ends.
enum class QuoteEnd {
  later,
  here,
  never,  ///< This line has a quote in the middle of a cell, so the first one was the text's own.
};
QuoteEnd quote_end(std::string_view line, char delimiter);

/// How pandas writes a missing cell that is the only one of its row, to tell that from a blank line.
constexpr std::string_view lone_missing_cell = "\"\"";

}  // namespace tandem::detail
