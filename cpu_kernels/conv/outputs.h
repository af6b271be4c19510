#pragma once

#include <tandem/core/internal/windows.h>

#include "../parallel.h"
#include "../simd.h"

// How kernels that treat each channel by itself walk a batch: a vector of channels at a time.
namespace tandem::detail::cpu {

/// One vector of an output pixel.
struct OutputVector {
  int pixel;
  int64_t channel;
  int64_t input;   ///< The offset of that channel in the image's first input pixel.
  int64_t output;  ///< Its own offset.
};

/// Calls `function(vector, count of lanes)` for all of an image's output.
template <class Function>
[[gnu::always_inline]] inline void for_each_output(const Windows& windows, int64_t image, Function function) {
  const int64_t input = image * windows.input_pixels() * windows.channels;
  int64_t output = image * windows.output_pixels() * windows.channels;

  for (int pixel = 0; pixel < windows.output_pixels(); ++pixel, output += windows.channels) {
    for_each_vector(0, windows.channels, [&](int64_t channel, auto count) {
      function(OutputVector{pixel, channel, input + channel, output + channel}, count);
    });
  }
}

/// Calls `visit(tap, offset in the input)` for each tap of the vector's window that is not in the padding.
template <class Visit>
[[gnu::always_inline]] inline void for_each_input(const Windows& windows, const OutputVector& vector,
                                                  Visit visit) {
  windows.for_each_tap(vector.pixel, [&](int tap, int source) {
    if (source != Windows::outside) visit(tap, vector.input + source * windows.channels);
  });
}

/// Threads take whole images.
template <class Function>
void for_each_image(const Windows& windows, const Function& function) {
  const int64_t work = int64_t{windows.output_pixels()} * windows.taps() * windows.channels;

  parallel_for(windows.images, work, [&](int64_t begin, int64_t end) {
    for (int64_t image = begin; image < end; ++image) {
      function(image);
    }
  });
}

inline void clear_input(float* input, const Windows& windows, int64_t image) {
  const int64_t size = int64_t{windows.input_pixels()} * windows.channels;
  std::fill_n(input + image * size, size, 0.f);
}

template <class Count>
void add_to(float* sums, Floats terms, Count count) {
  store(sums, load(sums, count) + terms, count);
}

}  // namespace tandem::detail::cpu
