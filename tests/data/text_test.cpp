#include "support/testing.h"

using namespace tandem;
using namespace tandem::test;

namespace {

using Strings = std::vector<std::string>;

Strings lines_of(const std::string& bytes) {
  const ScratchFolder folder;
  return data::read_lines(folder.write("text.txt", bytes));
}

data::LabelledText labelled(const std::string& bytes) {
  const ScratchFolder folder;
  const data::Corpus corpus(folder.write("rows.tsv", bytes), {.labelled = true});
  data::LabelledText rows = {.classes = corpus.classes()};

  corpus.read(0, corpus.size(), [&](std::string_view text, int64_t label) {
    rows.texts.emplace_back(text);
    rows.labels.push_back(label);
  });
  return rows;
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

TEST_CASE("labelled text reads like the clean file, however it was saved") {
  for (const char* bytes : {"pet\ta cat\ncafé\tblack tea\npet\ta dog\n",
                            "\uFEFFLabel\tText\r\npet\ta cat\r\n\t\r\ncafé\tblack tea\r\npet\ta dog",
                            "Topics of 2024\n\ncategory\ttext\npet\ta cat\ncafé\tblack tea\npet\ta dog\n",
                            "sentence\tlabel\na cat\tpet\nblack tea\tcafé\t\na dog\tpet\n",
                            " pet \t a cat\t\ncafe\u0301\tblack tea\n\npet\t\ta dog\n",
                            "\"pet\"\t\"a cat\"\n\"café\"\t\"black tea\"\npet\ta dog\n"}) {
    const data::LabelledText rows = labelled(bytes);

    CHECK(rows.texts == Strings{"a cat", "black tea", "a dog"});
    CHECK(rows.labels == std::vector<int64_t>{1, 0, 1});
    CHECK(rows.classes == Strings{"café", "pet"});
  }
}

TEST_CASE("a class may be called label") {
  CHECK(labelled("label\ta sticker\npet\ta cat\nlabel\ta tag\n").labels == std::vector<int64_t>{0, 1, 0});
}

TEST_CASE("a bad labelled row is refused with the file, the line and the cause") {
  CHECK_ERROR(labelled("pet\ta cat\n\npet,a dog\n"), "rows.tsv:3: there is no tab");
  CHECK_ERROR(labelled("pet\ta cat\n\ta dog\n"), "rows.tsv:2: there is no label");
  CHECK_ERROR(labelled("pet\ta cat\nPet.\ta dog\n"),
              "rows.tsv:2: the label 'Pet.' looks like 'pet' on line 1");
  CHECK_ERROR(labelled("id\tlabel\ttext\n1\tpet\ta cat\n"), "rows.tsv:1: the header names 3 columns");
  CHECK_ERROR(labelled("pet\t \n"), "rows.tsv:1: there is no text for the label 'pet'");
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
