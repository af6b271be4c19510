#pragma once

#include <cuda.h>

#include "../problem.h"

// All that the TMA moves for us are boxes: some lines of 128 bytes.
namespace tandem::detail::cuda::gemm {

inline constexpr int box_line_bytes = 128;
inline constexpr int factor_box_lines = 64;
inline constexpr int output_box_lines = 16;

struct TensorMaps {
  CUtensorMap a, b, out;
  CUtensorMap mask;  ///< Unset if there is no mask.
};

TensorMaps make_tensor_maps(const Problem& problem);

}  // namespace tandem::detail::cuda::gemm
