// A convolution with one filter for each channel has no sum over channels to make a product of. So it works
// on vectors of channels, with the weights transposed to [taps, channels].

#include "depthwise.h"

#include <tandem/core/factories.h>

#include "../families.h"
#include "../summation.h"
#include "../transpose.h"
#include "outputs.h"

namespace tandem::detail::cpu {
namespace {

struct Depthwise {
  Windows windows;
  float* input;
  float* output;

  [[gnu::flatten]] void forward(const float* weight, const float* bias, int64_t image) const {
    for_each_output(windows, image, [&](OutputVector vector, auto count) {
      Floats sum = bias ? load(bias + vector.channel, count) : Floats{};

      for_each_input(windows, vector, [&](int tap, int64_t at) {
        sum += load(input + at, count) * load(weight + tap * windows.channels + vector.channel, count);
      });
      store(output + vector.output, sum, count);
    });
  }

  [[gnu::flatten]] void input_gradient(const float* weight, int64_t image) const {
    clear_input(input, windows, image);

    for_each_output(windows, image, [&](OutputVector vector, auto count) {
      const Floats grad = load(output + vector.output, count);

      for_each_input(windows, vector, [&](int tap, int64_t at) {
        add_to(input + at, grad * load(weight + tap * windows.channels + vector.channel, count), count);
      });
    });
  }

  [[gnu::flatten]] void add_weight_gradient(float* sums, int64_t image) const {
    for_each_output(windows, image, [&](OutputVector vector, auto count) {
      const Floats grad = load(output + vector.output, count);

      for_each_input(windows, vector, [&](int tap, int64_t at) {
        add_to(sums + tap * windows.channels + vector.channel, grad * load(input + at, count), count);
      });
    });
  }
};

}  // namespace

void convolve_depthwise(const Convolution& convolution) {
  const Windows& windows = convolution.windows;
  const Depthwise depthwise = {windows, convolution.input.data<float>(), convolution.output.data<float>()};
  const int64_t taps = windows.taps();
  const int64_t channels = windows.channels;
  const int64_t size = taps * channels;

  const Tensor transposed = empty({size});
  float* const weight = transposed.data<float>();

  if (convolution.pass == Convolution::Pass::weight_gradient) {
    const Tensor of_images = zeros({windows.images, size});
    float* const sums = of_images.data<float>();

    for_each_image(windows,
                   [&](int64_t image) { depthwise.add_weight_gradient(sums + image * size, image); });
    sum_rows(weight, size, windows.images, 1, [=](int64_t image, auto add) { add(sums + image * size, 1); });
    return transpose(convolution.weight.data<float>(), taps, weight, channels, taps, channels);
  }

  transpose(weight, channels, convolution.weight.data<float>(), taps, channels, taps);
  const float* bias = data_or_null<float>(convolution.bias);

  for_each_image(windows, [&](int64_t image) {
    convolution.pass == Convolution::Pass::forward ? depthwise.forward(weight, bias, image)
                                                   : depthwise.input_gradient(weight, image);
  });
}

}  // namespace tandem::detail::cpu
