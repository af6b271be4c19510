#include "support/testing.h"
#include "tables.h"
#include "writers.h"

using namespace tandem;
using namespace tandem::test;

namespace {

Tensor weights_trained_on(const std::string& path) {
  manual_seed(1);
  const nn::Linear model(3, 3);
  optim::SGD sgd(model.parameters(), {.lr = 1e-3});
  data::Loader loader(data::open(path), {.batch_size = 2});

  for (int step = 0; step < 6; ++step) {
    const Tensor rows = loader.next()[0];
    sgd.zero_grad();
    mse_loss(model(rows), rows).backward();
    sgd.step();
  }
  return model.weight.detach();
}

}  // namespace

TEST_CASE("every form of one table trains to the same bits") {
  const std::vector<double> values = {0.1, -2, 3.25, 4, 0.0005, 6, -7.7, 8, 12.5};
  const Array floats = {{3, 3}, values};
  const Array doubles = {{3, 3}, values, number_types()[1]};
  const std::string clean = "0.1,-2,3.25\n4,0.0005,6\n-7.7,8,12.5\n";

  const std::vector<std::pair<std::string, std::string>> forms = {
      {"double.npy", npy_bytes(doubles, 3, true, true)},
      {"float.safetensors", safetensors_bytes({{"x", floats}})},
      {"double.SAFETENSORS", safetensors_bytes({{"x", doubles}})},
      {"rows-idx2-float", idx_bytes(floats)},
      {"rows.idx.gz", gzip_bytes(idx_bytes(doubles))},
      {"clean.csv", clean},
      {"UPPER.CSV", clean},
      {"packed.csv.gz", gzip_bytes(clean)},
      {"packed.npy.gz", gzip_bytes(npy_bytes(doubles, 1, true, true))},
      {"mark.csv", "\uFEFF" + clean},
      {"header.csv", "a,b,c\n" + clean},
      {"pandas.csv", "0,1,2\n0.1,-2.0,3.25\n4.0,5e-04,6.0\n-7.7,8.0,12.5\n"},
      {"title.csv", "Sales in 2024\nExported,2024-05-01\n\na,b,c\n" + clean},
      {"bare title.csv", "Sales,,\n" + clean},
      {"wrapped.csv", "\"net\nweight\",\"b, \"\"c\"\"\",d\n" + clean},
      {"legacy.csv", "Gr\xF6\xDF;H\xF6he;\xB5\r\n0,1;-2;3,25\r\n4;0,0005;6\r\n-7,7;8;12,5\r\n\x1A"},
      {"sep.csv", "sep=;\n0.1;-2;3.25\n4;0.0005;6\n-7.7;8;12.5"},
      {"quoted.csv", "\"0,1\",\"-2\",\"3,25\"\n\"4\",\"0,0005\",\"6\"\n\"-7,7\",\"8\",\"12,5\"\n"},
      {"typed.csv", "\n .1 , \u22122,\t+3.25\u00A0\n\n4.,5E-4, 6\n,,\n-7.7,08,1.25e+1 \n\n"},
      {"margins.csv", ",a,b,c,\r,0.1,-2,3.25,\r,4,0.0005,6,\r,-7.7,8,12.5,"},
      {"savetxt.csv", "# a b c\n1.0e-01 -2.0e+00 3.25\n4   0.0005  6\n-7.7 8 12.5\n"},
      {"excel.tsv", utf16_bytes("\uFEFFа\tб\tв\r\n0,1\t-2\t3,25\r\n4\t0,0005\t6\r\n-7,7\t8\t12,5\r\n")},
      {"unmarked.tsv", utf16_bytes("0.1\t-2\t3.25\n4\t0.0005\t6\n-7.7\t8\t12.5", true)}};

  const ScratchFolder folder;
  const Tensor expected = weights_trained_on(folder.write("float.npy", npy_bytes(floats)));

  for (const auto& form : forms) {
    CAPTURE(form.first);
    CHECK_EQUAL(weights_trained_on(folder.write(form.first, form.second)), expected);
  }
}

TEST_CASE("a narrow table is not mistaken for another") {
  CHECK_EQUAL(table_of("Prices\nprice\n1.5\n\n2\n"), tensor({1.5F, 2.0F}).reshape({2, 1}));
  CHECK_EQUAL(table_of("a,b\n1,5\n2,05\n"), tensor({1.0F, 5.0F, 2.0F, 5.0F}).reshape({2, 2}));
  CHECK_EQUAL(table_of("0,1\n1,0\n"), tensor({0.0F, 1.0F, 1.0F, 0.0F}).reshape({2, 2}));
  CHECK(table_of("0,1,2\n3,4,5\n").size(0) == 2);
}

TEST_CASE("a bad cell or row is refused with the file, the line and the cause") {
  CHECK_ERROR(table_of("a,b,c\n1,2,3\n\n4,,6\n"), "rows.csv:4: column 2 ('b') is empty");
  CHECK_ERROR(table_of("1,2,\n4,5,6\n7,8,9\n"), "rows.csv:1: column 3 is empty");
  CHECK_ERROR(table_of("x\n1\n\"\"\n2\n"), "rows.csv:3: column 1 ('x') is empty");
  CHECK_ERROR(table_of("x\n\"\"\n1\n2\n"), "rows.csv:2: column 1 ('x') is empty");
  CHECK_ERROR(table_of("\"\"\n1\n2\n"), "rows.csv:1: column 1 is empty");
  CHECK_ERROR(table_of("1,2\r3,NaN\r"), "rows.csv:2: column 2 is 'NaN'; fill in");
  CHECK_ERROR(table_of("NA,NA\n1,2\n"), "rows.csv:1: column 1 is 'NA'");
  CHECK_ERROR(table_of("1,2\n3,inf\n"), "rows.csv:2: column 2 is 'inf', which is not a number");
  CHECK_ERROR(table_of("1,2\n3,1e39\n"), "rows.csv:2: column 2 is '1e39', which is too large");
  CHECK_ERROR(table_of("1,x,3\n4,5,6\n"), "rows.csv:1: column 2 is 'x', which is not a number; if this line");
  CHECK_ERROR(table_of("id,x\nA,1\nB,2\n"), "rows.csv:2: column 1 ('id') is 'A'");
  CHECK_ERROR(table_of("a,b\n1,2\na,b\n3,4\n"), "rows.csv:3: column 1 ('a') is 'a'");
  CHECK_ERROR(table_of("1,2\n3,4\xE9\n"), "rows.csv:2: column 2 is '4\\xE9'");
  CHECK_ERROR(table_of("1,2,3\n4,5\n"), "rows.csv:2: this row has 2 cells, but the table has 3 columns");
  CHECK_ERROR(table_of("1,2\n3,4,5\n6,7,8\n"), "rows.csv:1: this row has 2 cells");
  CHECK_ERROR(table_of("1;2;3\n4,5,6\n7,8,9\n"), "rows.csv:1: this row has 1 cell,");
  CHECK_ERROR(table_of("a,b\n1,5,2,5\n"), "rows.csv:1: the header names 2 columns, but the rows have 4");
}

TEST_CASE("a table that can be read in two ways is refused with the fix") {
  CHECK_ERROR(table_of("price\n1,5\n2,25\n"), "rows.csv:2: '1,5' may be two numbers");
  CHECK_ERROR(table_of("1,5\n2,05\n"), "rows.csv:1: '1,5' may be two numbers");
  CHECK_ERROR(table_of("7;1.234\n8;56.000\n"), "rows.csv:1: '1.234' may have a decimal mark");
  CHECK_ERROR(table_of("7,\"1,234\"\n8,56\n"), "rows.csv:1: '1,234' may have a decimal mark");
  CHECK_ERROR(table_of("1,5;2\n1.234;3\n"), "rows.csv:2: '1.234' and '1,5' on line 1 cannot both");
  CHECK_ERROR(table_of("1;2\n1.234,5;3\n"), "without separators between thousands");
  CHECK_ERROR(table_of(",a,b\n0,1.5,2\n1,3,4\n"), "rows.csv:1: the first column has no name");
  CHECK_ERROR(table_of(",0,1\n0,1.5,2.5\n1,3.5,4.5\n"), "index=False");
  CHECK_ERROR(table_of("0,1,2\n255,0,7\n"),
              "rows.csv:1: this line may be a row, or the numbers of the columns");
  CHECK_ERROR(table_of("a,b,c\nx,y,z\n1,2,3\n"), "rows.csv:2: this is a second header, or a row without");
}

TEST_CASE("what is no table, or beyond the limits, is refused") {
  CHECK_ERROR(table_of("\uFEFF\n"), "rows.csv: it is empty");
  CHECK_ERROR(table_of("a,b\n"), "rows.csv:1: there is no row of numbers");
  CHECK_ERROR(table_of("PK\3\4..."), "rows.csv: it is a workbook");
  CHECK_ERROR(table_of("\x28\xB5\x2F\xFD..."), "rows.csv: it is compressed with zstd");
  CHECK_ERROR(table_of("1,2\n" + std::string(100, '\0')), "rows.csv:2: there is a zero byte");
  CHECK_ERROR(table_of(std::string((16 << 20) + 1, '1')), "rows.csv:1: the line is longer than the limit");
  CHECK_ERROR(table_of("1" + std::string(1 << 20, ',') + "1"), "limit of 1048576 cells");
}

TEST_CASE("shards whose columns are in different orders are refused") {
  const ScratchFolder folder;
  folder.write("1.csv", "x,y\n1,2\n");
  folder.write("2.csv", "y,x\n4,3\n");

  CHECK_ERROR(data::open(folder.path()), "2.csv");
}
