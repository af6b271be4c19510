#include <cmath>

#include <tandem/autograd/internal/leaf.h>

#include "kernel_testing.h"

using namespace tandem;
using namespace tandem::test;
using detail::Gradient;

namespace {

struct Options {
  double lr = 0, weight_decay = 0;
  double momentum = 0, dampening = 0;
  double beta1 = 0, beta2 = 0, eps = 0;
  bool nesterov = false, decoupled_decay = false;
};

const std::vector<Options> sgd_options = {
    {.lr = 0.1, .momentum = 0.9},
    {.lr = 0.1},
    {.lr = 0.1, .weight_decay = 0.2},
    {.lr = 0.05, .weight_decay = 0.1, .momentum = 0.8, .dampening = 0.3},
    {.lr = 0.05, .momentum = 0.8, .nesterov = true},
};

// The last has an eps so large that its place in the formula shows.
const std::vector<Options> adam_options = {
    {.lr = 0.01, .beta1 = 0.9, .beta2 = 0.999, .eps = 1e-8},
    {.lr = 0.01, .weight_decay = 0.3, .beta1 = 0.9, .beta2 = 0.99, .eps = 1e-3},
    {.lr = 0.1, .weight_decay = 0.3, .beta1 = 0.5, .beta2 = 0.9, .eps = 0.1, .decoupled_decay = true},
};

bool is_adam(const Options& options) {
  return options.beta2 > 0;
}

/// One of each kind, in which every parameter is a group.
struct Optimizers {
  const optim::Optimizer& add(const NamedTensor& parameter, const Options& o) {
    if (!is_adam(o)) {
      sgd.add_group({parameter}, {o.lr, o.momentum, o.dampening, o.weight_decay, o.nesterov});
      return sgd;
    }
    if (!o.decoupled_decay) {
      adam.add_group({parameter}, {o.lr, o.beta1, o.beta2, o.eps, o.weight_decay});
      return adam;
    }
    adamw.add_group({parameter}, {o.lr, o.beta1, o.beta2, o.eps, o.weight_decay});
    return adamw;
  }

  void step() {
    sgd.step();
    adam.step();
    adamw.step();
  }

  int parameters = 0;
  optim::SGD sgd{NamedTensors()};
  optim::Adam adam{NamedTensors()};
  optim::AdamW adamw{NamedTensors()};
};

/// Hands the optimizer a gradient and a flag just as the test has laid them out.
struct Given : detail::Placement {
  detail::Part part_to_update(detail::Leaf&, bool) override { return part; }

  detail::Part part;
};

/// A parameter on the device, beside a copy in double that follows PyTorch's formulas.
class Twin {
 public:
  Twin(Optimizers& optimizers, const Shape& shape, const Options& options, int64_t misalignment = 0)
      : options_(options),
        name_(std::to_string(optimizers.parameters++)),
        parameter_(shape, DType::float32, misalignment),
        values_(sample(count_of(shape), 1)),
        first_(values_.size()),
        second_(values_.size()) {
    const Tensor tensor = parameter_.tensor().copy_(on_host(values_, shape)).detach().requires_grad_();
    optimizer_ = &optimizers.add({name_, tensor}, options);

    auto given = std::make_unique<Given>();
    part_ = &given->part;
    detail::leaf_of(tensor)->place(std::move(given));
    detail::leaf_of(tensor)->make_dense();
  }

  void flag(double used) { part_->used = on_device({used}, {}); }

  /// Unless `used` is false, the copy takes the step at once.
  void give_dense(int seed, bool used = true) {
    const Values grad = sample(std::ssize(values_), seed);
    steps_ += used;
    for (size_t i = 0; i < grad.size() && used; ++i) {
      update_element(i, grad[i], false);
    }

    part_->gradient = {on_device(grad, parameter_.tensor().shape(), DType::float32, seed % 4 == 3)};
  }

  void give_sparse(const Values& ids, int seed, bool used = true) {
    const int64_t capacity = std::ssize(ids);
    const int64_t width = parameter_.tensor().size(1);
    Values grad = sample(capacity * width, seed);
    steps_ += used;

    for (int64_t i = 0; i < capacity * width; ++i) {
      const int64_t id = ids[i / width];
      if (id == RowSparse::unused) {
        grad[i] = NAN;
      } else if (used) {
        update_element(id * width + i % width, grad[i], true);
      }
    }

    part_->gradient = {on_device(grad, {capacity, width}), on_device(ids, {capacity}, DType::int64)};
  }

  void check() const {
    INFO("parameter ", parameter_.tensor().shape(), " after ", steps_, " steps");
    const double tolerance = tolerance_of(DType::float32);

    CHECK_CLOSE(parameter_, values_, tolerance);

    const StateDict state = optimizer_->state_dict();
    CHECK(state.at(name_ + ".step").item<int64_t>() == steps_);

    if (options_.momentum > 0) CHECK_CLOSE(state.at(name_ + ".momentum_buffer"), first_, tolerance);
    if (is_adam(options_)) CHECK_CLOSE(state.at(name_ + ".exp_avg"), first_, tolerance);
    if (is_adam(options_)) CHECK_CLOSE(state.at(name_ + ".exp_avg_sq"), second_, tolerance);
  }

 private:
  void update_element(size_t i, double grad, bool lazy) {
    const Options& o = options_;
    if (o.decoupled_decay) {
      values_[i] *= 1 - o.lr * o.weight_decay;
    } else {
      grad += o.weight_decay * values_[i];
    }

    if (!is_adam(o)) {
      first_[i] = steps_ == 1 ? grad : o.momentum * first_[i] + (1 - o.dampening) * grad;
      values_[i] -= o.lr * (o.nesterov ? grad + o.momentum * first_[i] : first_[i]);
      return;
    }

    first_[i] = o.beta1 * first_[i] + (1 - o.beta1) * grad;
    second_[i] = o.beta2 * second_[i] + (1 - o.beta2) * grad * grad;

    const double root_correction = std::sqrt(1 - std::pow(o.beta2, steps_));
    const double root = std::sqrt(second_[i]);
    const double divisor = lazy ? (root + o.eps) / root_correction : root / root_correction + o.eps;
    values_[i] -= o.lr / (1 - std::pow(o.beta1, steps_)) * first_[i] / divisor;
  }

  Options options_;
  std::string name_;
  Guarded parameter_;
  const optim::Optimizer* optimizer_;
  detail::Part* part_;
  Values values_, first_, second_;
  int64_t steps_ = 0;
};

}  // namespace

TEST_CASE("every option of SGD and Adam follows PyTorch's formulas, dense and row-sparse") {
  const std::vector<Values> touched = {{0, 2, 6}, {2, 3, -1, -1}, {}, {-1}, {0, 1, 2, 3, 4, 5, 6}};

  for (const auto& family : {sgd_options, adam_options}) {
    for (const Options& options : family) {
      INFO("options ", &options - family.data(), ", Adam ", is_adam(options));
      Optimizers optimizers;
      Twin dense(optimizers, {37}, options);
      Twin narrow(optimizers, {7, 3}, options);
      Twin wide(optimizers, {7, 64}, options, options.weight_decay > 0);

      for (int step = 0; step < std::ssize(touched); ++step) {
        narrow.give_sparse(touched[step], step);
        dense.give_dense(step);
        wide.give_sparse(touched[step], step);
        optimizers.step();
      }
      dense.check();
      narrow.check();
      wide.check();
    }
  }
}

TEST_CASE("one call updates many parameters, each with its own size and options") {
  for (const auto& family : {sgd_options, adam_options}) {
    constexpr int64_t small_ones = 70;
    Optimizers optimizers;
    std::vector<Twin> twins;
    twins.reserve(edge_sizes.size() + 1 + small_ones);

    for (const int64_t size : edge_sizes) {
      twins.emplace_back(optimizers, Shape{size}, family[0], size % 3);
    }
    twins.emplace_back(optimizers, Shape{9001}, family[0]);
    for (int64_t i = 0; i < small_ones; ++i) {
      twins.emplace_back(optimizers, Shape{i % 7 + 1}, family[i % family.size()]);
    }

    for (int step = 0; step < 2; ++step) {
      for (size_t i = 0; i < twins.size(); ++i) {
        twins[i].give_dense(i + 100 * step);
      }
      optimizers.step();
    }

    for (const Twin& twin : twins) {
      twin.check();
    }
  }
}

TEST_CASE("a parameter that was not used keeps its values, state and step count") {
  for (const Options& options : {sgd_options[3], adam_options[2]}) {
    Optimizers optimizers;
    Twin always(optimizers, {20}, options);
    Twin dense(optimizers, {20}, options);
    Twin sparse(optimizers, {5, 4}, options);

    int step = 0;
    for (const double used : {0.0, 3.0, 0.0, 0.5}) {
      ++step;
      always.give_dense(step);
      dense.give_dense(step, used > 0);
      sparse.give_sparse({1, 4}, step, used > 0);
      dense.flag(used);
      sparse.flag(used);
      optimizers.step();
    }
    always.check();
    dense.check();
    sparse.check();
  }
}

TEST_CASE("no update follows a bad id until the error has been thrown") {
  const Tensor table = on_device(sample(8, 1), {2, 4});
  const Tensor bad_ids = on_device({9}, {1}, DType::int64);
  const Tensor out = empty({1, 4}, here());

  for (const Options& options : {sgd_options[0], adam_options[0]}) {
    Optimizers optimizers;
    Twin dense(optimizers, {20}, options);
    Twin sparse(optimizers, {5, 4}, options);
    dense.give_dense(1, false);
    sparse.give_sparse({1}, 1, false);

    const auto faulty_step = [&] {
      kernels().index.select_rows({out, table, bad_ids});
      optimizers.step();
      synchronize(device());
    };
    CHECK_ERROR(faulty_step(), detail::bad_id_message(9, 2));

    dense.give_dense(2);
    sparse.give_sparse({3}, 2);
    optimizers.step();
    dense.check();
    sparse.check();
  }
}

TEST_CASE("assign writes the values in use, and counts the step, unless it is flagged as unused") {
  for (const size_t count : {3, 20}) {
    const Tensor table = on_device(Values(6), {3, 2});
    const Tensor step = on_device({4}, {}, DType::int64);

    std::vector<detail::ParameterUpdate> updates = {
        {.parameter = table,
         .gradient = {on_device({1, 2, NAN, NAN}, {2, 2}), on_device({2, -1}, {2}, DType::int64)},
         .step = step}};
    while (updates.size() < count) {
      updates.push_back({.parameter = on_device({NAN}, {1}), .gradient = {on_device({7}, {1})}});
    }
    updates[1].step = step.clone();
    updates[1].used = on_device({0}, {});

    kernels().optimizer.assign(updates);
    CHECK_EQUAL(table, Values({0, 0, 0, 0, 1, 2}));
    CHECK(step.item() == 5);
    CHECK_EQUAL(updates[1].parameter, Values({NAN}));
    CHECK(updates[1].step.item() == 4);
    CHECK_EQUAL(updates.back().parameter, Values({7}));
  }
}

TEST_CASE("sum_of_squares and scale reach every value in use, and no other") {
  std::vector<Gradient> gradients;
  std::vector<Values> in_use;

  Shape sizes = edge_sizes;
  sizes.push_back(9001);
  sizes.resize(80, 5);
  for (const int64_t size : sizes) {
    in_use.push_back(sample(size, in_use.size()));
    gradients.push_back({on_device(in_use.back(), {size}, DType::float32, size % 3)});
  }

  for (const int64_t width : {3, 64}) {
    in_use.push_back(sample(2 * width, 1));
    Values values = in_use.back();
    values.resize(4 * width, NAN);
    gradients.push_back({on_device(values, {4, width}), on_device({1, 8, -1, -1}, {4}, DType::int64)});
  }

  double expected = 0;
  for (Values& values : in_use) {
    for (double& value : values) {
      expected += value * value;
      value /= 4;
    }
  }

  const Guarded total({2});
  kernels().optimizer.sum_of_squares(total.tensor(), gradients);
  CHECK_CLOSE(total, Values({expected, 0}), tolerance_of(DType::float32));

  kernels().optimizer.scale(gradients, on_device({0.25}, {}));
  for (size_t i = 0; i < gradients.size(); ++i) {
    CHECK_EQUAL(gradients[i].values.reshape({gradients[i].values.numel()}).slice(0, 0, in_use[i].size()),
                in_use[i]);
  }

  kernels().optimizer.sum_of_squares(total.tensor(), {});
  CHECK_EQUAL(total, Values({0, 0}));
}

TEST_CASE("a NaN shows in the sum of squares, and a factor of zero clears it") {
  const std::vector<Gradient> gradients = {{on_device({1, NAN, INFINITY}, {3})}};
  const Guarded total({2});

  kernels().optimizer.sum_of_squares(total.tensor(), gradients);
  kernels().optimizer.scale(gradients, on_device({0}, {}));

  CHECK_EQUAL(total, Values({NAN, NAN}));
  CHECK_EQUAL(gradients[0].values, Values(3));
}
