#include <algorithm>
#include <iterator>

#include <tandem/core/internal/fail.h>
#include <tandem/core/internal/tensor_impl.h>
#include <tandem/distributed/parallel/shards/block_service.h>
#include <tandem/distributed/parallel/sync/placements.h>
#include <tandem/distributed/parallel/sync/replicas.h>
#include <tandem/distributed/parallel/sync/sync_state.h>

namespace tandem::detail {

SyncState::SyncState(const dist::Group& team, const NamedTensors& parameters,
                     const dist::GradientSyncOptions& options)
    : device_(team.device()), options_(options), step_(*this, device_, trained_) {
  if (options.bucket_bytes <= 0) {
    fail("GradientSync: bucket_bytes is ", options.bucket_bytes, ", but must be positive");
  }
  if (!is_floating(options.reduce_dtype)) {
    fail("GradientSync: reduce_dtype is ", options.reduce_dtype, ", but must be float32 or bfloat16");
  }

  options_.shard_optimizer |= options.shard_parameters;
  reducers_.emplace_back("GradientSync", team, parameters, options_);

  for (const NamedTensor& parameter : parameters) {
    check_is_free("GradientSync", parameter);
  }
  shard_team_parameters();
  adopt("GradientSync", parameters);
}

SyncState::~SyncState() {
  for (Leaf* leaf : leaves_) {
    const bool has_slice = leaf->placement().slice().has_value();
    leaf->place(nullptr);
    if (has_slice) leaf->zero_grad();
  }
  for (const std::shared_ptr<Leaf>& rows : fetched_) {
    rows->zero_grad();
  }
}

void SyncState::adopt(const char* call, const NamedTensors& parameters) {
  for (const NamedTensor& parameter : parameters) {
    check_is_free(call, parameter);
  }

  for (const NamedTensor& parameter : parameters) {
    Leaf* leaf = leaf_of(parameter.tensor);
    if (leaf != nullptr && belongs_to(*leaf, *this)) continue;

    if (leaf == nullptr || leaf->is_frozen) {
      frozen_.push_back(parameter);
      continue;
    }

    parameters_.push_back(parameter);
    leaves_.push_back(leaf);
    is_planned_ = false;

    if (TableShard* shard = TableShard::of(parameter.tensor)) {
      leaf->place(std::make_unique<RowSharded>(*this, *shard));
      sharded_tables_.push_back(parameter);
      unplanned_tables_.push_back(parameter);
    } else if (sharded_storage(parameter.tensor)) {
      leaf->place(std::make_unique<FullySharded>(*this, parameter.tensor));
    } else {
      leaf->place(std::make_unique<Replicated>(*this));
    }
  }
}

void SyncState::shard_team_parameters() {
  const dist::Group& group = team().group();

  if (!options_.shard_parameters || group.size() == 1) {
    for (const NamedTensor& parameter : team().parameters()) {
      unshard(parameter.tensor);
    }
    return;
  }

  shards_.emplace(group, team().parameters(), options_);
  for (const auto& [name, tensor] : parameters_) {
    if (sharded_storage(tensor)) leaf_of(tensor)->place(std::make_unique<FullySharded>(*this, tensor));
  }
}

void SyncState::adopt_unfrozen(const char* call) {
  const auto is_unfrozen = [](const NamedTensor& parameter) { return parameter.tensor.requires_grad(); };

  NamedTensors unfrozen;
  std::ranges::copy_if(frozen_, std::back_inserter(unfrozen), is_unfrozen);

  for (const NamedTensor& parameter : unfrozen) {
    check_parameter(call, team().group(), parameter);
    if (sharded_storage(parameter.tensor) && !(shards_ && shards_->holds(parameter.tensor)))
      fail(call, ": '", parameter.name, "' was sharded by another GradientSync while it was frozen");

    saw_plain_backward_ |= leaf_of(parameter.tensor)->has_gradient();
  }

  adopt(call, unfrozen);
  std::erase_if(frozen_, is_unfrozen);
}

void SyncState::check_is_free(const char* call, const NamedTensor& parameter) {
  if (owned_rows(parameter.tensor)) check_sharded_table(call, parameter);

  if (sharded_storage(parameter.tensor)) {
    const Team& owners = Block::of(parameter.tensor).service().team();
    if (owners.ranks != team().group().impl().team().ranks) {
      fail(call, ": '", parameter.name, "' is sharded over '", owners.name, "', but the team is '",
           team().group().name(), "'; give ShardedInit the team");
    }
  }

  const Leaf* leaf = leaf_of(parameter.tensor);
  if (leaf == nullptr || leaf->is_frozen || leaf->is_local() || belongs_to(*leaf, *this)) return;

  fail(call, ": '", parameter.name,
       "' belongs to another GradientSync; a process that trains several models ",
       "on one parameter gives them all to one");
}

void SyncState::check_sharded_table(const char* call, const NamedTensor& table) {
  const dist::Group& owners = TableShard::of(table.tensor)->group;

  if (table.tensor.device() != device_) {
    fail(call, ": '", table.name, "' is on ", table.tensor.device(), ", but the team is on ", device_);
  }
  if (table.tensor.requires_grad() && !spans(owners, team().group())) {
    fail(call, ": '", table.name, "' is sharded over '", owners.name(),
         "', which lacks some ranks of the team '", team().group().name(), "'");
  }
}

/// Only after a forward pass is it known which tables are looked up sparsely, and which parameters are
/// shared.
void SyncState::plan() {
  std::vector<NamedTensors> dense(reducers_.size());

  for (size_t index = 0; index < reducers_.size(); ++index) {
    Reducer& reducer = reducers_[index];
    if (!reducer.has_unplanned(*this)) continue;

    const Reducer::Planned planned = reducer.plan(*this);
    dense[index] = planned.dense;

    for (const NamedTensor& table : planned.tables) {
      tables_.add(reducer.group(), table);
    }
    check_updates_of(reducer.group(), planned.tables);
    check_updates_of(reducer.group(), planned.dense);
  }

  // Teams may list the tables that they share in any order.
  std::ranges::sort(unplanned_tables_, [](const NamedTensor& a, const NamedTensor& b) {
    return TableShard::of(a.tensor)->comes_before(*TableShard::of(b.tensor));
  });

  for (const NamedTensor& table : std::exchange(unplanned_tables_, {})) {
    const dist::Group& owners = TableShard::of(table.tensor)->group;
    tables_.add(owners, table);
    check_updates_of(owners, {table});
  }
  tables_.plan();

  for (size_t index = 0; index < reducers_.size(); ++index) {
    reducers_[index].make_buckets(dense[index],
                                  /*sums_weights=*/index == 0 && tables_.is_empty() && !shards_);
  }
  is_planned_ = true;
}

/// The checks are sorted by their ranks, which is an order that all ranks follow.
void SyncState::check_updates_of(const dist::Group& holders, const NamedTensors& parameters) {
  if (parameters.empty()) return;

  const std::vector<int>& ranks = holders.impl().team().ranks;
  const auto ranks_of = [](const auto& check) { return check->holders().impl().team().ranks; };

  auto check = std::ranges::lower_bound(update_checks_, ranks, {}, ranks_of);
  if (check == update_checks_.end() || ranks_of(*check) != ranks) {
    check = update_checks_.insert(check, std::make_shared<UpdateCheck>(holders));
  }

  for (const NamedTensor& parameter : parameters) {
    (*check)->add(parameter);
  }
}

void SyncState::list_trained_leaves() {
  fetched_.clear();
  trained_ = leaves_;

  for (const NamedTensor& table : sharded_tables_) {
    for (const Loan& loan : TableShard::of(table.tensor)->loans) {
      trained_.push_back(fetched_.emplace_back(loan.rows).get());
    }
  }
}

/// Which rows a rank fetches, and how many spare ones, depends on the layout. So would such a loss.
void SyncState::check_use_of_fetched_rows(const char* call, const Tensor& loss) const {
  if (fetched_.empty()) return;
  const VertexSet reached = vertices_behind(loss, /*through_lookups=*/false);

  for (const std::shared_ptr<Leaf>& rows : fetched_) {
    if (!reached.contains(rows.get())) continue;
    fail(call, ": the loss uses the fetched rows ", rows->shape(),
         " other than through a lookup, so it would ",
         "depend on the number of ranks; use embedding(ids, rows)");
  }
}

void SyncState::share(const dist::Group& group, const NamedTensors& parameters) {
  const char* call = "GradientSync::share";
  if (has_begun_) fail(call, ": call it before the first step");

  for (const auto& [name, tensor] : parameters) {
    const TableShard* shard = tensor.defined() ? TableShard::of(tensor) : nullptr;
    if (shard && !(spans(group, shard->group) && spans(shard->group, group))) {
      fail(call, ": '", name, "' is sharded over '", shard->group.name(), "', whose ranks are not those of '",
           group.name(), "'");
    }

    for (size_t index = 1; index < reducers_.size(); ++index) {
      if (reducers_[index].holds(tensor)) fail(call, ": '", name, "' is shared already");
    }
  }

  // Teams use what they share at different times, so each needs all of it.
  for (const NamedTensor& parameter : parameters) {
    if (!sharded_storage(parameter.tensor)) continue;

    check_is_free(call, parameter);
    unshard(parameter.tensor);
    if (Leaf* leaf = leaf_of(parameter.tensor); leaf && belongs_to(*leaf, *this))
      leaf->place(std::make_unique<Replicated>(*this));
  }

  Reducer shared(call, group, parameters, options_);
  if (group.device() != device_) {
    fail(call, ": the group is on ", group.device(), ", but the team is on ", device_);
  }
  if (!spans(group, team().group())) {
    fail(call, ": the group '", group.name(), "' lacks some ranks of the team '", team().group().name(), "'");
  }

  adopt(call, parameters);
  const size_t team_parameters = team().parameters().size();
  team().leave_to(shared);
  reducers_.push_back(std::move(shared));

  // Or the blocks would have holes.
  if (shards_ && team().parameters().size() < team_parameters) shard_team_parameters();
}

void SyncState::check_devices(const char* call) const {
  for (const NamedTensors* list : {&parameters_, &frozen_}) {
    for (const auto& [name, tensor] : *list) {
      if (tensor.device() == device_) continue;
      fail(call, ": '", name, "' moved to ", tensor.device(), ", but the team is on ", device_);
    }
  }
}

/// The one that holds all ranks that this one has a parameter in common with.
const dist::Group& SyncState::widest_group(const char* call) const {
  PooledVector<const dist::Group*> groups;
  for (const Reducer& reducer : reducers_) {
    groups.push_back(&reducer.group());
  }
  for (const NamedTensor& table : sharded_tables_) {
    groups.push_back(&TableShard::of(table.tensor)->group);
  }

  const dist::Group& widest = *std::ranges::max(groups, {}, &dist::Group::size);
  for (const dist::Group* group : groups) {
    if (spans(widest, *group)) continue;
    fail(call, ": neither of the groups '", widest.name(), "' and '", group->name(),
         "' holds the other; call share(world, {}) on all ranks to span them all");
  }
  return widest;
}

void SyncState::check_replicas() const {
  std::string lines;
  for (const Reducer& reducer : reducers_) {
    lines += value_mismatches(reducer.group(), reducer.parameters());
  }

  if (!lines.empty()) fail("GradientSync::check_replicas: the replicas have drifted apart:", lines);
}

}  // namespace tandem::detail
