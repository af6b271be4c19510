#include "tables.h"

namespace tandem::test {
namespace {

TableModel seeded_table_model(const dist::Group& owners, int64_t rows, int64_t width, uint64_t seed) {
  manual_seed(seed);
  TableModel model(owners, rows, width);
  model.layer.weight.detach().fill_(static_cast<double>(seed));
  model.layer.bias.detach().fill_(0.5);
  return model;
}

}  // namespace

TableRun::TableRun(const dist::Group& owners, int64_t rows, int64_t width, uint64_t seed)
    : model(seeded_table_model(owners, rows, width, seed)), adam(model.parameters(), {.lr = 0.125}) {}

void TableRun::step(int steps) {
  for (int step = 0; step < steps; ++step) {
    adam.zero_grad();
    for (const auto& [name, parameter] : model.parameters()) {
      parameter.backward(parameter.detach());
    }
    adam.step();
  }
}

void TableRun::track_in(dist::Checkpoint& checkpoint, const dist::Group& world) {
  checkpoint.track(world, {{"model", model}, {"adam", adam}});
}

void TableRun::check_is_part_of(const TableRun& whole) const {
  test::check_is_part_of(model.state_dict(), whole.model.state_dict());
  test::check_is_part_of(adam.state_dict(), whole.adam.state_dict());
}

void save_run(TableRun& run, const dist::Group& world, const std::string& folder) {
  dist::Checkpoint checkpoint(folder, world);
  run.track_in(checkpoint, world);
  checkpoint.save();
}

void resume_run(TableRun& run, const dist::Group& world, const std::string& folder) {
  dist::Checkpoint checkpoint(folder, world);
  run.track_in(checkpoint, world);
  CHECK(checkpoint.resume());
}

void check_is_part_of(const StateDict& part, const StateDict& whole) {
  CHECK(part.tensors.size() == whole.tensors.size());

  for (const auto& entry : whole.tensors) {
    INFO(entry.first);
    Tensor expected = entry.second;

    if (part.rows.contains(entry.first)) {
      const StateDict::Rows& rows = part.rows.at(entry.first);
      expected = expected.slice(0, rows.first, rows.whole, rows.stride);
    }
    CHECK_EQUAL(part.at(entry.first), expected);
  }
}

}  // namespace tandem::test
