#include <tandem/core/internal/graph_cache.h>
#include <tandem/core/internal/waits.h>
#include <tandem/distributed/captured_step.h>
#include <tandem/distributed/comm/group_impl.h>
#include <tandem/distributed/comm/service.h>

namespace tandem::detail {

/// NCCL needs all ranks to replay graphs that they captured together. So a graph's key is every rank's
/// signature: they all see the same sequence of keys, and run, capture, replay and evict alike.
class StepGraphs::State final : public GraphCache {
 public:
  explicit State(const dist::Group& group)
      : GraphCache(group.device()), group_(group), signatures_(group.size()) {}

 private:
  Key& gather(uint64_t number) override {
    if (group_.size() == 1) return signatures_ = {number};

    // A graph times its waits for other ranks only if it was captured under a Monitor.
    const uint64_t mine = number ^ uint64_t { waits_are_timed() } << 2;
    group_.impl().all_gather_bytes("CapturedStep", signatures_.data(), &mine, sizeof mine);

    // A graph must not read what was gathered outside it, and its replay outdates that.
    for_services(&Service::forget);
    return signatures_;
  }

  std::unique_ptr<Graph> record(const std::function<void()>& work) override {
    return capture_with_collectives(group_.device(), [&] {
      for_services(&Service::begin_capture);
      try {
        work();
        for_services(&Service::meet);
      } catch (...) {
        for_services(&Service::end_capture);
        throw;
      }
      for_services(&Service::end_capture);
    });
  }

  void for_services(void (Service::*call)()) const { Service::within(group_.impl().team(), call); }

  dist::Group group_;
  Key signatures_;
};

StepGraphs::StepGraphs(const dist::Group& group) {
  if (group.impl().can_capture()) state_ = std::make_unique<State>(group);
}

StepGraphs::StepGraphs(StepGraphs&&) noexcept = default;
StepGraphs::~StepGraphs() = default;

const std::vector<Tensor>& StepGraphs::run(std::span<const Tensor> inputs, const Step& step) {
  return state_->run(inputs, step);
}

}  // namespace tandem::detail
