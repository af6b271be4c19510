#include "problem.h"

#include <bit>

namespace tandem::detail::cuda::cudnn {
namespace {

constexpr int64_t input_id = 'x';
constexpr int64_t weight_id = 'w';
constexpr int64_t output_id = 'y';

/// Each pass is a type of operation, with its own names for the same attributes.
struct OperationNames {
  cudnnBackendDescriptorType_t type;
  cudnnBackendAttributeName_t input, weight, output, sliding, alpha, beta;
};

OperationNames names_for(Convolution::Pass pass) {
  if (pass == Convolution::Pass::forward) {
    return {.type = CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR,
            .input = CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X,
            .weight = CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W,
            .output = CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y,
            .sliding = CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC,
            .alpha = CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA,
            .beta = CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA};
  }
  if (pass == Convolution::Pass::input_gradient) {
    return {.type = CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR,
            .input = CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX,
            .weight = CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W,
            .output = CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY,
            .sliding = CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC,
            .alpha = CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA,
            .beta = CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA};
  }
  return {.type = CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR,
          .input = CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X,
          .weight = CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW,
          .output = CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY,
          .sliding = CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC,
          .alpha = CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA,
          .beta = CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA};
}

/// cuDNN always lists channels second; the strides say that they lie last. It infers the number of groups
/// from the channels of the input and of the weight.
bool describe_tensor(Descriptor& descriptor, int64_t id, const Tensor& tensor) {
  const int64_t height = tensor.size(1);
  const int64_t width = tensor.size(2);
  const int64_t channels = tensor.size(3);
  const cudnnDataType_t type = tensor.dtype() == DType::bfloat16 ? CUDNN_DATA_BFLOAT16 : CUDNN_DATA_FLOAT;

  descriptor.set(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, {type});
  descriptor.set(CUDNN_ATTR_TENSOR_DIMENSIONS, {tensor.size(0), channels, height, width});
  descriptor.set(CUDNN_ATTR_TENSOR_STRIDES, {height * width * channels, 1, width * channels, channels});
  descriptor.set(CUDNN_ATTR_TENSOR_UNIQUE_ID, {id});
  descriptor.set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, {alignment_of(tensor)});
  return is_supported(descriptor.finalize(), "describing a tensor");
}

bool describe_sliding(Descriptor& descriptor, const WindowAxis& rows, const WindowAxis& columns) {
  descriptor.set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, {CUDNN_DATA_FLOAT});
  descriptor.set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE, {CUDNN_CROSS_CORRELATION});
  descriptor.set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, {2});
  descriptor.set(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, {rows.padding, columns.padding});
  descriptor.set(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, {rows.padding, columns.padding});
  descriptor.set(CUDNN_ATTR_CONVOLUTION_DILATIONS, {rows.dilation, columns.dilation});
  descriptor.set(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, {rows.stride, columns.stride});
  return is_supported(descriptor.finalize(), "describing a convolution");
}

}  // namespace

int64_t alignment_of(const Tensor& tensor) {
  return int64_t{1} << std::countr_zero(reinterpret_cast<uintptr_t>(tensor.raw_data()) | 16);
}

Problem::Problem(const Convolution& convolution) : operation_(names_for(convolution.pass).type) {
  is_described_ = describe_tensor(input_, input_id, convolution.input) &&
                  describe_tensor(weight_, weight_id, convolution.weight) &&
                  describe_tensor(output_, output_id, convolution.output) &&
                  describe_sliding(sliding_, convolution.windows.rows, convolution.windows.columns);
  if (!is_described_) return;

  const OperationNames names = names_for(convolution.pass);
  operation_.set(names.input, input_);
  operation_.set(names.weight, weight_);
  operation_.set(names.output, output_);
  operation_.set(names.sliding, sliding_);
  operation_.set(names.alpha, CUDNN_TYPE_FLOAT, {1.f});
  operation_.set(names.beta, CUDNN_TYPE_FLOAT, {0.f});
  is_described_ = is_supported(operation_.finalize(), "describing an operation");
}

Descriptor variant_pack(const Convolution& convolution, void* workspace) {
  Descriptor pack(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);

  pack.set(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR,
           {convolution.input.raw_data(), convolution.weight.raw_data(), convolution.output.raw_data()});
  pack.set(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, {input_id, weight_id, output_id});
  pack.set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, {workspace});
  check(pack.finalize(), "listing a convolution's addresses");
  return pack;
}

}  // namespace tandem::detail::cuda::cudnn
