// Resuming after something has changed.

#include <tandem/distributed/checkpoint/manifest.h>

#include "programs.h"
#include "support/npy_bytes.h"

using namespace tandem;
using namespace tandem::test;

namespace {

std::string with_all_replaced(std::string text, const std::string& old, const std::string& with) {
  for (size_t at = text.find(old); at != std::string::npos; at = text.find(old, at + with.size())) {
    text.replace(at, old.size(), with);
  }
  return text;
}

}  // namespace

TEST_CASE("the main job refuses edited rows by name, takes a copy, and goes on when told") {
  const ScratchFolder folder;
  const std::string rows = three_topics(300);
  const std::string job = "shared_embedding --device cpu --ranks 2 --checkpoint " + folder.path("run");
  const auto on = [&](const std::string& name, const std::string& lines) {
    return job + " --steps 4 --labelled " + folder.write(name, lines);
  };
  const Reported first(on("rows.tsv", rows) + " --steps 2");

  const size_t second_line = rows.find('\n') + 1;
  check_refused(on("moved.tsv", rows.substr(second_line) + rows.substr(0, second_line)), 1,
                "labelled has changed");
  check_refused(on("word.tsv", with_all_replaced(rows, "purrs", "hisses")), 1, "vocabulary has changed");
  check_refused(on("rows.tsv", rows) + " --seed 5 --labels 50", 1, "--may-change labels,seed,");
  check_refused(on("rows.tsv", rows) + " --text " + folder.write("text.txt", rows), 1, "text has changed");

  const std::string renamed = on("renamed.tsv", with_all_replaced(rows, "pets\t", "훈련\t"));
  check_refused(renamed + " --may-change labelled", 1, "--may-change classes\n");

  CHECK(contains(Reported(on("copy.tsv", rows) + " --ranks 3 --batch 100").output, "resuming from step 2,"));
  CHECK(
      contains(Reported(renamed + " --may-change labelled,classes").output, "warning: classes has changed"));
  CHECK(contains(Reported(renamed).output, "resuming from step 4,"));
}

TEST_CASE("the main job keeps its order under a larger budget, and refuses a smaller one") {
  const ScratchFolder folder;
  const std::string job =
      "shared_embedding --device cpu --ranks 2 --labelled " + folder.write("rows.tsv", three_topics(15'000));
  const std::string streamed = job + " --checkpoint " + folder.path("streamed");
  const std::string held = job + " --checkpoint " + folder.path("held");

  const Reported unbroken(job + " --memory-budget 1 --steps 6");
  const Reported first(streamed + " --memory-budget 1 --steps 3");
  CHECK(Reported(streamed + " --steps 6").integers("table_checksums") ==
        unbroken.integers("table_checksums"));

  CHECK(Reported(held + " --steps 6").integers("table_checksums") != unbroken.integers("table_checksums"));
  check_refused(held + " --steps 7 --memory-budget 1 --ranks 1", 1, "world/texts: loader: the saved order");
  CHECK(Reported(held + " --steps 7 --memory-budget 1 --may-change memory-budget")["steps"] == 7);
}

TEST_CASE("the language model refuses other heads, and an edit of the same length") {
  const ScratchFolder folder;
  const std::string text = three_topics(10);
  const std::string job =
      "language_model --device cpu --layers 1 --width 8 --context 8 --steps 2 --sample 0 --checkpoint " +
      folder.path("run") + " --text ";
  const Reported first(job + folder.write("a", text));

  check_refused(job + folder.path("a") + " --heads 2", 1, "heads has changed from '4' to '2'");
  check_refused(job + folder.write("b", with_all_replaced(text, "the", "thy")), 1, "text has changed");
  CHECK(Reported(job + folder.write("c", text + text) + " --may-change text --steps 3")["steps"] == 3);
}

TEST_CASE("the autoencoder refuses other rows, and takes another rate only when told") {
  const ScratchFolder folder;
  const Tensor rows = rand({100, 4});
  const std::string job = "autoencoder --device cpu --checkpoint " + folder.path("run") + " --data ";
  const std::string same = job + folder.write("a.npy", npy_bytes(rows));
  const Reported first(same + " --epochs 1");

  rows[50][2].fill_(0.5);
  check_refused(job + folder.write("b.npy", npy_bytes(rows)), 1, "world/data has changed");
  CHECK(contains(Reported(same + " --epochs 1 --lr 0").output,
                 "lr stays at the checkpoint's 0.01; for 0, use --may-change lr"));

  const Reported frozen(same + " --epochs 2 --lr 0 --may-change lr");
  CHECK(frozen["steps"] == 4);
  CHECK(frozen["loss"] == first["loss"]);
}

TEST_CASE("a run without fingerprints keeps every tenth line held out, and says if that misleads") {
  const ScratchFolder folder;
  std::string rows;
  for (int line = 0; line < 200; ++line) {
    rows += line % 2 == 0 ? "even\tsome even words\n" : "odd\tsome odd words\n";
  }
  const std::string job = "shared_embedding --device cpu --ranks 1 --checkpoint " + folder.path("run") +
                          " --labelled " + folder.write("rows.tsv", rows);
  const auto held_out = [&] { return dist::load_fingerprints(folder.path("run"))->at("held_out"); };

  CHECK_FALSE(contains(Reported(job + " --steps 1").output, "warning"));
  CHECK_FALSE(contains(Reported(job + " --steps 2").output, "warning"));
  CHECK(held_out() == "one line in ten, staggered");

  detail::Manifest manifest = detail::read_manifest(folder.path("run/step-000000002"));
  manifest.fingerprints.clear();
  detail::write_manifest(folder.path("run/step-000000002"), manifest);

  for (const char* steps : {" --steps 3", " --steps 4"}) {
    CHECK(contains(Reported(job + steps).output, "keeps step with the labels"));
    CHECK(held_out() == "every tenth line");
  }

  CHECK_FALSE(
      contains(Reported(job + " --steps 5 --may-change held-out,labelled,vocabulary").output, "keeps step"));
  CHECK(held_out() == "one line in ten, staggered");
}
