// An output layer and its loss, a chunk of tokens at a time. As in llm.c, a chunk's logits become their own
// gradient in place, and go straight into the two GEMMs of Linear's backward.

#include <bit>

#include <tandem/autograd/internal/compute.h>
#include <tandem/autograd/internal/multiply.h>
#include <tandem/autograd/internal/node.h>
#include <tandem/autograd/internal/recomputation.h>
#include <tandem/core/factories.h>
#include <tandem/core/internal/fail.h>
#include <tandem/core/internal/rounded.h>
#include <tandem/core/internal/tensor_impl.h>
#include <tandem/nn/internal/losses.h>

namespace tandem {

using namespace autograd;
using namespace detail;

namespace {

constexpr const char* head_op = "linear_cross_entropy";

void check_head(const Tensor& x, const Tensor& weight, const Tensor& bias, const Tensor& labels,
                const LinearCrossEntropyOptions& options) {
  if (weight.dim() != 2 || weight.size(0) == 0)
    fail(head_op, ": weight ", weight.shape(), " is not [classes, width]");
  if (x.dim() == 0 || x.size(-1) != weight.size(1))
    fail(head_op, ": input ", x.shape(), " is not [..., ", weight.size(1), "], as weight ", weight.shape(),
         " expects");

  check_indices(head_op, "labels", labels);
  check_same_device(head_op, x, labels);

  Shape samples = x.shape();
  samples.pop_back();
  if (labels.shape() != samples)
    fail(head_op, ": input ", x.shape(), " needs labels ", samples, ", but got ", labels.shape());

  if (!(options.label_smoothing >= 0 && options.label_smoothing <= 1))
    fail(head_op, ": label_smoothing must be from 0 to 1, but is ", options.label_smoothing);
  if (options.chunk_size && *options.chunk_size < 1)
    fail(head_op, ": chunk_size must be positive, but is ", *options.chunk_size);
  if (!bias.defined()) return;

  check_floating(head_op, "bias", bias);
  check_same_device(head_op, weight, bias);
  if (bias.shape() != Shape{weight.size(0)})
    fail(head_op, ": bias ", bias.shape(), " does not fit the classes of weight ", weight.shape());
}

/// `parameter` as `dtype`, with zeros after it up to `rows`.
Tensor with_rows(const Tensor& parameter, int64_t rows, DType dtype) {
  const Tensor values = dtype == DType::bfloat16 ? rounded(parameter) : parameter.to(dtype);
  if (parameter.size(0) == rows) return values.contiguous();

  Shape shape = parameter.shape();
  shape[0] = rows;

  Tensor padded = empty(std::move(shape), {.dtype = dtype, .device = parameter.device()});
  padded.slice(0, 0, parameter.size(0)).copy_(values);
  padded.slice(0, parameter.size(0), rows).fill_(0);
  return padded;
}

/// One for each input of the op: x [tokens, width], the weight and the bias.
template <class T>
using ForInputs = std::array<T, 3>;

struct Head {
  DType dtype;
  int64_t ignored_label;
  float smoothing;
  std::optional<int64_t> chunk_size;

  struct Results {
    Tensor losses;
    ForInputs<Tensor> grads = {};  ///< float32: of the sum of the losses, each times its factor if given.
  };

  Results run(const ForInputs<Tensor>& inputs, const Tensor& labels, ForInputs<bool> wanted,
              const Tensor& factors = {}) const {
    const NoGrad no_grad;
    const auto& [x, unpadded_weight, unpadded_bias] = inputs;
    const int64_t tokens = x.size(0), width = x.size(1), classes = unpadded_weight.size(0);
    const TensorOptions float32 = {.device = x.device()};

    // Classes without weights have logits of 0, which are right as their gradient too.
    LossKernels& kernels = backend(x).loss;
    const auto [chunk_bytes, multiple] = kernels.chunking();
    const int64_t padded = (classes + multiple - 1) / multiple * multiple;
    const Tensor weight = with_rows(unpadded_weight, padded, dtype);
    const Tensor bias = unpadded_bias.defined() ? with_rows(unpadded_bias, padded, DType::float32) : Tensor();

    const uint64_t fitting = std::max<int64_t>(1, chunk_bytes / (padded * size_of(dtype)));
    const int64_t step = std::min<int64_t>(chunk_size.value_or(std::bit_floor(fitting)), tokens);
    const Tensor memory = empty({step, padded}, weight.options());

    const Tensor losses = empty({tokens}, float32);
    const Tensor grad_x = wanted[0] ? empty({tokens, width}, float32) : Tensor();
    const Tensor grad_weight = wanted[1] ? empty({padded, width}, float32) : Tensor();
    const Tensor grad_bias = wanted[2] ? empty({1, padded}, float32) : Tensor();

    // Without tokens there is one empty chunk, whose GEMMs write zeros.
    int64_t first = 0;
    do {
      const auto part = [&](const Tensor& all) {
        return all.defined() ? all.slice(0, first, first + step) : all;
      };
      const Tensor rows = part(x).to(dtype);
      const Tensor logits = memory.slice(0, 0, rows.size(0));

      multiply({.out = logits, .a = rows, .b = weight.transpose(), .bias = bias});
      kernels.cross_entropy_in_place({.logits = logits,
                                      .classes = classes,
                                      .labels = part(labels),
                                      .ignored_label = ignored_label,
                                      .smoothing = smoothing,
                                      .makes_gradient = wanted[0] || wanted[1] || wanted[2],
                                      .factors = part(factors),
                                      .losses = part(losses)});

      const bool adds = first > 0;
      if (wanted[0]) multiply({.out = part(grad_x), .a = logits, .b = weight});
      if (wanted[1]) multiply({.out = grad_weight, .a = logits.transpose(), .b = rows, .accumulates = adds});
      if (wanted[2])
        multiply({.out = grad_bias,
                  .a = ones({1, rows.size(0)}, rows.options()),
                  .b = logits,
                  .accumulates = adds});
    } while ((first += step) < tokens);

    return {losses,
            {grad_x, wanted[1] ? grad_weight.slice(0, 0, classes) : Tensor(),
             wanted[2] ? grad_bias[0].slice(0, 0, classes) : Tensor()}};
  }
};

/// The gradients depend on what each token's loss will count for, so backward makes the logits again.
Tensor loss_of_each(const Head& head, const ForInputs<Tensor>& inputs, const Tensor& labels) {
  const auto& [x, weight, bias] = inputs;

  return record(
      head_op, head.run(inputs, labels, {}).losses, {x, weight, bias},
      [head, x = Saved(x), weight = Saved(weight), bias = Saved(bias),
       labels = Saved(labels)](Backward& pass) {
        const ForInputs<bool> wanted = {pass.wants(0), pass.wants(1), pass.wants(2)};
        const auto grads = head.run({*x, *weight, *bias}, *labels, wanted, pass.grad().contiguous()).grads;

        for (const int input : {1, 2, 0})
          pass.give(input, grads[input]);
      });
}

/// The sum of the losses times `share`, a scalar. Backward only scales the gradients.
Tensor total_loss(const Head& head, const ForInputs<Tensor>& inputs, const Tensor& labels,
                  const Tensor& share) {
  const Operand operands[] = {inputs[0], inputs[1], inputs[2]};
  Recomputation::skip_result_if_last(head_op, operands);

  const auto is_wanted = [&](int input) { return must_record({operands + input, 1}); };
  const auto [losses, grads] = head.run(inputs, labels, {is_wanted(0), is_wanted(1), is_wanted(2)});

  return record(head_op, sum(losses) * share, operands, [grads = grads, share](Backward& pass) {
    const Tensor factor = pass.grad() * share;

    // Parameters first, so that their all-reduce can start as early as possible.
    for (const int input : {1, 2, 0}) {
      if (!pass.wants(input)) continue;

      const bool is_float32 = Node::of(pass).input(input)->options().dtype == DType::float32;
      const Tensor grad = is_float32 ? pass.buffer(input) : empty(grads[input].shape(), factor.options());
      compute_into(grad, MapOp::multiply, grads[input], factor);
      pass.give(input, grad);
    }
  });
}

}  // namespace

Tensor linear_cross_entropy(const Tensor& x, const Tensor& weight, const Tensor& labels,
                            const LinearCrossEntropyOptions& options) {
  const Head head = {.dtype = product_dtype(head_op, x, weight),
                     .ignored_label = options.ignore_index.value_or(no_id),
                     .smoothing = static_cast<float>(options.label_smoothing),
                     .chunk_size = options.chunk_size};
  const Tensor bias = options.bias.get();
  check_head(x, weight, bias, labels, options);

  const ForInputs<Tensor> inputs = {x.reshape({labels.numel(), x.size(-1)}), weight, bias};
  const Tensor flat_labels = labels.reshape({labels.numel()});
  if (options.reduction == Reduction::none)
    return loss_of_each(head, inputs, flat_labels).reshape(labels.shape());

  const Tensor share =
      options.reduction == Reduction::mean && options.ignore_index
          ? 1 / maximum(sum(labels.to(DType::int64) != head.ignored_label).to(DType::float32), 1)
          : full({}, share_in(options.reduction, labels), {.device = x.device()});
  return total_loss(head, inputs, flat_labels, share);
}

}  // namespace tandem
