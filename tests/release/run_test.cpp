// Release 0.1.0 wrote fixtures/release_run, so it is never made again:
//
//   shared_embedding --device cpu --labelled rows.tsv --steps 5 --checkpoint checkpoints
//   shared_embedding --device cpu --labelled rows.tsv --steps 15 --save finished

#include <filesystem>

#include "examples/programs.h"

using namespace tandem;
using namespace tandem::test;

namespace {

const std::string released = fixture("release_run/");

/// The command that resumes a copy of the released run, in the folder's "run".
std::string resume_in(const ScratchFolder& folder) {
  std::filesystem::copy(released + "checkpoints", folder.path("run"),
                        std::filesystem::copy_options::recursive);
  return "shared_embedding --device cpu --labelled " + released + "rows.tsv --checkpoint " +
         folder.path("run");
}

/// Makes the test case run twice, once for each flag.
std::string each_kind_of_tables() {
  std::string flag;
  SUBCASE("replicated") {
    flag = " --tables replicated";
  }
  SUBCASE("sharded") {
    flag = " --tables sharded";
  }
  return flag;
}

}  // namespace

TEST_CASE("the main job loads all of the release's checkpoint, in every bit") {
  const ScratchFolder folder;

  // With no step left, it saves what it loaded. The number of ranks shows that it did.
  const Reported run(resume_in(folder) + each_kind_of_tables() + " --steps 5 --ranks 2");
  REQUIRE(contains(run.output, "resuming from step 5,"));
  REQUIRE(contains(read_file(folder.path("run/step-000000005/manifest.json")), "\"ranks\": 2"));

  for (const std::string item : {"words", "cbow", "classifier", "adam", "contexts", "texts"}) {
    const StateDict expected = dist::load_checkpoint(released + "checkpoints", "world/" + item);
    const StateDict saved = dist::load_checkpoint(folder.path("run"), "world/" + item);
    REQUIRE(!expected.tensors.empty());

    for (const auto& entry : expected.tensors) {
      INFO(item, ": ", entry.first);
      CHECK_EQUAL(saved.at(entry.first), entry.second);
    }
    for (const auto& entry : expected.metadata) {
      INFO(item, ": ", entry.first);
      CHECK(saved.metadata.at(entry.first) == entry.second);
    }
  }
}

// Rows are summed in another order than in the release, and other processors round differently.
TEST_CASE("the main job resumes the release's run, and ends where the release did") {
  const ScratchFolder folder;
  const Reported run(resume_in(folder) + each_kind_of_tables() + " --steps 15 --save " +
                     folder.path("finished"));

  CHECK(contains(run.output, "resuming from step 5,"));
  CHECK(run["accuracy"] == doctest::Approx(24.0 / 33));
  CHECK(run["cbow_loss"] == doctest::Approx(0.48902304));

  for (const std::string model : {"finished/cbow.safetensors", "finished/classifier.safetensors"}) {
    check_same_weights(folder.path(model), released + model, 1e-5);
  }
}
