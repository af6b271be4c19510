#include <algorithm>

#include <tandem/core/factories.h>
#include <tandem/core/internal/backend.h>
#include <tandem/core/internal/host_mirror.h>
#include <tandem/core/no_grad.h>
#include <tandem/core/settings.h>
#include <tandem/data/internal/data_wait.h>
#include <tandem/data/internal/feed.h>
#include <tandem/data/internal/prefetcher.h>
#include <tandem/data/internal/stored_bags.h>

namespace tandem::detail {

using data::Batch;
using data::LoaderOptions;

namespace {

/// Makes each batch on the calling thread, when it is asked for.
class DirectFeed final : public Feed {
 public:
  DirectFeed(const DatasetImpl& dataset, const LoaderOptions& options, const Schedule& schedule, Place start)
      : layout_(dataset.layout),
        schedule_(schedule),
        device_(options.device),
        maker_(dataset, options),
        place_(start) {}

  Batch take(double& waited) override {
    const DataWait wait(waited);
    const BatchPlan plan = schedule_.batch_after(place_);
    place_ = plan.end();

    const Shape bytes = {layout_.buffer_bytes(plan.rows)};
    const Tensor on_device = empty(bytes, {.dtype = DType::uint8, .device = device_});
    Batch batch = layout_.view(on_device, plan.rows);

    if (device_.is_cpu() || plan.rows == 0) {
      maker_.make(plan, batch, indices_);
      packer_.pack_into(batch, batch.bag_parts());
    } else {
      const Tensor pinned = empty(bytes, {.dtype = DType::uint8, .pinned = true});
      const Batch on_host = layout_.view(pinned, plan.rows);

      maker_.make(plan, on_host, indices_);
      backend(device_).runtime.transfer(on_device, pinned);
      mirror_ids({batch.begin(), batch.end()}, {on_host.begin(), on_host.end()});
      packer_.pack_into(batch, on_host.bag_parts());
    }
    return batch;
  }

 private:
  const RowLayout& layout_;
  const Schedule& schedule_;
  Device device_;
  BatchMaker maker_;
  BagPacker packer_{device_};
  Place place_;
  std::vector<int64_t> indices_;
};

int usual_workers(const DatasetImpl& dataset, const Schedule& schedule, Device device) {
  constexpr int most_workers = 4;
  constexpr int64_t small_batch_bytes = 128 << 10;  // copied in less time than a thread takes to wake

  if (schedule.batches_per_epoch() <= 1) return 0;

  const bool is_light =
      !dataset.runs_user_code && dataset.layout.buffer_bytes(schedule.most_rows()) < small_batch_bytes;
  if (!device.is_cpu()) return is_light ? 1 : std::clamp(num_threads() - 1, 1, most_workers);

  // Here the workers share cores with the kernels. Mere copying is best left where the batch will be used.
  if (is_light || num_threads() == 1) return 0;
  return std::clamp(num_threads() / 4, dataset.runs_user_code ? 1 : 0, most_workers);
}

}  // namespace

void BatchMaker::make(const BatchPlan& plan, const Batch& batch, std::vector<int64_t>& indices,
                      std::unique_lock<std::mutex> turn) {
  if (plan.rows == 0) return;
  if (!source_->is_sequential()) turn = {};

  indices.resize(plan.rows);
  if (!dataset_.has_second_stage()) return source_->fetch(plan, indices, batch);

  const Batch stored = dataset_.read_stored ? dataset_.stored.allocate(plan.rows) : Batch();
  source_->fetch(plan, indices, stored);
  turn = {};

  const NoGrad no_grad;
  data::Samples samples(indices, seed_, plan.start.epoch);
  dataset_.make(samples, stored, batch);
}

std::unique_ptr<Feed> make_feed(const DatasetImpl& dataset, const LoaderOptions& options,
                                const Schedule& schedule, Place start) {
  const int workers = options.workers.value_or(usual_workers(dataset, schedule, options.device));

  if (workers == 0) return std::make_unique<DirectFeed>(dataset, options, schedule, start);
  return std::make_unique<Prefetcher>(dataset, options, schedule, start, workers);
}

}  // namespace tandem::detail
