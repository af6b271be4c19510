// A step of `language_model` with a stage on each rank. One rank does it whole, and in micro-batches too.

#include <tandem/tandem.h>

#include "harness/checks.h"
#include "harness/suite.h"
#include "models/gpt.h"

namespace tandem::bench {
namespace {

using examples::Gpt;

class Job {
 public:
  Job(const dist::Group& world, const examples::GptOptions& options, int micro_batches)
      : pipeline_(world, {.stages = world.size(), .micro_batches = micro_batches}),
        model_(make_model(options)),
        sync_(pipeline_.gradient_sync(model_.parameters())),
        adam_(model_.parameters()),
        step_(world, std::bind_front(&Job::train, this)) {
    sync_.share(pipeline_.ends(), model_.tied_parameters());
  }

  /// Each row of `bytes` is a sequence and one more byte.
  Tensor step(const Tensor& bytes) { return step_(bytes); }

 private:
  Gpt make_model(const examples::GptOptions& options) const {
    Gpt model(options, pipeline_.stage(), pipeline_.stages());
    model.to(pipeline_.replicas().device());
    return model;
  }

  Tensor train(const Tensor& bytes) {
    adam_.zero_grad();
    Tensor loss =
        pipeline_.backward(sync_, model_.stage(), bytes.slice(1, 0, -1), bytes.slice(1, 1, bytes.size(1)));
    sync_.clip_grad_norm(1.0);
    adam_.step();
    return loss;
  }

  dist::Pipeline pipeline_;
  Gpt model_;
  dist::GradientSync sync_;
  optim::AdamW adam_;
  dist::CapturedStep<std::function<Tensor(const Tensor&)>> step_;
};

void pipeline_case(Suite& suite) {
  const dist::Group& world = suite.world();
  const examples::GptOptions options = {.layers = std::max<int64_t>(suite.size(4, 1), world.size()),
                                        .width = suite.size(128, 16),
                                        .heads = suite.size(4, 1),
                                        .context = suite.size(64, 4)};

  const Tensor bytes =
      Generator(1).integers({suite.size(32, 2), options.context + 1}, 'a', 'z').to(suite.device());

  Job job(world, options, 8);
  Job whole(dist::Group(suite.device()), options, 1);

  // The third loss depends on two updates.
  for (int step = 0; step < 3; ++step) {
    check_close("the loss", job.step(bytes), whole.step(bytes), 1e-4);
  }

  std::vector<Variant> variants = {{.work = [&] { job.step(bytes); }}};
  if (world.size() == 1) variants.push_back({.name = "whole batch", .work = [&] { whole.step(bytes); }});
  suite.measure(variants);
}

}  // namespace

void run_benchmarks(Suite& suite) {
  suite.run("pipeline", [&] { pipeline_case(suite); });
}

}  // namespace tandem::bench
