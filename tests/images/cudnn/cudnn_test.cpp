// That cuDNN itself takes our convolutions. Elsewhere a refusal would go unseen, since our own products step
// in.

#include <tandem/core/internal/backend.h>
#include <tandem/cuda_kernels/check.h>
#include <tandem/cuda_kernels/conv/cudnn/library.h>
#include <tandem/cuda_kernels/conv/cudnn/problem.h>

#include "../image_testing.h"

using namespace tandem;
using detail::Convolution;

namespace {

struct Layer {
  int channels, filters;
  int stride = 1, dilation = 1, groups = 1;
};

/// First layers, a middle one, and each option.
const Layer layers[] = {{1, 32}, {3, 64}, {32, 64}, {16, 16, 2}, {16, 16, 1, 2}, {16, 32, 1, 1, 2}};

/// 3 by 3 with a padding of 1, on 2 images of 8 by 8.
Convolution convolution_of(Layer layer, Convolution::Pass pass, DType dtype) {
  const int outputs = (9 - 2 * layer.dilation) / layer.stride + 1;
  const detail::WindowAxis axis = {8, outputs, 3, layer.stride, 1, layer.dilation};
  const auto values = [&](const Shape& shape) { return test::eighths(shape).to(dtype).to(test::device()); };

  manual_seed(0);
  return {.pass = pass,
          .windows = {2, axis, axis, layer.channels},
          .groups = layer.groups,
          .input = values({2, 8, 8, layer.channels}),
          .weight = values({layer.filters, 3, 3, layer.channels / layer.groups}),
          .output = values({2, outputs, outputs, layer.filters})};
}

void for_each_convolution(const std::function<void(const Convolution&)>& check) {
  using enum Convolution::Pass;

  for (const Layer& layer : layers) {
    for (const Convolution::Pass pass : {forward, input_gradient, weight_gradient}) {
      for (const DType dtype : {DType::float32, DType::bfloat16}) {
        INFO("layer ", &layer - layers, ", pass ", static_cast<int>(pass), ", ", to_string(dtype));
        check(convolution_of(layer, pass, dtype));
      }
    }
  }
}

}  // namespace

TEST_CASE("cuDNN accepts our descriptions" * doctest::test_suite("descriptions")) {
  for_each_convolution([](const Convolution& convolution) {
    CHECK(detail::cuda::cudnn::Problem(convolution).is_described());
    CHECK(detail::cuda::cudnn::variant_pack(convolution, nullptr).raw() != nullptr);
  });
}

TEST_CASE("a description that cuDNN refuses is an error with its reason" *
          doctest::test_suite("descriptions")) {
  Convolution convolution = convolution_of({8, 8}, Convolution::Pass::forward, DType::float32);
  convolution.windows.rows.stride = 0;

  CHECK_ERROR(detail::cuda::cudnn::Problem{convolution}, "CUDNN_STATUS_BAD_PARAM");
}

TEST_CASE("cuDNN has an engine for each pass, and it computes what the CPU does" *
          doctest::test_suite("engines")) {
  const detail::cuda::Context context(test::device().index());
  const auto library = detail::cuda::make_cudnn(context);

  for_each_convolution([&](const Convolution& convolution) {
    Convolution on_cpu = convolution;
    for (Tensor* tensor : {&on_cpu.input, &on_cpu.weight, &on_cpu.output})
      *tensor = tensor->to(Device::cpu());
    detail::cpu_backend().conv.convolve(on_cpu);

    const bool lacks_bfloat16 = on_cpu.input.dtype() == DType::bfloat16 && context.compute_capability() < 80;
    const bool has_run = library->try_convolve(convolution);
    CHECK((has_run || lacks_bfloat16));

    // This context has a stream of its own.
    detail::cuda::check(cudaStreamSynchronize(context.stream()), "waiting for cuDNN");
    if (has_run) CHECK_EQUAL(convolution.result(), on_cpu.result());
  });
}
