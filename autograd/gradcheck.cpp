#include <algorithm>
#include <cmath>
#include <cstdio>
#include <limits>

#include <tandem/autograd/gradcheck.h>
#include <tandem/autograd/internal/vertex.h>
#include <tandem/autograd/ops.h>
#include <tandem/core/factories.h>
#include <tandem/core/internal/fail.h>
#include <tandem/core/internal/tensor_impl.h>
#include <tandem/core/no_grad.h>
#include <tandem/core/random.h>
#include <tandem/core/settings.h>

namespace tandem::detail {
namespace {

using Values = std::vector<float>;

/// A copy with the same strides, since a backward may be wrong for one layout only. Expanded inputs lose
/// theirs.
Tensor copy_of(const Tensor& input) {
  if (!input.requires_grad()) return input;
  if (input.dtype() != DType::float32) {
    fail("gradcheck: input ", input.shape(), " is ", input.dtype(), ", but finite differences need float32");
  }
  if (input.numel() == 0 || std::ranges::count(input.strides(), 0) > 0)
    return input.detach().clone().requires_grad_();

  int64_t extent = 1;
  for (int64_t dim = 0; dim < input.dim(); ++dim)
    extent += (input.size(dim) - 1) * input.stride(dim);

  const Tensor copy = strided_view(zeros({extent}, input.options()), input.shape(), input.strides());
  return copy.copy_(input.detach()).requires_grad_();
}

Shape index_of(int64_t element, const Shape& shape) {
  Shape index = shape;
  for (size_t dim = shape.size(); dim-- > 0; element /= shape[dim])
    index[dim] = element % shape[dim];
  return index;
}

struct Slope {
  double value = 0;
  double rounding = 0;  ///< What rounding the outputs to float32 may have added.
};

/// Freezes, for a backward pass, the leaves that the function uses by itself, such as a module's parameters.
class KeepOthersGradients {
 public:
  KeepOthersGradients(const Tensor& total, const std::vector<Tensor>& inputs)
      : others_(vertices_behind(total)) {
    std::erase_if(others_, [](const GradSlot* slot) { return !slot->is_leaf(); });
    for (const Tensor& input : inputs) {
      if (input.defined()) others_.erase(vertex_of(input));
    }
    set_frozen(true);
  }

  ~KeepOthersGradients() { set_frozen(false); }
  KeepOthersGradients(const KeepOthersGradients&) = delete;

 private:
  void set_frozen(bool is_frozen) const {
    for (GradSlot* leaf : others_) {
      leaf->is_frozen.set(is_frozen);
    }
  }

  VertexSet others_;
};

/// Checks the gradient of a weighted sum of the outputs' elements. With random weights, one backward pass
/// shows an error anywhere in the Jacobian.
class Checker {
 public:
  Checker(const CheckedFunction& function, const std::vector<Tensor>& inputs,
          const autograd::GradcheckOptions& options)
      : function_(function), options_(options) {
    for (const Tensor& input : inputs)
      inputs_.push_back(input.defined() ? copy_of(input) : input);

    Generator generator;
    for (const Tensor& output : function_(inputs_)) {
      const bool is_checked = output.defined() && is_floating(output.dtype());
      if (is_checked && output.dtype() != DType::float32) {
        fail("gradcheck: output ", weights_.size(), " is ", output.dtype(),
             ", but finite differences need float32");
      }
      if (is_checked) floating_.push_back(weights_.size());

      // A weight near 0 would hide an error.
      Values& weights =
          weights_.emplace_back(generator.uniform({is_checked ? output.numel() : 0}, -1, 1).to_vector());
      for (float& weight : weights)
        weight += std::copysign(0.5F, weight);
    }
  }

  /// Each output alone, so that the others get no gradient, and then all together.
  void run() {
    if (floating_.empty()) fail("gradcheck: the function has no floating output");
    if (const std::vector<Values> first = evaluate(floating_); evaluate(floating_) != first) {
      fail("gradcheck: two calls of the function gave different results, or NaN; fix its random numbers");
    }

    for (const size_t output : floating_)
      check({output});
    if (floating_.size() > 1) check(floating_);

    if (!has_effect_) fail("gradcheck: no output depends on the inputs; the function must use its arguments");
  }

 private:
  using Outputs = std::vector<size_t>;

  void check(const Outputs& outputs) {
    run_backward(outputs);

    for (size_t input = 0; input < inputs_.size(); ++input) {
      const Tensor& x = inputs_[input];
      if (!x.defined() || !x.requires_grad()) continue;

      has_effect_ |= x.grad().defined();
      const Values claimed = x.grad().defined() ? x.grad().to_vector() : Values(x.numel());

      float largest = 0;
      for (const float value : claimed)
        largest = std::max(largest, std::abs(value));

      for (int64_t element = 0; element < x.numel(); ++element)
        check_element(outputs, input, index_of(element, x.shape()), claimed[element], largest);
    }
  }

  void run_backward(const Outputs& outputs) {
    for (const Tensor& input : inputs_) {
      if (input.defined()) input.zero_grad();
    }

    const std::vector<Tensor> results = function_(inputs_);
    Tensor total = zeros({});

    for (const size_t output : outputs) {
      const Tensor& result = results.at(output);
      total +=
          sum(result * tensor(weights_[output], result.device()).reshape(result.shape())).to(Device::cpu());
    }

    const KeepOthersGradients keeper(total, inputs_);
    if (total.requires_grad()) total.backward();
  }

  void check_element(const Outputs& outputs, size_t input, const Shape& index, double claimed,
                     double largest) {
    Tensor element = inputs_[input].detach();
    for (const int64_t position : index)
      element = element[position];

    // Small gradients, such as those of a mean over many elements, would all pass within `atol`.
    const auto tolerance = [&](const Slope& slope) {
      const double scaled = options_.atol * std::max(100 * largest, 1e-3) + 8 * slope.rounding;
      const double atol = slope.rounding > 0 ? std::min(options_.atol, scaled) : options_.atol;
      return atol + options_.rtol * std::abs(slope.value);
    };
    const auto agrees = [&](const Slope& slope) {
      return std::abs(claimed - slope.value) <= tolerance(slope);
    };

    const double step = options_.eps.value_or(std::max(0x1p-7, 0x1p-14 * std::abs(element.item())));
    const Slope slope = measure(outputs, element, step);
    if (agrees(slope)) return;

    // The step at which rounding takes half of the tolerance may be smaller or larger.
    if (!options_.eps && slope.rounding > 0) {
      const double ratio = std::clamp(2 * slope.rounding / tolerance(slope), 0x1p-8, 0x1p6);
      for (const double factor : {std::sqrt(ratio), ratio}) {
        if (agrees(measure(outputs, element, step * factor))) return;
      }
    }

    const std::string through = weights_.size() == 1  ? ""
                                : outputs.size() == 1 ? text(" through output ", outputs[0])
                                                      : " through all outputs";
    fail("gradcheck: the gradient of input ", input, " at ", index, through, " is ", short_text(claimed),
         " by backward, but ", short_text(slope.value), " by finite differences");
  }

  static std::string short_text(double value) {
    char digits[32];
    std::snprintf(digits, sizeof digits, "%.6g", value == 0 ? 0 : value);
    return digits;
  }

  Slope measure(const Outputs& outputs, const Tensor& element, double step) const {
    const double value = element.item();
    const auto high = static_cast<float>(value + step);
    const auto low = static_cast<float>(value - step);

    element.fill_(high);
    const std::vector<Values> above = evaluate(outputs);
    element.fill_(low);
    const std::vector<Values> below = evaluate(outputs);
    element.fill_(value);

    Slope slope;
    for (size_t i = 0; i < outputs.size(); ++i) {
      for (size_t j = 0; j < above[i].size(); ++j) {
        if (above[i][j] == below[i][j]) continue;

        const double scale = weights_[outputs[i]][j] / (double{high} - low);
        slope.value += scale * (double{above[i][j]} - below[i][j]);
        slope.rounding += std::abs(scale * above[i][j]) * std::numeric_limits<float>::epsilon();
      }
    }
    return slope;
  }

  std::vector<Values> evaluate(const Outputs& outputs) const {
    const NoGrad no_grad;
    const std::vector<Tensor> results = function_(inputs_);

    std::vector<Values> values;
    for (const size_t output : outputs) {
      values.push_back(results.at(output).to_vector());
      if (values.back().size() != weights_[output].size()) {
        fail("gradcheck: output ", output, " changed its shape, to ", results[output].shape());
      }
    }
    return values;
  }

  const CheckedFunction& function_;
  autograd::GradcheckOptions options_;
  std::vector<Tensor> inputs_;
  std::vector<Values> weights_;  ///< For each output.
  Outputs floating_;
  bool has_effect_ = false;
};

}  // namespace

void gradcheck(const CheckedFunction& function, const std::vector<Tensor>& inputs,
               const autograd::GradcheckOptions& options) {
  if (!(options.eps.value_or(1) > 0)) fail("gradcheck: eps must be positive, but is ", *options.eps);
  if (precision() != Precision::float32) fail("gradcheck: finite differences need Precision::float32");

  if (std::ranges::none_of(inputs,
                           [](const Tensor& input) { return input.defined() && is_tracked(input); })) {
    fail("gradcheck: no input requires grad, or this is a NoGrad scope");
  }
  Checker(function, inputs, options).run();
}

}  // namespace tandem::detail
