// Whole AdamW steps of GPT-2 124M: on the CPU in float32, with their memory, and on a GPU in bf16.

#include "models/pretrained/gpt2.h"

#include "harness/checks.h"
#include "harness/suite.h"
#include "models/trainers.h"

namespace tandem::bench {
namespace {

using namespace examples;

GptOptions options_for(const Suite& suite, bool recomputes) {
  GptOptions options = gpt2_options;
  options.recomputes = recomputes;
  if (!suite.quick()) return options;

  options.layers = options.heads = 2;
  options.width = 16;
  options.context = 8;
  options.vocabulary = 101;
  return options;
}

/// A model, and its steps on one batch of random tokens.
class Job {
 public:
  Job(const Suite& suite, int64_t batch, bool recomputes)
      : model_(make_model(options_for(suite, recomputes), suite.device())),
        trainer_(suite.world(), model_, {.lr = 1e-4}),
        step_(suite.world(), std::ref(trainer_)) {
    const GptOptions& options = model_.options();
    ids_ = randint(0, options.vocabulary, {suite.size(batch, 2), options.context + 1}, suite.device());

    // On a few tokens, which is quick and also makes the gradients and Adam's state.
    const Tensor few = ids_.slice(0, 0, 1).slice(1, 0, 9);
    const double first_loss = step_on(few).item();
    check_loss_fell(first_loss, step_on(few).item());
  }

  Tensor step() { return step_on(ids_); }

 private:
  static Gpt make_model(const GptOptions& options, Device device) {
    Gpt model(options);
    model.to(device);
    return model;
  }

  Tensor step_on(const Tensor& ids) { return step_(ids.slice(1, 0, -1), ids.slice(1, 1, ids.size(1))); }

  Gpt model_;
  ModelTrainer<Gpt> trainer_;
  dist::CapturedStep<std::reference_wrapper<ModelTrainer<Gpt>>> step_;
  Tensor ids_;
};

void run_on_cpu(Suite& suite) {
  constexpr int64_t batch = 4;

  suite.run("GPT-2 4x1024", [&] {
    Job job(suite, batch, /*recomputes=*/false);
    suite.measure_memory("without recomputation", [&] { job.step(); });
    suite.measure_slow([&] { job.step(); });
  });
  suite.run("GPT-2 4x1024", [&] {
    Job job(suite, batch, /*recomputes=*/true);
    suite.measure_memory("tandem", [&] { job.step(); });
  });
}

}  // namespace

void run_benchmarks(Suite& suite) {
  if (suite.device().is_cpu()) return run_on_cpu(suite);

  suite.run("GPT-2 64x1024 bf16", [&] {
    set_precision(Precision::bfloat16);
    Job job(suite, 64, /*recomputes=*/false);

    const double first_loss = job.step().item();
    check_loss_fell(first_loss, job.step().item());
    suite.measure({{.work = [&] { job.step(); }}});
  });
}

}  // namespace tandem::bench
