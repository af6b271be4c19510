#pragma once

#include <condition_variable>

#include <tandem/core/internal/copy_stream.h>
#include <tandem/data/internal/feed.h>
#include <tandem/data/internal/stored_bags.h>
#include <tandem/data/internal/workers.h>

namespace tandem::detail {

/// Makes batches ahead on worker threads, which also start their copies to a GPU.
///
/// The training thread orders a batch for each one that it takes. It allocates the batch itself, so that
/// memory is freed on the thread that it came from, and the workers never meet a capture in the GPU's
/// allocator.
class Prefetcher final : public Feed {
 public:
  Prefetcher(const DatasetImpl& dataset, const data::LoaderOptions& options, const Schedule& schedule,
             Place start, int workers);

  data::Batch take(double& waited) override;

 private:
  struct Slot {
    BatchPlan plan;
    Tensor buffer;               ///< On the device, and new for each batch, since the user may keep one.
    Tensor pinned;               ///< Only for a GPU.
    std::vector<BagParts> bags;  ///< Packed when they are taken, since their size is not known before.
    std::exception_ptr error;
    bool is_ready = false;
  };

  int slot_of(int64_t batch) const { return static_cast<int>(batch % std::ssize(slots_)); }

  void await(int index, double& waited);
  void order_batch();
  void work(const std::stop_token& stop);
  void fill(int index, std::vector<int64_t>& indices, std::unique_lock<std::mutex> turn);

  const RowLayout& layout_;
  const Schedule& schedule_;
  Device device_;
  BatchMaker maker_;
  BagPacker packer_{device_};

  int64_t buffer_bytes_;
  int depth_;  ///< Batches that are ordered and not yet taken.
  std::vector<Slot> slots_;
  std::unique_ptr<CopyStream> copies_;  ///< After the slots, so that the copies end before their tensors do.

  Place ordered_until_;
  int64_t taken_ = 0;

  std::mutex turn_;  ///< Workers claim batches one at a time.
  std::mutex mutex_;
  std::condition_variable_any has_orders_;
  std::condition_variable has_batch_;
  int64_t ordered_ = 0;
  int64_t claimed_ = 0;
  Workers workers_;
};

}  // namespace tandem::detail
