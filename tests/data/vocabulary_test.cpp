#include "support/testing.h"

using namespace tandem;
using namespace tandem::test;

namespace {

using WordIds = std::vector<int64_t>;

data::Vocabulary with_both_tokens() {
  return data::Vocabulary({"the cat sat", "the cat ran", "the end"},
                          {.min_count = 2, .unknown = "<unk>", .end = "</s>"});
}

void check_has_both_tokens(const data::Vocabulary& words) {
  CHECK(words.size() == 5);
  CHECK(words.encode("The dog, the cat") == WordIds{1, 3, 1, 2, 4});
  CHECK(words.unknown_id() == 3);
  CHECK(words.word(words.end_id().value()) == "</s>");
  CHECK(WordIds{words.count(1), words.count(2), words.count(3), words.count(4)} == WordIds{3, 2, 3, 3});
}

}  // namespace

TEST_CASE("a vocabulary keeps its words, counts and tokens in a file, and in a checkpoint") {
  const ScratchFolder folder;
  data::Vocabulary words = with_both_tokens();
  check_has_both_tokens(words);

  words.save(folder.path("words.txt"));
  check_has_both_tokens(data::Vocabulary::load(folder.path("words.txt")));

  data::Vocabulary resumed;
  for (data::Vocabulary* tracked : {&words, &resumed}) {
    dist::Checkpoint checkpoint(folder.path("run"), dist::Group());
    checkpoint.track(dist::Group(), {{"words", *tracked}});
    if (!checkpoint.resume()) checkpoint.save();
  }
  check_has_both_tokens(resumed);

  StateDict damaged = words.state_dict();
  damaged.tensors["tokens"] = tensor<int64_t>({9, 0});
  CHECK_ERROR(resumed.load_state_dict(damaged), "do not belong together");
  check_has_both_tokens(resumed);
}

TEST_CASE("a vocabulary from a list keeps its order, and finds words in any case") {
  const ScratchFolder folder;
  const data::Vocabulary words =
      data::Vocabulary::from_list({"Paris", "<unk>", "US", "us", "route 66", "\u00A0"}, {.unknown = "<unk>"});

  CHECK(words.encode("PARIS, US, Rome") == WordIds{1, 4, 2});
  CHECK(words.id("US") == 3);
  CHECK(!words.id(""));
  CHECK(!words.end_id());

  words.save(folder.path("words.txt"));
  CHECK(data::fingerprint(data::Vocabulary::load(folder.path("words.txt"))) == data::fingerprint(words));

  CHECK_ERROR(data::Vocabulary::from_list({"a", "b", "a"}), "the word 'a' is there twice");
  CHECK_ERROR(data::Vocabulary::from_list({"a", "b\nc"}), "word 2 is 'b\\x0Ac'");
  CHECK_ERROR(data::Vocabulary::from_list({""}), "word 1 is ''");
}

TEST_CASE("lists of words load as other programs write them") {
  const ScratchFolder folder;

  for (const char* file : {"the\ncat\n", "<padding>\nthe\ncat", "\uFEFF[PAD]\r\nthe \r\n\r\ncat\r\n",
                           "the 9\ncat 4\n", "the\t9\ncat\t4\n"}) {
    const data::Vocabulary words = data::Vocabulary::load(folder.write("words.txt", file));
    CHECK(words.size() == 3);
    CHECK(words.encode("cat the") == WordIds{2, 1});
  }

  CHECK_ERROR(data::Vocabulary::load(folder.write("a.txt", "the\tmany\n")),
              "a.txt:1: the count of 'the' is 'many'");
  CHECK_ERROR(data::Vocabulary::load(folder.write("b.txt", "x\ny\nx\n")),
              "b.txt: the word 'x' is there twice");
  CHECK_ERROR(data::Vocabulary::load(folder.write("c.txt", "\n")), "c.txt: it is empty");
}

TEST_CASE("a corpus becomes a dataset of padded ids, or of bags") {
  const data::Corpus corpus(data::LabelledText{{"the cat", "cat cat cat cat dog"}, {1, 0}, {"a", "b"}});
  const auto load = [&](const data::TextOptions& options) {
    return data::Loader(data::from_texts(corpus, with_both_tokens(), options),
                        {.batch_size = 2, .shuffle = false})
        .next();
  };

  CHECK(load({.length = 4})[0].to_vector<int64_t>() == WordIds{1, 2, 4, 0, 2, 2, 2, 2});
  CHECK(load({}).bags(0).ids.to_vector<int64_t>() == WordIds{1, 2, 4, 2, 2, 2, 2, 3, 4});
  CHECK(load({}).bags(0).offsets.to_vector<int64_t>() == WordIds{0, 3});
  CHECK(load({})[1].to_vector<int64_t>() == WordIds{1, 0});
  CHECK_ERROR(data::from_texts(corpus, data::Vocabulary()), "the vocabulary has no words");
}
