#include <cmath>

#include "kernel_testing.h"

using namespace tandem;
using namespace tandem::test;
using detail::Gradient;
using detail::ParameterUpdate;
using detail::UpdateOptions;

namespace {

const std::vector<UpdateOptions> sgd_options = {
    {.lr = 0.1, .momentum = 0.9},
    {.lr = 0.1},
    {.lr = 0.1, .weight_decay = 0.2},
    {.lr = 0.05, .weight_decay = 0.1, .momentum = 0.8, .dampening = 0.3},
    {.lr = 0.05, .momentum = 0.8, .nesterov = true},
};

// The last has an eps so large that its place in the formula shows.
const std::vector<UpdateOptions> adam_options = {
    {.lr = 0.01, .beta1 = 0.9, .beta2 = 0.999, .eps = 1e-8},
    {.lr = 0.01, .weight_decay = 0.3, .beta1 = 0.9, .beta2 = 0.99, .eps = 1e-3},
    {.lr = 0.1, .weight_decay = 0.3, .beta1 = 0.5, .beta2 = 0.9, .eps = 0.1, .decoupled_decay = true},
};

bool is_adam(const UpdateOptions& options) {
  return options.beta2 > 0;
}

/// A parameter on the device, beside a copy in double that follows PyTorch's formulas.
class Twin {
 public:
  Twin(const Shape& shape, const UpdateOptions& options, int64_t misalignment = 0)
      : options_(options),
        parameter_(shape, DType::float32, misalignment),
        values_(sample(count_of(shape), 1)),
        first_(values_.size()),
        second_(values_.size()) {
    update_.parameter = parameter_.tensor().copy_(on_host(values_, shape));
    update_.step = on_device({0}, {}, DType::int64);
    update_.options = on_device(options);
    if (is_adam(options) || options.momentum > 0) update_.first_moment = on_device(first_, shape);
    if (is_adam(options)) update_.second_moment = on_device(second_, shape);
  }

  /// Unless `used` is false, the copy takes the step at once.
  ParameterUpdate dense_step(int seed, bool used = true) {
    const Values grad = sample(std::ssize(values_), seed);
    steps_ += used;
    for (size_t i = 0; i < grad.size() && used; ++i) {
      update_element(i, grad[i], false);
    }

    update_.gradient = {on_device(grad, update_.parameter.shape(), DType::float32, seed % 4 == 3)};
    return update_;
  }

  ParameterUpdate sparse_step(const Values& ids, int seed, bool used = true) {
    const int64_t capacity = std::ssize(ids);
    const int64_t width = update_.parameter.size(1);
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

    update_.gradient = {on_device(grad, {capacity, width}), on_device(ids, {capacity}, DType::int64)};
    return update_;
  }

  void check() const {
    INFO("parameter ", update_.parameter.shape(), " after ", steps_, " steps");
    const double tolerance = tolerance_of(DType::float32);

    CHECK_CLOSE(parameter_, values_, tolerance);
    CHECK(update_.step.item<int64_t>() == steps_);
    if (update_.first_moment.defined()) CHECK_CLOSE(update_.first_moment, first_, tolerance);
    if (update_.second_moment.defined()) CHECK_CLOSE(update_.second_moment, second_, tolerance);
  }

 private:
  void update_element(size_t i, double grad, bool lazy) {
    const UpdateOptions& o = options_;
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

  UpdateOptions options_;
  Guarded parameter_;
  ParameterUpdate update_;
  Values values_, first_, second_;
  int64_t steps_ = 0;
};

void take_step(const UpdateOptions& kind, const std::vector<ParameterUpdate>& updates) {
  is_adam(kind) ? kernels().optimizer.adam(updates) : kernels().optimizer.sgd(updates);
}

ParameterUpdate flagged(ParameterUpdate update, double used) {
  update.used = on_device({used}, {});
  return update;
}

}  // namespace

TEST_CASE("every option of SGD and Adam follows PyTorch's formulas, dense and row-sparse") {
  const std::vector<Values> touched = {{0, 2, 6}, {2, 3, -1, -1}, {}, {-1}, {0, 1, 2, 3, 4, 5, 6}};

  for (const auto& family : {sgd_options, adam_options}) {
    for (const UpdateOptions& options : family) {
      INFO("options ", &options - family.data(), ", Adam ", is_adam(options));
      Twin dense({37}, options);
      Twin narrow({7, 3}, options);
      Twin wide({7, 64}, options, options.weight_decay > 0);

      for (int step = 0; step < std::ssize(touched); ++step) {
        take_step(options, {narrow.sparse_step(touched[step], step), dense.dense_step(step),
                            wide.sparse_step(touched[step], step)});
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
    std::vector<Twin> twins;
    twins.reserve(edge_sizes.size() + 1 + small_ones);

    for (const int64_t size : edge_sizes) {
      twins.emplace_back(Shape{size}, family[0], size % 3);
    }
    twins.emplace_back(Shape{9001}, family[0]);
    for (int64_t i = 0; i < small_ones; ++i) {
      twins.emplace_back(Shape{i % 7 + 1}, family[i % family.size()]);
    }

    for (int step = 0; step < 2; ++step) {
      std::vector<ParameterUpdate> updates;
      updates.reserve(twins.size());
      for (Twin& twin : twins) {
        updates.push_back(twin.dense_step(updates.size() + 100 * step));
      }
      take_step(family[0], updates);
    }
    take_step(family[0], {});

    for (const Twin& twin : twins) {
      twin.check();
    }
  }
}

TEST_CASE("a parameter that was not used keeps its values, state and step count") {
  for (const UpdateOptions& options : {sgd_options[3], adam_options[2]}) {
    Twin always({20}, options);
    Twin dense({20}, options);
    Twin sparse({5, 4}, options);

    int step = 0;
    for (const double used : {0.0, 3.0, 0.0, 0.5}) {
      ++step;
      take_step(options, {flagged(dense.dense_step(step, used > 0), used), always.dense_step(step),
                          flagged(sparse.sparse_step({1, 4}, step, used > 0), used)});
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

  for (const UpdateOptions& options : {sgd_options[0], adam_options[0]}) {
    Twin dense({20}, options);
    Twin sparse({5, 4}, options);
    const std::vector<ParameterUpdate> skipped = {dense.dense_step(1, false),
                                                  sparse.sparse_step({1}, 1, false)};

    const auto faulty_step = [&] {
      kernels().index.select_rows(out, table, bad_ids);
      take_step(options, skipped);
      synchronize(device());
    };
    CHECK_ERROR(faulty_step(), detail::bad_id_message(9, 2));

    take_step(options, {dense.dense_step(2), sparse.sparse_step({3}, 2)});
    dense.check();
    sparse.check();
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

  const Guarded total({});
  kernels().optimizer.sum_of_squares(total.tensor(), gradients);
  CHECK_CLOSE(total, Values({expected}), tolerance_of(DType::float32));

  kernels().optimizer.scale(gradients, on_device({0.25}, {}));
  for (size_t i = 0; i < gradients.size(); ++i) {
    CHECK_EQUAL(gradients[i].values.reshape({gradients[i].values.numel()}).slice(0, 0, in_use[i].size()),
                in_use[i]);
  }

  kernels().optimizer.sum_of_squares(total.tensor(), {});
  CHECK_EQUAL(total, Values({0}));
}

TEST_CASE("a NaN shows in the sum of squares, and a factor of zero clears it") {
  const std::vector<Gradient> gradients = {{on_device({1, NAN, INFINITY}, {3})}};
  const Guarded total({});

  kernels().optimizer.sum_of_squares(total.tensor(), gradients);
  kernels().optimizer.scale(gradients, on_device({0}, {}));

  CHECK_EQUAL(total, Values({NAN}));
  CHECK_EQUAL(gradients[0].values, Values(3));
}
