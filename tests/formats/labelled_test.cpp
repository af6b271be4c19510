#include "support/testing.h"
#include "tables.h"

using namespace tandem;
using namespace tandem::test;

namespace {

using Strings = std::vector<std::string>;

data::LabelledText labelled(const std::string& bytes, data::CorpusOptions options = {}) {
  const ScratchFolder folder;
  options.labelled = true;
  return all_texts(data::Corpus(folder.write("rows.tsv", bytes), options));
}

constexpr const char* reviews =
    "neg\ta very bad film\npos\tthe best of all\nneg\tit was far too long\npos\tI liked it a lot\n";

void check_reviews(const data::LabelledText& rows, size_t copies = 1) {
  CHECK(rows.classes == Strings{"neg", "pos"});
  REQUIRE(rows.texts.size() == 4 * copies);
  CHECK(rows.texts.front() == "a very bad film");
  CHECK(rows.labels.back() == 1);
}

}  // namespace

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

TEST_CASE("a header never becomes a class") {
  const std::string rows = reviews;
  check_reviews(labelled("sentiment\treview\n" + rows));

  for (const std::string header : {"Stimmung\tText der Bewertung\n", "stars\ttext\n", "0\t1\n"}) {
    CHECK_ERROR(labelled(header + rows), "rows.tsv:1: ");
    CHECK_ERROR(labelled(header + rows), "set the option header to true or false");
    check_reviews(labelled(header + rows, {.header = true}));
    CHECK(labelled(header + rows, {.header = false}).classes.size() == 3);
  }
  CHECK_ERROR(labelled("score\twhat did you think of the film\n1\tbad\n5\tgood\n"), "may be a header");
}

TEST_CASE("a rare class may come first") {
  CHECK(labelled("mixed\tgood in parts, bad in others\n" + std::string(reviews)).classes.size() == 3);
  CHECK(labelled("mixed\tso-so\n" + std::string(reviews) + "mixed\tall right\n").texts.size() == 6);
  CHECK(labelled("mixed\tso-so\nmixed\tso-so\n" + std::string(reviews)).texts.size() == 6);
  CHECK(labelled("a\tgood\nb\tbad\na\tgood\nb\tbad\na\tgood\nb\tbad\n").texts.size() == 6);
}

TEST_CASE("the headers of joined files are left out, or refused") {
  const std::string rows = reviews;
  const std::string file = "\uFEFFlabel\ttext\n" + rows;
  const std::string unusual = "Stimmung\tBewertung\n" + rows;

  check_reviews(labelled(file + file), 2);
  check_reviews(labelled(unusual + unusual, {.header = true}), 2);

  CHECK_ERROR(labelled(unusual + unusual), "rows.tsv:1: 'Stimmung' is the label of no other row");
  CHECK_ERROR(labelled(rows + file), "rows.tsv:5: 'label' is the label of no other row");
  CHECK_ERROR(labelled(file + "text\tlabel\nbad\tneg\n"), "rows.tsv:6: 'text' is the label of no other row");
}

TEST_CASE("nor do a long header, a joined file's unusual one, or a number's two spellings make classes") {
  const std::string many = std::string(reviews) + reviews + reviews;

  CHECK_ERROR(labelled("Rating\tWhat did you think of it?\n" + many),
              "rows.tsv:1: 'Rating' is the label of no other row");
  CHECK_ERROR(labelled(many + "Klasse\tSatz\n" + many + "Klasse\tSatz\n" + many),
              "rows.tsv:13: 'Klasse' is the label of no other row");
  CHECK_ERROR(labelled("1\ta cat\n0\ta dog\n1.0\ta fish\n"), "the label '1.0' looks like '1'");

  CHECK(labelled(many + "greeting\thello\ngreeting\thi\n").classes.size() == 3);
  CHECK(labelled(many + "greeting\thello\n", {.header = false}).classes.size() == 3);
}

TEST_CASE("each file of a folder may have a header") {
  const ScratchFolder folder;
  const auto corpus = [&] { return all_texts(data::Corpus(folder.path(), {.labelled = true})); };

  folder.write("1.tsv", "label\ttext\n" + std::string(reviews));
  folder.write("2.tsv", "sentiment\treview\n" + std::string(reviews));
  check_reviews(corpus(), 2);

  folder.write("2.tsv", "Stimmung\tBewertung\n" + std::string(reviews));
  CHECK_ERROR(corpus(), "2.tsv:1: 'Stimmung' is the label of no other row");

  folder.write("1.tsv", "target\taim at this\nother\tmiss that\n");
  folder.write("2.tsv", "other\tmiss this\ntarget\taim at that\n");
  CHECK(corpus().labels == std::vector<int64_t>{1, 0, 0, 1});
}

TEST_CASE("a label in the last column is refused until it is chosen") {
  const std::string rows =
      "a very bad film\tneg\nthe best of all\tpos\nA very bad film.\tneg\nI liked it\tpos\n";

  CHECK_ERROR(labelled(rows), "say which column has the label, with the option label_column");
  CHECK_ERROR(labelled("a very bad film\t0.13\nthe best of all\t0.98\n"), "label_column");
  check_reviews(labelled(rows, {.label_column = 2}));
  check_reviews(labelled(rows, {.text_column = 1}));
  check_reviews(labelled("review\tsentiment\n" + rows));
  check_reviews(labelled("Satz\tUrteil\n" + rows, {.label_column = "Urteil"}));
  CHECK_ERROR(labelled("Satz\tUrteil\n" + rows, {.label_column = 2}),
              "'Urteil' is the label of no other row");
}

TEST_CASE("a further column is refused until the text is chosen") {
  const std::string rows = "neg\ta very bad film\t17\npos\tthe best\t4\nneg\ttoo long\t9\npos\t\"a\tb\"\t2\n";

  CHECK_ERROR(labelled(rows), "the rows have 3 columns; choose the label and the text with the options");
  check_reviews(labelled(rows, {.text_column = 2}));
  check_reviews(labelled("y\tx\tid\n" + rows, {.label_column = "y", .text_column = "x"}));
  CHECK(labelled(rows, {.label_column = 1}).texts[0] == "a very bad film\t17");
  CHECK(labelled("neg\tone\ttab\npos\tnone\nneg\tnone here\n").texts[0] == "one\ttab");

  CHECK_ERROR(labelled(rows + "neg\tone\ttab\t3\n", {.text_column = 2}), "rows.tsv:5: this row has 4 cells");
  CHECK_ERROR(labelled(rows, {.label_column = 2}), "set the option text_column too");
  CHECK_ERROR(labelled(rows, {.label_column = 2, .text_column = 2}), "both column 2");
  CHECK_ERROR(labelled(rows, {.text_column = 4}), "there is no column 4");
  CHECK_ERROR(data::Corpus("any.txt", {.header = true}), "are for labelled text");
}

TEST_CASE("a line break between quotes never makes a class") {
  const std::string rows =
      "bikes\ta ride\nspace\t\"a telescope for sale\nPrice:\tten coins\"\nbikes\ta chain\n";

  CHECK_ERROR(labelled(rows), "rows.tsv:3: 'Price:' may be a label, or part of a text in quotes from line 2");
  CHECK_ERROR(labelled("pet\t\"a\ncat\"\n"), "set the option multiline to true");
  CHECK_ERROR(labelled("text\tlabel\n\"one\ttwo\nthree\"\tpet\n"), "set the option multiline to true");
  CHECK(labelled(rows, {.multiline = false}).classes.size() == 3);

  const data::LabelledText whole = labelled(rows, {.multiline = true});
  CHECK(whole.texts == Strings{"a ride", "a telescope for sale\nPrice:\tten coins", "a chain"});
  CHECK(whole.classes == Strings{"bikes", "space"});
}

TEST_CASE("a text may open a quote that a later one closes, or none") {
  CHECK(labelled("a\t\"Go.\nb\tNow.\"\nb\tHe went.\n").texts == Strings{"\"Go.", "Now.\"", "He went."});
  CHECK(labelled("a\t\"Go\nb\tsaid \"he\" then\nc\t\"Stay\nd\there\n").classes.size() == 4);
}

TEST_CASE("labelled text may be in fastText's form") {
  const ScratchFolder folder;
  const auto read = [&](const std::string& bytes) {
    return all_texts(data::Corpus(folder.write("a.train", bytes), {.labelled = true}));
  };

  for (const char* file : {"__label__pet a cat\n__label__еда сыр\tи хлеб\n",
                           "\uFEFFa cat __label__pet \r\n\r\n __label__еда  __label__еда сыр\tи хлеб",
                           "__label__pet a cat\n__label__еда\tсыр\tи хлеб\n"}) {
    const data::LabelledText rows = read(file);
    CHECK(rows.classes == std::vector<std::string>{"pet", "еда"});
    CHECK(rows.texts == std::vector<std::string>{"a cat", "сыр\tи хлеб"});
    CHECK(rows.labels == std::vector<int64_t>{0, 1});
  }

  CHECK(read("__label__a\tone\n__label__a\ttwo\n").classes == std::vector<std::string>{"__label__a"});
  CHECK_ERROR(read("__label__a one\n__label__a __label__b two\n"), "a.train:2: the text has several labels");
  CHECK_ERROR(read("__label__a one\n__label__b two\nthree\n"), "a.train:3: there is no label");
}
