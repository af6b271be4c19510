#include <algorithm>
#include <atomic>
#include <tuple>

#include <tandem/core/factories.h>
#include <tandem/core/internal/backend.h>
#include <tandem/core/random.h>
#include <tandem/distributed/comm/group_impl.h>
#include <tandem/distributed/gradient_sync.h>
#include <tandem/distributed/parallel/tables/shard.h>
#include <tandem/distributed/sharded_table.h>

namespace tandem::detail {
namespace {

constexpr const char* generator_key = "seed_and_counter";
constexpr int64_t floats_in_random_block = 4;

struct TableRequest {
  int64_t rows, width, padding_id;
  int64_t number, seed, counter;

  std::string description() const {
    return text(rows, " rows of ", width, padding_id == no_id ? "" : text(" with padding id ", padding_id));
  }
};

/// The first rank's request, once all ranks are known to want the same table.
TableRequest agree_on_table(const dist::Group& group, const TableRequest& mine) {
  std::vector<TableRequest> all(group.size());
  group.impl().all_gather_bytes("ShardedTable", all.data(), &mine, sizeof mine);

  for (int rank = 1; rank < group.size(); ++rank) {
    if (all[rank].description() == all[0].description()) continue;
    fail("ShardedTable: rank 0 of '", group.name(), "' asks for ", all[0].description(), ", but rank ", rank,
         " for ", all[rank].description());
  }

  if (mine.rows < 0 || mine.width < 0) fail("ShardedTable: a table cannot have ", mine.description());
  checked_numel("ShardedTable", {mine.rows, mine.width});

  if (mine.padding_id != no_id && (mine.padding_id < 0 || mine.padding_id >= mine.rows)) {
    fail("ShardedTable: padding id ", mine.padding_id, " is out of range for a table of ", mine.rows,
         " rows");
  }
  if (group.size() > 1 && mine.rows / group.size() >= INT32_MAX) {
    fail("ShardedTable: ", mine.rows, " rows on ", group.size(), " ranks are beyond the limit of ",
         INT32_MAX - 1, " on each");
  }
  return all[0];
}

/// Some rows of what `randn` would draw for the whole table. The generator is counter-based, so it can jump
/// to each.
Tensor draw_rows(const TableRequest& table, const StateDict::Rows& owned, Device device) {
  constexpr int64_t floats_at_once = 1 << 20;
  const int64_t rows_at_once = std::max<int64_t>(1, floats_at_once / std::max<int64_t>(table.width, 1));

  const Tensor rows = empty({owned.count(), table.width}, {.device = device});
  const Tensor state = tensor<int64_t>({table.seed, 0});
  const Tensor drawn = empty({table.width + floats_in_random_block - 1});

  for (int64_t first = 0; first < owned.count(); first += rows_at_once) {
    const Tensor some = empty({std::min(rows_at_once, owned.count() - first), table.width});

    for (int64_t row = 0; row < some.size(0); ++row) {
      const int64_t element = (owned.first + (first + row) * owned.stride) * table.width;
      state.data<int64_t>()[1] = table.counter + element / floats_in_random_block;

      cpu_backend().random.draw(drawn, state, {.kind = Distribution::Kind::normal});
      std::copy_n(drawn.data<float>() + element % floats_in_random_block, table.width,
                  some.data<float>() + row * table.width);
    }
    rows.slice(0, first, first + some.size(0)).copy_(some);
  }
  return rows;
}

Tensor make_shard(const dist::Group& group, int64_t rows, int64_t width, int64_t padding_id) {
  static std::atomic<int64_t> tables_made = 0;

  const StateDict generator = default_generator().state_dict();
  int64_t* seed_and_counter = generator.at(generator_key).data<int64_t>();

  const TableRequest table = agree_on_table(
      group, {rows, width, padding_id, tables_made++, seed_and_counter[0], seed_and_counter[1]});
  const StateDict::Rows owned = {.whole = rows, .first = group.rank(), .stride = group.size()};

  Tensor weight = draw_rows(table, owned, group.device());
  if (padding_id != no_id && padding_id % owned.stride == owned.first)
    weight[padding_id / owned.stride].fill_(0);

  seed_and_counter[1] += (rows * width + floats_in_random_block - 1) / floats_in_random_block;
  default_generator().load_state_dict(generator);

  auto shard = std::make_shared<TableShard>(group);
  shard->number = table.number;
  shard->padding_id = shard->padding_row = padding_id;
  if (group.size() > 1) shard->owned = owned;

  weight.impl().table_tag = std::move(shard);
  weight.requires_grad_();
  leaf_of(weight)->expect_rows();
  return weight;
}

}  // namespace

bool TableShard::comes_before(const TableShard& other) const {
  return std::tie(group.impl().team().id, number) < std::tie(other.group.impl().team().id, other.number);
}

void check_owners_differ(const Tensor& weight) {
  const TableShard& shard = *TableShard::of(weight);
  const dist::Group& group = shard.group;

  constexpr int64_t sampled_rows = 64;
  const int64_t rows = std::min(sampled_rows, shard.owned->whole / group.size());
  const Tensor sample = weight.detach().slice(0, 0, rows).to(Device::cpu());

  std::vector<int64_t> mine(rows);
  for (int64_t row = 0; row < rows; ++row) {
    mine[row] = dist::checksum({{"row", sample[row]}});
  }

  std::vector<int64_t> all(rows * group.size());
  group.impl().all_gather_bytes("fetch", all.data(), mine.data(), rows * sizeof(int64_t));

  // A constant is no copy. The padding row may differ, and a few rows may be equal by chance.
  int64_t copies = 0;
  for (int64_t row = 1; row < rows; ++row) {
    copies += all[row] == all[rows + row] && all[row] != all[row - 1];
  }
  if (copies < std::max<int64_t>(rows - 3, 4)) return;

  fail("fetch: ranks 0 and 1 of '", group.name(), "' hold the same rows of the table ",
       Shape{shard.owned->whole, weight.size(1)}, ", as if each had filled `weight` from one seed; ",
       "scale its first values, load a whole table, or draw from a Generator that is seeded by the rank");
}

}  // namespace tandem::detail

namespace tandem::dist {

ShardedTable::ShardedTable(const Group& group, int64_t rows, int64_t width,
                           const ShardedTableOptions& options)
    : weight(add_parameter(
          "weight", detail::make_shard(group, rows, width, options.padding_id.value_or(detail::no_id)))) {}

const Group& ShardedTable::group() const {
  const auto* shard = dynamic_cast<const detail::TableShard*>(detail::table_tag(weight));
  if (!shard) detail::fail("ShardedTable: its weight was tied to a tensor that is no ShardedTable's");
  return shard->group;
}

}  // namespace tandem::dist
