#include <algorithm>
#include <atomic>
#include <future>

#include <unistd.h>

#include <tandem/data/internal/rows.h>
#include <tandem/data/internal/shards.h>

namespace tandem::detail {
namespace {

struct Shards {
  std::vector<int64_t> starts = {0};  ///< Each shard's first row, and then the end.
  std::vector<data::RangeReader> readers;

  void read(int64_t first, const data::Batch& batch) const {
    for (int64_t done = 0; done < batch.size();) {
      const int64_t row = first + done;
      const int64_t shard = std::ranges::upper_bound(starts, row) - starts.begin() - 1;
      const int64_t count = std::min(batch.size() - done, starts[shard + 1] - row);

      readers[shard](row - starts[shard], slice_rows(batch, done, count));
      done += count;
    }
  }
};

}  // namespace

void open_together(size_t files, const std::function<void(size_t)>& open) {
  constexpr size_t most_threads = 4;

  // Each process starts at a file of its own, so that ranks share the scanning.
  const size_t start = getpid() * size_t{0x9E3779B1};
  std::vector<std::exception_ptr> errors(files);
  std::atomic<size_t> claimed = 0;

  const auto open_some = [&] {
    for (size_t turn = claimed++; turn < files; turn = claimed++) {
      const size_t i = (start + turn) % files;
      try {
        open(i);
      } catch (...) {
        errors[i] = std::current_exception();
      }
    }
  };

  std::vector<std::future<void>> helpers;
  while (helpers.size() + 1 < std::min(files, most_threads)) {
    helpers.push_back(std::async(std::launch::async, open_some));
  }
  open_some();
  helpers.clear();

  for (const std::exception_ptr& error : errors) {
    if (error) std::rethrow_exception(error);
  }
}

RowFile one_after_another(std::vector<RowFile> files) {
  const auto shards = std::make_shared<Shards>();

  for (RowFile& file : files) {
    shards->starts.push_back(shards->starts.back() + file.rows);
    shards->readers.push_back(std::move(file.read));
  }
  return {shards->starts.back(), files.front().fields, std::bind_front(&Shards::read, shards)};
}

}  // namespace tandem::detail
