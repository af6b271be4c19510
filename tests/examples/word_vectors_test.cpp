// The main job from a user's vectors to labels for new text, and the tutorial's program.

#include <filesystem>

#include "programs.h"

using namespace tandem;
using namespace tandem::test;

namespace {

std::string topics_job(const ScratchFolder& folder) {
  return "shared_embedding --device cpu --width 8 --batch 64 --classifier-batch 32 --labelled " +
         folder.write("topics.tsv", three_topics(300));
}

const char* const other_recipe =
    " --lr 0.05 --decay --window 9 --negatives 2 --subsample 0.02 --weight 0.5 --text-words 0 --min-count 1";

}  // namespace

TEST_CASE("the main job writes its vectors, starts from them, and labels new text") {
  const ScratchFolder folder;
  const std::string job = topics_job(folder) + " --tables sharded --ranks 3";
  const Reported run(job + " --lr 0.05 --steps 40 --save " + folder.path("out") + " --logdir " +
                     folder.path("logs"));

  const Tensor table = load(folder.path("out/cbow.safetensors")).at("words.weight");
  CHECK_EQUAL(data::read_vectors(folder.path("out/vectors.txt")).table, table);
  CHECK_EQUAL(data::read_vectors(folder.path("logs")).table, table);

  CHECK(contains(run.output, "step 20/40  CBOW: loss "));
  CHECK(contains(run.output, "held-out accuracy 1.000"));

  std::string events;
  for (const auto& file : std::filesystem::directory_iterator(folder.path("logs"))) {
    events += read_file(file.path());
  }
  for (const char* curve : {"classifier_loss", "held_out/cbow_loss", "held_out/accuracy"}) {
    CHECK_MESSAGE(contains(events, curve), curve);
  }

  const std::string again = job + " --seed 1 --steps 0 --init-vectors " + folder.path("out/vectors.txt");
  CHECK(contains(Reported(again + " --no-share --save " + folder.path("again")).output, "16 of 16 words"));
  CHECK_EQUAL(load(folder.path("again/classifier.safetensors")).at("words.weight"), table);
  CHECK(read_file(folder.path("again/vectors.txt")) == read_file(folder.path("out/vectors.txt")));
  check_refused(again + " --width 9", 1, "vectors.txt: its vectors have a width of 8, but the table has 9");

  const std::string texts = folder.write("new.txt", "__label__x СЫР, сыр!\n\nnever seen\n");
  const Run labels("shared_embedding --device cpu --load " + folder.path("out") + " --predict " + texts);

  CHECK_MESSAGE(std::stod(labels.output.substr(labels.output.find("\nеда\t") + 8)) > 0.9, labels.output);
  CHECK(std::ranges::count(labels.output, '\t') == 2);
  check_refused("shared_embedding --predict " + texts, 2, "--predict requires --load");
  check_refused("shared_embedding --load " + folder.path("logs") + " --predict " + texts, 1,
                "logs/vocabulary.txt");
}

TEST_CASE("with another recipe, the main job still trains alike on any ranks, and resumes") {
  const ScratchFolder folder;
  const std::string job = topics_job(folder) + other_recipe + " --epochs 2 --save ";

  const Reported one(job + folder.path("one") + " --ranks 1");
  const Reported many(job + folder.path("many") +
                      " --ranks 3 --tables sharded --checkpoint-every 10 --checkpoint " + folder.path("run"));
  check_same_weights(folder.path("many/classifier.safetensors"), folder.path("one/classifier.safetensors"),
                     1e-4);

  const Reported whole_text(job + folder.path("more") + " --ranks 1 --subsample 0");
  CHECK(one["steps"] < whole_text["steps"]);

  const auto steps = static_cast<int>(many["steps"]);
  REQUIRE(steps > 10);
  REQUIRE(std::filesystem::remove_all(folder.path("run/step-0000000") + std::to_string(steps)) > 0);

  const std::string resuming =
      job + folder.path("resumed") + " --ranks 3 --tables sharded --checkpoint " + folder.path("run");
  CHECK(contains(Reported(resuming).output, "resuming from step"));
  check_same_weights(folder.path("resumed/cbow.safetensors"), folder.path("many/cbow.safetensors"), 0);
  check_refused(resuming + " --weight 2", 1, "weight has changed from '0.5' to '2'");
  CHECK(Reported(resuming + " --subsample 0 --may-change subsample")["steps"] == whole_text["steps"]);
  check_refused(resuming + " --steps 2", 2, "excludes");
}

TEST_CASE("with a weight of 0, the classifier leaves the shared table to CBOW") {
  const ScratchFolder folder;
  const std::string job = topics_job(folder) + " --ranks 2 --steps 5";

  CHECK(Reported(job + " --weight 0")["cbow_loss"] == Reported(job + " --no-share")["cbow_loss"]);
}

TEST_CASE("word2vec alone needs no labels, warns if it diverges, and cannot predict") {
  const ScratchFolder folder;
  const std::string text = folder.write("text.txt", three_topics(100));
  const Reported run(
      "WNSEARCHDIR=no/such shared_embedding --device cpu --ranks 2 --weight 0 --steps 20 --batch 16 --lr 100 "
      "--text " +
      text + " --save " + folder.path("out"));

  CHECK(data::read_vectors(folder.path("out/vectors.txt")).vocabulary.size() < 30);
  CHECK(contains(run.output, "of guessing"));
  CHECK(!contains(run.output, "accuracy"));
  check_refused("shared_embedding --device cpu --load " + folder.path("out") + " --predict " + text, 1,
                "has not been trained");
}

TEST_CASE("the main job's bags of whole texts train on GPUs as on the CPU" * doctest::test_suite("gpus")) {
  const ScratchFolder folder;
  const std::string job =
      topics_job(folder) + other_recipe + " --steps 4 --batch 16 --classifier-batch 8 --tables sharded";

  CHECK(std::abs(Reported(job + " --device cuda --ranks 2")["classifier_training_loss"] -
                 Reported(job + " --ranks 1")["classifier_training_loss"]) < 1e-4);
}

TEST_CASE("the tutorial's two models learn three topics, alone and together" *
          doctest::test_suite("unsanitized")) {
  const ScratchFolder folder;
  const Run run("env CUDA_VISIBLE_DEVICES= shared_words " + folder.write("topics.tsv", three_topics(200)) +
                " 120 20");

  CHECK(run.status == 0);
  CHECK_MESSAGE(contains(run.output, "seed 2: accuracy 1.000 alone, 1.000 with the shared table"),
                run.output);
}
