#include <tandem/autograd/detail/fused.h>
#include <tandem/autograd/internal/compute.h>

namespace tandem::detail {
namespace {

void launch_fused(const FusedKernel& kernel, const Tensor& out, std::span<const Operand> operands) {
  launch_elementwise(out, operands, [&](ElementwiseKernels& kernels, auto parts) {
    kernels.fused(kernel, out.dtype(), parts);
  });
}

}  // namespace

Tensor fused_forward(const FusedKernel& kernel, std::span<const Operand> inputs) {
  PooledVector<Operand> operands(1 + inputs.size(), 0);

  for (size_t i = 0; i < inputs.size(); ++i) {
    check_floating("elementwise", "input", inputs[i].tensor());
    operands[1 + i] = inputs[i];
  }

  const MapInputs checked("elementwise", std::span(operands).subspan(1));
  Tensor result = checked.empty_result(checked.dtype);
  operands[0] = result;

  launch_fused(kernel, result, operands);
  return result;
}

void fused_backward(const FusedKernel& kernel, std::span<const autograd::Saved> inputs,
                    autograd::Backward& pass) {
  const int count = kernel.outputs;
  PooledVector<Operand> operands(2 * count + 1, 0);
  PooledVector<Tensor> gradients(count);

  for (int i = 0; i < count; ++i) {
    operands[count + i] = *inputs[i];
  }
  operands.back() = pass.grad();
  const MapInputs checked("elementwise", std::span(operands).subspan(count));

  for (int i = 0; i < count; ++i) {
    if (pass.wants(i)) operands[i] = gradients[i] = checked.empty_result(checked.dtype);
  }
  launch_fused(kernel, pass.grad(), operands);

  for (int i = 0; i < count; ++i) {
    pass.give(i, gradients[i]);
  }
}

}  // namespace tandem::detail
