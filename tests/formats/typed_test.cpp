#include <cmath>
#include <filesystem>

#include "tables.h"
#include "writers.h"

using namespace tandem;
using namespace tandem::test;

namespace {

using TypedIds = std::vector<int64_t>;
using CategoryNames = std::vector<std::string>;
using TableFields = std::vector<data::TableField>;

data::Batch every_row(const data::Table& table) {
  return data::Loader(table.dataset(), {.batch_size = table.dataset().size(), .shuffle = false}).next();
}

data::Batch typed_rows(const std::string& bytes, const TableFields& fields,
                       const data::TableOptions& options = {}) {
  const ScratchFolder folder;
  return every_row(data::Table(folder.write("rows.csv", bytes), fields, options));
}

TypedIds typed_ids(const std::string& bytes, const data::TableField& field,
                   const data::TableOptions& options = {}) {
  return typed_rows(bytes, {field}, options).bags(0).ids.to_vector<int64_t>();
}

const char* const passengers =
    "PassengerId,Survived,Name,Sex,Age,Fare,Embarked\n"
    "1,0,\"Doe, Mr. John\",male,22,7.25,S\n"
    "2,1,\"Roe, Mrs. Jane (\"\"Janie\"\")\",female,,71.5,C\n"
    "3,1,\"Poe, Miss. Ann\",female,NA,8,\n";

}  // namespace

TEST_CASE("a table like Titanic's opens with its text, gaps and groups of columns") {
  const ScratchFolder folder;
  const data::Table table(
      folder.write("train.csv", passengers),
      {data::floats({"Age", "Fare"}, {.gap = -1}), data::categories({"Sex", "Embarked"}, {.gap = "none"}),
       data::integers("Survived"), data::categories("Name")});
  const data::Batch rows = every_row(table);

  CHECK_EQUAL(rows[0], rows_of_width(2, {22, 7.25, -1, 71.5, -1, 8}));
  CHECK_EQUAL(rows[1], rows_of_width(2, {1, 1, 0, 0, 0, 2}));
  CHECK_EQUAL(rows[2], tensor({0, 1, 1}));
  CHECK(table.categories("Embarked") == CategoryNames{"C", "S", "none"});
  CHECK(table.categories(3).back() == "Roe, Mrs. Jane (\"Janie\")");
  CHECK(table.rows_for("Sex") == 3);

  CHECK_ERROR(table.categories("Age"), "'Age' is not read as categories");
  CHECK_ERROR(typed_rows(passengers, {data::floats("Age")}), "rows.csv:3: column 5 ('Age') is empty; state");
  CHECK_ERROR(typed_rows(passengers, {data::categories("Embarked")}),
              "rows.csv:4: column 7 ('Embarked') is empty");
  CHECK_ERROR(typed_rows(passengers, {data::floats("Sex")}),
              "rows.csv:2: column 4 ('Sex') is 'male', which is not");
  CHECK_ERROR(typed_rows(passengers, {data::floats("age")}),
              "there is no column 'age'; the header has 'PassengerId'");
  CHECK(std::isnan(typed_rows(passengers, {data::floats("Age", {.gap = NAN})})[0][1].item()));
}

TEST_CASE("a table like iris reads alike with a header or none, however it was saved") {
  const std::string rows = "5.1,3.5,Iris-setosa\n7,3.2,Iris-versicolor\n4.9,3,Iris-setosa\n";
  const std::string named = "length,width,species\n" + rows;

  for (const std::string& file :
       {rows, named, "# Fisher, 1936, and more, still\n" + rows + "\n\n", "Iris,,\n,,\n" + named,
        "Flowers\n\n" + named, utf16_bytes("\uFEFF" + named), gzip_bytes(named),
        std::string("sep=;\r\n5,1;3,5;Iris-setosa\r\n7;3,2;Iris-versicolor\r\n4,9;3;Iris-setosa"),
        std::string("a\tb\tc\n5.1\t3.5\t\"Iris-setosa\"\n7\t3.2\t Iris-versicolor \n4.9\t3\tIris-setosa\t\n"),
        std::string("5.1  3.5 Iris-setosa\n7 3.2 Iris-versicolor\n4.9 3 Iris-setosa\n")}) {
    CAPTURE(file);
    const data::Batch batch = typed_rows(file, {data::floats({1, 2}), data::categories(3)});

    CHECK_EQUAL(batch[0], rows_of_width(2, {5.1, 3.5, 7, 3.2, 4.9, 3}));
    CHECK_EQUAL(batch[1], tensor({0, 1, 0}));
  }
}

TEST_CASE("columns are found by name beside row names, and a doubtful first line is refused") {
  CHECK(typed_ids(",id\n0,7\n1,8\n", data::integers("id")) == TypedIds{7, 8});
  CHECK(typed_ids("\"x\" \"id\"\n\"1\" 5 7\n\"2\" 6 8\n", data::integers("id")) == TypedIds{7, 8});
  CHECK(typed_ids("x,id\n5,7,\n6,8,\n", data::integers("id")) == TypedIds{7, 8});
  CHECK_ERROR(typed_ids("x,id\n1,5,7\n2,6,8\n", data::integers("id")), "set the option row_names");

  const std::string words = "colour,shape\nred,round\nblue,round\n";
  CHECK_ERROR(typed_ids(words, data::categories(1)), "rows.csv:1: this line may be a header or a row");
  CHECK(typed_ids(words, data::categories(1), {.header = true}) == TypedIds{1, 0});
  CHECK(typed_ids(words, data::categories(1), {.header = false}) == TypedIds{1, 2, 0});
  CHECK(typed_ids("red,round\nblue,round\nred,flat\n", data::categories(1)) == TypedIds{1, 0, 1});
  CHECK_ERROR(typed_ids("word,tag\nthe,DT\nword,NN\n", data::categories(1)), "may be a header or a row");
  CHECK_ERROR(typed_ids("land,2019,2020,2021\nfr,1,2,1\nde,2,1,2\n", data::categories(1)),
              "may be a header or a row");

  CHECK_ERROR(typed_ids(",id\n0,7\n", data::integers(1), {.header = true}), "set the option row_names");
  CHECK(typed_ids(",id\n0,7\n", data::integers(1), {.row_names = true}) == TypedIds{7});
  CHECK_ERROR(typed_ids("1\t\"Al\n2\tBo\n3\t12\"\n4\tCy\n", data::integers(1)),
              "rows.csv:1: a cell starts with a quote");

  CHECK_ERROR(typed_ids(words + words, data::categories("shape")),
              "rows.csv:4: column 2 ('shape') is 'shape': this line repeats");
  CHECK_ERROR(typed_ids("1,2\n3,4,5\n6,7,8\n", data::integers(1)), "rows.csv:1: this row has 2 cells");
  CHECK_ERROR(typed_ids("id\n", data::integers("id")), "there is no row below the header");
}

TEST_CASE("integers keep every digit, or are refused") {
  CHECK(typed_ids("id\n123456789\n123456790\n9223372036854775807\n-5\n+6\n7.0\nNA\n",
                  data::integers("id", {.gap = 0})) ==
        TypedIds{123456789, 123456790, INT64_MAX, -5, 6, 7, 0});
  CHECK(typed_ids("id\n1.234567890000000000e+08\n0E+00\n2.000000\n1e+05\nTrue\n", data::integers("id")) ==
        TypedIds{123456789, 0, 2, 100000, 1});
  CHECK(typed_ids("id;x\n1.234.567;0\n1.000;0\n", data::integers("id"), {.decimal_mark = ','}) ==
        TypedIds{1234567, 1000});

  for (const std::string cell : {"1.5", "1.000", "1.23457E+17", "1.23457E+11", "9007199254740994.0"}) {
    CHECK_ERROR(typed_ids("id\n" + cell + "\n", data::integers("id")),
                "is '" + cell + "', which is not written as an exact");
  }
  CHECK_ERROR(typed_ids("id\n9223372036854775808\n", data::integers("id")), "too large for int64");
  CHECK_ERROR(typed_ids("id\n1\n2\n", data::integers("id", {.limit = 2})),
              "rows.csv:3: column 1 ('id') is '2', but must be from 0 to 1");
}

TEST_CASE("a category that looks like a number or a gap stays a category") {
  CHECK(typed_ids("zip\n007\n7\n7.0\nNA\n7\n1e3\n", data::categories("zip")) == TypedIds{0, 2, 3, 4, 2, 1});
  CHECK(typed_ids("New York\nNew Delhi\nNew York\n", data::categories(1), {.header = false}) ==
        TypedIds{1, 0, 1});
  CHECK(typed_ids("name\ncaf\u00E9\ncafe\u0301\n", data::categories("name")) == TypedIds{0, 0});
  CHECK_ERROR(typed_ids("sex\nMale\nmale\n", data::categories("sex")),
              "rows.csv:3: column 1 ('sex') is 'male', but 'Male' in");
  CHECK(typed_ids("code\naB\nab\n", data::categories("code", {.verbatim = true})) == TypedIds{0, 1});
  CHECK_ERROR(typed_ids("name\ncaf\xE9\n", data::categories("name")),
              "rows.csv:2: the byte 0xE9 is not UTF-8");
}

TEST_CASE("a log in Criteo's layout is hashed as it always will be, even if its last cells start out empty") {
  const std::string log = "0\t\t3\t68fd1e64\t\n1\t-1\t\t123456789\t\n0\t5\t1\t123456790\t\n";
  const data::Batch rows =
      typed_rows(log, {data::integers(1), data::floats(data::Columns::range(2, 3), {.gap = 0}),
                       data::categories({4, 5}, {.gap = "", .hash_rows = 1'000'000})});

  CHECK_EQUAL(rows[1], rows_of_width(2, {0, 3, -1, 0, 5, 1}));
  CHECK(rows[2].to_vector<int64_t>() == TypedIds{219022, 521253, 356662, 521253, 785057, 521253});
}

TEST_CASE("saved dictionaries give another file the same ids") {
  const ScratchFolder folder;
  const std::string training = folder.write("train.csv", "y,city\n1,Oslo\n0,Rome\n1,Rome\n0,Bern\n1,Bern\n");
  const std::string later = folder.write("test.csv", "city\nRome\nLima\nOslo\n");

  const TableFields strict = {data::categories("city")};
  const TableFields lenient = {data::categories("city", {.unknown = "other", .min_count = 2})};

  save(data::Table(training, lenient).dictionaries(), folder.path("saved.safetensors"));
  const data::Table test(later, lenient, {}, load(folder.path("saved.safetensors")));

  CHECK(test.categories("city") == CategoryNames{"Bern", "Rome", "other"});
  CHECK_EQUAL(every_row(test)[0], tensor({1, 2, 2}));

  const StateDict all = data::Table(training, strict).dictionaries();
  CHECK_ERROR(data::Table(later, strict, {}, all),
              "test.csv:3: column 1 ('city') is 'Lima', which the saved dictionary lacks");
  const TableFields zip = {data::categories("zip", {.unknown = "other"})};
  CHECK_ERROR(data::Table(folder.write("b.csv", "zip\n7.0\n"), zip, {},
                          data::Table(folder.write("a.csv", "zip\n7\n"), zip).dictionaries()),
              "with or without '.0'");
  CHECK_ERROR(data::Table(later, lenient, {}, all), "lacks the category for unknown ones");
  CHECK_ERROR(data::Table(later, strict, {}, {}), "the saved dictionaries have none for 'city'");
  CHECK_ERROR(data::categories("city", {.min_count = 2}), "the option unknown must name a category");
}

TEST_CASE("a column of lists gives bags") {
  for (const std::string cell :
       {"3 17 5", "3|17|5", "3;17;5", "\"3,17,5\"", "\"[3, 17, 5]\"", "[ 3 17  5]"}) {
    const Bags bags = typed_rows("y,items\n1," + cell + "\n0,\n1,[]\n0,9\n", {data::lists("items")}).bags(0);

    CHECK_EQUAL(bags.ids, tensor({3, 17, 5, 9}));
    CHECK_EQUAL(bags.offsets, tensor({0, 3, 3, 3}));
  }
  CHECK(typed_ids("7,2,3\n4,5,6\n", data::lists(1)) == TypedIds{7, 2, 3, 4, 5, 6});
  CHECK_EQUAL(typed_rows("items\n3:0.5 4:2\n", {data::lists("items", {.has_weights = true})}).bags(0).weights,
              tensor({0.5, 2}));

  const auto genres = [](char separator) {
    return data::lists("genres", {.separator = separator, .categories = data::CategoryOptions{}});
  };
  CHECK(typed_ids("id,genres\n1,Sci Fi|Drama\n2,Drama\n", genres('|')) == TypedIds{1, 0, 0});
  CHECK(typed_ids("id,genres\n1,\"['Sci Fi', 'Drama']\"\n2,\"[\"\"Drama\"\"]\"\n", genres(',')) ==
        TypedIds{1, 0, 0});

  CHECK_ERROR(typed_ids("items\n3 x\n", data::lists("items")),
              "rows.csv:2: column 1 ('items') is '3 x', in which 'x'");
  CHECK_ERROR(typed_ids("items\n3:1\n", data::lists("items")), "set the option has_weights");
  CHECK_ERROR(typed_ids("items\n3\n", data::lists("items", {.has_weights = true})), "'3' is not id:weight");
}

TEST_CASE("a list is never taken for cells, a header, or one item in brackets") {
  CHECK_ERROR(typed_rows("3;4,1\n6;7,0\n", {data::lists(1), data::integers(2)}),
              "either ';' or ',' may part its cells");
  CHECK(typed_ids("1,3;4\n0,5;6\n", data::lists(2, {.separator = ';'})) == TypedIds{3, 4, 5, 6});
  CHECK(typed_rows("ann\t[]\nbob\t[4, 5]\n", {data::lists(2)}, {}).size() == 2);
  CHECK_ERROR(typed_ids("ann\nbob,4\ncy,5\n", data::lists(2), {.header = false}),
              "rows.csv:1: this row has 1 cell");
  CHECK_ERROR(typed_ids("y\titems\n1\t3,0|4\n", data::lists("items", {.separator = '|'})),
              "'3,0' is not an integer");

  const ScratchFolder folder;
  const auto items_in = [&](const std::string& cell, char separator) {
    const data::TableField tags =
        data::lists("tags", {.separator = separator, .categories = data::CategoryOptions{}});
    return CategoryNames(
        data::Table(folder.write("a.csv", "id,tags\n1," + cell + "\n"), {tags}).categories("tags"));
  };
  CHECK(items_in("[rock]|[pop]", '|') == CategoryNames{"[pop]", "[rock]"});
  CHECK(items_in(R"("[""rock"", ""a, b"", 'c, d']")", ',') == CategoryNames{"a, b", "c, d", "rock"});
}

TEST_CASE("shards share their dictionaries, and are streamed from a cached index") {
  const ScratchFolder folder;
  constexpr int64_t rows = 12'000;

  for (int day = 0; day < 2; ++day) {
    std::string log;
    for (int64_t row = day * rows; row < (day + 1) * rows; ++row) {
      log += std::to_string(row) + "\tc" + std::to_string(100 + row / 1000) + "\t" + std::to_string(row) +
             " 1\t" + std::string(80, 'x') + "\n";
    }
    folder.write("day_" + std::to_string(day), log);
  }
  folder.write("README.txt", "Two days");

  for (const bool is_cached : {false, true}) {
    CHECK(std::filesystem::exists(folder.path(".tandem-index")) == is_cached);
    const data::Table table(folder.path(), {data::integers(1), data::categories(2), data::lists(3)});
    int64_t total = 0;

    for (const data::Batch& batch :
         data::Loader(table.dataset(), {.batch_size = 4000, .memory_budget = 2 << 20})) {
      CHECK_EQUAL(batch[1], floor_divide(batch[0], 1000));
      CHECK_EQUAL(batch.bags(2).ids.slice(0, 0, 8000, 2), batch[0]);
      total += sum(batch[0]).item<int64_t>();
    }
    CHECK(total == rows * (2 * rows - 1));
  }

  folder.write("part-0.csv", "id\n");
  folder.write("part-1.csv", "id\n7\n");
  CHECK(data::Table(folder.path("part-*"), {data::integers("id")}).dataset().size() == 1);
  CHECK_ERROR(data::Table(folder.path(), {data::integers(1)}), "day_0 may be a table too");

  // Its titles are wider than the header that ends it.
  CHECK_ERROR(typed_rows("Clicks,,,\nToday,,,\nid,x\n", {data::integers({"id", 4})}),
              "rows.csv:3: there is no column 4; they are numbered from 1 to 2");
}

TEST_CASE("a table as wide as a genome's has its columns chosen by name, in any order") {
  constexpr int64_t width = 30'000;
  std::string header = "id", row = "first";
  std::vector<data::Column> backwards;

  for (int64_t column = 0; column < width; ++column) {
    header += ",gene" + std::to_string(column);
    row += "," + std::to_string(width - 1 - column);
    backwards.emplace_back("gene" + std::to_string(width - 1 - column));
  }

  CHECK_EQUAL(typed_rows(header + "\n" + row + "\n", {data::integers(backwards)})[0][0], arange(width));
  CHECK_ERROR(typed_rows(header + ",gene7\n" + row + ",0\n", {data::integers(backwards)}),
              "several columns are called 'gene7'");
}
