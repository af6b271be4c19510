#include "parsers.h"

#include <algorithm>
#include <cstring>
#include <numeric>

#include <tandem/core/factories.h>
#include <tandem/core/internal/safetensors_header.h>
#include <tandem/core/internal/safetensors_index.h>
#include <tandem/core/safetensors.h>
#include <tandem/data/corpus.h>
#include <tandem/data/formats/formats.h>
#include <tandem/data/formats/marks.h>
#include <tandem/data/loader.h>
#include <tandem/data/npy.h>
#include <tandem/data/table.h>
#include <tandem/data/vocabulary.h>
#include <tandem/data/word_vectors.h>

#include "support/llmc_bytes.h"
#include "writers.h"

namespace tandem::test {
namespace {

using namespace detail;

std::string bytes_of(const Tensor& tensor) {
  const Tensor packed = tensor.contiguous();
  return packed.numel() == 0 ? "" : std::string(static_cast<const char*>(packed.raw_data()), packed.nbytes());
}

void check_rows(const RowFile& file, double most_bytes) {
  if (file.rows == 0) return;

  double bytes = 0;
  for (const data::Field& field : file.fields) {
    bytes += std::accumulate(field.shape.begin(), field.shape.end(), 1.0, std::multiplies()) *
             size_of(field.dtype);
  }
  const int64_t rows = std::min<int64_t>(file.rows, 1000);
  require(bytes * file.rows <= most_bytes, "the file holds what it claims");

  const data::Batch whole = read_rows(file, 0, rows);
  const data::Batch tail = read_rows(file, rows / 2, rows - rows / 2);

  for (int64_t field = 0; field < std::ssize(file.fields); ++field) {
    require(bytes_of(whole[field]).ends_with(bytes_of(tail[field])),
            "a range of rows is a part of the whole");
  }
}

template <RowFile (*open)(const std::string&, const OpenContext&), int64_t largest_growth = 4>
void read_table(const std::string& path) {
  const RowFile file = open(path, {});
  check_rows(file, largest_growth * FileContents(path).size());
}

void read_chosen_columns(const std::string& path) {
  const RowFile file = open_csv(path, {.table = {.columns = {"c", 2}, .decimal_mark = '.'}});
  check_rows(file, 4 * FileContents(path).size());
}

void read_npy_file(const std::string& path) {
  data::read_npy(path);
  read_table<open_npy>(path);
}

void read_safetensors_file(const std::string& path) {
  read_safetensors_header(InputFile(path));  // first, since a fuzzer cannot see into `load`
  load(path);
  read_table<open_safetensors, 100>(path);  // a tensor may have many names
}

void read_shard_index(const std::string& path) {
  read_weight_map(path);
}

void check_texts(const std::string& path, const data::CorpusOptions& options) {
  const data::Corpus corpus(path, options);
  std::vector<std::string> texts;

  corpus.read(0, corpus.size(), [&](std::string_view text, int64_t label) {
    require(!text.empty(), "no text is blank");
    require(label < std::max<int64_t>(std::ssize(corpus.classes()), 1), "each label has a class");
    texts.emplace_back(text);
  });

  size_t next = texts.size() / 2;
  corpus.read(next, texts.size() - next, [&](std::string_view text, int64_t) {
    require(text == texts.at(next++), "a range of texts is a part of the whole");
  });

  require(next == texts.size(), "every text is visited");
  require(data::Vocabulary(texts).size() > 0, "there is a row for padding");
  data::read_lines(path);
}

template <bool labelled>
void read_text(const std::string& path) {
  check_texts(path, {.labelled = labelled});
}

void read_chosen_texts(const std::string& path) {
  check_texts(path, {.labelled = true, .label_column = "tag", .text_column = 2, .multiline = true});
}

void read_typed_table(const std::string& path) {
  const data::Table table(
      path, {data::integers(1), data::floats({2}, {.gap = 0}), data::categories(3, {.gap = ""}),
             data::lists(4, {.separator = '|', .has_weights = true, .categories = {{.gap = ""}}})});
  const int64_t size = table.dataset().size();

  const data::Batch rows = data::Loader(table.dataset(), {.batch_size = size, .shuffle = false}).next();
  require(rows.size() == size && std::ranges::max(rows[2].to_vector<int64_t>()) < table.rows_for(3),
          "each category has a row");
}

void read_named_columns(const std::string& path) {
  const data::Table table(path, {data::integers("id", {.gap = 0}), data::lists("tags")});
  const int64_t size = table.dataset().size();

  const data::Batch rows = data::Loader(table.dataset(), {.batch_size = size, .shuffle = false}).next();
  require(rows.size() == size && rows.bags(1).offsets.numel() == size, "each row has a bag");
}

void read_word_vectors(const std::string& path) {
  const auto [words, table] = data::read_vectors(path);
  require(table.size(0) == words.size() && table.nbytes() <= 8 * FileContents(path).size(),
          "each word has a vector from the file");
}

void read_vocabulary(const std::string& path) {
  const data::Vocabulary words = data::Vocabulary::load(path);
  require(words.size() == 1 || words.id(words.word(words.size() - 1)) == words.size() - 1,
          "a word has its id");
}

void read_index(const std::string& path) {
  const InputFile file(path);
  Index index(file.size() / sizeof(int64_t));
  file.read(index.data(), std::ssize(index) * sizeof(int64_t), 0);

  const Marks marks(index, path);
  for (const int64_t row : {int64_t{0}, marks.rows() / 2, marks.rows()}) {
    require(marks.before(row).row <= row && marks.before(row).position.offset >= 0,
            "a mark precedes its row");
  }
}

std::vector<Parser> make_parsers() {
  const std::vector<double> values = {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12};
  const Array floats = {{4, 3}, values};
  const Array doubles = {{4, 1, 3}, values, number_types()[1]};
  const Array bytes = {{4, 3}, values, number_types()[2]};

  const std::string table = "Sales, 2024\n\n\"a\nb\",c,d\n1.5,-2,3e2\n\"4\", 5 ,6,\n,,\n7,8,9";
  const std::string text = "The cat sat.\r\n\r\n  Кот СПИТ \U0001F408\n고양이 ﬁn 训练\r";
  const std::string labelled = "Reviews\nlabel\ttext\npet\t\"a \"\"cat\"\"\"\nеда\tсыр\npet\ta dog";
  const Index index = {9, 0, 0, 1, 4, 100, 5, 8, 200, 9};

  return {
      {"npy", {npy_bytes(floats), npy_bytes(doubles, 2, true, true), npy_bytes(bytes, 3)}, read_npy_file},
      {"safetensors",
       {safetensors_bytes({{"x", floats}, {"y", doubles}, {"z", bytes}})},
       read_safetensors_file},
      {"shards",
       {R"({"metadata": {}, "weight_map": {"a": "1.safetensors", "b": "2.safetensors"}})"},
       read_shard_index},
      {"csv",
       {table, utf16_bytes("\uFEFF" + table), "sep=;\r\nx;y\r\n1,5;2\r\n3;4,25\r\n", "# a b\n1 2\n3  4\n",
        "0\t1\t2\n0.5\t1.5\t2.5\n"},
       read_table<open_csv>},
      {"columns", {"a,b,c\n\"x\ny\",\"1,234.5\",2\nz,3,4\n"}, read_chosen_columns},
      {"idx", {idx_bytes(floats), idx_bytes(doubles), idx_bytes(bytes)}, read_table<open_idx>},
      {"gzip",
       {gzip_bytes(idx_bytes(doubles)),
        gzip_bytes(idx_bytes(bytes).substr(0, 9)) + gzip_bytes(idx_bytes(bytes).substr(9))},
       read_table<open_idx>},
      {"cifar10", {std::string(3073, 7), std::string(2 * 3073, 9)}, read_table<open_cifar10>},
      {"llmc", {llmc_bytes({5, 50256, 0, 7}), llmc_bytes({128255, 1, 2}, 4)}, read_table<open_llmc>},
      {"text", {text, utf16_bytes(text, true), std::string(2100, 'a') + " b"}, read_text<false>},
      {"labelled",
       {labelled, "text\tlabel\na cat\tpet\n", utf16_bytes("\uFEFF" + labelled),
        "__label__a one\ntwo __label__b\n"},
       read_text<true>},
      {"multiline", {"id\tsays\ttag\n1\t\"a\tb\nc\"\tx\n2\td\ty\n"}, read_chosen_texts},
      {"typed",
       {"id,x,city,tags\n1,2.5,\"Rome, IT\",a:1|b:2\n2,,,\n", "1\t2\t3\t[a:1]\n4\t\tx\t\n"},
       read_typed_table},
      {"named", {"Films\ntags,x,id\n3 4,a,1\n\"[5, 6]\",b,\n", "id\ttags\n1\t2|3\n"}, read_named_columns},
      {"vectors",
       {"2 2\na 0.5 1\nb 2 3e-05\n", "a 1 2\n. . 3 4\n", std::string("2 1\na \0\0\0?\nb \0\0\0@", 17)},
       read_word_vectors},
      {"vocabulary", {"<padding>\nthe\t9\n<unk>\t2\tunknown\n", "the 9\ncat 4\n"}, read_vocabulary},
      {"index",
       {std::string(reinterpret_cast<const char*>(index.data()), index.size() * sizeof(int64_t))},
       read_index},
      manifest_parser(),
  };
}

}  // namespace

void require(bool holds, const std::string& property) {
  if (!holds) throw std::logic_error("it is not so that " + property);
}

data::Batch read_rows(const RowFile& file, int64_t first, int64_t count) {
  data::Batch rows;
  for (const data::Field& field : file.fields) {
    Shape shape = field.shape;
    shape.insert(shape.begin(), count);
    rows.append(empty(shape, {.dtype = field.dtype}));
  }

  file.read(first, rows);
  return rows;
}

bool Parser::accepts(const std::string& path) const {
  try {
    read(path);
    return true;
  } catch (const Error& error) {
    require(std::strstr(error.what(), path.c_str()) != nullptr, text("this names the file: ", error.what()));
    return false;
  }
}

const std::vector<Parser>& parsers() {
  static const std::vector<Parser> all = make_parsers();
  return all;
}

}  // namespace tandem::test
