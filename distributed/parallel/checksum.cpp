#include <algorithm>
#include <cstring>
#include <numeric>

#include <tandem/core/internal/hash.h>
#include <tandem/core/internal/state_check.h>
#include <tandem/core/internal/table_tag.h>
#include <tandem/distributed/comm/group_impl.h>
#include <tandem/distributed/gradient_sync.h>
#include <tandem/distributed/launch/ranks_text.h>
#include <tandem/distributed/parallel/gather_rows.h>

namespace tandem::detail {
namespace {

void hash_chunk(Hash& hash, const Tensor& chunk) {
  const auto* bytes = static_cast<const std::byte*>(chunk.raw_data());
  const size_t size = chunk.nbytes();

  size_t offset = 0;
  for (uint64_t word = 0; offset + sizeof word <= size; offset += sizeof word) {
    std::memcpy(&word, bytes + offset, sizeof word);
    hash.add(word);
  }
  if (offset == size) return;

  uint64_t rest = 0;
  std::memcpy(&rest, bytes + offset, size - offset);
  hash.add(rest);
}

void hash_tensor(Hash& hash, const Tensor& tensor) {
  hash.add(tensor.nbytes());
  for_each_chunk(tensor, [&](const Tensor& chunk) { hash_chunk(hash, chunk); });
}

/// The ranks of `group` in the order of their first rows. Throws unless they are just the table's owners.
std::vector<int> owners_in(const dist::Group& group, const std::string& name, const StateDict::Rows& mine) {
  std::vector<int64_t> firsts(group.size());
  group.impl().all_gather_bytes("checksum", firsts.data(), &mine.first, sizeof mine.first);

  std::vector<int> owners;
  for (int64_t first = 0; first < mine.stride; ++first) {
    if (mine.stride != group.size() || std::ranges::count(firsts, first) != 1) {
      fail("checksum: '", name, "' is sharded over ", mine.stride, " ranks, which are not the ", group.size(),
           " of '", group.name(), "'; pass the table's own group");
    }
    owners.push_back(static_cast<int>(std::ranges::find(firsts, first) - firsts.begin()));
  }
  return owners;
}

void hash_table(Hash& hash, const dist::Group& group, const NamedTensor& shard, const StateDict::Rows& rows) {
  const Shape whole = whole_shape(shard.tensor.shape(), rows);
  const DType dtype = shard.tensor.dtype();

  hash.add(checked_numel("checksum", whole) * size_of(dtype));
  gather_rows_in_chunks("checksum", group, owners_in(group, shard.name, rows), shard.tensor, whole, dtype,
                        [&](const Tensor& chunk) { hash_chunk(hash, chunk); });
}

void check_same_tables(const dist::Group& group, const NamedTensors& tensors) {
  std::string tables;
  for (const auto& [name, tensor] : tensors) {
    const std::optional<StateDict::Rows> rows = owned_rows(tensor);
    if (!rows) continue;

    tables += text(tables.empty() ? "" : ", ", tensor.dtype(), " ", whole_shape(tensor.shape(), rows),
                   " over ", rows->stride, " ranks");
  }

  const std::vector<std::string> all =
      group.impl().all_gather_text("checksum", tables.empty() ? "none" : tables);
  if (std::ranges::count(all, all.front()) == group.size()) return;

  std::vector<int> ranks(group.size());
  std::iota(ranks.begin(), ranks.end(), 0);
  fail("checksum: the ranks of '", group.name(),
       "' pass different sharded tables: ", texts_by_rank(ranks, all));
}

}  // namespace
}  // namespace tandem::detail

namespace tandem::dist {

using namespace detail;

int64_t checksum(const NamedTensors& tensors) {
  Hash hash;
  for (const NamedTensor& named : tensors) {
    hash_tensor(hash, named.tensor);
  }
  return static_cast<int64_t>(hash.value() >> 1);
}

int64_t checksum(const Group& group, const NamedTensors& tensors) {
  check_same_tables(group, tensors);

  Hash hash;
  for (const NamedTensor& named : tensors) {
    const std::optional<StateDict::Rows> rows = owned_rows(named.tensor);
    rows ? hash_table(hash, group, named, *rows) : hash_tensor(hash, named.tensor);
  }
  return static_cast<int64_t>(hash.value() >> 1);
}

}  // namespace tandem::dist
