// The files of a folder or a pattern that are read, refused or left out.

#include <filesystem>

#include "support/testing.h"
#include "tables.h"
#include "writers.h"

using namespace tandem;
using namespace tandem::test;

namespace {

/// A folder with the row 0 in part-0.csv.
struct ShardFolder : ScratchFolder {
  ShardFolder() { write("part-0.csv", "0\n"); }

  void add(const std::string& name) const {
    std::filesystem::create_directories(std::filesystem::path(path(name)).parent_path());
    write(name, "1\n");
  }
};

}  // namespace

TEST_CASE_FIXTURE(ShardFolder, "plain and packed shards are read together") {
  write("part-1.csv.gz", gzip_bytes("1\n"));
  write("part-2.TSV.GZ", gzip_bytes("2\n"));
  write("part-3.npy.gz", gzip_bytes(npy_bytes({{1, 1}, {3}})));

  CHECK_EQUAL(all_rows(data::open(path())), rows_of_width(1, {0, 1, 2, 3}));
  CHECK(data::open(path("part*")).size() == 4);
  CHECK_EQUAL(data::read_npy(path("part-3.npy.gz")), rows_of_width(1, {3}));
}

TEST_CASE_FIXTURE(ShardFolder, "a packed copy of a shard is not read twice") {
  write("part-0.csv.gz", gzip_bytes("0\n"));
  CHECK(data::open(path()).size() == 1);

  write("part-0.csv.gz", gzip_bytes("1\n"));
  CHECK_ERROR(data::open(path()), "part-0.csv.gz is named like a copy of");
}

TEST_CASE("a data file that is not read is refused") {
  for (const std::string name :
       {"b.csv.bz2", "b.CSV.ZST", "b.npy.xz", "b.csv.zip", "b.safetensors.gz", "b.parquet", "b.xlsx", "b.npz",
        "part-1.csv.part", "part-12.txt", "part-1", "part-1.gz"}) {
    const ShardFolder folder;
    folder.add(name);

    CHECK_ERROR(data::open(folder.path()), name + " seems to hold data, but would be left out");
    CHECK_ERROR(data::open(folder.path("*")), name + " seems to hold data");
    CHECK(data::open(folder.path("*.csv")).size() == 1);
  }
}

TEST_CASE_FIXTURE(ShardFolder,
                  "a deeper folder is read when a pattern names it, and a broken link is refused") {
  add("test/b.csv");
  CHECK(data::open(path()).size() == 1);
  CHECK(data::open(path("*")).size() == 2);

  std::filesystem::create_directory_symlink("unmounted", path("more"));
  CHECK_ERROR(data::open(path()), "more is a link to nothing");
}

TEST_CASE_FIXTURE(ShardFolder, "what lies beside data without being more of it is left out") {
  for (const char* name : {"README.txt", "LICENSE", "_SUCCESS", "meta.json", "load.py", "archive.zip",
                           "part-0.xlsx", "part-0.csv.md5", "part-0.csv.bz2", "part-1.csv.bak", ".part-1.csv",
                           "old/part-1.csv", ".git/a.csv", "run/step-1/model.safetensors"}) {
    add(name);
  }
  CHECK(data::open(path()).size() == 1);
}

TEST_CASE("a corpus reads packed files, and passes over no text") {
  const ScratchFolder folder;
  folder.write("a.txt", "pet\ta cat\n");
  folder.write("b.txt.gz", gzip_bytes("pet\ta dog\n"));
  folder.write("c.tsv.gz", gzip_bytes("pet\ta fish\n"));

  CHECK(all_texts(data::Corpus(folder.path(), {.labelled = true})).texts ==
        std::vector<std::string>{"a cat", "a dog", "a fish"});
  CHECK(data::read_lines(folder.path("b.txt.gz")) == std::vector<std::string>{"pet\ta dog"});

  folder.write("d.csv", "pet,a bird\n");
  CHECK_ERROR(data::Corpus(folder.path(), {.labelled = true}), "d.csv seems to hold data");
  CHECK(data::Corpus(folder.path()).size() == 2);

  folder.write("e.txt.xz", "");
  CHECK_ERROR(data::Corpus(folder.path()).size(), "e.txt.xz seems to hold data");
}
