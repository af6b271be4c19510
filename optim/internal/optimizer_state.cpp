#include <algorithm>
#include <cstring>

#include <tandem/autograd/internal/leaf.h>
#include <tandem/core/factories.h>
#include <tandem/core/internal/backend.h>
#include <tandem/core/internal/fail.h>
#include <tandem/core/internal/tensor_impl.h>
#include <tandem/optim/internal/clipping.h>
#include <tandem/optim/internal/optimizer_state.h>

namespace tandem::detail {
namespace {

Tensor bytes_of(const UpdateOptions& options) {
  Tensor bytes = empty({sizeof(options)}, {.dtype = DType::uint8});
  std::memcpy(bytes.raw_data(), &options, sizeof(options));
  return bytes;
}

}  // namespace

const char* name_of(Algorithm algorithm) {
  return algorithm == Algorithm::sgd ? "SGD" : algorithm == Algorithm::adam ? "Adam" : "AdamW";
}

void check_settings(Algorithm algorithm, const GroupSettings& settings) {
  const UpdateOptions& options = settings.options;

  const auto check_range = [&](const char* name, double value, double limit = INFINITY) {
    if (value >= 0 && value < limit) return;
    fail(name_of(algorithm), ": ", name, " must be at least 0 and ",
         std::isinf(limit) ? "finite" : text("below ", limit), ", but is ", value);
  };
  check_range("lr", options.lr);
  check_range("weight_decay", options.weight_decay);
  check_range("momentum", options.momentum);
  check_range("dampening", options.dampening);
  check_range("beta1", options.beta1, 1);
  check_range("beta2", options.beta2, 1);
  check_range("eps", options.eps);

  if (options.nesterov && (options.momentum == 0 || options.dampening != 0)) {
    fail("SGD: nesterov needs momentum and no dampening, but they are ", options.momentum, " and ",
         options.dampening);
  }
}

void OptimizerState::add_group(const NamedTensors& parameters, const GroupSettings& settings) {
  const char* op = name_of(algorithm_);
  check_settings(algorithm_, settings);

  std::vector<Slot> slots = slots_;
  for (const auto& [name, tensor] : parameters) {
    if (tensor.dtype() != DType::float32 || !tensor.is_contiguous() ||
        (tensor.requires_grad() && !leaf_of(tensor))) {
      fail(op, ": '", name, "' (", tensor.dtype(), " ", tensor.shape(), ") is not a contiguous float32 leaf");
    }

    for (const Slot& slot : slots) {
      if (slot.update.parameter.is_same(tensor))
        fail(op, ": '", name, "' is the same tensor as '", slot.name, "', and would be updated twice");
      if (slot.name == name)
        fail(op, ": two parameters are named '", name,
             "'; give each model a prefix with parameters(\"name\")");
    }
    slots.push_back({name, num_groups(), {.parameter = tensor}});
  }

  slots_ = std::move(slots);
  groups_.push_back({settings});
}

const GroupSettings& OptimizerState::settings(int group) const {
  if (group < 0 || group >= num_groups())
    fail(name_of(algorithm_), ": there is no group ", group, " among ", num_groups());
  return groups_[group].settings;
}

void OptimizerState::change_settings(int group, const GroupSettings& settings) {
  check_settings(algorithm_, settings);

  for (const Tensor& copy : groups_[group].copies) {
    if (backend(copy).runtime.is_capturing()) {
      fail(name_of(algorithm_),
           ": a captured step would replay this one learning rate for good; set it between steps");
    }
    copy.copy_(bytes_of(settings.options));
  }
  groups_[group].settings = settings;
}

void OptimizerState::step() {
  updates_.clear();

  for (Slot& slot : slots_) {
    Leaf* leaf = leaf_with_gradient(name_of(algorithm_), slot.name, slot.update.parameter);
    if (!leaf) continue;

    // Without state or decay, a row whose gradient is zero does not move anyway.
    const GroupSettings& settings = groups_[slot.group].settings;
    const bool skips_absent_rows =
        settings.lazy || (moments_kept(settings) == 0 && settings.options.weight_decay == 0);
    if (!skips_absent_rows) leaf->make_dense();

    const Part part = leaf->placement().part_to_update(*leaf, /*is_elementwise=*/true);
    prepare(slot, part.slice);
    ParameterUpdate& update = updates_.emplace_back(slot.update);
    update.gradient = part.gradient;
    update.used = part.used;

    if (slot.slice) update.parameter = slot.slice->of(update.parameter);
  }

  for (auto first = updates_.begin(); first != updates_.end();) {
    const Device device = first->parameter.device();
    const auto is_on_device = [&](const ParameterUpdate& update) {
      return update.parameter.device() == device;
    };
    const auto end = std::find_if_not(first, updates_.end(), is_on_device);

    Backend& target = backend(device);
    target.runtime.throw_if_failed();
    algorithm_ == Algorithm::sgd ? target.optimizer.sgd({first, end}) : target.optimizer.adam({first, end});

    for (; first != end; ++first)
      mark_changed(first->parameter);
  }
  updates_.clear();

  for (const Slot& slot : slots_) {
    if (const Leaf* leaf = leaf_of(slot.update.parameter)) leaf->placement().after_update();
  }
}

void OptimizerState::zero_grad() {
  for (const Slot& slot : slots_)
    slot.update.parameter.zero_grad();
}

int OptimizerState::moments_kept(const GroupSettings& settings) const {
  return algorithm_ != Algorithm::sgd ? 2 : settings.options.momentum != 0 ? 1 : 0;
}

void OptimizerState::prepare(Slot& slot, const std::optional<Slice>& slice) {
  ParameterUpdate& update = slot.update;
  const Device device = update.parameter.device();
  if (update.options.defined() && update.options.device() == device && slot.slice == slice) return;

  if (backend(device).runtime.is_capturing()) {
    fail(name_of(algorithm_), ": '", slot.name,
         "' has its first gradient during a capture, so each replay would reset its state");
  }

  for (Tensor* moment : {&update.first_moment, &update.second_moment}) {
    if (!moment->defined() || slot.slice == slice) continue;

    if (slot.slice || !slice) {
      fail(name_of(algorithm_), ": the state of '", slot.name, "' was sharded by an earlier GradientSync; ",
           "make a new optimizer, and carry the state over in a checkpoint");
    }
    *moment = slice->of(*moment).clone();
  }
  slot.slice = slice;

  const auto bring = [&](Tensor& state, const Shape& shape, DType dtype) {
    state = state.defined() ? state.to(device) : zeros(shape, {.dtype = dtype, .device = device});
  };
  const int moments = moments_kept(groups_[slot.group].settings);
  const Shape shape = slice ? Shape{slice->end - slice->begin} : update.parameter.shape();

  bring(update.step, {}, DType::int64);
  if (moments >= 1) bring(update.first_moment, shape, DType::float32);
  if (moments >= 2) bring(update.second_moment, shape, DType::float32);
  update.options = options_on(device, groups_[slot.group]);
}

Tensor OptimizerState::options_on(Device device, Group& group) {
  for (const Tensor& copy : group.copies) {
    if (copy.device() == device) return copy;
  }
  return group.copies.emplace_back(bytes_of(group.settings.options).to(device));
}

}  // namespace tandem::detail
