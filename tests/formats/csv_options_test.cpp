// What leaves a table in doubt, and the options that settle it.

#include "support/testing.h"
#include "tables.h"
#include "writers.h"

using namespace tandem;
using namespace tandem::test;

TEST_CASE("a first line of integers that may be names is refused until the option header settles it") {
  const std::string decimals = "0.5,1.5,2.5\n3.5,4.5,5.5\n6.5,7.5,8.5\n";
  const std::string pairs = "17,40\n9,23\n88,5\n31,7\n4,64\n52,12\n6,90\n73,8\n";

  for (const std::string& bytes :
       {"0,1,3\n" + decimals, "2,0,1\n" + decimals, "400,450,500\n" + decimals, "0,1\n" + pairs,
        std::string("0,1,2\n3,4,9\n1,9,0\n"), std::string("2021,2022,2023\n5,8,6\n")}) {
    CAPTURE(bytes);
    CHECK_ERROR(table_of(bytes), "rows.csv:1: this line may be a row, or the numbers of the columns");
    CHECK_ERROR(table_of(bytes), "set the option header");

    const Tensor all = table_of(bytes, {.header = false});
    CHECK(all.size(0) == std::ranges::count(bytes, '\n'));
    CHECK_EQUAL(table_of(bytes, {.header = true}), all.slice(0, 1, all.size(0)));
  }

  CHECK_ERROR(table_of("id,2020\n1,5\n"), "set the option header");
  CHECK_EQUAL(table_of("Sales\n\nid,2020\n1,5\n", {.header = true}), rows_of_width(2, {1, 5}));
  CHECK_EQUAL(table_of("a,b\n1,5\n", {.header = true}), rows_of_width(2, {1, 5}));
  CHECK_ERROR(table_of("a,b\n1,5\n", {.header = false}), "rows.csv:1: this line has no numbers");
}

TEST_CASE("so are numbers in quotes over bare ones, and the only line that rises") {
  std::string pixels;
  for (int row = 0; row < 9; ++row) {
    pixels += "0,255,7,0,31," + std::to_string(row) + "\n";
  }

  for (const char* names : {"1,2,3,4,5,6\n", "0,1,2,4,5,6\n",
                            R"("1.5","2","9","4","5","6")"
                            "\n"}) {
    CHECK_ERROR(table_of(names + pixels), "set the option header");
    CHECK_EQUAL(table_of(names + pixels, {.header = true}), table_of(pixels));
  }
}

TEST_CASE("a name may be spelled like a missing or infinite value") {
  for (const std::string names : {"RI,Na,Mg\n", "Na,K,Cl\n", "gdp,inf,none\n"}) {
    CHECK_EQUAL(table_of(names + "1,2,3\n"), rows_of_width(3, {1, 2, 3}));
  }
}

TEST_CASE("an ordinary first row of integers needs no option") {
  for (const char* bytes : {"1,2,3\n4.5,5.5,6.5\n", "0,0,0\n0.5,1.5,2.5\n3.5,4.5,5.5\n6.5,7.5,8.5\n",
                            "0\n1\n1\n0\n2\n1\n0\n2\n1\n", "0,1\n1,7\n2,3\n3,9\n4,4\n5,2\n6,8\n7,5\n8,6\n"}) {
    CHECK(table_of(bytes).size(0) == std::ranges::count(std::string(bytes), '\n'));
  }
}

TEST_CASE("row names never become a feature") {
  const Tensor expected = rows_of_width(2, {0.5, 7, 1.5, 8});
  CHECK_EQUAL(table_of("\"a\" \"b\"\n\"1\" 0.5 7\n\"2\" 1.5 8\n"), expected);

  for (const char* bytes :
       {" \"a 1\" b\n4 0.5 7\n9 1.5 8\n", "a b\n1 0.5 7\n2 1.5 8\n", "a b\r\r\n1 0.5 7\r\r\n2 1.5 8\r\r\n",
        "a,b\n1,0.5,7\n2,1.5,8\n", ",a,b\nx,0.5,7\ny,1.5,8\n", ",3,7\n0,0.5,7\n1,1.5,8\n",
        "Unnamed: 0,a,b\n0,0.5,7\n1,1.5,8\n"}) {
    CAPTURE(bytes);
    CHECK_ERROR(table_of(bytes), "set the option row_names to true");
    CHECK_EQUAL(table_of(bytes, {.row_names = true}), expected);
  }

  CHECK_ERROR(table_of("x\n1\t0.5\n2\t1.5\n"), "row_names");
  CHECK_EQUAL(table_of("Readings\n1\t0.5\n2\t1.5\n", {.row_names = false}),
              rows_of_width(2, {1, 0.5, 2, 1.5}));
  CHECK_EQUAL(table_of(",a\n1,0.5\n", {.row_names = false}), rows_of_width(2, {1, 0.5}));
  CHECK(table_of("Readings of May\n1,0.5\n2,1.5\n").shape() == Shape{2, 2});
  CHECK_EQUAL(table_of("Readings\n0.5 7\n1.5 8\n"), expected);
  CHECK_ERROR(table_of(",,a\n0,0,1.5\n", {.row_names = true}), "column 2 has no name either");
}

TEST_CASE("a number with separators between thousands is never taken for several") {
  const std::string spaced = "montant\n1 234\n2 500\n3 100\n";
  CHECK_ERROR(table_of(spaced),
              "rows.csv:2: '1 234' may be two numbers, or one with a space between thousands");
  CHECK_EQUAL(table_of(spaced, {.delimiter = ';', .decimal_mark = ','}),
              rows_of_width(1, {1234, 2500, 3100}));
  CHECK(table_of(spaced, {.delimiter = ' ', .row_names = false}).shape() == Shape{3, 2});

  CHECK_ERROR(table_of("montant\n950\n12\n1 234.5\n"), "rows.csv:4: '1 234.5' may be two numbers");
  CHECK_ERROR(table_of("sum\n1,234,567\n2,345,678\n"), "may be several numbers");
  CHECK_ERROR(table_of("1 234\n2 050\n"), "set the option delimiter");
  CHECK_ERROR(table_of("1,5\n2,25\n", {.decimal_mark = ','}), "set the option delimiter");
  CHECK(table_of("1 234\n2 500\n").shape() == Shape{2, 2});
}

TEST_CASE("the option decimal_mark tells decimals from thousands") {
  CHECK_ERROR(table_of("7;1.250\n"), "set the option decimal_mark");
  CHECK_EQUAL(table_of("7;1.250\n", {.decimal_mark = '.'}), rows_of_width(2, {7, 1.25}));
  CHECK_EQUAL(table_of("7;1.250\n", {.decimal_mark = ','}), rows_of_width(2, {7, 1250}));
  CHECK_EQUAL(table_of("-1'234.5;1,000,000\n", {.decimal_mark = '.'}), rows_of_width(2, {-1234.5, 1e6}));
  CHECK_ERROR(table_of("7;1.25\n", {.decimal_mark = ','}),
              "'1.25', which is not a number with the decimal_mark");
}

TEST_CASE("columns are chosen by name or number, and the others may hold anything") {
  const std::string bytes = "name,x,note,y\nAda,1,,2\nBob,3,\"one, \"\"two\"\"\n\n5,6\",4\n,5,NA,6\n";
  const Tensor expected = rows_of_width(2, {2, 1, 4, 3, 6, 5});

  CHECK_EQUAL(table_of(bytes, {.columns = {"y", "x"}}), expected);
  CHECK_EQUAL(table_of(bytes, {.columns = {4, "x"}}), expected);
  CHECK_EQUAL(table_of(bytes.substr(bytes.find('\n')), {.columns = {4, 2}}), expected);
  CHECK_EQUAL(table_of("id,2020\nA,5\n", {.columns = {"2020"}}), rows_of_width(1, {5}));

  CHECK_ERROR(table_of(bytes, {.columns = {"z"}}),
              "rows.csv:1: there is no column 'z'; the header has 'name' 'x'");
  CHECK_ERROR(table_of(bytes, {.columns = {0, 1}}), "there is no column 0; they are numbered from 1 to 4");
  CHECK_ERROR(table_of("a,a\n1,2\n", {.columns = {"a"}}), "several columns are called 'a'");
}

TEST_CASE("no row is lost among columns of text") {
  const data::TableOptions second = {.columns = {2}};

  CHECK_ERROR(table_of("name,x,city\nA,1,P\nB,,Q\nC,3,R\n", second), "rows.csv:3: column 2 ('x') is empty");
  CHECK_ERROR(table_of("name,x\nB,\nC,3\n", second), "rows.csv:2: column 2 ('x') is empty");
  CHECK_ERROR(table_of("name,x\n\"A,1\n\"B,2\nC,3\nD,4\nE,5\n", second),
              "rows.csv:2: a cell starts with a quote");
  CHECK_ERROR(table_of("name,x\nA,1\nB,C,2\nD,3\n", second), "rows.csv:3: this row has 3 cells");
}

TEST_CASE("a refusal names the true cause") {
  CHECK_ERROR(table_of("height,width,depth\n1,2,3\n4,5,\n6,7,\n"), "rows.csv:3: column 3 ('depth') is empty");
  CHECK_ERROR(table_of("a,b,c\n4,5,\n6,7,\n"), "rows.csv:2: column 3 ('c') is empty");
  CHECK_ERROR(table_of("a,b,c\n,4,5\n,6,7\n"), "rows.csv:2: column 1 ('a') is empty");
  CHECK_ERROR(table_of("1,2,3\n4,5,\n6,7,\n"), "rows.csv:2: column 3 is empty");

  CHECK_ERROR(
      table_of("5.1,3.5,setosa\n4.9,3.0,setosa\n"),
      "column 3 is 'setosa', which is not a number: it is a column of text; choose the others with the "
      "option columns");
  CHECK_ERROR(table_of("1:2\n3:4\n"), "check the option delimiter");
  CHECK_ERROR(table_of("1,2\n# the end\n"), "comments belong above the rows");
}

TEST_CASE("a bad first row is not taken for a header, nor a second header for a row") {
  CHECK_ERROR(table_of("x\nInf\n1.5\n"), "rows.csv:2: column 1 ('x') is 'Inf'");
  CHECK_ERROR(table_of("a,b\n#REF!,2\n3,4\n"), "rows.csv:2: column 1 ('a') is '#REF!'");
  CHECK_ERROR(table_of("0,1,2\n.5,.5,.5\n0,1,2\n.5,.5,.5\n", {.header = true}),
              "rows.csv:3: column 1 ('0') is '0': this line repeats the header");
  CHECK(table_of("0,1,2\n0,1,2\n3,4,5\n", {.header = true}).size(0) == 2);
}

TEST_CASE("lines above a table can be skipped") {
  const std::string bytes = "a,b,c\nx,y,z\n1,2,3\n";

  CHECK_ERROR(table_of(bytes), "set the option skip_lines to 1");
  CHECK_EQUAL(table_of(bytes, {.columns = {"z"}, .skip_lines = 1}), rows_of_width(1, {3}));
  CHECK_ERROR(table_of(bytes, {.skip_lines = 3}), "it is empty below the skipped lines");
}

TEST_CASE("columns that are chosen by name may be in another order in each shard") {
  const ScratchFolder folder;
  folder.write("1.csv", "x,y\n1,2\n");
  folder.write("2.csv", "y,z,x\n4,0,3\n");

  CHECK_EQUAL(all_rows(data::open(folder.path(), {.columns = {"x", "y"}})), rows_of_width(2, {1, 2, 3, 4}));
  CHECK_ERROR(data::open(folder.path(), {.columns = {1}}), "2.csv: it has 'y' where");
}

TEST_CASE("options that cannot apply are refused") {
  const ScratchFolder folder;

  CHECK_ERROR(data::open(folder.write("a.npy", npy_bytes({{1, 1}, {1}})), {.columns = {1}}),
              "its format is .npy");
  CHECK_ERROR(table_of("1\n", {.header = false, .columns = {"a"}}), "the option header is false");
  CHECK_ERROR(table_of("1\n", {.delimiter = '.'}), "the delimiter cannot be '.'");
  CHECK_ERROR(table_of("1\n", {.decimal_mark = ';'}), "the decimal mark is ';'");
  CHECK_ERROR(table_of("1\n", {.skip_lines = -1}), "skip_lines is -1");
}
