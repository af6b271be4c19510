#include <bit>
#include <string_view>

#include <tandem/autograd/internal/keep_graph.h>
#include <tandem/autograd/internal/recomputation.h>
#include <tandem/autograd/internal/vertex.h>
#include <tandem/core/internal/fail.h>
#include <tandem/core/internal/hash.h>
#include <tandem/core/internal/recording.h>
#include <tandem/core/internal/rounded.h>
#include <tandem/core/internal/tensor_impl.h>

namespace tandem {
namespace detail {
namespace {

/// Ends a rerun. It is no std::exception, so that a user's handlers let it pass.
struct RerunComplete {};

thread_local std::vector<std::weak_ptr<SavedSlot>> slots_read;

/// `tensor` without the rerun's graph, which would keep all the other tensors alive.
Tensor apart_from_graph(const Tensor& tensor) {
  if (!vertex_of(tensor)) return tensor;

  Tensor plain = tensor.detach();
  plain.impl().table_tag = tensor.impl().table_tag;
  return plain;
}

}  // namespace

Recomputation::Recomputation(std::unique_ptr<Repeatable> function, std::span<const Tensor> arguments)
    : function_(std::move(function)) {
  for (const Tensor& argument : arguments) {
    arguments_.push_back({autograd::Saved(argument), argument.defined() && argument.requires_grad()});
  }
}

void Recomputation::begin_first_run() {
  outer_ = std::exchange(current_, this);
  open_.emplace(journal_.get());
}

void Recomputation::end_first_run() {
  current_ = outer_;
  open_.reset();
  slots_of_next_op_.clear();

  for (const auto& maybe : slots_) {
    const auto slot = maybe.lock();

    // Dropping a parameter frees nothing, and a tensor that has changed stays to be refused.
    if (!slot || is_of_parameter(slot->tensor) || version_of(slot->tensor) != slot->version) continue;
    slot->tensor = {};
    slot->source = shared_from_this();
  }
}

std::shared_ptr<SavedSlot> Recomputation::make_slot(Tensor tensor) {
  const uint64_t version = version_of(tensor);
  auto slot =
      std::allocate_shared<SavedSlot>(PooledAllocator<SavedSlot>(), SavedSlot{std::move(tensor), version});

  slots_of_next_op_.push_back(slot);
  return slot;
}

const Tensor& Recomputation::read(const std::shared_ptr<SavedSlot>& slot) {
  if (!slot->tensor.defined()) slot->source->rerun();
  if (slot->source && KeepGraph::is_on()) slots_read.push_back(slot);
  return slot->tensor;
}

void Recomputation::drop_those_read() {
  for (const auto& maybe : slots_read) {
    if (const auto slot = maybe.lock()) slot->tensor = {};
  }
  slots_read.clear();
}

void Recomputation::note_op(const char* name, std::span<const Operand> inputs, bool may_save) {
  if (Recomputation* run = current()) run->add_op(name, inputs, may_save);
}

void Recomputation::skip_result_if_last(const char* name, std::span<const Operand> inputs) {
  Recomputation* run = current();
  if (run && run->is_rerun_ && run->ops_done_ + 1 == run->ops_needed_ && must_record(inputs))
    run->add_op(name, inputs, /*may_save=*/true);
}

void Recomputation::add_op(const char* name, std::span<const Operand> inputs, bool may_save) {
  if (is_rerun_ && ops_done_ == ops_needed_) throw RerunComplete();

  // Those that are gone belonged to ops that stayed out of the graph.
  std::erase_if(slots_of_next_op_, [](const auto& slot) { return slot.expired(); });

  Hash form, versions;
  const auto describe = [&](const Tensor& tensor) {
    for (const int64_t size : tensor.shape())
      form.add(size);
    form.add(static_cast<uint64_t>(tensor.dtype()));
    versions.add(version_of(tensor));
  };

  form.add(std::hash<std::string_view>()(name));
  for (const Operand& input : inputs) {
    if (!input.is_tensor()) form.add(std::bit_cast<uint64_t>(input.number()));
    if (input.tensor().defined()) describe(input.tensor());
  }
  for (const auto& slot : slots_of_next_op_)
    describe(slot.lock()->tensor);

  const Trace trace = {form.value(), versions.value()};
  if (is_rerun_) {
    check_same(name, trace);

    for (const auto& made : slots_of_next_op_) {
      const auto slot = slots_[slots_done_++].lock();
      if (slot && !slot->tensor.defined()) slot->tensor = apart_from_graph(made.lock()->tensor);
    }
  } else {
    ops_.push_back(trace);
    slots_.insert(slots_.end(), slots_of_next_op_.begin(), slots_of_next_op_.end());
    if (may_save || !slots_of_next_op_.empty()) ops_needed_ = ops_.size();
  }

  slots_of_next_op_.clear();
  if (is_rerun_ && ++ops_done_ == ops_needed_) throw RerunComplete();
}

void Recomputation::check_same(const char* name, const Trace& trace) const {
  if (trace.form != ops_[ops_done_].form) {
    fail("recompute: the function did something else the second time: its op ", ops_done_ + 1, " is now ",
         name, ", and was another or had other shapes or numbers; capture local variables by value");
  }
  if (trace.versions != ops_[ops_done_].versions)
    fail("recompute: a tensor that the function gives to ", name,
         " was changed in place after the first run");
}

void Recomputation::rerun() {
  PooledVector<Tensor> arguments;
  for (const auto& [saved, requires_grad] : arguments_) {
    // An outer rerun makes it without a graph.
    const bool lost_graph = requires_grad && !vertex_of(*saved);
    const Tensor& argument = arguments.emplace_back(lost_graph ? saved->detach() : *saved);
    if (!lost_graph) continue;

    argument.impl().grad_slot = make_leaf_slot(argument);  // `requires_grad_` would make it a parameter.
    argument.impl().table_tag = saved->impl().table_tag;
  }

  const Journal::Reading reading(*journal_, start_);
  const PrecisionScope scope(precision_);
  const bool was_recording = set_recording(true);
  outer_ = std::exchange(current_, this);
  is_rerun_ = true;
  ops_done_ = slots_done_ = 0;

  const auto end = [&] {
    set_recording(was_recording);
    current_ = outer_;
    is_rerun_ = false;
    slots_of_next_op_.clear();
  };
  try {
    function_->repeat(arguments);
  } catch (const RerunComplete&) {  // NOLINT(bugprone-empty-catch): the usual way out
  } catch (...) {
    end();
    throw;
  }
  end();

  if (ops_done_ < ops_needed_) {
    fail("recompute: the function did something else the second time: it ended after ", ops_done_, " of its ",
         ops_.size(), " ops; capture local variables by value");
  }
}

FirstRun::FirstRun(std::unique_ptr<Repeatable> function, std::span<const Tensor> arguments)
    : recomputation_(std::allocate_shared<Recomputation>(PooledAllocator<Recomputation>(),
                                                         std::move(function), arguments)) {
  if (!is_recording()) return;

  // To an outer function this is one op, which saves its arguments.
  const PooledVector<Operand> inputs(arguments.begin(), arguments.end());
  Recomputation::note_op("recompute", inputs, /*may_save=*/true);

  recomputation_->begin_first_run();
}

FirstRun::~FirstRun() {
  if (Recomputation::current() == recomputation_.get()) recomputation_->end_first_run();
}

}  // namespace detail

bool is_recomputing() {
  return detail::Journal::is_being_read();
}

}  // namespace tandem
