#include <algorithm>

#include <tandem/autograd/ops.h>
#include <tandem/core/internal/fail.h>
#include <tandem/core/no_grad.h>
#include <tandem/distributed/comm/call.h>
#include <tandem/distributed/comm/group_impl.h>
#include <tandem/distributed/comm/service.h>
#include <tandem/distributed/launch/ranks_text.h>
#include <tandem/distributed/parallel/pipeline/chain.h>
#include <tandem/distributed/parallel/pipeline/schedule.h>
#include <tandem/distributed/parallel/tables/shard.h>
#include <tandem/distributed/pipeline.h>

namespace tandem::dist {
namespace {

using namespace detail;

/// Throws on all ranks, or on none.
void check_layout(const Group& world, const PipelineOptions& options) {
  const std::string layout = text(options.stages, " stages and ", options.micro_batches, " micro-batches");
  const std::vector<std::string> all = world.impl().all_gather_text("Pipeline", layout);

  if (std::count(all.begin(), all.end(), layout) != world.size()) {
    fail("Pipeline: the ranks ask for different layouts: ", texts_by_rank(world.impl().team().ranks, all));
  }
  if (options.stages < 1 || options.micro_batches < 1) {
    fail("Pipeline: there must be at least 1 of each, but there are ", layout);
  }
  if (world.size() % options.stages != 0) {
    fail("Pipeline: ", options.stages, " stages need a multiple of ", options.stages, " ranks, but '",
         world.name(), "' has ", world.size());
  }
}

int64_t rows_of(const char* call, const char* name, const Tensor& batch) {
  if (!batch.defined()) fail(call, ": the ", name, " are undefined, but every stage needs the batch");
  if (batch.dim() == 0) fail(call, ": the ", name, " are one number, but must have a row for each sample");
  return batch.size(0);
}

/// Returns the number of micro-batches. Stages with different batches would pair one sample's input with
/// another's target, and are an error.
int64_t agree_on_batch(const char* call, const Group& chain, int64_t most_micro_batches, int64_t rows,
                       int64_t checksum = 0) {
  struct Summary {
    int64_t rows, checksum, is_sharded;
  };

  const Summary mine = {rows, checksum, TableShard::with_several_owners > 0 || !Service::all().empty()};
  PooledVector<Summary> all(chain.size());
  chain.impl().all_gather_bytes(call, all.data(), &mine, sizeof mine);

  for (int stage = 1; stage < chain.size(); ++stage) {
    const char* advice = "; give every stage's loader the same seed, and replicas().shard()";

    if (all[stage].rows != all[0].rows) {
      fail(call, ": stage 0 has ", all[0].rows, " rows, but stage ", stage, " has ", all[stage].rows, advice);
    }
    if (all[stage].checksum != all[0].checksum) {
      fail(call, ": stages 0 and ", stage, " have different targets", advice);
    }
  }

  // Replicas fetch rows and weights together, so one with few rows runs empty micro-batches too.
  const bool may_fetch = std::ranges::any_of(all, &Summary::is_sharded);
  return may_fetch ? most_micro_batches : std::min(most_micro_batches, rows);
}

}  // namespace

Pipeline::Pipeline(const Group& world, const PipelineOptions& options)
    : world_(world),
      chain_(world.device()),
      replicas_(world),
      ends_(world),
      micro_batches_(options.micro_batches) {
  check_layout(world, options);
  if (options.stages == 1) return;

  // Replicas are neighbours, so that their all-reduce, the larger traffic, tends to stay within a machine.
  const int replicas = world.size() / options.stages;
  chain_ = world.split(text("replica-", world.rank() % replicas));
  replicas_ = world.split(text("stage-", stage(), "-of-", stages()));

  const bool is_end = stage() == 0 || stage() == stages() - 1;
  ends_ = world.split(is_end ? "ends" : replicas_.name());
}

GradientSync Pipeline::gradient_sync(const NamedTensors& parameters,
                                     const GradientSyncOptions& options) const {
  GradientSync sync(replicas_, parameters, options);
  if (stages() > 1) sync.share(world_, {});
  return sync;
}

Tensor Pipeline::backward(GradientSync& sync, const Stage& stage, const Tensor& inputs,
                          const Tensor& targets) {
  const char* call = "Pipeline::backward";
  const int64_t rows = rows_of(call, "inputs", inputs);

  if (rows_of(call, "targets", targets) != rows) {
    fail(call, ": the inputs ", inputs.shape(), " and the targets ", targets.shape(),
         " differ in their rows");
  }
  if (!stage.forward) fail(call, ": the stage has no forward function");
  if (!stage.loss && this->stage() == stages() - 1) fail(call, ": the last stage has no loss function");

  // One replica may still be evaluating, and the schedules must start together.
  if (stages() > 1) Service::within(replicas_.impl().team(), &Service::meet);

  // A checksum waits for the device, so only the first batch pays for one.
  const bool compares_targets = !has_compared_targets_ && stages() > 1;
  const int64_t count = agree_on_batch(call, chain_, micro_batches_, rows,
                                       compares_targets ? checksum({{"targets", targets}}) : 0);
  has_compared_targets_ |= rows > 0;

  return StageSchedule(chain_, replicas_, sync, stage, inputs, targets, count).run();
}

Tensor Pipeline::forward(const Stage& stage, const Tensor& inputs) const {
  const char* call = "Pipeline::forward";
  const int64_t rows = rows_of(call, "inputs", inputs);

  if (!stage.forward) fail(call, ": the stage has no forward function");
  const int64_t count = std::max<int64_t>(1, agree_on_batch(call, chain_, micro_batches_, rows));

  const NoGrad no_grad;
  const bool is_last = chain_.rank() == stages() - 1;
  std::vector<Tensor> outputs;

  for (int64_t index = 0; index < count; ++index) {
    const Tensor input =
        chain_.rank() == 0 ? micro_batch(inputs, index, count) : receive_from_previous(chain_);
    const Tensor output = run_stage(chain_, stage, input);
    keep_replicas_in_step(chain_, replicas_);

    is_last ? outputs.push_back(output) : send_to_next(chain_, output);
  }
  return broadcast_from_last(chain_, is_last ? cat(outputs) : Tensor());
}

}  // namespace tandem::dist
