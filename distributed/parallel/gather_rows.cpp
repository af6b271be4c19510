#include <algorithm>

#include <tandem/core/factories.h>
#include <tandem/core/internal/tensor_impl.h>
#include <tandem/distributed/comm/group_impl.h>
#include <tandem/distributed/parallel/gather_rows.h>

namespace tandem::detail {

void gather_rows_in_chunks(const char* call, const dist::Group& group, const std::vector<int>& owners,
                           const Tensor& mine, const Shape& whole, DType dtype, const ChunkReader& take) {
  constexpr int64_t chunk_bytes = 2 << 20;

  const int64_t elements = checked_numel(call, whole);
  if (elements == 0) return;

  const int64_t rows = whole[0];
  const int64_t width = elements / rows;
  const int64_t stride = std::ssize(owners);
  const int64_t most_owned = (rows + stride - 1) / stride;

  // A multiple of 8 rows has a multiple of 8 bytes.
  const int64_t fitting = chunk_bytes / (group.size() * width * size_of(dtype));
  const int64_t at_once = std::min(most_owned, std::max<int64_t>(8, fitting / 8 * 8));

  const bool is_owner = std::ranges::count(owners, group.rank()) > 0;
  const Tensor sent = zeros({at_once, width}, {.dtype = dtype});
  const Tensor gathered = empty({group.size(), at_once, width}, sent.options());
  const Tensor interleaved = empty({at_once, stride, width}, sent.options());

  for (int64_t first = 0; first < most_owned; first += at_once) {
    if (is_owner) {
      const Tensor own = mine.detach().slice(0, first, first + at_once);
      sent.slice(0, 0, own.size(0)).copy_(own.reshape({own.size(0), width}));
    }
    group.impl().all_gather_bytes(call, gathered.raw_data(), sent.raw_data(), sent.nbytes());

    for (int64_t k = 0; k < stride; ++k) {
      interleaved.select(1, k).copy_(gathered[owners[k]]);
    }
    take(interleaved.reshape({at_once * stride, width}).slice(0, 0, rows - first * stride));
  }
}

}  // namespace tandem::detail
