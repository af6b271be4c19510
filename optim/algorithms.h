#pragma once

#include <span>

#include <tandem/optim/optimizer.h>

namespace tandem::detail {

struct ParameterUpdate;

/// An optimizer whose step is one kernel. Its rule is a file in optim/algorithms.
template <class Options>
class BuiltinOptimizer : public optim::Optimizer {
 public:
  explicit BuiltinOptimizer(const NamedTensors& parameters, const Options& options = {}) {
    add_group(parameters, options);
  }
  void add_group(const NamedTensors& parameters, const Options& options);

 private:
  class Group;
  static void update_on_gpu(std::span<const ParameterUpdate> updates);
};

}  // namespace tandem::detail

// The arithmetic and the defaults are PyTorch's.
//
// `lazy` decides what a row-sparse gradient does. Without it, the absent rows count as zeros, so momentum and
// weight decay still move the whole table. With it, only the rows present and their state are touched; lazy
// Adam is PyTorch's SparseAdam.
namespace tandem::optim {

struct SGDOptions {
  double lr = 1e-3;
  double momentum = 0;
  double dampening = 0;
  double weight_decay = 0;
  bool nesterov = false;
  bool lazy = false;
};

class SGD : public detail::BuiltinOptimizer<SGDOptions> {
 public:
  using BuiltinOptimizer::BuiltinOptimizer;
};

struct AdamOptions {
  double lr = 1e-3;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double eps = 1e-8;
  double weight_decay = 0;
  bool lazy = false;
};

class Adam : public detail::BuiltinOptimizer<AdamOptions> {
 public:
  using BuiltinOptimizer::BuiltinOptimizer;
};

struct AdamWOptions {
  double lr = 1e-3;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double eps = 1e-8;
  double weight_decay = 1e-2;
  bool lazy = false;
};

/// Adam whose weight decay shrinks the parameter directly, and does not pass through the gradient.
class AdamW : public detail::BuiltinOptimizer<AdamWOptions> {
 public:
  using BuiltinOptimizer::BuiltinOptimizer;
};

struct AdagradOptions {
  double lr = 1e-2;
  double lr_decay = 0;
  double weight_decay = 0;
  double initial_accumulator_value = 0;
  double eps = 1e-10;
  bool lazy = false;
};

class Adagrad : public detail::BuiltinOptimizer<AdagradOptions> {
 public:
  using BuiltinOptimizer::BuiltinOptimizer;
};

struct RowWiseAdagradOptions {
  double lr = 1e-2;
  double lr_decay = 0;
  double weight_decay = 0;
  double initial_accumulator_value = 0;
  double eps = 1e-10;
  bool lazy = false;
};

/// Adagrad with one float of state for each row, which sums the mean square of the row's gradient, as in
/// FBGEMM. A row is one index of the first dimension.
class RowWiseAdagrad : public detail::BuiltinOptimizer<RowWiseAdagradOptions> {
 public:
  using BuiltinOptimizer::BuiltinOptimizer;
};

struct RMSpropOptions {
  double lr = 1e-2;
  double alpha = 0.99;
  double eps = 1e-8;
  double weight_decay = 0;
  double momentum = 0;
  bool centered = false;
  bool lazy = false;
};

class RMSprop : public detail::BuiltinOptimizer<RMSpropOptions> {
 public:
  using BuiltinOptimizer::BuiltinOptimizer;
};

struct AdadeltaOptions {
  double lr = 1;
  double rho = 0.9;
  double eps = 1e-6;
  double weight_decay = 0;
  bool lazy = false;
};

class Adadelta : public detail::BuiltinOptimizer<AdadeltaOptions> {
 public:
  using BuiltinOptimizer::BuiltinOptimizer;
};

}  // namespace tandem::optim
