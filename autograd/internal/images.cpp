#include <algorithm>

#include <tandem/autograd/internal/compute.h>
#include <tandem/autograd/internal/images.h>
#include <tandem/core/factories.h>
#include <tandem/core/internal/fail.h>
#include <tandem/core/internal/tensor_impl.h>

namespace tandem::detail {
namespace {

/// Of one image, so that kernels can count within it in `int`, with room to add.
constexpr int64_t most_elements = int64_t{1} << 30;

/// A view in which the dimensions from `new_second` on come before the others, but for the first.
Tensor rotated(const Tensor& x, int64_t new_second) {
  Shape shape = x.shape();
  Shape strides = x.strides();

  std::rotate(shape.begin() + 1, shape.begin() + new_second, shape.end());
  std::rotate(strides.begin() + 1, strides.begin() + new_second, strides.end());
  return strided_view(x, std::move(shape), std::move(strides));
}

std::string size_text(Size2d size) {
  return text(size.height, "x", size.width);
}

void check_range(const char* op, const char* role, Size2d size, int64_t least) {
  if (std::min(size.height, size.width) < least || std::max(size.height, size.width) > most_elements) {
    fail(op, ": the ", role, " is ", size_text(size), ", but must be from ", least, " to ", most_elements);
  }
}

void check_image_size(const char* op, const Shape& image) {
  if (checked_numel(op, image) > most_elements)
    fail(op, ": an image ", image, " has more than ", most_elements, " elements");
}

void check_window(const char* op, Size2d size, Size2d stride, Size2d padding, Size2d dilation) {
  check_range(op, "window", size, 1);
  check_range(op, "stride", stride, 1);
  check_range(op, "padding", padding, 0);
  check_range(op, "dilation", dilation, 1);
}

Windows windows_within(const char* op, const Shape& images, Size2d size, Size2d stride, Size2d padding,
                       Size2d dilation) {
  const Size2d padded = {images[2] + 2 * padding.height, images[3] + 2 * padding.width};
  const Size2d reach = {(size.height - 1) * dilation.height + 1, (size.width - 1) * dilation.width + 1};

  check_image_size(op, {images[1], padded.height, padded.width});
  if (reach.height > padded.height || reach.width > padded.width) {
    fail(op, ": a window that spans ", size_text(reach), " does not fit the images in ", images,
         " with a padding of ", size_text(padding));
  }

  const auto axis = [&](int64_t inputs, int64_t Size2d::*side) -> WindowAxis {
    return {.inputs = static_cast<int>(inputs),
            .outputs = static_cast<int>((padded.*side - reach.*side) / stride.*side + 1),
            .taps = static_cast<int>(size.*side),
            .stride = static_cast<int>(stride.*side),
            .padding = static_cast<int>(padding.*side),
            .dilation = static_cast<int>(dilation.*side)};
  };
  return {.images = images[0],
          .rows = axis(images[2], &Size2d::height),
          .columns = axis(images[3], &Size2d::width),
          .channels = static_cast<int>(images[1])};
}

}  // namespace

Tensor channels_last(const Tensor& x, DType dtype) {
  return rotated(x, 2).to(dtype).contiguous();
}

Tensor channels_first(const Tensor& x) {
  return rotated(x, x.dim() - 1);
}

bool has_channels_last(const Tensor& x) {
  return !x.is_contiguous() && x.dim() == 4 && rotated(x, 2).is_contiguous();
}

void check_images(const char* op, const Tensor& x) {
  check_floating(op, "input", x);

  if (x.dim() != 4) fail(op, ": input ", x.shape(), " is not [N, channels, height, width]");
  if (x.size(1) == 0 || x.size(2) == 0 || x.size(3) == 0)
    fail(op, ": the images in ", x.shape(), " are empty");
}

Windows windows_over(const char* op, const Tensor& x, Size2d size, Size2d stride, Size2d padding,
                     Size2d dilation) {
  check_images(op, x);
  check_window(op, size, stride, padding, dilation);
  return windows_within(op, x.shape(), size, stride, padding, dilation);
}

Windows transposed_windows(const char* op, const Tensor& x, int64_t channels, Size2d size,
                           const TransposedConvolutionOptions& options) {
  check_image_size(op, {x.size(1), x.size(2), x.size(3)});
  check_window(op, size, options.stride, options.padding, options.dilation);

  const auto length = [&](int64_t inputs, int64_t Size2d::*side) {
    const int64_t added = options.output_padding.*side;
    if (added < 0 || added >= options.stride.*side) {
      fail(op, ": the output padding is ", size_text(options.output_padding),
           ", but must be from 0 to below the stride of ", size_text(options.stride));
    }

    const int64_t reach = (size.*side - 1) * options.dilation.*side + 1;
    const int64_t outputs = (inputs - 1) * options.stride.*side + reach + added - 2 * options.padding.*side;
    if (outputs < 1)
      fail(op, ": a padding of ", size_text(options.padding), " leaves nothing of the images in ", x.shape());
    return outputs;
  };

  const Shape result = {x.size(0), channels, length(x.size(2), &Size2d::height),
                        length(x.size(3), &Size2d::width)};
  return windows_within(op, result, size, options.stride, options.padding, options.dilation);
}

Tensor empty_output(const char* op, const Windows& windows, int64_t channels, const TensorOptions& options) {
  check_image_size(op, {channels, windows.rows.outputs, windows.columns.outputs});
  return empty({windows.images, windows.rows.outputs, windows.columns.outputs, channels}, options);
}

}  // namespace tandem::detail
