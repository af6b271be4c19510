#include <filesystem>

#include "support/process.h"
#include "support/testing.h"
#include "writers.h"

using namespace tandem;
using namespace tandem::test;

namespace {

void check_shows(std::vector<std::string> arguments, const std::vector<std::string>& parts, int status = 0) {
  arguments.insert(arguments.begin(), {TANDEM_TOOL, "inspect"});
  const Outcome outcome = Process(arguments).wait();

  INFO(outcome.output);
  CHECK(outcome.status == status);
  for (const std::string& part : parts) {
    CHECK_MESSAGE(contains(outcome.output, part), part);
  }
}

}  // namespace

TEST_CASE("inspect shows a dataset's fields, and how a table was read") {
  const ScratchFolder folder;
  folder.write("a.csv", "Prices\n\nnet;gross\n1,5;2\n");
  folder.write("b.npy", npy_bytes({{2, 2}, {1, 2, 3, 4}}));

  check_shows({folder.path()}, {"a dataset of 3 rows in 2 files", "field 0  float32  [3, 2]  24 bytes",
                                "line 4, with ';'", "names: 'net' 'gross'"});
  check_shows({folder.path("none.csv")}, {"none.csv: No such file"}, 1);
}

TEST_CASE("inspect reads the rows only when asked to") {
  const ScratchFolder folder;
  const std::string path = folder.write("batch.bin", std::string(3073, 10));

  check_shows({path}, {"uint8  [1, 3, 32, 32]  3.0 KiB"});
  check_shows({path, "--verify"}, {"the label at byte 0 is 10"}, 1);
}

TEST_CASE("inspect shows the tensors of weights files") {
  const ScratchFolder folder;
  const Tensor table = zeros({300, 4});
  save({.tensors = {{"in", table}, {"out", table}}, .metadata = {{"note", "\x1B[2J"}}},
       folder.path("a.safetensors"));
  folder.write("b.safetensors", safetensors_bytes({{"scale", {{}, {2}, number_types()[1]}}}));

  check_shows({folder.path("a.safetensors")},
              {"1 tensor, 1200 elements", "float32  [300, 4]  4.7 KiB", "tied to in", "note = '\\x1B[2J'"});
  check_shows({folder.path()},
              {"[300, 4]", "scale  float64  []  8 bytes  read as float32", "not one dataset"});
}

TEST_CASE("inspect shows a checkpoint, and finds damage in it") {
  const ScratchFolder folder;
  const dist::Group world(Device::cpu());
  nn::Linear model(3, 5);

  dist::Checkpoint checkpoint(folder.path(), world);
  checkpoint.track(world, {{"model", model}});
  checkpoint.resume();
  checkpoint.save();
  checkpoint.step();
  checkpoint.save();

  check_shows({folder.path(), "--verify"}, {"an earlier checkpoint", "a checkpoint of step 1 from 1 rank",
                                            "weight  float32  [5, 3]", "every checksum is right"});

  for (const auto& entry : std::filesystem::recursive_directory_iterator(folder.path())) {
    if (entry.path().extension() == ".safetensors") std::filesystem::resize_file(entry.path(), 10);
  }
  check_shows({folder.path()}, {"damaged: "}, 1);
}

TEST_CASE("inspect shows a sharded table whole") {
  check_shows(
      {fixture("checkpoint_v2"), "--verify"},
      {"from 3 ranks", "float32  [5, 2]  40 bytes  rows sharded over 3 files", "every checksum is right"});
}

TEST_CASE("inspect takes the options of a table as flags") {
  const ScratchFolder folder;
  const std::string path = folder.write("a.txt", "made:today:by:hand\n:2023:2024:city\n0:1.500:2:Bonn\n");
  const std::string indexed = folder.write("b.csv", ",a\n0,1.5\n");

  check_shows({path, "--delimiter", ":", "--skip-lines", "1", "--header", "true", "--columns", "3,2",
               "--decimal-mark", ","},
              {"float32  [1, 2]", "line 3, with ':'", "names: '2024' '2023'"});
  check_shows({indexed, "--row-names", "true"}, {"float32  [1, 1]", "names: 'a'"});
  check_shows({indexed, "--columns", "b"}, {"there is no column 'b'"}, 1);
  check_shows({indexed, "--delimiter", "comma"}, {"'comma' is not one character"}, 2);
}

TEST_CASE("inspect points out ids that float32 would round") {
  const ScratchFolder folder;

  check_shows(
      {folder.write("a.csv", "x,user\n0.123456789,16777216\n1,123456789\n2,123456790\n")},
      {"warning: " + folder.path("a.csv") + ":3: column 2 ('user') is '123456789', which float32 rounds"});
  CHECK(!contains(
      Process({TANDEM_TOOL, "inspect", folder.write("b.csv", "0.123456789,16777216\n")}).wait().output,
      "warning"));
}
