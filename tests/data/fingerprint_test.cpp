#include <filesystem>

#include "numbers.h"
#include "support/npy_bytes.h"

using namespace tandem;
using namespace tandem::test;

TEST_CASE("fingerprints are the same in every release") {
  // The CRC-32 of "123456789" is the check value of its standard.
  const Tensor digits = (arange(9) + '1').to(DType::uint8);
  CHECK(data::fingerprint(data::from_tensors({digits})) == "9 rows, uint8 [] cbf43926");

  CHECK(data::fingerprint(numbers_in_ranges(int64_t{1} << 40)) == "1099511627776 rows, int64 [] 5d2d8214");
  CHECK(data::fingerprint(std::vector<std::string>{"neg", "pos"}) == "2 names, 7f7b737c");
  CHECK(data::fingerprint(data::Vocabulary({"pos neg"})) == "2 words, 7f7b737c");
  CHECK(data::fingerprint(data::Corpus(data::LabelledText{{"pos"}, {0}, {"neg"}})) == "1 texts, 7f7b737c");
}

TEST_CASE("a dataset's fingerprint depends on its rows, not on where they are or on transforms") {
  const ScratchFolder folder;
  const Tensor rows = rand({70'000, 3}), labels = arange(70'000);
  const std::string expected = data::fingerprint(data::from_tensors({rows.to(device()), labels}));

  folder.write("part-1.npy", npy_bytes(rows.slice(0, 0, 123)));
  folder.write("part-2.npy", npy_bytes(rows.slice(0, 123, 70'000)));
  const data::Dataset zipped = data::zip({data::open(folder.path()), numbers(70'000)});

  CHECK(data::fingerprint(zipped) == expected);
  CHECK(data::fingerprint(zipped.map(data::add_keys())) == expected);

  labels[54'321].fill_(0);
  CHECK(data::fingerprint(data::from_tensors({rows, labels})) != expected);
}

TEST_CASE("a fingerprint reads all of 64 MiB, and no more of terabytes") {
  for (const int64_t rows : {int64_t{8} << 20, int64_t{5} << 37}) {
    Reads reads;
    data::fingerprint(numbers_in_ranges(rows, &reads));

    CHECK(reads.rows == 8 << 20);
    CHECK(reads.calls == 256);
  }
}

TEST_CASE("a reader of one's own has no fingerprint, unless it is zipped with rows that have") {
  const data::Dataset noise(5, {{.shape = {1}}}, [](data::Samples& samples, const data::Batch& batch) {
    batch[0].copy_(samples.normal(1));
  });

  CHECK_ERROR(data::fingerprint(noise), "a reader of your own");
  CHECK(data::fingerprint(data::zip({noise, numbers(5)})) == data::fingerprint(numbers(5)));
}

TEST_CASE("a corpus's fingerprint sees a label, an order, and an edit of the same length") {
  const ScratchFolder folder;
  const auto of_file = [&](const std::string& name, const std::string& lines) {
    return data::fingerprint(data::Corpus(folder.write(name, lines), {.labelled = true}));
  };
  const std::string original = of_file("a.tsv", "neg\tbad film\npos\tgood film\nneg\tdull film\n");

  CHECK(of_file("b.tsv", "neg\tbad film\r\npos\tgood film\r\nneg\tdull film") == original);
  CHECK(of_file("c.tsv", "neg\tbad film\npos\tgood film\npos\tdull film\n") != original);
  CHECK(of_file("d.tsv", "neg\tdull film\npos\tgood film\nneg\tbad film\n") != original);
  CHECK(of_file("e.tsv", "neg\tsad film\npos\tgood film\nneg\tdull film\n") != original);
}
