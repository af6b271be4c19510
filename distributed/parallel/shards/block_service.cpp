#include <algorithm>

#include <tandem/core/internal/fail.h>
#include <tandem/core/internal/replay.h>
#include <tandem/core/internal/storage.h>
#include <tandem/core/internal/tensor_impl.h>
#include <tandem/core/no_grad.h>
#include <tandem/distributed/parallel/shards/block_service.h>

namespace tandem::detail {
namespace {

/// A recurrent cell goes back and forth between two matrices.
constexpr int copies_kept = 2;

}  // namespace

BlockService& BlockService::of(const dist::Group& group) {
  for (Service* service : all()) {
    if (service->team().ranks == group.impl().team().ranks) return static_cast<BlockService&>(*service);
  }

  const auto is_narrower = [&](const Service* service) { return service->team().size() < group.size(); };
  auto* added = new BlockService(group);
  all().insert(std::ranges::find_if(all(), is_narrower), added);
  return *added;
}

int64_t BlockService::add(const Tensor& all) {
  blocks_[blocks_added_] = all;
  return blocks_added_++;
}

Block& BlockService::block(int64_t number) const {
  const auto found = blocks_.find(number);
  if (found == blocks_.end()) {
    fail("dist: another rank of '", team().name, "' uses a sharded parameter that this one has destroyed");
  }
  return Block::of(found->second);
}

void BlockService::use(Block& block, DType dtype) {
  if (Replay::being_recorded() && !is_in_capture_) {
    fail("CapturedStep: the step uses parameters that are sharded over '", team().name,
         "', so give it a group with all those ranks");
  }

  const CopyName copy = {block.number(), dtype};
  if (dtype != DType::float32) write_back(block);

  const bool was_in_use = std::erase(used_, copy) > 0 && is_here(copy);
  used_.push_back(copy);
  if (was_in_use) return;

  if (prefetched_ && prefetched_ != copy) this->block(prefetched_.block).drop(prefetched_.dtype);

  following_[last_two_] = copy;
  last_two_ = {last_two_.second, copy};

  const CopyName next = following_[last_two_];
  prefetched_ = blocks_.contains(next.block) && std::ranges::count(used_, next) == 0 ? next : CopyName();

  const Request request = {Task::gather, is_here(copy) ? CopyName() : copy, prefetched_};
  if (request.copy || request.next) submit(request);
}

void BlockService::end_op(const Block& block) {
  if (is_in_round_) return;
  write_back_edits(/*except=*/&block);

  int later = 0;
  for (auto copy = used_.end(); copy != used_.begin();) {
    Block& owner = this->block((--copy)->block);
    if (owner.stays() || ++later <= copies_kept || &owner == &block) continue;

    owner.drop(copy->dtype);
    copy = used_.erase(copy);
  }
}

void BlockService::write_back_edits(const Block* except) {
  for (const CopyName& copy : used_) {
    if (&block(copy.block) != except) write_back(block(copy.block));
  }
}

void BlockService::write_back(Block& block) {
  if (block.edits() == 0) return block.keep_unnoticed_writes();
  submit({.task = Task::write_back,
          .copy = {block.number()},
          .edits = block.edits() + (block.places_written << 16)});
}

void BlockService::reduce(Block& block, const Tensor& gradients, size_t loss) {
  submit({.task = Task::reduce, .copy = {block.number()}, .loss = loss}, gradients);
}

void BlockService::finish_reducing() {
  if (reducing_) std::exchange(reducing_, nullptr)->finish_reducing();
}

bool BlockService::rest_if_all_load(const Block& block) {
  write_back_edits();
  submit({Task::load, {block.number()}});

  const auto loads_it = [&](const Request& request) { return request.copy.block == block.number(); };
  if (!all_asked_for(Task::load) || !std::ranges::all_of(requests_, loads_it)) return false;

  forget();
  return true;
}

/// In the last round.
bool BlockService::all_asked_for(Task task) const {
  return std::ranges::count(requests_, task, &Request::task) == group().size();
}

void BlockService::meet_to_discard() {
  submit({Task::discard});
  finish_reducing();
}

void BlockService::meet() {
  if (is_in_round_) return;

  write_back_edits();
  submit({Task::meet});
  finish_reducing();

  std::erase_if(blocks_, [](const auto& entry) { return entry.second.impl().storage.use_count() == 1; });
  std::erase_if(used_, [&](const CopyName& copy) { return !blocks_.contains(copy.block); });
  if (!blocks_.contains(prefetched_.block)) prefetched_ = {};
}

void BlockService::forget() {
  if (prefetched_) used_.push_back(std::exchange(prefetched_, {}));

  for (const CopyName& copy : used_) {
    block(copy.block).drop(copy.dtype);
  }
  used_.clear();
  last_two_ = {};
}

void BlockService::rest() {
  meet();
  forget();
}

void BlockService::submit(const Request& mine, const Tensor& gradients) {
  const NoGrad no_grad;
  is_in_round_ = true;

  try {
    while (!run_round(mine, gradients)) {
    }
  } catch (...) {
    is_in_round_ = false;
    throw;
  }
  is_in_round_ = false;
}

/// Returns whether this rank's request was served.
bool BlockService::run_round(const Request& mine, const Tensor& gradients) {
  group().all_gather_bytes("using sharded parameters", requests_.data(), &mine, sizeof mine);

  // Backward tends to finish later blocks first, so ranks that wait with an earlier one will get company.
  const auto urgency = [](const Request& request) {
    return std::tuple(request.task, request.loss, -request.copy.block);
  };
  const auto chosen = std::ranges::min_element(requests_, {}, urgency);
  const bool is_mine = urgency(*chosen) == urgency(mine);

  switch (chosen->task) {
    case Task::gather: gather_all_wanted(mine); return mine.task == Task::gather;

    case Task::write_back:
      // The other's writes would be lost, or if it is behind, made twice.
      for (const Request& request : requests_) {
        if (urgency(request) != urgency(*chosen) || request.edits == chosen->edits) continue;
        fail("dist: ranks of '", team().name,
             "' have made different writes in place to sharded parameters that ",
             "travel together; make the same on all, or put a barrier between them");
      }
      block(chosen->copy.block).write_back(static_cast<int>(chosen - requests_.begin()));
      break;

    case Task::reduce:
      finish_reducing();
      block(chosen->copy.block).start_reducing(is_mine ? gradients : Tensor(), chosen->loss);
      reducing_ = &block(chosen->copy.block);
      break;

    case Task::discard:
      if (all_asked_for(Task::discard)) break;
      fail("zero_grad: the micro-batches of sharded parameters are summed at once, so all ranks of '",
           team().name, "' must discard them together; one that has none calls accumulate({}, 0) first");

    case Task::load:
    case Task::keep_in_step:
    case Task::meet: break;
  }
  return is_mine;
}

void BlockService::gather_all_wanted(const Request& mine) {
  PooledVector<CopyName> started;

  for (const auto field : {&Request::copy, &Request::next}) {
    for (const Request& request : requests_) {
      const CopyName copy = request.*field;
      if (request.task != Task::gather || !copy || std::ranges::count(started, copy) > 0) continue;

      const bool is_mine = mine.task == Task::gather && (copy == mine.copy || copy == mine.next);
      block(copy.block).start_gathering(copy.dtype, /*keeps=*/is_mine);
      started.push_back(copy);
    }
  }
}

}  // namespace tandem::detail
