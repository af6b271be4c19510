#include <filesystem>

#include "tables.h"

using namespace tandem;
using namespace tandem::test;

namespace {

/// The file that the ranks export has the bytes of one process's.
void check_export(const dist::Group& world, const StateDict& mine, const StateDict& whole,
                  const RunFolder& run) {
  if (world.rank() == 0) std::filesystem::create_directories(run.path());
  dist::save(world, mine, run.path("exported"));
  if (world.rank() != 0) return;

  save(whole, run.path("expected"));
  const bool are_equal = read_file(run.path("exported")) == read_file(run.path("expected"));
  CHECK(are_equal);
}

}  // namespace

TEST_SUITE("devices") {
  TEST_CASE("an export is one process's file, and loads back into any shards") {
    const RunFolder run;

    on_ranks(3, [&](const dist::Group& world) {
      const dist::Group alone(world.device());

      for (const auto& [rows, width] :
           {std::pair(1, 3), {2, 3}, {world.device().is_cuda() ? 11 : 200'003, 7}}) {
        TableRun sharded(world, rows, width), whole(alone, rows, width);
        sharded.step();
        whole.step();

        TableRun loaded(world, rows, width, 2);
        check_export(world, sharded.model.state_dict(), whole.model.state_dict(), run);
        dist::load(loaded.model, run.path("exported"));
        check_export(world, sharded.adam.state_dict(), whole.adam.state_dict(), run);
        dist::load(loaded.adam, run.path("exported"));
        loaded.check_is_part_of(whole);

        CHECK(dist::checksum(world, sharded.model.parameters()) == dist::checksum(whole.model.parameters()));
        CHECK(dist::checksum(world, whole.model.parameters()) == dist::checksum(whole.model.parameters()));
      }
    });
  }
}

TEST_CASE("an export has the union of the ranks' tensors, with their ties, slices and metadata") {
  const RunFolder run;

  on_ranks(4, [&](const dist::Group& world) {
    // The table's first owner is not the writer, and the last rank has nothing.
    const dist::Group owners = world.split(world.rank() == 1 || world.rank() == 2 ? "owners" : "others");
    const Tensor table = arange(15).reshape({5, 3}).to(DType::int32), pair = arange(2), flags = arange(3) > 0;
    const Tensor turned = arange(6).to(DType::bfloat16).reshape({2, 3}).transpose();

    const StateDict whole = {.tensors = {{"a", table},
                                         {"b", table},
                                         {"c", pair},
                                         {"d", pair},
                                         {"flags", flags},
                                         {"none", zeros({0, 2})},
                                         {"seen", zeros({2})},
                                         {"sliced", ones({2, 3})},
                                         {"turned", turned}},
                             .metadata = {{"first", "1"}, {"third", "3"}}};

    StateDict mine;
    if (world.rank() < 3) {
      mine = {.tensors = {{"seen", full({2}, world.rank())}, {"sliced", ones({2})}, {"flags", flags}},
              .per_rank = {"seen"},
              .slices = {{"sliced", {{2, 3}, 2L * world.rank()}}}};
    }
    if (owners.name() == "owners") {
      mine.tensors["b"] = table.slice(0, owners.rank(), 5, 2);
      mine.rows["b"] = {5, owners.rank(), 2};
    }
    if (world.rank() == 0) mine.metadata["first"] = "1";
    if (world.rank() == 2) {
      mine.tensors.insert(
          {{"a", mine.at("b")}, {"c", pair}, {"d", pair}, {"none", zeros({0, 2})}, {"turned", turned}});
      mine.rows["a"] = mine.rows["b"];
      mine.metadata["third"] = "3";
    }
    check_export(world, mine, whole, run);
  });
}

TEST_CASE("an export that fails throws on all ranks, and leaves the earlier file") {
  const RunFolder run;

  on_ranks(3, [&](const dist::Group& world) {
    TableRun sharded(world, 4000, 100), whole(dist::Group(), 4000, 100);
    check_export(world, sharded.model.state_dict(), whole.model.state_dict(), run);
    const std::string path = run.path("exported");
    sharded.step();

    CHECK_ERROR(dist::save(world, sharded.model.state_dict(), run.path("missing/file")),
                "dist::save: cannot write");
    CHECK_ERROR(dist::save(world, world.rank() == 1 ? StateDict() : sharded.model.state_dict(), path),
                "lacks the rows 1, 4, ... of 4000, since only ranks 0 and 2 gave it");
    CHECK_ERROR(dist::save(world, {.tensors = {{"w", full({2}, world.rank() < 2 ? 0 : 1)}}}, path),
                "'w' differs between ranks 0 and 2");
    CHECK_ERROR(dist::save(world, {.tensors = {{"w", world.rank() == 1 ? Tensor() : ones({})}}}, path),
                "rank 1: 'w' of the state is an undefined tensor");

    limit_files_to(100'000);
    CHECK_ERROR(dist::save(world, sharded.model.state_dict(), path), "File too large");
    limit_files_to(RLIM_INFINITY);

    world.barrier();
    CHECK(run.listing() == "expected exported");
    check_is_part_of(load(path), whole.model.state_dict());

    const dist::Group team = world.split(world.rank() == 0 ? "one" : "two");
    CHECK_ERROR(dist::checksum(team, sharded.model.parameters()), "sharded over 3 ranks, which are not the");
    CHECK_ERROR(dist::checksum(world, (world.rank() == 0 ? whole : sharded).model.parameters()),
                "rank 0: none; ranks 1 and 2: float32 [4000, 100] over 3 ranks");
  });
}

TEST_CASE(
    "a weights file of another precision loads into shards, and one that does not fit changes nothing") {
  const RunFolder run;

  on_ranks(2, [&](const dist::Group& world) {
    const ScratchFolder folder;
    const Tensor values = arange(15).reshape({5, 3});
    dist::ShardedTable table(world, 5, 3);

    save({.tensors = {{"weight", values.to(DType::bfloat16)}}}, folder.path("narrow"));
    dist::load(table, folder.path("narrow"));
    CHECK_EQUAL(table.weight, values.slice(0, world.rank(), 5, 2));

    const std::string header = R"({"weight":{"dtype":"F64","shape":[5,3],"data_offsets":[0,120]}})";
    const uint64_t length = header.size();
    const std::vector<float> doubled = (values * 2).to_vector();
    const std::vector<double> wide(doubled.begin(), doubled.end());

    dist::load(table, folder.write("wide", std::string(reinterpret_cast<const char*>(&length), 8) + header +
                                               std::string(reinterpret_cast<const char*>(wide.data()), 120)));
    CHECK_EQUAL(table.weight, values.slice(0, world.rank(), 5, 2) * 2);

    save({.tensors = {{"weight", ones({5, 3})}, {"more", ones({1})}}}, folder.path("more"));
    CHECK_ERROR(dist::load(table, folder.path("more")), "'more' is unexpected");
    CHECK_EQUAL(table.weight, values.slice(0, world.rank(), 5, 2) * 2);
  });
}

TEST_CASE("a file's two copies of a tied weight must agree") {
  const ScratchFolder folder;
  Network network;

  StateDict state = network.state_dict();
  state.tensors["first.weight"] = ones({4, 4});
  state.tensors["second.weight"] = ones({4, 4});
  save(state, folder.path("equal"));

  state.at("second.weight")[3].fill_(2);
  save(state, folder.path("unequal"));

  dist::load(network, folder.path("equal"));
  CHECK_ERROR(dist::load(network, folder.path("unequal")), "differ, but are tied in the module");
  CHECK_EQUAL(network.second.weight, ones({4, 4}));
}
