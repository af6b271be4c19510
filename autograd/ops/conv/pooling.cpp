#include <tandem/autograd/internal/images.h>
#include <tandem/autograd/record.h>
#include <tandem/core/factories.h>
#include <tandem/core/internal/backend.h>
#include <tandem/core/internal/fail.h>

namespace tandem {

using namespace autograd;
using namespace detail;

namespace {

enum class Keep { maximum, mean };

Tensor pool(const char* op, Keep keep, const Tensor& x, Size2d size, const Pool2dOptions& options) {
  const Size2d padding = options.padding;
  const Windows windows = windows_over(op, x, size, options.stride.value_or(size), padding);

  if (2 * padding.height > size.height || 2 * padding.width > size.width) {
    fail(op, ": a padding of ", padding.height, "x", padding.width, " is more than half the window of ",
         size.height, "x", size.width);
  }

  const Tensor in = channels_last(x, x.dtype());
  const Tensor out = empty_output(op, windows, windows.channels, in.options());
  const Tensor winners =
      keep == Keep::maximum ? empty(out.shape(), {.dtype = DType::int32, .device = x.device()}) : Tensor();
  if (windows.images > 0) backend(x).conv.pool(out, winners, in, windows);

  return record(op, channels_first(out), {x},
                [windows, winners = Saved(winners), shape = in.shape()](Backward& pass) {
                  const Tensor grad = channels_last(pass.grad(), pass.grad().dtype());
                  const Tensor grad_x = empty(shape, grad.options());

                  if (windows.images > 0) backend(grad).conv.pool_backward(grad_x, grad, *winners, windows);
                  pass.give(0, channels_first(grad_x));
                });
}

}  // namespace

Tensor max_pool2d(const Tensor& x, Size2d window, const Pool2dOptions& options) {
  return pool("max_pool2d", Keep::maximum, x, window, options);
}

Tensor avg_pool2d(const Tensor& x, Size2d window, const Pool2dOptions& options) {
  return pool("avg_pool2d", Keep::mean, x, window, options);
}

Tensor global_max_pool2d(const Tensor& x) {
  check_images("global_max_pool2d", x);
  return pool("global_max_pool2d", Keep::maximum, x, {x.size(2), x.size(3)}, {})
      .reshape({x.size(0), x.size(1)});
}

Tensor global_avg_pool2d(const Tensor& x) {
  check_images("global_avg_pool2d", x);
  return mean(x.permute({0, 2, 3, 1}), {1, 2});
}

}  // namespace tandem
