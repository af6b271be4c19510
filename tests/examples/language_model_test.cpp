#include <algorithm>
#include <csignal>

#include "programs.h"
#include "text/bytes.h"

using namespace tandem;
using namespace tandem::test;

namespace {

const std::vector<std::string> layouts = {" --stages 2", " --ranks 4 --stages 2 --micro-batches 3",
                                          " --ranks 3 --shard-optimizer",
                                          " --ranks 4 --stages 2 --shard-optimizer"};

/// A tiny model on a tiny text.
std::string tiny_job(const ScratchFolder& folder) {
  return "language_model --layers 2 --width 16 --heads 2 --context 8 --batch 6 --lr 0.01 --text " +
         folder.write("text.txt", three_topics(10));
}

void check_same_curve(const Reported& run, const Reported& expected) {
  const std::vector<double> curve = run.numbers("training_losses");
  const std::vector<double> expected_curve = expected.numbers("training_losses");
  REQUIRE(curve.size() <= expected_curve.size());
  REQUIRE_FALSE(curve.empty());

  const size_t skipped = expected_curve.size() - curve.size();
  for (size_t step = 0; step < curve.size(); ++step) {
    CHECK_MESSAGE(std::abs(curve[step] - expected_curve[skipped + step]) < 1e-3, "step ", step);
  }
  CHECK(std::abs(run["loss"] - expected["loss"]) < 1e-3);
}

/// Kills the job once it has a checkpoint, wherever it is by then.
void check_kill_and_resume(const std::string& job) {
  const ScratchFolder folder;
  const std::string saving = job + " --checkpoint " + folder.path("run");

  const Run killed("{ " + saving + " --checkpoint-every 7 --steps 100000 & until ls -d " +
                   folder.path("run") +
                   "/step-????????? 2>&- || ! kill -0 $!; do sleep 0.01; done; kill -9 $!; wait $!; }");
  REQUIRE_MESSAGE(killed.status == 128 + SIGKILL, killed.output);

  const int64_t saved =
      dist::load_checkpoint(folder.path("run"), "world/schedule").at("step").item<int64_t>();
  const std::string steps = " --steps " + std::to_string(saved + 10);

  const Reported resumed(saving + steps);
  CHECK(resumed.numbers("training_losses").size() == 10);
  CHECK(resumed.integers("checksums") == Reported(job + steps).integers("checksums"));
}

}  // namespace

TEST_CASE("every layout of the language model follows one loss curve, and resumes from a kill bit for bit") {
  const ScratchFolder folder;
  const std::string job = tiny_job(folder) + " --device cpu --sample 20";

  const Reported one_rank(job + " --steps 50");
  CHECK(one_rank["loss"] < one_rank.numbers("training_losses").front() - 1);
  CHECK(contains(one_rank.output, "sample:\n" + one_rank.text("sample") + "\n"));

  for (const std::string& layout : layouts) {
    CAPTURE(layout);
    check_same_curve(Reported(job + layout + " --steps 50"), one_rank);
    check_kill_and_resume(job + layout);
  }
  check_kill_and_resume(job);
}

TEST_CASE("a checkpoint of the language model goes on in any other layout") {
  const ScratchFolder folder;
  const std::string job = tiny_job(folder) + " --device cpu --sample 0";
  const std::string saving = job + " --checkpoint " + folder.path("run");

  int steps = 0;
  for (const std::string& layout : {layouts[3], layouts[2], layouts[0], layouts[3]}) {
    CHECK(Run(saving + layout + " --steps " + std::to_string(steps += 5)).status == 0);
  }

  const Reported last(saving + " --steps 25");
  CHECK(last.numbers("training_losses").size() == 5);
  check_same_curve(last, Reported(job + " --steps 25"));
}

TEST_CASE("the language model refuses what cannot work, with the numbers") {
  const ScratchFolder folder;
  const std::string job = tiny_job(folder) + " --device cpu";

  check_refused(job + " --ranks 3 --stages 2", 1, "2 stages need a multiple of 2 ranks, but 'world' has 3");
  check_refused(job + " --stages 3", 1, "of 3 from 2 layers");
  check_refused("language_model --device cpu --text " + folder.write("short.txt", "abc"), 1,
                "has 3 bytes, but a context of 64 needs at least 129");
}

TEST_CASE("each byte of a text is the label of one sample, for training or held out") {
  const ScratchFolder folder;
  std::string text;
  for (int byte = 0; byte < 256; ++byte) {
    text += static_cast<char>(byte);
  }

  const examples::Sequences sequences = examples::read_byte_sequences(folder.write("bytes", text), 5);
  CHECK(sequences.held_out.size() == 5);

  std::vector<int64_t> labels;
  for (const data::Dataset& dataset : {sequences.training, sequences.held_out}) {
    const data::Batch batch = data::Loader(dataset, {.batch_size = 100}).next();
    CHECK_EQUAL(batch[0].to(DType::int64) + 1, batch[1].to(DType::int64));

    const std::vector<int64_t> some = batch[1].to_vector<int64_t>();
    labels.insert(labels.end(), some.begin(), some.end());
  }

  std::sort(labels.begin(), labels.end());
  CHECK_EQUAL(tensor(labels), arange(255) + 1);
}

TEST_CASE("a sample is printed as valid UTF-8, without control characters") {
  CHECK(examples::printable("a\tя\n눈😀") == "a\tя\n눈😀");
  CHECK(examples::printable("\x1b.\xff.\xc0\x80.\xed\xa0\x80.\xd1") == "�.�.��.���.�");
}

TEST_CASE("every layout of the language model on GPUs trains like the CPU" * doctest::test_suite("gpus")) {
  const ScratchFolder folder;
  const std::string job = tiny_job(folder) + " --steps 3 --sample 1";
  const Reported expected(job + " --device cpu");

  for (const char* layout : {" --ranks 1", " --ranks 2 --stages 2 --micro-batches 2",
                             " --ranks 4 --stages 2 --micro-batches 2", " --ranks 2 --shard-optimizer"}) {
    CAPTURE(layout);
    check_same_curve(Reported(job + " --device cuda" + layout), expected);
  }
}

TEST_CASE("a model whose parameters exceed one GPU's memory trains on four" *
          doctest::test_suite("gpu-memory")) {
  const ScratchFolder folder;
  const std::string job =
      "language_model --layers 12 --width 64 --heads 2 --context 4 --batch 1 --steps 2 --sample 0 "
      "--optimizer sgd --lr 1 --text " +
      folder.write("text.txt", "a rose is a rose");
  const std::string limited = "gpusim --gpus 4 --memory 2M -- " + job + " --device cuda";

  const Reported on_cpu(job + " --device cpu");
  CHECK(on_cpu.integers("parameter_bytes")[0] > 2 << 20);

  check_refused(limited + " --ranks 1", 1, "bytes, so use more --stages");
  check_same_curve(Reported(limited + " --stages 4"), on_cpu);
}
