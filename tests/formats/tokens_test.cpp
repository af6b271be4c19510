#include <algorithm>
#include <numeric>

#include "support/llmc_bytes.h"
#include "support/npy_bytes.h"
#include "tables.h"
#include "writers.h"

using namespace tandem;
using namespace tandem::test;

namespace {

std::vector<int64_t> ids_from(int64_t first, int64_t count) {
  std::vector<int64_t> ids(count);
  std::iota(ids.begin(), ids.end(), first);
  return ids;
}

/// `descr` is such as "<u2".
std::string npy_of_ids(const std::vector<int64_t>& ids, const std::string& descr) {
  std::string bytes = npy_opening(descr, {std::ssize(ids)});

  for (const int64_t& id : ids) {
    std::string number(reinterpret_cast<const char*>(&id), descr[2] - '0');
    if (descr[0] == '>') std::ranges::reverse(number);
    bytes += number;
  }
  return bytes;
}

Tensor sequences_of(const std::string& name, const std::string& bytes,
                    const data::TokenOptions& options = {4}) {
  const ScratchFolder folder;
  return all_rows(data::open_tokens(folder.write(name, bytes), options).training);
}

}  // namespace

TEST_CASE("token shards of every kind give the same sequences") {
  const std::vector<int64_t> ids = ids_from(50000, 11);
  const Tensor expected = (arange(8) + 50000).reshape({2, 4}).to(DType::int32);

  for (const char* descr : {"<u2", ">u2", "<i4", "<u4", ">u4", "<i8"}) {
    CAPTURE(descr);
    CHECK_EQUAL(sequences_of("a.npy", npy_of_ids(ids, descr)), expected);
  }
  CHECK_EQUAL(sequences_of("a.npy.gz", gzip_bytes(npy_of_ids(ids, "<u2"))), expected);
  CHECK_EQUAL(sequences_of("a.npy", npy_of_ids(ids_from(200, 5), "|u1")), arange(4).reshape({1, 4}) + 200);

  CHECK_EQUAL(sequences_of("a.bin", llmc_bytes(ids)), expected);
  CHECK_EQUAL(sequences_of("shard", llmc_bytes(ids, 4)), expected);

  const ScratchFolder folder;
  CHECK_EQUAL(all_rows(data::open(folder.write("a.bin", llmc_bytes(ids)))), tensor(ids));
}

TEST_CASE("streamed shards give each label once, and those named val are held out") {
  const ScratchFolder folder;
  folder.write("web_train_1.bin", llmc_bytes(ids_from(0, 200'001), 4));
  folder.write("web_train_2.npy", npy_of_ids(ids_from(7, 3), "<u2"));
  folder.write("medieval.npy", npy_of_ids(ids_from(200'000, 100'005), "<i4"));
  folder.write("web_val_0.bin", llmc_bytes(ids_from(9, 101)));

  const auto [training, held_out] = data::open_tokens(folder.path(), {.context = 100});
  REQUIRE(held_out);
  CHECK_EQUAL(all_rows(*held_out), arange(100).unsqueeze(0) + 9);

  for (const int64_t budget : {int64_t{1} << 20, int64_t{1} << 30}) {
    std::vector<int64_t> labels;

    for (const data::Batch& batch : data::Loader(training, {.batch_size = 100, .memory_budget = budget})) {
      CHECK_EQUAL(batch[0] + 1, batch[1]);
      std::ranges::copy(batch[1].to_vector<int64_t>(), std::back_inserter(labels));
    }
    std::ranges::sort(labels);
    CHECK(labels == ids_from(1, 300'000));
  }

  CHECK_FALSE(data::open_tokens(folder.path("*val_*"), {.context = 100}).held_out);
}

TEST_CASE("what is not a shard of tokens is refused, with the cause") {
  const std::string good = llmc_bytes(ids_from(0, 9));
  const auto changed = [&](size_t at, const std::string& bytes) {
    return std::string(good).replace(at, bytes.size(), bytes);
  };

  CHECK_ERROR(sequences_of("a.bin", ""), "a.bin: it is empty");
  CHECK_ERROR(sequences_of("a.bin", good.substr(0, 100)), "cut off after 100 bytes");
  CHECK_ERROR(sequences_of("a.bin", good.substr(0, 1030)),
              "18 bytes, but 6 follow; the file may be truncated");
  CHECK_ERROR(sequences_of("a.bin", good + good), "18 bytes, but 1060 follow");
  CHECK_ERROR(sequences_of("a.bin", changed(0, "\x8A")), "its magic number is 20240522");
  CHECK_ERROR(sequences_of("a.bin", changed(0, "\x01\x34\xD8\x88")), "big-endian");
  CHECK_ERROR(sequences_of("a.bin", changed(4, "\x07")), "its version is 7");
  CHECK_ERROR(sequences_of("a.bin", changed(8, "\xFF\xFF\xFF\xFF")), "counts -1 tokens");
  CHECK_ERROR(sequences_of("a.txt", "To be"), "token ids must be in a .npy file");

  CHECK_ERROR(sequences_of("a.npy", test::npy_bytes(zeros({9}))), "its rows are float32 []");
  CHECK_ERROR(sequences_of("a.npy", test::npy_bytes(arange(10).reshape({2, 5}))),
              "integers in one dimension");
  CHECK_ERROR(sequences_of("a.bin", good, {.context = 9}),
              "it has 9 tokens, but a context of 9 needs at least 10");
  CHECK_ERROR(sequences_of("a.bin", good, {.context = 0}), "the context is 0");

  CHECK_ERROR(sequences_of("a.bin", good, {.context = 4, .vocabulary = 8}),
              "a.bin: token 8 has the id 8, but the vocabulary's are 0 to 7");
  CHECK_ERROR(sequences_of("a.npy", npy_of_ids({0, 1, -2, 3, 4}, "<i4")), "token 2 has the id -2");
  CHECK_ERROR(sequences_of("a.npy", npy_of_ids({0, int64_t{1} << 32, 2, 3, 4}, "<i8")),
              "has the id 4294967296");
}
