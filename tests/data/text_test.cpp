#include <malloc.h>

#include "support/testing.h"

using namespace tandem;
using namespace tandem::test;

namespace {

using Strings = std::vector<std::string>;

Strings lines_of(const std::string& bytes) {
  const ScratchFolder folder;
  return data::read_lines(folder.write("text.txt", bytes));
}

std::string utf16(const std::u16string& text, bool big_endian) {
  std::string bytes;
  for (const char16_t unit : text) {
    bytes += static_cast<char>(big_endian ? unit >> 8 : unit);
    bytes += static_cast<char>(big_endian ? unit : unit >> 8);
  }
  return bytes;
}

}  // namespace

TEST_CASE("text reads like the clean file, however it was saved") {
  const Strings clean = {"a cat", "кот 🐈"};

  CHECK(lines_of("a cat\nкот 🐈\n") == clean);
  CHECK(lines_of("a cat\nкот 🐈") == clean);
  CHECK(lines_of("\uFEFFa cat\r\nкот 🐈\r\n") == clean);
  CHECK(lines_of("a cat\rкот 🐈\r") == clean);
  CHECK(lines_of("\n \t\n  a cat\u00A0\n\n\uFEFFкот 🐈 \n\n\x1A") == clean);

  for (const bool big_endian : {false, true}) {
    CHECK(lines_of(utf16(u"\uFEFFa cat\r\nкот 🐈\r\n", big_endian)) == clean);
    CHECK(lines_of(utf16(u"a cat\nкот 🐈", big_endian)) == clean);
  }
  CHECK(lines_of("").empty());
}

TEST_CASE("a surrogate pair may lie across the pieces in which a UTF-16 file is read") {
  std::u16string cats;
  std::string expected;
  for (int count = 0; count < 20'000; ++count) {
    cats += u"🐈";
    expected += "🐈";
  }

  for (const bool big_endian : {false, true}) {
    CHECK(lines_of(utf16(u"\uFEFF" + cats, big_endian)) == Strings{expected});
    CHECK(lines_of(utf16(u"\uFEFFa" + cats, big_endian)) == Strings{"a" + expected});
  }
}

TEST_CASE("what is not text is refused with the file, the line and the cause") {
  CHECK_ERROR(lines_of("one\r\n\r\ncaf\xE9 noir\r\n"), "text.txt:3: the byte 0xE9 is not UTF-8");
  CHECK_ERROR(lines_of("one\rtwo \xD0"), "text.txt:2: the byte 0xD0");
  CHECK_ERROR(lines_of(std::string("one\nt\0o\n", 8)), "text.txt:2: there is a zero byte");
  CHECK_ERROR(lines_of(utf16(u"\uFEFFone\ntwo", false) + "x"), "text.txt:2: the file ends in the middle");
  CHECK_ERROR(lines_of(utf16(u"\uFEFFone\n\xD800 ", true)), "text.txt:2: this is not text");
  CHECK_ERROR(lines_of(utf16(u"\uFEFFone\n\xDC00\nthree", false)), "text.txt:2: this is not text");
  CHECK_ERROR(lines_of(utf16(u"\uFEFFone\ntwo\xD800", false)), "text.txt:2: this is not text");
  CHECK_ERROR(data::read_lines("no/such.txt"), "no/such.txt");
  CHECK_ERROR(data::read_lines(ScratchFolder().path()), "tandem-test");
}

TEST_CASE("words are runs of letters and digits in any script, whatever their case") {
  CHECK(data::split_words("It's 2-PLY_wood!") == Strings{"it", "s", "2", "ply", "wood"});
  CHECK(data::split_words("Привет, МИР — 안녕 세상") == Strings{"привет", "мир", "안녕", "세상"});
  CHECK(data::split_words("Straße STRASSE ΟΔΌΣ οδός") == Strings{"strasse", "strasse", "οδόσ", "οδόσ"});
  CHECK(data::split_words("CAFE\u0301 café ＡＢ ﬁn") == Strings{"café", "café", "ab", "fin"});
  CHECK(data::split_words("नमस्ते दुनिया") == Strings{"नमस्ते", "दुनिया"});
  CHECK(data::split_words("用gpu训练。") == Strings{"用", "gpu", "训", "练"});
  CHECK(data::split_words(" …?! ").empty());
  CHECK_ERROR(data::split_words("caf\xE9"), "UTF-8");
}

TEST_CASE("a zero-width space parts words, and other invisible characters do not") {
  CHECK(data::split_words("one\u200Btwo\u200Bthree") == Strings{"one", "two", "three"});
  CHECK(data::split_words("ฉัน\u200Bอ่าน\u200Bหนังสือ") == Strings{"ฉัน", "อ่าน", "หนังสือ"});
  CHECK(data::split_words("ខ្ញុំ\u200Bអាន\u200Bសៀវភៅ") == Strings{"ខ្ញុំ", "អាន", "សៀវភៅ"});
  CHECK(data::split_words("hy\u00ADphen می\u200Cروم") == Strings{"hyphen", "میروم"});
}

TEST_CASE("a symbol is no part of the word beside it") {
  CHECK(data::split_words("Widget™ works®") == Strings{"widget", "works"});
  CHECK(data::split_words("1½ cups") == Strings{"1", "1", "2", "cups"});
  CHECK(data::split_words("don´t ¨a") == Strings{"don", "t", "a"});
  CHECK(data::split_words("№5 ₨20 5㎏ 20℃ ①go") ==
        Strings{"no", "5", "rs", "20", "5", "kg", "20", "c", "1", "go"});
  CHECK(data::split_words("1\uFE0F\u20E3first 10²³") == Strings{"1", "first", "10", "23"});
  CHECK(data::split_words("m² H₂O ⓐⓑ ⼀ Ⅻ") == Strings{"m2", "h2o", "ab", "一", "xii"});
}

TEST_CASE("a corpus numbers the texts of a folder, and cuts long lines") {
  const ScratchFolder folder;
  folder.write("part-10.TXT", std::string(2500, 'x') + " y " + std::string(15'997, 'z') + "кот");
  folder.write("part-2.txt", "one\n\n two \n");
  folder.write("part-3.txt", "");
  folder.write("notes.md", "not part of it");

  const data::Corpus corpus(folder.path());
  Strings texts;
  corpus.read(1, corpus.size() - 1, [&](std::string_view text, int64_t) { texts.emplace_back(text); });

  CHECK(texts == Strings{"two", std::string(2500, 'x'), "y " + std::string(15'997, 'z'), "кот"});
  CHECK_ERROR(corpus.read(4, 2, {}), "cannot read 2 texts from number 4, since there are 5");
}

TEST_CASE("a vocabulary numbers the commonest words first, after padding") {
  const data::Vocabulary vocabulary({"The dog, the cat", "THE CAT and a dog"}, {.min_count = 2});

  CHECK(vocabulary.size() == 4);
  CHECK(vocabulary.word(1) == "the");
  CHECK(vocabulary.count(1) == 3);
  CHECK(vocabulary.count(data::Vocabulary::padding_id) == 0);
  CHECK(vocabulary.id("cat") == 2);
  CHECK_FALSE(vocabulary.id("and"));
  CHECK(vocabulary.encode("A Dog and the cat.") == std::vector<int64_t>{3, 1, 2});
  CHECK_ERROR(vocabulary.word(4), "no id 4");
}

TEST_CASE("a vocabulary is the same under any memory budget") {
  Strings texts = {std::string(40'000, 'x'), "кот"};
  for (int number = 0; number < 60'000; ++number) {
    texts.push_back("once" + std::to_string(number) + " thrice" + std::to_string(number % 20'000) + " the");
  }

  data::WordCounts counts(1);
  for (const std::string& text : texts) {
    counts.add(text);
  }

  for (const auto& [min_count, words] : {std::pair{1, 80'003}, {3, 20'001}}) {
    const data::Vocabulary expected(texts, {.min_count = min_count});
    const data::Vocabulary found(counts, {.min_count = min_count});
    REQUIRE(found.size() == words + 1);

    int64_t differences = 0;
    for (int64_t id = 0; id < found.size(); ++id) {
      differences += found.word(id) != expected.word(id) || found.count(id) != expected.count(id);
    }
    CHECK(differences == 0);
  }
  CHECK_ERROR(data::WordCounts(0).add("a"), "the memory budget is 0");
}

TEST_CASE("counting words holds no more than its budget") {
  constexpr int64_t budget = 1 << 20;
  const auto heap_bytes = [] { return static_cast<int64_t>(mallinfo2().uordblks + mallinfo2().hblkhd); };

  const int64_t before = heap_bytes();
  data::WordCounts counts(budget);

  for (int number = 0; number < 200'000; ++number) {
    counts.add("the " + std::to_string(number));
  }
  CHECK(heap_bytes() - before <= budget);
  CHECK(data::Vocabulary(counts, {.min_count = 2}).count(1) == 200'000);
}
