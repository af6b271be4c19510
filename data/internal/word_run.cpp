// A run is text: a word, a space, a count and a line end for each entry. No word holds either.

#include <algorithm>
#include <charconv>
#include <string>
#include <vector>

#include <tandem/data/internal/word_run.h>

namespace tandem::detail {
namespace {

constexpr int64_t run_piece_bytes = 16 << 10;

class RunReader {
 public:
  explicit RunReader(const WordRun& run) : run_(&run) {}

  /// Moves on to the next entry, and returns whether there is one.
  bool next() {
    size_t end = buffer_.find('\n', taken_);

    while (end == std::string::npos) {
      if (offset_ == run_->bytes) return false;
      end = buffer_.find('\n', read_more());
    }

    const size_t space = buffer_.find(' ', taken_);
    word_.assign(buffer_, taken_, space - taken_);
    std::from_chars(&buffer_[space + 1], &buffer_[end], count_);

    taken_ = end + 1;
    return true;
  }

  const std::string& word() const { return word_; }
  int64_t count() const { return count_; }

 private:
  /// Returns where the new bytes start.
  size_t read_more() {
    buffer_.erase(0, taken_);
    taken_ = 0;

    const size_t start = buffer_.size();
    const int64_t bytes = std::min(run_piece_bytes, run_->bytes - offset_);

    buffer_.resize(start + bytes);
    run_->file->read(&buffer_[start], bytes, offset_);
    offset_ += bytes;
    return start;
  }

  const WordRun* run_;
  int64_t offset_ = 0;
  std::string buffer_;
  size_t taken_ = 0;

  std::string word_;
  int64_t count_ = 0;
};

}  // namespace

WordRun write_run(const std::function<void(const CountVisitor& write)>& produce) {
  const auto file = std::make_shared<ScratchFile>();
  std::string buffer;

  produce([&](std::string_view word, int64_t count) {
    buffer.append(word).append(" ").append(std::to_string(count)).append("\n");
    if (std::ssize(buffer) < run_piece_bytes) return;

    file->append(buffer);
    buffer.clear();
  });
  return {file, file->append(buffer) + std::ssize(buffer)};
}

void merge_runs(std::span<const WordRun> runs, const CountVisitor& visit) {
  std::vector<RunReader> readers;
  for (const WordRun& run : runs) {
    if (!readers.emplace_back(run).next()) readers.pop_back();
  }

  while (!readers.empty()) {
    const std::string word = std::ranges::min_element(readers, {}, &RunReader::word)->word();
    int64_t count = 0;

    for (auto reader = readers.begin(); reader != readers.end();) {
      const bool has_word = reader->word() == word;
      if (has_word) count += reader->count();
      reader = has_word && !reader->next() ? readers.erase(reader) : reader + 1;
    }
    visit(word, count);
  }
}

}  // namespace tandem::detail
