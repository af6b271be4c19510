#include <cmath>

#include <tandem/autograd/internal/compute.h>
#include <tandem/autograd/ops.h>
#include <tandem/autograd/record.h>
#include <tandem/core/factories.h>
#include <tandem/core/internal/fail.h>
#include <tandem/core/internal/tensor_impl.h>

namespace tandem {

using namespace autograd;
using namespace detail;

namespace {

struct Rotation {
  Tensor cosines, sines;  ///< [..., length, width / 2]
  bool interleaved;

  /// Backward turns the other way.
  Tensor turn(const Tensor& input, bool is_backward) const {
    const Tensor x = input.detach().to(DType::float32);
    const Tensor y = empty(x.shape(), x.options());
    const Tensor negated = -sines;

    for (int side = 0; side < 2; ++side) {
      const Tensor out = side_of(y, side);
      compute_into(out, MapOp::multiply, side_of(x, side), cosines);
      compute_into(out, MapOp::multiply_add, side_of(x, 1 - side),
                   (side == 1) == is_backward ? negated : sines, out);
    }
    return y.to(input.dtype());
  }

  /// The first or the second element of each pair.
  Tensor side_of(const Tensor& x, int side) const {
    const int64_t half = x.size(-1) / 2;
    return interleaved ? x.slice(-1, side, 2 * half, 2) : x.slice(-1, side * half, (side + 1) * half);
  }
};

}  // namespace

Tensor rotary_embedding(const Tensor& x, const Tensor& positions, const RotaryOptions& options) {
  constexpr const char* op = "rotary_embedding";
  check_floating(op, "input", x);
  if (x.dim() < 2 || x.size(-1) % 2 != 0)
    fail(op, ": input ", x.shape(), " is not [..., length, an even width]");
  if (!(options.base > 0 && std::isfinite(options.base)))
    fail(op, ": the base must be positive, but is ", options.base);

  const Tensor places = (positions.defined() ? positions : arange(x.size(-2), x.device())).unsqueeze(-1);
  check_same_device(op, x, places);
  if (is_tracked(places)) fail(op, ": the positions require grad, but get none; detach them");

  // With x [batch, heads, length, width], positions [batch, length] would be taken for the heads'.
  if (!broadcasts_to(places.shape(), x.shape()) || (places.dim() > 2 && places.dim() < x.dim())) {
    fail(op, ": positions ", positions.shape(), " for input ", x.shape(),
         " must be [length], or have its rank less one, as [batch, 1, length] has");
  }

  const Tensor exponents = arange(x.size(-1) / 2, x.device()).to(DType::float32) / (x.size(-1) / 2.0);
  const Tensor angles = places.to(DType::float32) * (1 / pow(options.base, exponents));
  const Rotation rotation = {cos(angles), sin(angles), options.interleaved};

  return record(op, rotation.turn(x, /*is_backward=*/false), {x}, [rotation](Backward& pass) {
    pass.give(0, rotation.turn(pass.grad(), /*is_backward=*/true));
  });
}

}  // namespace tandem
