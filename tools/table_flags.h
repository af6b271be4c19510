#pragma once

#include <charconv>
#include <optional>
#include <sstream>
#include <string>

#include <CLI/CLI.hpp>

#include <tandem/data/corpus.h>
#include <tandem/data/table_options.h>

// A flag for each option that a refusal of a file may name, for `tandem inspect` and the examples.
namespace tandem::tools {

/// Digits are a column's number, and anything else its name.
inline data::Column column_from(const std::string& text) {
  int64_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  return error == std::errc() && end == text.data() + text.size() ? data::Column(number) : data::Column(text);
}

inline void add_answer(CLI::App& app, const char* flag, std::optional<bool>& answer, const char* help) {
  const auto set = [&answer](const std::string& text) { answer = text == "true"; };
  app.add_option_function<std::string>(flag, set, help)
      ->check(CLI::IsMember({"true", "false"}).description("true|false"));
}

inline void add_character(CLI::App& app, const char* flag, std::optional<char>& character, const char* help) {
  const auto set = [flag, &character](const std::string& text) {
    const bool is_tab = text == "tab" || text == "\\t";
    if (text.size() != 1 && !is_tab)
      throw CLI::ValidationError(flag, "'" + text + "' is not one character, or tab");
    character = is_tab ? '\t' : text[0];
  };
  app.add_option_function<std::string>(flag, set, help)->type_name("CHARACTER");
}

inline void add_column(CLI::App& app, const char* flag, std::optional<data::Column>& column,
                       const char* help) {
  const auto set = [&column](const std::string& text) { column = column_from(text); };
  app.add_option_function<std::string>(flag, set, help)->type_name("COLUMN");
}

/// For a program that chooses the columns itself.
inline void add_layout_flags(CLI::App& app, data::TableOptions& options) {
  add_answer(app, "--header", options.header, "Whether a table has a line of names");
  add_character(app, "--delimiter", options.delimiter, "Between a table's cells");
  add_answer(app, "--row-names", options.row_names, "Whether the first column only names the rows");
  add_character(app, "--decimal-mark", options.decimal_mark, "A point or a comma");
  app.add_option("--skip-lines", options.skip_lines, "Lines to leave out at the top of a table")
      ->type_name("N");
}

inline void add_table_flags(CLI::App& app, data::TableOptions& options) {
  const auto set_columns = [&options](const std::string& list) {
    std::istringstream items(list);
    for (std::string column; std::getline(items, column, ',');) {
      options.columns.push_back(column_from(column));
    }
  };

  add_layout_flags(app, options);
  app.add_option_function<std::string>("--columns", set_columns,
                                       "Names, or numbers from 1, with commas between")
      ->type_name("LIST");
}

inline void add_labelled_flags(CLI::App& app, data::CorpusOptions& options) {
  add_answer(app, "--header", options.header, "Whether labelled text has a line of names");
  add_column(app, "--label-column", options.label_column, "Its name, or its number from 1");
  add_column(app, "--text-column", options.text_column, "Its name, or its number from 1");
  add_answer(app, "--multiline", options.multiline, "Whether a text in quotes may span lines");
}

}  // namespace tandem::tools
