#include "tensor_maps.h"

#include "../../check.h"

namespace tandem::detail::cuda::gemm {
namespace {

using Encoder = decltype(&cuTensorMapEncodeTiled);

/// Asking the runtime spares us linking to the driver, which a machine without a GPU lacks.
Encoder find_encoder() {
  constexpr unsigned cuda_12 = 12000;
  void* function = nullptr;
  cudaDriverEntryPointQueryResult result = {};

  check(cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", &function, cuda_12, cudaEnableDefault,
                                         &result),
        "looking for cuTensorMapEncodeTiled");
  if (result != cudaDriverEntryPointSuccess) fail("cuda: the driver has no cuTensorMapEncodeTiled");
  return reinterpret_cast<Encoder>(function);
}

CUtensorMap make_map(const void* data, Lines lines, CUtensorMapDataType type, unsigned box_lines) {
  static const Encoder encode = find_encoder();

  const unsigned element_bytes = type == CU_TENSOR_MAP_DATA_TYPE_BFLOAT16 ? 2 : 4;
  const cuuint64_t sizes[] = {static_cast<cuuint64_t>(lines.length), static_cast<cuuint64_t>(lines.count)};
  const cuuint64_t line_bytes = lines.stride * element_bytes;
  const cuuint32_t box[] = {box_line_bytes / element_bytes, box_lines};
  const cuuint32_t steps[] = {1, 1};

  CUtensorMap map;
  const CUresult status = encode(&map, type, 2, const_cast<void*>(data), sizes, &line_bytes, box, steps,
                                 CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_128B,
                                 CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  if (status != CUDA_SUCCESS) {
    fail("cuda: making a tensor map of ", lines.count, " lines of ", lines.length, " elements, ",
         lines.stride, " apart, failed with error ", static_cast<int>(status));
  }
  return map;
}

}  // namespace

TensorMaps make_tensor_maps(const Problem& problem) {
  // As TFLOAT32, floats are rounded on their way in.
  const bool is_tf32 = problem.arithmetic == Arithmetic::tf32;
  const auto factor_type = is_tf32 ? CU_TENSOR_MAP_DATA_TYPE_TFLOAT32 : CU_TENSOR_MAP_DATA_TYPE_BFLOAT16;
  const auto out_type =
      problem.out.is_bfloat16 ? CU_TENSOR_MAP_DATA_TYPE_BFLOAT16 : CU_TENSOR_MAP_DATA_TYPE_FLOAT32;

  TensorMaps maps = {.a = make_map(problem.a.data, problem.a_lines(), factor_type, factor_box_lines),
                     .b = make_map(problem.b.data, problem.b_lines(), factor_type, factor_box_lines),
                     .out = make_map(problem.out.data, problem.out_lines(), out_type, output_box_lines)};
  if (problem.out.mask)
    maps.mask = make_map(problem.out.mask, problem.out_lines(), out_type, factor_box_lines);
  return maps;
}

}  // namespace tandem::detail::cuda::gemm
