#include <atomic>
#include <csignal>
#include <filesystem>
#include <thread>

#include <fcntl.h>
#include <sys/file.h>
#include <sys/wait.h>
#include <unistd.h>

#include <tandem/data/formats/formats.h>
#include <tandem/data/formats/index_cache.h>
#include <tandem/data/formats/work_lock.h>

#include "parsers.h"
#include "support/testing.h"

using namespace tandem;
using namespace tandem::test;

namespace {

namespace fs = std::filesystem;

/// A file that is large enough to have its index cached, and a user's cache folder of its own.
struct LargeFile {
  LargeFile() { setenv("XDG_CACHE_HOME", caches.path().c_str(), 1); }
  ~LargeFile() { unsetenv("XDG_CACHE_HOME"); }

  /// The file's first byte, and a constant.
  detail::Index index() {
    return detail::cached_index(path, "test", [&] {
      ++builds;
      return detail::Index{read_file(path)[0], 7};
    });
  }

  /// Permissions would not stop root.
  static void block(const ScratchFolder& place, const std::string& name) { place.write(name, ""); }

  const ScratchFolder folder;
  const ScratchFolder caches;
  const std::string path = folder.write("rows.csv", std::string(1 << 20, 'a'));
  const std::string cache = folder.path(".tandem-index/rows.csv.test.index");
  const detail::Index expected = {'a', 7};
  std::atomic<int> builds = 0;
};

/// A process that holds the lock of a file's index, with a forked child if that is asked for.
class Indexer {
 public:
  Indexer(const std::string& path, bool has_child) {
    int ready[2];
    REQUIRE(pipe(ready) == 0);

    pid_ = fork();
    if (pid_ == 0) {
      setpgid(0, 0);
      detail::cached_index(path, "test", [&]() -> detail::Index {
        if (has_child) fork();
        close(ready[1]);
        while (true) {
          pause();
        }
      });
    }

    close(ready[1]);
    char nothing = 0;
    REQUIRE(read(ready[0], &nothing, 1) == 0);
    close(ready[0]);
  }

  ~Indexer() {
    kill(-pid_, SIGKILL);
    waitpid(pid_, nullptr, 0);
  }

  void halt(int signal) const {
    kill(pid_, signal);
    siginfo_t state = {};
    waitid(P_PID, pid_, &state, WEXITED | WSTOPPED | WNOWAIT);
  }

 private:
  pid_t pid_ = 0;
};

bool is_locked(const std::string& path) {
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  const bool was_locked = flock(descriptor, LOCK_EX | LOCK_NB) != 0;
  close(descriptor);
  return was_locked;
}

}  // namespace

TEST_CASE_FIXTURE(LargeFile, "an index is built once, and kept beside its file") {
  CHECK(index() == expected);
  CHECK(index() == expected);
  CHECK(builds == 1);
  CHECK(fs::exists(cache));
}

TEST_CASE_FIXTURE(LargeFile, "an index is stale once its file is written, even with the old size and time") {
  index();
  const fs::file_time_type time = fs::last_write_time(path);

  fs::rename(folder.write("new", std::string(1 << 20, 'b')), path);
  fs::last_write_time(path, time);

  CHECK(index() == detail::Index{'b', 7});
}

TEST_CASE_FIXTURE(LargeFile, "a damaged cache is built again") {
  index();
  const std::string good = read_file(cache);

  for (const std::string& bad : {std::string(), good.substr(0, 16), "x" + good.substr(1), good + good}) {
    folder.write(".tandem-index/rows.csv.test.index", bad);
    CHECK(index() == expected);
    CHECK(read_file(cache) == good);
  }
}

TEST_CASE_FIXTURE(LargeFile, "the index of a file in a read-only folder goes to the user's caches") {
  block(folder, ".tandem-index");

  CHECK(index() == expected);
  CHECK(index() == expected);
  CHECK(builds == 1);
  CHECK_FALSE(fs::is_empty(caches.path("tandem")));
}

TEST_CASE_FIXTURE(LargeFile, "an index is built each time where nothing can be written") {
  block(folder, ".tandem-index");
  block(caches, "tandem");

  CHECK(index() == expected);
  CHECK(index() == expected);
  CHECK(builds == 2);
}

TEST_CASE_FIXTURE(LargeFile, "of several readers at once, one builds the index") {
  std::vector<detail::Index> found(6);
  std::vector<std::jthread> readers;

  readers.reserve(found.size());
  for (detail::Index& result : found) {
    readers.emplace_back([&] { result = index(); });
  }
  readers.clear();

  CHECK(found == std::vector(6, expected));
  CHECK(builds == 1);
}

TEST_CASE_FIXTURE(LargeFile,
                  "a CSV file reads the same from its cached index, and may not change meanwhile") {
  std::string text = "number,half\n";
  for (int row = 0; row < 100'000; ++row) {
    text += std::to_string(row) + ",0.500\n";
  }
  folder.write("rows.csv", text);

  detail::open_csv(path);
  REQUIRE_FALSE(fs::is_empty(folder.path(".tandem-index")));
  const detail::RowFile file = detail::open_csv(path);

  CHECK(file.rows == 100'000);
  CHECK_EQUAL(read_rows(file, 77'777, 1)[0][0], tensor({77'777.0F, 0.5F}));

  fs::resize_file(path, text.size() - 3);
  CHECK_ERROR(read_rows(file, 0, 1), "rows.csv was truncated");
}

TEST_CASE_FIXTURE(LargeFile,
                  "a job that is killed or stopped while it builds an index does not block the next") {
  // Its holder could take days to scan a file of this size.
  fs::resize_file(path, int64_t{1} << 40);
  const auto build = [&] { return expected; };

  for (const auto& [signal, has_child] : {std::pair{SIGKILL, false}, {SIGKILL, true}, {SIGSTOP, false}}) {
    fs::remove(cache);
    const Indexer indexer(path, has_child);
    REQUIRE(is_locked(cache));

    indexer.halt(signal);
    CHECK(is_locked(cache) == (has_child || signal == SIGSTOP));
    CHECK(detail::cached_index(path, "test", build) == expected);
    CHECK(detail::cached_index(path, "test", [] { return detail::Index(); }) == expected);
  }
}

TEST_CASE_FIXTURE(LargeFile, "a lock ends with its work, though a child still has the file open") {
  const int descriptor = open(path.c_str(), O_RDWR | O_CLOEXEC);
  {
    const detail::WorkLock lock(descriptor, std::chrono::seconds(1));
    CHECK(is_locked(path));
  }
  CHECK_FALSE(is_locked(path));
  close(descriptor);
}

TEST_CASE_FIXTURE(LargeFile, "an index serves only the options that it was built for") {
  std::string text = "0,1,2\n";
  for (int row = 0; row < 100'000; ++row) {
    text += std::to_string(row) + (row == 90'000 ? ",7,\n" : ",7,100\n");
  }
  folder.write("rows.csv", text);

  for (int round = 0; round < 2; ++round) {
    CHECK(data::open(path, {.header = true, .columns = {1, 2}}).size() == 100'000);
    CHECK(data::open(path, {.header = false, .columns = {1, 2}}).size() == 100'001);
    CHECK_ERROR(data::open(path, {.header = true, .columns = {1, 3}}),
                "rows.csv:90002: column 3 ('2') is empty");
  }
}
