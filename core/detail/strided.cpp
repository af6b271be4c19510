#include <algorithm>
#include <array>
#include <numeric>

#include <tandem/core/detail/strided.h>
#include <tandem/core/internal/tensor_impl.h>

namespace tandem::detail {
namespace {

/// The stride of `operand` along the dimension that is `from_end` places before the end.
int64_t broadcast_stride(Operand operand, size_t from_end) {
  if (!operand.is_tensor()) return 0;

  const TensorImpl& tensor = operand.tensor().impl();
  if (from_end > tensor.shape.size()) return 0;

  const size_t dim = tensor.shape.size() - from_end;
  return tensor.shape[dim] == 1 ? 0 : tensor.strides[dim];
}

/// The dimensions of `out`, counted from the end, in the order in which they lie in memory, innermost first.
std::array<size_t, max_kernel_rank> memory_order(const Tensor& out) {
  std::array<size_t, max_kernel_rank> order;
  std::iota(order.begin(), order.end(), 1);
  if (out.is_contiguous()) return order;

  for (int64_t next = 1; next < out.dim(); ++next) {
    for (int64_t i = next; i > 0 && broadcast_stride(out, order[i]) < broadcast_stride(out, order[i - 1]);
         --i)
      std::swap(order[i], order[i - 1]);
  }
  return order;
}

}  // namespace

int merge_dimensions(std::span<const Operand> operands, int64_t* sizes, int64_t (*strides)[max_kernel_rank]) {
  const auto is_tensor = [](Operand operand) { return operand.is_tensor(); };
  const Tensor& out = std::find_if(operands.begin(), operands.end(), is_tensor)->tensor();
  const Shape& shape = out.shape();
  const std::array<size_t, max_kernel_rank> order = memory_order(out);
  int rank = 0;

  for (size_t position = 0; position < shape.size(); ++position) {
    const size_t from_end = order[position];
    const int64_t size = shape[shape.size() - from_end];
    if (size == 1) continue;

    bool continues_last = rank > 0;
    for (size_t i = 0; i < operands.size(); ++i) {
      strides[i][rank] = broadcast_stride(operands[i], from_end);
      continues_last = continues_last && strides[i][rank] == strides[i][rank - 1] * sizes[rank - 1];
    }

    if (continues_last) {
      sizes[rank - 1] *= size;
    } else {
      sizes[rank++] = size;
    }
  }
  return std::max(rank, 1);
}

}  // namespace tandem::detail
