#include <algorithm>
#include <charconv>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <optional>
#include <thread>

#include <fcntl.h>
#include <sys/file.h>
#include <sys/random.h>
#include <unistd.h>

#include <tandem/core/internal/descriptors.h>
#include <tandem/core/internal/fail.h>
#include <tandem/core/internal/file.h>
#include <tandem/distributed/checkpoint/folder.h>
#include <tandem/distributed/checkpoint/manifest.h>
#include <tandem/distributed/launch/deadline.h>

namespace tandem::detail {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view step_prefix = "step-";
constexpr char replaced_suffix[] = ".old";
constexpr char partial_suffix[] = ".partial-";
constexpr char damaged_suffix[] = ".damaged";

/// "step-NUMBER" and a suffix.
struct Entry {
  std::string path;
  int64_t step = 0;
  std::string suffix = {};
};

std::optional<Entry> entry_at(const fs::path& path) {
  const std::string name = path.filename();
  if (!name.starts_with(step_prefix)) return {};

  Entry entry = {.path = path};
  const auto [end, error] = std::from_chars(&name[step_prefix.size()], &name[name.size()], entry.step);
  if (error != std::errc() || entry.step < 0) return {};

  entry.suffix = end;
  return entry;
}

/// The newest first.
std::vector<Entry> entries_of(const std::string& folder) {
  std::vector<Entry> entries;
  std::error_code error;

  for (fs::directory_iterator next(folder, error), end; !error && next != end; next.increment(error)) {
    if (std::optional<Entry> entry = entry_at(next->path())) entries.push_back(std::move(*entry));
  }
  if (error) fail("cannot read the folder ", folder, ": ", error.message());

  std::sort(entries.begin(), entries.end(), [](const Entry& a, const Entry& b) {
    return a.step != b.step ? a.step > b.step : a.suffix < b.suffix;
  });
  return entries;
}

bool is_checkpoint(const Entry& entry) {
  return entry.suffix.empty() || entry.suffix == replaced_suffix;
}

bool is_there(const std::string& path) {
  return access(path.c_str(), F_OK) == 0;
}

bool has_manifest(const std::string& path) {
  return is_there(text(path, "/", manifest_name));
}

bool has_readable_manifest(const std::string& checkpoint) {
  try {
    read_manifest(checkpoint);
    return true;
  } catch (const Error&) {
    return false;
  }
}

/// Zeros in front, so that names sort as steps do.
std::string step_path(const std::string& folder, int64_t step) {
  const std::string number = text(step);
  return text(folder, "/", step_prefix, std::string(9 - std::min<size_t>(9, number.size()), '0'), number);
}

void move_folder(const std::string& from, const std::string& to) {
  if (rename(from.c_str(), to.c_str()) != 0)
    fail("cannot rename ", from, " to ", to, ": ", std::strerror(errno));
}

std::string new_id() {
  uint64_t number = 0;
  if (getrandom(&number, sizeof number, 0) != sizeof number) fail("getrandom: ", std::strerror(errno));
  return text(number);
}

/// The lock file's first line is the job's id, and its second says where that job runs.
std::string line_of_lock(const std::string& folder, int number) {
  std::ifstream file(folder + "/lock");
  std::string line;

  for (int i = 0; i <= number; ++i) {
    if (!std::getline(file, line)) return "";
  }
  return line;
}

std::string this_process() {
  char host[256] = {};
  gethostname(host, sizeof host - 1);
  return text("process ", getpid(), " on ", host);
}

}  // namespace

std::vector<std::string> list_checkpoints(const std::string& path) {
  if (has_manifest(path)) return {path};

  std::vector<std::string> paths;
  for (const Entry& entry : entries_of(path)) {
    if (is_checkpoint(entry)) paths.push_back(entry.path);
  }
  return paths;
}

std::vector<std::string> list_damaged(const std::string& folder) {
  std::vector<std::string> paths;
  for (const Entry& entry : entries_of(folder)) {
    if (entry.suffix.find(damaged_suffix) != std::string::npos) paths.push_back(entry.path);
  }
  return paths;
}

FolderLock::FolderLock(std::string folder) : folder_(std::move(folder)), id_(new_id()) {
  if (has_manifest(folder_)) {
    fail(folder_, " has a ", manifest_name,
         ", as one checkpoint does; give the run's folder, which holds them");
  }
  create_folder(folder_);
  reserve_standard_descriptors();

  const std::string path = folder_ + "/lock";
  descriptor_ = open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666);
  if (descriptor_ < 0) fail("cannot write ", path, ": ", std::strerror(errno));

  try {
    acquire(path);
  } catch (const Error&) {
    close(descriptor_);
    throw;
  }
}

void FolderLock::acquire(const std::string& path) const {
  // A job that was just killed may need a moment to end.
  for (const Deadline patience(1); flock(descriptor_, LOCK_EX | LOCK_NB) != 0;) {
    if (errno != EWOULDBLOCK) fail("cannot lock ", path, ": ", std::strerror(errno));
    if (patience.passed()) fail(folder_, " is in use by another job: ", line_of_lock(folder_, 1));
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }

  // Overwriting needs no new space, so a job can resume on a full disk.
  const std::string lines = text(id_, "\n", this_process(), "\n");
  const bool is_written = pwrite(descriptor_, lines.data(), lines.size(), 0) == std::ssize(lines) &&
                          ftruncate(descriptor_, std::ssize(lines)) == 0 && fsync(descriptor_) == 0;
  if (!is_written) fail("cannot write ", path, ": ", std::strerror(errno));
}

FolderLock::~FolderLock() {
  flock(descriptor_, LOCK_UN);  // closing is not enough if this process has forked
  close(descriptor_);
}

void FolderLock::commit(const std::string& partial, int64_t step) const {
  const std::string path = step_path(folder_, step);

  if (is_there(path)) {
    if (is_there(path + replaced_suffix)) discard(path + replaced_suffix);
    move_folder(path, path + replaced_suffix);
  }
  move_folder(partial, path);
  sync_folder(folder_);
}

void FolderLock::keep_newest(int count, int64_t step) const {
  int kept = 0;
  std::optional<int64_t> last_kept;

  for (const Entry& entry : entries_of(folder_)) {
    if (!is_checkpoint(entry) || entry.step > step || !has_readable_manifest(entry.path)) continue;

    if (kept < count && last_kept != entry.step) {
      ++kept;
      last_kept = entry.step;
    } else {
      discard(entry.path);
    }
  }
  remove_partials();
}

/// Half a checkpoint must never be seen under a checkpoint's name.
void FolderLock::discard(const std::string& checkpoint) const {
  move_folder(checkpoint, text(checkpoint, partial_suffix, new_id()));
  sync_folder(folder_);
}

void FolderLock::remove_partials() const {
  for (const Entry& entry : entries_of(folder_)) {
    std::error_code left_for_next_time;
    if (entry.suffix.find(partial_suffix) != std::string::npos)
      fs::remove_all(entry.path, left_for_next_time);
  }
}

std::string FolderLock::set_aside(const std::string& checkpoint) const {
  std::string path = checkpoint + damaged_suffix;
  for (int copy = 2; is_there(path); ++copy) {
    path = text(checkpoint, damaged_suffix, "-", copy);
  }

  move_folder(checkpoint, path);
  sync_folder(folder_);
  return path;
}

void create_folder(const std::string& path) {
  std::error_code error;
  fs::create_directories(path, error);
  if (error) fail("cannot create the folder ", path, ": ", error.message());
}

bool sees_lock(const std::string& folder, const std::string& id) {
  return line_of_lock(folder, 0) == id;
}

std::string partial_path(const std::string& folder, int64_t step, const std::string& id) {
  return text(step_path(folder, step), partial_suffix, id);
}

}  // namespace tandem::detail
