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

TEST_CASE("the fully sharded language model follows one rank, with and without recomputation") {
  const ScratchFolder folder;
  const std::string job = tiny_job(folder) + " --device cpu --sample 5";
  const Reported one_rank(job + " --steps 50");

  for (const char* layout :
       {" --ranks 2", " --ranks 3", " --ranks 4 --micro-batches 2", " --ranks 4 --stages 2"}) {
    CAPTURE(layout);
    const std::string sharded = job + layout + " --shard-parameters --steps 50";
    const Reported plain(sharded), recomputed(sharded + " --recompute");

    check_same_curve(plain, one_rank);
    CHECK(recomputed.integers("checksums") == plain.integers("checksums"));
  }
  check_kill_and_resume(job + " --ranks 3 --shard-parameters --recompute");
}

TEST_CASE("a fully sharded language model starts from one rank's weights, and a rank has 1/N of them") {
  const ScratchFolder folder;
  const std::string job = tiny_job(folder) + " --device cpu --sample 0 --width 128";
  const Reported whole(job + " --steps 1"), untrained(job + " --steps 0");

  for (const int ranks : {2, 3, 4}) {
    const std::string layout = job + " --shard-parameters --ranks " + std::to_string(ranks);
    CHECK(Reported(layout + " --steps 0").integers("checksums") ==
          std::vector(ranks, untrained.integers("checksums")[0]));

    const Reported sharded(layout + " --steps 1");
    for (const char* field : {"parameter_bytes", "optimizer_bytes"}) {
      for (const double bytes : sharded.numbers(field)) {
        CHECK(bytes * ranks == doctest::Approx(whole.numbers(field)[0]).scale(0).epsilon(0.05));
      }
    }
  }
}

TEST_CASE("a checkpoint of the language model goes on in any other layout") {
  const ScratchFolder folder;
  const std::string job = tiny_job(folder) + " --device cpu --sample 0";
  const std::string saving = job + " --checkpoint " + folder.path("run");

  const std::string sharded = " --ranks 3 --shard-parameters";

  int steps = 0;
  for (const std::string& layout : {layouts[3], sharded, layouts[2], layouts[0], sharded}) {
    CHECK(Run(saving + layout + " --steps " + std::to_string(steps += 5)).status == 0);
  }

  const Reported last(saving + " --steps 30");
  CHECK(last.numbers("training_losses").size() == 5);
  check_same_curve(last, Reported(job + " --steps 30"));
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

  for (const char* layout :
       {" --ranks 1", " --ranks 2 --stages 2 --micro-batches 2", " --ranks 4 --stages 2 --micro-batches 2",
        " --ranks 2 --shard-optimizer", " --ranks 2 --shard-parameters --recompute",
        " --ranks 3 --shard-parameters", " --ranks 4 --shard-parameters --recompute"}) {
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

TEST_CASE("a model whose training takes three GPUs' memory is made, trained, saved and resumed on eight" *
          doctest::test_suite("gpu-memory")) {
  const ScratchFolder folder;
  const std::string job =
      "language_model --layers 8 --width 64 --heads 2 --context 2 --batch 8 --sample 0 --lr 0.02 --text " +
      folder.write("text.txt", "a rose is a rose is a rose");
  const std::string limited = "gpusim --gpus 8 --memory 2M -- " + job + " --device cuda --ranks 8";
  const std::string sharded = limited + " --shard-parameters --checkpoint " + folder.path("run");

  const Reported on_cpu(job + " --device cpu --steps 4");
  CHECK(2 * on_cpu.integers("parameter_bytes")[0] + on_cpu.integers("optimizer_bytes")[0] > 3 * (2 << 20));

  CHECK(Run(sharded + " --steps 2").status == 0);
  const Reported resumed(sharded + " --steps 4");
  CHECK(resumed.numbers("training_losses").size() == 2);
  check_same_curve(resumed, on_cpu);
}
