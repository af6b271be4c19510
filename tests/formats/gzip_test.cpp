#include <cstdlib>
#include <filesystem>
#include <fstream>

#include <tandem/core/internal/hash.h>
#include <tandem/data/formats/contents.h>

#include "support/testing.h"
#include "tables.h"
#include "writers.h"

using namespace tandem;
using namespace tandem::test;

namespace {

/// Some 13 bytes a row, which gzip cannot pack much.
std::string numbered_rows(int count) {
  detail::Hash noise;
  std::string rows;

  for (int row = 0; row < count; ++row) {
    noise.add(row);
    rows += std::to_string(row) + "," + std::to_string(2 + noise.value() % 999'000) + "\n";
  }
  return rows;
}

void check_any_part(const detail::FileContents& contents, const std::string& bytes) {
  detail::Hash noise;
  detail::ContentsReader reader(contents);
  REQUIRE(contents.size() == std::ssize(bytes));

  for (int round = 0; round < 30; ++round) {
    noise.add(round);
    const size_t offset = noise.value() % bytes.size();
    const size_t count = noise.value() % 700'000;
    CHECK((reader.bytes_at(offset, count) == bytes.substr(offset, count)));
  }
}

}  // namespace

TEST_CASE("any part of a gzip file reads back, from one stream or several") {
  const ScratchFolder folder;
  const std::string bytes = numbered_rows(250'000);
  const std::string joined =
      gzip_bytes(bytes.substr(0, 1'300'001)) + gzip_bytes("") + gzip_bytes(bytes.substr(1'300'001));

  check_any_part(detail::FileContents(folder.write("one.gz", gzip_bytes(bytes))), bytes);
  check_any_part(detail::FileContents(folder.write("several.gz", joined)), bytes);
}

TEST_CASE("the end of a gzip file is read without unpacking its start again") {
  const ScratchFolder folder;
  const std::string bytes = numbered_rows(250'000);
  const std::string path = folder.write("rows.gz", gzip_bytes(bytes));

  const detail::FileContents contents(path);
  const auto time = std::filesystem::last_write_time(path);

  std::fstream(path) << std::string(std::filesystem::file_size(path) / 2, '\0');
  std::filesystem::last_write_time(path, time);

  CHECK(detail::ContentsReader(contents).bytes_at(contents.size() - 20, 20) ==
        bytes.substr(bytes.size() - 20));
}

TEST_CASE("a packed table streams like the plain one") {
  const ScratchFolder folder;
  const std::string bytes = numbered_rows(120'000);
  const data::LoaderOptions options = {.batch_size = 1000, .memory_budget = 1 << 20};

  data::Loader plain(data::open(folder.write("a.csv", bytes)), options);
  data::Loader packed(data::open(folder.write("b.csv.gz", gzip_bytes(bytes))), options);

  for (int step = 0; step < 3; ++step) {
    CHECK_EQUAL(packed.next()[0], plain.next()[0]);
  }
}

TEST_CASE("a gzip file that is cut off or damaged is refused on opening") {
  const ScratchFolder folder;
  const std::string good = gzip_bytes(numbered_rows(1000));
  std::string damaged = good;
  damaged[good.size() - 6] ^= 1;

  CHECK_ERROR(data::open(folder.write("a.csv.gz", good.substr(0, 2000))), "a.csv.gz is truncated");
  CHECK_ERROR(data::open(folder.write("a.csv.gz", good + good.substr(0, good.size() - 1))),
              "a.csv.gz is truncated");
  CHECK_ERROR(data::open(folder.write("a.csv.gz", good + "1,2\n")), "its gzip stream is damaged");
  CHECK_ERROR(data::read_lines(folder.write("a.txt.gz", damaged)), "incorrect data check");
}

TEST_CASE("without a folder for temporary files gzip is still read, and counting words says what it lacks") {
  const ScratchFolder folder;
  const std::string bytes = numbered_rows(120'000);
  const std::string path = folder.write("rows.gz", gzip_bytes(bytes));

  const char* chosen = std::getenv("TMPDIR");
  const std::string before = chosen != nullptr ? chosen : "/tmp";
  setenv("TMPDIR", folder.path("none").c_str(), 1);

  check_any_part(detail::FileContents(path), bytes);
  CHECK_ERROR(data::WordCounts(1).add(bytes), "none: No such file or directory; set TMPDIR");
  setenv("TMPDIR", before.c_str(), 1);
}
