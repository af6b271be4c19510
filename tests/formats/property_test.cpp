// Seeded, so that a failure comes again.

#include <algorithm>
#include <charconv>
#include <random>

#include <tandem/data/corpus.h>
#include <tandem/data/formats/formats.h>
#include <tandem/distributed/checkpoint/item_reader.h>

#include "parsers.h"
#include "support/testing.h"
#include "writers.h"

using namespace tandem;
using namespace tandem::test;

namespace {

class Dice {
 public:
  explicit Dice(uint64_t seed) : engine_(seed) {}

  int64_t below(int64_t limit) { return static_cast<int64_t>(engine_() % limit); }
  bool flip() { return below(2) == 0; }
  std::string pick(const std::vector<std::string>& choices) { return choices[below(std::ssize(choices))]; }

 private:
  std::mt19937_64 engine_;
};

std::string damaged(std::string bytes, Dice& dice) {
  for (int64_t changes = 1 + dice.below(3); changes > 0 && !bytes.empty(); --changes) {
    const int64_t at = dice.below(std::min<int64_t>(std::ssize(bytes), dice.flip() ? 200 : INT32_MAX));

    switch (dice.below(6)) {
      case 0: bytes.resize(at); break;
      case 1: bytes.erase(at, 1 + dice.below(8)); break;
      case 2: bytes.insert(at, bytes.substr(dice.below(std::ssize(bytes)), dice.below(16))); break;
      case 3:
        bytes.insert(at, dice.pick({"9", "99999999999999999999", "-", "\"", ",", "\n", "\xFF\xFF"}));
        break;
      default: bytes[at] = static_cast<char>(dice.below(256));
    }
  }
  return bytes;
}

Array random_array(Dice& dice) {
  Array array = {.shape = {1 + dice.below(40)},
                 .type = number_types()[dice.below(std::ssize(number_types()))]};
  int64_t count = array.shape[0];

  for (int64_t more = dice.below(3); more > 0; --more) {
    count *= array.shape.emplace_back(1 + dice.below(4));
  }
  while (std::ssize(array.values) < count) {
    array.values.push_back(dice.below(128) - (array.type.npy[0] == 'u' ? 0 : 64));
  }
  return array;
}

/// Reads a random range of the rows.
void check_holds(const detail::RowFile& file, const Array& array, Dice& dice) {
  REQUIRE(file.rows == array.shape[0]);

  const int64_t first = dice.below(file.rows);
  const int64_t count = 1 + dice.below(file.rows - first);
  const Tensor expected =
      tensor(std::vector<float>(array.values.begin(), array.values.end())).reshape(array.shape);

  CHECK_EQUAL(read_rows(file, first, count)[0].to(DType::float32), expected.slice(0, first, first + count));
}

std::string encoded(const std::string& text, Dice& dice) {
  switch (dice.below(4)) {
    case 0: return utf16_bytes("\uFEFF" + text, dice.flip());
    case 1: return "\uFEFF" + text;
    default: return text;
  }
}

/// In a random dialect.
std::string csv_text(const Array& table, Dice& dice) {
  const int64_t columns = table.shape[1];
  const std::string delimiter = dice.pick({",", ";", "\t", "|"});
  const std::string line_end = dice.pick({"\n", "\r\n", "\r"});
  const std::string quote = dice.pick({"", "", "\""});
  const std::string padding = dice.pick({"", "", " "});
  const std::string trailer = columns > 1 ? dice.pick({"", "", delimiter}) : "";
  const bool decimal_commas = dice.flip() && (!quote.empty() || (delimiter != "," && columns > 1));

  std::string text =
      dice.pick({"", "", "Readings of 2024" + line_end + line_end, "# made by hand" + line_end});
  const auto add_cell = [&](const std::string& cell, int64_t column) {
    text +=
        padding + quote + cell + quote + padding + (column + 1 < columns ? delimiter : trailer + line_end);
  };

  for (int64_t column = 0, named = dice.flip() ? columns : 0; column < named; ++column) {
    add_cell(dice.pick({"x", "Größe", "вес", "1x"}) + std::to_string(column), column);
  }

  for (int64_t i = 0; i < std::ssize(table.values); ++i) {
    char digits[32];
    std::string cell(digits, std::to_chars(digits, std::end(digits), table.values[i]).ptr);
    if (decimal_commas) std::ranges::replace(cell, '.', ',');

    if (i % columns == 0 && dice.below(10) == 0) text += trailer + line_end;
    add_cell(cell, i % columns);
  }

  if (dice.flip()) text.resize(text.size() - line_end.size());
  return text;
}

}  // namespace

TEST_CASE("a damaged file is read consistently or refused by name, by every parser") {
  const ScratchFolder folder;

  for (const Parser& parser : parsers()) {
    CAPTURE(parser.name);
    Dice dice(1);
    int refused = 0;

    for (const std::string& seed : parser.seeds) {
      CHECK(parser.accepts(folder.write("seed", seed)));
    }
    for (int round = 0; round < 400; ++round) {
      CAPTURE(round);
      refused += !parser.accepts(folder.write("damaged", damaged(dice.pick(parser.seeds), dice)));
    }
    CHECK(refused > 0);
  }
}

TEST_CASE("a manifest cannot claim more than its files hold by naming one twice") {
  const ScratchFolder folder;
  const Parser parser = manifest_parser();
  const std::string honest = R"([2, 2], "files": ["a", "b"])";

  std::string manifest = parser.seeds.front();
  manifest.replace(manifest.find(honest), honest.size(), R"([3, 2], "files": ["a", "b", "a"])");
  CHECK_ERROR(parser.read(folder.write("manifest", manifest)), "it has a tensor that is in a twice");
}

TEST_CASE("any rows and any run of a tensor read back from any number of files") {
  for (int seed = 0; seed < 120; ++seed) {
    CAPTURE(seed);
    Dice dice(seed);
    const ScratchFolder folder;

    // Now and then there are more files than stay open.
    const int64_t files = seed % 40 < 2 ? 70 : 1 + dice.below(6);
    const int64_t rows = files + dice.below(50), width = 1 + dice.below(dice.flip() ? 4 : 200);
    const Tensor table = arange(rows * width).to(DType::float32).reshape({rows, width});
    detail::SavedTensor saved = {.shape = table.shape(), .is_interleaved = seed % 2 == 0};

    for (int64_t k = 0; k < files; ++k) {
      const Tensor run =
          table.reshape({-1}).slice(0, table.numel() * k / files, table.numel() * (k + 1) / files);
      const Tensor part = saved.is_interleaved || files == 1 ? table.slice(0, k, rows, files) : run;
      const std::vector<float> values = part.to_vector();

      const Array array = {{part.shape().begin(), part.shape().end()}, {values.begin(), values.end()}};
      folder.write(saved.files.emplace_back(std::to_string(k)), safetensors_bytes({{"w", array}}));
    }
    const Tensor stand_in = detail::ItemReader(folder.path()).whole("w", saved);

    const int64_t stride = 1 + dice.below(9);
    const StateDict::Rows wanted = {rows, dice.below(stride), stride};
    const Tensor own = empty({wanted.count(), width});
    detail::load_rows(own, stand_in, wanted);
    CHECK_EQUAL(own, table.slice(0, wanted.first, rows, stride));

    const int64_t first = dice.below(table.numel());
    const Tensor run = empty({dice.below(table.numel() - first + 1)});
    detail::load_run(run, stand_in, first);
    CHECK_EQUAL(run, table.reshape({-1}).slice(0, first, first + run.numel()));

    folder.write(saved.files.back(), "changed");
    CHECK_ERROR(detail::with_values(stand_in), "truncated");
  }
}

TEST_CASE("any range of any array reads back from every binary format") {
  const ScratchFolder folder;

  for (int seed = 0; seed < 100; ++seed) {
    CAPTURE(seed);
    Dice dice(seed);
    const Array array = random_array(dice);

    const std::string npy = npy_bytes(array, 1 + seed % 3, seed / 3 % 2 == 0, dice.flip());
    check_holds(detail::open_npy(folder.write("npy", npy)), array, dice);
    check_holds(detail::open_safetensors(folder.write("st", safetensors_bytes({{"x", array}}))), array, dice);
    if (array.type.idx == 0) continue;

    check_holds(detail::open_idx(folder.write("idx", idx_bytes(array))), array, dice);
    check_holds(detail::open_idx(folder.write("gz", gzip_bytes(idx_bytes(array)))), array, dice);
  }
}

TEST_CASE("any range of any table reads back from CSV in any dialect") {
  const ScratchFolder folder;

  for (int seed = 0; seed < 400; ++seed) {
    CAPTURE(seed);
    Dice dice(seed);
    Array table = {.shape = {1 + dice.below(seed % 20 == 0 ? 3000 : 12), 1 + dice.below(5)}};

    while (std::ssize(table.values) < table.shape[0] * table.shape[1]) {
      const double fraction = dice.below(1 << 30) * 0x1p-30;
      table.values.push_back((dice.below(2000) - 1000 + fraction) * (dice.below(8) == 0 ? 1e-20 : 1));
    }

    const std::string text = csv_text(table, dice);
    INFO(text.substr(0, 300));
    check_holds(detail::open_csv(folder.write("table", encoded(text, dice))), table, dice);
  }
}

TEST_CASE("any range of any text reads back, wherever the pieces of the file end") {
  const ScratchFolder folder;

  for (int seed = 0; seed < 12; ++seed) {
    CAPTURE(seed);
    Dice dice(seed);
    const bool labelled = seed % 2 == 0;

    std::vector<std::string> texts(12000);
    std::string file;
    for (std::string& text : texts) {
      text = dice.pick({"a", "кот", "고양이", "\U0001F408\U0001F408"}) + std::to_string(dice.below(200));
      file += (labelled ? "label" + text.substr(text.size() - 1) + "\t" : "") + text +
              dice.pick({"\r\n", "\n", "\r\n \r"});
    }

    const data::Corpus corpus(folder.write("text", encoded(file, dice)), {.labelled = labelled});
    REQUIRE(corpus.size() == std::ssize(texts));

    const int64_t first = dice.below(corpus.size());
    std::vector<std::string> found;
    corpus.read(first, corpus.size() - first, [&](std::string_view text, int64_t label) {
      found.emplace_back(!labelled || label == text.back() - '0' ? text : "another label");
    });
    CHECK(std::ranges::equal(found, std::span(texts).subspan(first)));
  }
}
