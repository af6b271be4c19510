#pragma once

#include <tandem/autograd/image_ops.h>
#include <tandem/core/internal/windows.h>

// What the ops on images share.
namespace tandem::detail {

/// x [N, channels, ...] as kernels take it: contiguous [N, ..., channels] of `dtype`, which autograd does not
/// follow. It is copied only if it has to be.
Tensor channels_last(const Tensor& x, DType dtype);

/// The way back, as a view.
Tensor channels_first(const Tensor& x);

/// Whether x is a batch of images, not contiguous, that `channels_last` need not copy.
bool has_channels_last(const Tensor& x);

void check_images(const char* op, const Tensor& x);

/// Checks, in the name of `op`, that such windows fit the images in x.
Windows windows_over(const char* op, const Tensor& x, Size2d size, Size2d stride, Size2d padding,
                     Size2d dilation = 1);

/// The windows over the result of a transposed convolution of x, which has `channels`.
Windows transposed_windows(const char* op, const Tensor& x, int64_t channels, Size2d size,
                           const TransposedConvolutionOptions& options);

/// Unwritten memory for a pixel of `channels` for each window.
Tensor empty_output(const char* op, const Windows& windows, int64_t channels, const TensorOptions& options);

}  // namespace tandem::detail
