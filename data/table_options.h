#pragma once

#include <concepts>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace tandem::data {

/// A column of a file, by its name in the header or by its number. The first is 1, as in error messages.
struct Column {
  Column(const char* name) : name(name) {}
  Column(std::string name) : name(std::move(name)) {}
  Column(std::integral auto number) : number(static_cast<int64_t>(number)) {}

  std::optional<std::string> name = {};
  int64_t number = 0;  ///< Counts if there is no name.
};

/// How to read CSV and TSV files. What is not given is taken from the file, which is refused if it leaves
/// that in doubt.
struct TableOptions {
  std::optional<bool> header = {};     ///< A line of names precedes the rows. The names may be numbers.
  std::optional<char> delimiter = {};  ///< ' ' stands for any run of spaces.
  std::vector<Column> columns = {};    ///< Those to read, in this order. The others may hold anything.
  std::optional<bool> row_names = {};  ///< The first column names the rows, as by pandas and R: leave it out.
  std::optional<char> decimal_mark = {};  ///< '.' or ','. With it, numbers may have separators of thousands.
  int64_t skip_lines = 0;                 ///< At the top of each file.
};

}  // namespace tandem::data
