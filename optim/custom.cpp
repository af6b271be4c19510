#include <tandem/autograd/internal/parts_apart.h>
#include <tandem/autograd/ops.h>
#include <tandem/core/factories.h>
#include <tandem/core/internal/backend.h>
#include <tandem/core/internal/fail.h>
#include <tandem/core/internal/tensor_impl.h>
#include <tandem/core/no_grad.h>
#include <tandem/optim/custom.h>
#include <tandem/optim/internal/parameter_group.h>

namespace tandem::detail {
namespace {

/// All of `source`, or its rows `ids` if there are any.
Tensor copy_of(const Tensor& source, const Tensor& ids) {
  if (!ids.defined()) return source.clone();

  Tensor rows = empty({ids.numel(), source.size(1)}, source.options());
  backend(source).index.select_rows({rows, source, ids});
  return rows;
}

/// The shape in which a rule sees `tensor`. A shard keeps its parameter's number of dimensions, by which
/// rules tell a bias from a weight.
Shape shape_shown(const Tensor& tensor, const ParameterUpdate& target) {
  const Tensor& ids = target.gradient.ids;
  Shape shape = ids.defined() ? Shape{ids.numel(), tensor.size(1)} : tensor.shape();

  if (target.whole_dim > 1) shape.resize(target.whole_dim, 1);
  return shape;
}

}  // namespace

/// A user's rule works on copies. Whether they are kept is then decided on the device, by the loop that the
/// built-in optimizers use: so the rule need not know of skipped steps or of unused rows.
class CustomGroup final : public ParameterGroup {
 public:
  explicit CustomGroup(UserRule rule)
      : ParameterGroup(rule.name, rule.granularity, rule.lr.value_), rule_(std::move(rule)) {}

  bool is_fused() const override { return false; }

  void update(std::span<const ParameterUpdate> updates) const override {
    const NoGrad no_grad;

    for (const ParameterUpdate& target : updates) {
      optim::Update copies = copies_of(target);
      static_cast<Tensor&>(rule_.lr) = target.options.clone();

      const Tensor parameter = copies.parameter;
      const PooledVector<Tensor> state = copies.state_;
      run_rule(copies, /*is_whole=*/!target.gradient.ids.defined() && target.whole_dim == 0);

      check_written("parameter", parameter, copies.parameter);
      for (size_t k = 0; k < state.size(); ++k) {
        check_written(declared().state[k].name, state[k], copies.state_[k]);
      }
      write_back(copies, target);
    }
  }

 private:
  void declare(optim::Declaration& declaration) override { rule_.declare(declaration); }
  Tensor options_for_device() const override { return full({}, lr()); }

  void run_rule(optim::Update& copies, bool is_whole) const {
    const Tensor& given = copies.parameter;
    const bool is_elementwise = declared().granularity == optim::Granularity::element;

    const PartsApart apart(name(), is_whole ? 0 : is_elementwise ? given.numel() : given.size(0));
    rule_.update(copies);
  }

  optim::Update copies_of(const ParameterUpdate& target) const {
    // An unused slot reads row 0, and is not written back.
    const Tensor& ids = target.gradient.ids;
    const Tensor rows = ids.defined() ? maximum(ids, 0) : ids;

    optim::Update copies(declared());
    copies.parameter = copy_of(target.parameter, rows).reshape(shape_shown(target.parameter, target));
    copies.grad = target.gradient.values.clone().reshape(copies.parameter.shape());
    copies.steps_so_far_ = target.step;

    for (const Tensor& state : target.state) {
      copies.state_.push_back(copy_of(state, rows).reshape(shape_shown(state, target)));
    }
    return copies;
  }

  /// A rule that assigns to its own copy of a handle would lose the result without a word.
  void check_written(std::string_view role, const Tensor& before, const Tensor& after) const {
    if (after.is_same(before) && version_of(after) == 0) {
      fail(name(), ": the update never writes '", role,
           "'; take it as `Tensor&`, and its memory by mutable_data");
    }
  }

  void write_back(const optim::Update& copies, const ParameterUpdate& target) const {
    PooledVector<ParameterUpdate> writes = {
        assignment("parameter", target.parameter, copies.parameter, target)};
    writes.front().step = target.step;

    for (size_t k = 0; k < target.state.size(); ++k) {
      writes.push_back(assignment(declared().state[k].name, target.state[k], copies.state_[k], target));
    }
    backend(target.parameter).optimizer.assign(writes);
  }

  ParameterUpdate assignment(std::string_view role, const Tensor& to, const Tensor& from,
                             const ParameterUpdate& target) const {
    const Tensor& ids = target.gradient.ids;
    const Shape shape = shape_shown(to, target);

    if (!from.defined()) fail(name(), ": the update leaves '", role, "' undefined");
    if (from.shape() != shape || from.dtype() != to.dtype() || from.device() != to.device()) {
      fail(name(), ": the update turns '", role, "' from ", to.dtype(), " ", shape, " on ", to.device(),
           " into ", from.dtype(), " ", from.shape(), " on ", from.device());
    }
    return {.parameter = to,
            .gradient = {ids.defined() ? from.contiguous() : from.contiguous().reshape(to.shape()), ids},
            .used = target.used};
  }

  UserRule rule_;
};

std::shared_ptr<ParameterGroup> custom_group(UserRule rule) {
  return std::make_shared<CustomGroup>(std::move(rule));
}

}  // namespace tandem::detail

namespace tandem::optim {

Tensor& Update::state(std::string_view name) {
  for (size_t k = 0; k < state_.size(); ++k) {
    if (declared_.state[k].name == name) return state_[k];
  }
  detail::fail(declared_.name, ": the rule has not declared the state '", name, "'");
}

Tensor Update::step() const {
  return (steps_so_far_ + 1).to(DType::float32);
}

}  // namespace tandem::optim
