#include <algorithm>
#include <cmath>
#include <filesystem>
#include <set>
#include <thread>

#include <tandem/core/internal/fail.h>
#include <tandem/core/internal/safetensors_layout.h>
#include <tandem/distributed/checkpoint/background_save.h>
#include <tandem/distributed/gradient_sync.h>
#include <tandem/distributed/launch/ranks_text.h>

namespace tandem::detail {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

/// How long a rank that has nothing else to do waits for the others' receipts.
constexpr auto patience = 300s;

bool is_ready(const std::shared_future<std::string>& task) {
  return task.wait_for(0s) == std::future_status::ready;
}

template <class T>
bool any_nan(const Tensor& tensor) {
  const T* values = tensor.data<T>();
  const int64_t count = tensor.numel();
  int found = 0;

#pragma omp simd reduction(| : found)
  for (int64_t i = 0; i < count; ++i) {
    found |= std::isnan(static_cast<float>(values[i]));
  }
  return found != 0;
}

/// Checkpoints of a run that has diverged would push out the good ones.
void refuse_nan(const NamedTensors& numbers) {
  for (const auto& [title, tensor] : numbers) {
    if (tensor.dtype() == DType::float32 ? any_nan<float>(tensor) : any_nan<BFloat16>(tensor)) {
      fail(title, " holds NaN: training has diverged");
    }
  }
}

void compare_replicas(const std::vector<Receipt>& receipts) {
  std::map<std::string, size_t> first_holder;
  std::string lines;

  for (size_t rank = 0; rank < receipts.size(); ++rank) {
    for (const auto& [title, checksum] : receipts[rank].checksums) {
      const size_t first = first_holder.try_emplace(title, rank).first->second;
      if (checksum == receipts[first].checksums.at(title)) continue;

      lines += text("\n  ", title, " differs between ranks ", first, " and ", rank);
    }
  }
  if (!lines.empty()) fail("the replicas have drifted apart:", lines);
}

}  // namespace

BackgroundSave::BackgroundSave(Snapshot snapshot, std::string partial, int rank, const FolderLock* lock,
                               int keep)
    : manifest_(std::move(snapshot.manifest)),
      partial_(std::move(partial)),
      rank_(rank),
      lock_(lock),
      keep_(keep),
      copied_(std::move(snapshot.copied)) {
  std::string problem = problem_in([&] { write(snapshot.borrowed); });

  written_ = std::async(std::launch::async, [this, problem] {
    if (!problem.empty()) return problem;

    return problem_in([&] {
      write(copied_);
      sync_files();
    });
  });

  if (lock_ == nullptr) {
    committed_ = written_;
    return;
  }

  committed_ = std::async(std::launch::async, [this, written = written_] {
    return written.get().empty() ? problem_in([&] { commit(); }) : written.get();
  });
}

BackgroundSave::~BackgroundSave() {
  gives_up_ = true;
  committed_.wait();
}

bool BackgroundSave::has_ended() const {
  return is_ready(committed_);
}

bool BackgroundSave::has_failed() const {
  return has_ended() && !committed_.get().empty();
}

std::string BackgroundSave::wait_for_files() const {
  return written_.get();
}

std::string BackgroundSave::wait_for_commit() {
  written_.wait();
  if (committed_.wait_for(patience) != std::future_status::ready) gives_up_ = true;
  return committed_.get();
}

void BackgroundSave::write(const Contents& contents) {
  refuse_nan(contents.numbers);

  for (const auto& [file, state] : contents.files) {
    const fs::path path = fs::path(partial_) / file;

    create_folder(path.parent_path());
    AtomicFile& output = unsynced_.try_emplace(file, path).first->second;
    SavedFile& intended = receipt_.files[file];

    write_safetensors(lay_out_safetensors(state), [&](const void* source, int64_t bytes) {
      intended.append(source, bytes);
      output.write(source, bytes);
    });
  }

  for (const NamedTensor& replica : contents.replicas) {
    receipt_.checksums[replica.name] = dist::checksum({replica});
  }
}

void BackgroundSave::sync_files() {
  for (auto& [name, file] : unsynced_) {
    file.commit();

    // A bad checkpoint must not push out a good one.
    const std::string path = text(partial_, "/", name);
    if (measure_file(path) != receipt_.files.at(name)) fail(path, " does not hold what was written to it");
  }
  unsynced_.clear();

  create_folder(partial_);
  write_receipt(receipt_path(rank_), receipt_);
}

void BackgroundSave::commit() const {
  const std::vector<Receipt> receipts = await_receipts();
  compare_replicas(receipts);

  Manifest manifest = manifest_;
  for (int rank = 0; rank < manifest.ranks; ++rank) {
    manifest.files.insert(receipts[rank].files.begin(), receipts[rank].files.end());
    fs::remove(receipt_path(rank));
  }

  write_manifest(partial_, manifest);
  lock_->commit(partial_, manifest.step);
  lock_->keep_newest(keep_, manifest.step);
}

std::vector<Receipt> BackgroundSave::await_receipts() const {
  std::vector<int> missing;

  for (auto pause = 1ms;; pause = std::min(2 * pause, 100ms)) {
    // Listing the folder, since a network file system remembers that a name was not found.
    const std::set<fs::path> present(fs::directory_iterator(partial_), {});

    missing.clear();
    for (int rank = 0; rank < manifest_.ranks; ++rank) {
      if (!present.contains(receipt_path(rank))) missing.push_back(rank);
    }

    if (missing.empty()) break;
    if (gives_up_) fail(ranks_text(missing), " did not finish writing to ", partial_);
    std::this_thread::sleep_for(pause);
  }

  std::vector<Receipt> receipts(manifest_.ranks);
  for (int rank = 0; rank < manifest_.ranks; ++rank) {
    receipts[rank] = read_receipt(receipt_path(rank));
  }
  return receipts;
}

std::string BackgroundSave::receipt_path(int rank) const {
  return text(partial_, "/rank-", rank, ".receipt");
}

}  // namespace tandem::detail
