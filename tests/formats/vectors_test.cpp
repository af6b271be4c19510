#include <cmath>
#include <filesystem>

#include "tables.h"
#include "writers.h"

using namespace tandem;
using namespace tandem::test;

namespace {

using data::VectorFormat;

data::WordVectors some_vectors() {
  const Tensor table = Generator(1).normal({5, 6});
  table[0].fill_(0);
  table[1].copy_(tensor({7.038531e-26f, 1e-45, 3.4028235e38, -0.0, 0.1, 1}));
  return {data::Vocabulary::from_list({"the", "1984", "сыр", "\"a,b\""}), table};
}

data::WordVectors vectors_in(const std::string& bytes) {
  const ScratchFolder folder;
  return data::read_vectors(folder.write("words.vec", bytes));
}

std::string binary_word(const std::string& word, std::vector<float> vector, const char* end = "") {
  return word + " " + std::string(reinterpret_cast<const char*>(vector.data()), 4 * vector.size()) + end;
}

}  // namespace

TEST_CASE("word vectors come back with every bit, from every format") {
  const ScratchFolder folder;
  const auto [words, table] = some_vectors();

  for (const VectorFormat format : {VectorFormat::word2vec_text, VectorFormat::word2vec_binary,
                                    VectorFormat::glove, VectorFormat::projector}) {
    const std::string path = folder.path(std::to_string(static_cast<int>(format)));
    data::save_vectors(path, words, table, {format});
    const data::WordVectors read = data::read_vectors(path);

    CHECK(data::fingerprint(read.vocabulary) == data::fingerprint(words));
    CHECK(dist::checksum({{"table", read.table}}) == dist::checksum({{"table", table}}));
    CHECK_EQUAL(data::read_vectors(path, {.limit = 2}).table, table.slice(0, 0, 3));

    data::save_vectors(path, words, table, {format, 1});
    CHECK(data::read_vectors(path).vocabulary.size() == 2);
  }
  CHECK(read_file(folder.path("0")).starts_with("1 6\nthe 7.03853069e-26 "));
}

TEST_CASE("vectors read alike as other programs and editors write them") {
  const std::string text = "2 2\ncat 0.5 -1\n10 2 0.25\n";

  for (const std::string& file :
       {text, text.substr(4), gzip_bytes(text), utf16_bytes("\uFEFF" + text),
        std::string("\uFEFF2 2\r\ncat 5e-1 -1.0 \r\n\r\n10\t2\t0.25"), text.substr(4) + "cat 9 9\n",
        "2 2\n" + binary_word("cat", {0.5, -1}) + binary_word("10", {2, 0.25}),
        gzip_bytes("2 2\n" + binary_word("cat", {0.5, -1}, "\n") + binary_word("10", {2, 0.25}, "\n"))}) {
    CAPTURE(file);
    const auto [words, table] = vectors_in(file);

    CHECK(words.encode("10 cat") == std::vector<int64_t>{2, 1});
    CHECK_EQUAL(table, rows_of_width(2, {0, 0, 0.5, -1, 2, 0.25}));
  }
  CHECK(vectors_in("a 1 2\n. . . 3 4\n").vocabulary.word(2) == ". . .");
}

TEST_CASE("a vector file that is cut anywhere is refused by name") {
  const ScratchFolder folder;
  const auto [words, table] = some_vectors();

  for (const VectorFormat format : {VectorFormat::word2vec_text, VectorFormat::word2vec_binary}) {
    data::save_vectors(folder.path("whole"), words, table, {format});
    const std::string whole = read_file(folder.path("whole"));

    for (size_t length = 0; length + 1 < whole.size(); ++length) {
      CAPTURE(length);
      CHECK_ERROR(vectors_in(whole.substr(0, length)), "words.vec");
    }
  }
  CHECK_ERROR(vectors_in("3 2\na 1 2\nb 3 4\n"),
              "words.vec: it is cut short: its header promises 3 words, but there are 2");
  CHECK_ERROR(vectors_in("a 0.125 0.375\nb 0.625 0.8"),
              "words.vec:2: the file ends with '0.8' and no line end");
}

TEST_CASE("vectors of another width, and other faults, are refused by name") {
  CHECK_ERROR(vectors_in("a 1 2\nb 3\n"), "words.vec:2: 'b' has 1 numbers, but the first word has 2");
  CHECK_ERROR(vectors_in("1 2\na 1 2 3\n"), "words.vec:2: 'a' has 3 numbers, but the header says 2");
  CHECK_ERROR(vectors_in("1 2\na 1 2\nb 3 4\n"), "more than the 1 words");
  CHECK_ERROR(vectors_in("2 1\n" + binary_word("a", {1, 2}) + binary_word("b", {3, 4})),
              "its width is not the 1");
  CHECK_ERROR(vectors_in("a 1 nan\n"), "words.vec:1: 'nan' is not a finite float32");
  CHECK_ERROR(vectors_in("caf\xE9 1 2\n"), "words.vec:1: the byte 0xE9");
  CHECK_ERROR(vectors_in("999999999999 1000000\na 1\n"), "words.vec:2");
  CHECK_ERROR(vectors_in("a,1,2\n"), "words.vec:1: this is not a word and its numbers");
  CHECK_ERROR(vectors_in("\xBA\x16\x4F\x2F\x0C"), "a whole model of fastText");
}

TEST_CASE("a table takes the vectors of its words, those in the same case first, or stays as it was") {
  const ScratchFolder folder;
  const data::Vocabulary words = data::Vocabulary::from_list({"us", "paris", "dog"});
  const Tensor table = full({4, 2}, 9).requires_grad_();

  CHECK_ERROR(data::load_vectors(folder.write("a", "us 1 2 3\n"), words, table),
              "a: its vectors have a width of 3, but the table has 2");
  CHECK_ERROR(data::load_vectors(folder.write("b", "2 2\nus 1 2\n"), words, table), "b: it is cut short");
  CHECK_ERROR(data::load_vectors(folder.write("c", "cat 1 2\n"), words, table),
              "c: it has none of the vocabulary's 3 words");
  CHECK_EQUAL(table, full({4, 2}, 9));

  CHECK(data::load_vectors(folder.write("d", "US 1 1\nParis 2 2\nus 3 3\nPARIS 4 4\ncat 5 5\n"), words,
                           table) == 2);
  CHECK_EQUAL(table, rows_of_width(2, {9, 9, 3, 3, 2, 2, 9, 9}));
}

TEST_CASE("vectors that no file can hold leave none") {
  const ScratchFolder folder;
  const std::string path = folder.path("out");

  CHECK_ERROR(data::save_vectors(path, data::Vocabulary::from_list({"new york"}), ones({2, 1})),
              "'new york' has a space");
  CHECK_ERROR(data::save_vectors(path, data::Vocabulary::from_list({"a"}), full({2, 1}, NAN)),
              "'a' is not finite");
  CHECK_ERROR(data::save_vectors(path, data::Vocabulary::from_list({"a"}), ones({1, 1})),
              "needs float32 [2, width]");
  CHECK(std::filesystem::is_empty(folder.path()));
}
