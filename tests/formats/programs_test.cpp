// Files from the real pandas, NumPy, R and LibreOffice Calc, by tests/fixtures/make_table_fixtures.py.

#include "support/testing.h"
#include "tables.h"

using namespace tandem;
using namespace tandem::test;

namespace {

Tensor saved_decimals() {
  return rows_of_width(3, {0.5, -1.25, 3, 4.75, 5.5, -6.125, 7, 0.0625, 1234.5, -8.5, 9.25, 10.75});
}

Tensor saved_integers() {
  return rows_of_width(3, {3, 4, 9, 1, 9, 0, 6, 5, 8, 2, 9, 6});
}

Tensor saved_table(const std::string& name, const data::TableOptions& options = {}) {
  return all_rows(data::open(fixture("tables/" + name), options));
}

void check_needs(const std::string& option, const data::TableOptions& options, const Tensor& expected,
                 const std::vector<std::string>& names) {
  for (const std::string& name : names) {
    CAPTURE(name);
    CHECK_ERROR(saved_table(name), "the option " + option);
    CHECK_EQUAL(saved_table(name, options), expected);
  }
}

}  // namespace

TEST_CASE("the tables of real programs that leave no doubt need no options") {
  for (const std::string name :
       {"pandas_no_index.csv", "pandas_bare.csv", "pandas_numbered_no_index.csv", "numpy.csv",
        "numpy_commas.csv", "numpy_header.csv", "numpy_header_commas.csv", "r_csv_no_row_names.csv",
        "r_table.csv", "r_table_tabs.tsv", "r_table_commas.csv", "r_table_named_rows.csv", "calc.csv",
        "calc_german.csv", "calc_utf16.tsv"}) {
    CAPTURE(name);
    CHECK_EQUAL(saved_table(name), saved_decimals());
  }

  CHECK_EQUAL(saved_table("numpy_integers.csv"), saved_integers());
  CHECK_EQUAL(saved_table("numpy_vector.csv"), saved_decimals().slice(1, 0, 1));
  CHECK_EQUAL(saved_table("r_vector.csv"), saved_decimals().slice(1, 0, 1));
}

TEST_CASE("the other tables of real programs are refused with the option that reads them") {
  check_needs("row_names", {.row_names = true}, saved_decimals(),
              {"pandas.csv", "pandas.csv.gz", "pandas_tabs.tsv", "pandas_spaces.csv",
               "pandas_saved_twice.csv", "pandas_numbered.csv", "pandas_numbered_spaces.csv", "r_csv.csv",
               "r_csv.csv.gz", "r_csv2.csv", "r_matrix.csv", "r_csv_named_rows.csv", "r_table_unquoted.csv"});
  check_needs("row_names", {.row_names = true}, saved_integers(), {"pandas_integers.csv"});
  check_needs("row_names", {.row_names = true}, saved_decimals().slice(1, 0, 1), {"pandas_series.csv"});

  check_needs("header", {.header = true}, saved_decimals(),
              {"pandas_dropped_column.csv", "calc_numbered.csv"});
  check_needs("header", {.header = true}, saved_integers(), {"pandas_integers_no_index.csv"});
  check_needs("delimiter", {.delimiter = ' '}, saved_decimals(), {"numpy.txt"});
}

TEST_CASE("columns are found by name in the tables of real programs") {
  for (const std::string name :
       {"pandas.csv", "pandas_text_column.csv", "calc_text_column.csv", "numpy_header.csv",
        "numpy_header_commas.csv", "r_csv2.csv", "r_table_named_rows.csv"}) {
    CAPTURE(name);
    CHECK_EQUAL(saved_table(name, {.columns = {"a", "b", "c"}}), saved_decimals());
  }
  CHECK_ERROR(saved_table("pandas_text_column.csv", {.row_names = true}), "a column of text");
}

TEST_CASE("labelled text from real programs is read, or refused with the options that read it") {
  const auto check_rows = [](const std::string& name, const data::CorpusOptions& options) {
    const data::LabelledText rows = all_texts(data::Corpus(fixture("tables/" + name), options));

    CHECK(rows.texts == std::vector<std::string>{"a cat", "some \"black\" tea", "a dog", "some rice"});
    CHECK(rows.labels == std::vector<int64_t>{1, 0, 1, 0});
  };
  check_rows("pandas_texts_no_index.tsv", {.labelled = true});

  for (const std::string name : {"pandas_texts.tsv", "r_texts.tsv"}) {
    CHECK_ERROR(check_rows(name, {.labelled = true}), "label_column and text_column");
    check_rows(name, {.labelled = true, .label_column = 2, .text_column = 3});
  }
}
