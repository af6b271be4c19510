#include <algorithm>
#include <memory>

#include <dlpack/dlpack.h>

#include <tandem/core/external.h>
#include <tandem/core/internal/backend.h>
#include <tandem/core/internal/blob.h>
#include <tandem/core/internal/fail.h>
#include <tandem/core/internal/sharded_storage.h>

namespace tandem {

using namespace detail;

namespace {

/// kDLBool, which DLPack's header has from 0.8 on.
constexpr uint8_t bool_code = 6;

constexpr std::pair<DType, uint8_t> type_codes[] = {{DType::float32, kDLFloat}, {DType::bfloat16, kDLBfloat},
                                                    {DType::int64, kDLInt},     {DType::int32, kDLInt},
                                                    {DType::uint8, kDLUInt},    {DType::boolean, bool_code}};

DType dtype_from(DLDataType type) {
  for (const auto& [dtype, code] : type_codes) {
    if (type.code == code && type.bits == 8 * size_of(dtype) && type.lanes == 1) return dtype;
  }

  constexpr const char* kinds[] = {"int", "uint", "float", "handle", "bfloat", "complex", "bool"};
  fail("from_dlpack: there are no tensors of ",
       type.code < std::size(kinds) ? text(kinds[type.code], type.bits) : text("type code ", type.code),
       type.lanes == 1 ? "" : text(" in ", type.lanes, " lanes"),
       "; convert it to float32, bfloat16, int64, int32, uint8 or bool");
}

Device device_from(DLDevice device) {
  switch (device.device_type) {
    case kDLCPU:
    case kDLCUDAHost: return Device::cpu();
    case kDLCUDA:
    case kDLCUDAManaged: return Device::cuda(device.device_id);
    default: fail("from_dlpack: device type ", int{device.device_type}, " is neither the CPU nor CUDA");
  }
}

Shape list_from(const int64_t* numbers, int count) {
  Shape list;
  if (numbers) list.assign(numbers, numbers + count);
  return list;
}

/// What the receiver of a tensor holds.
struct Export {
  Tensor tensor;
  CUstream_st* stream;
  Shape shape = tensor.shape();
  Shape strides = tensor.strides();
  DLManagedTensor managed = {};  // NOLINT(bugprone-invalid-enum-default-initialization): set at once
};

/// The allocator hands a block out again at once, so the receiver's kernels must be done with it.
void end_export(DLManagedTensor* managed) {
  const std::unique_ptr<Export> exported(static_cast<Export*>(managed->manager_ctx));
  if (exported->stream) backend(exported->tensor).runtime.finish_stream(exported->stream);
}

/// Null for the legacy default stream, which is ordered with ours already.
CUstream_st* stream_to_order(const char* op, CUstream_st* stream) {
  constexpr uintptr_t legacy = 1, per_thread = 2;  // cudaStreamLegacy and cudaStreamPerThread
  const auto handle = reinterpret_cast<uintptr_t>(stream);

  if (handle == per_thread)
    fail(op, ": cudaStreamPerThread is another stream on each thread; pass a created stream");
  return handle == legacy ? nullptr : stream;
}

}  // namespace

Tensor from_dlpack(DLManagedTensor* managed, CUstream_st* stream) {
  stream = stream_to_order("from_dlpack", stream);
  if (!managed) fail("from_dlpack: the pointer is null");

  const DLTensor& given = managed->dl_tensor;
  if (given.ndim < 0 || (given.ndim > 0 && !given.shape))
    fail("from_dlpack: rank ", given.ndim, " comes with no shape");

  void* data = given.data ? static_cast<std::byte*>(given.data) + given.byte_offset : nullptr;
  Tensor view = view_of_blob("from_dlpack", data, list_from(given.shape, given.ndim),
                             list_from(given.strides, given.ndim),
                             {.dtype = dtype_from(given.dtype), .device = device_from(given.device)});

  Runtime& runtime = backend(view).runtime;
  if (stream) runtime.order_streams(stream, runtime.native_stream());

  if (managed->deleter) call_when_unused(view, [managed] { managed->deleter(managed); });
  return view;
}

DLManagedTensor* to_dlpack(const Tensor& tensor, CUstream_st* stream) {
  if (sharded_storage(tensor))
    fail("to_dlpack: the tensor ", tensor.shape(), " is sharded, and has no lasting address; export a clone");

  stream = stream_to_order("to_dlpack", stream);
  Runtime& runtime = backend(tensor).runtime;
  if (stream) runtime.order_streams(runtime.native_stream(), stream);

  const Device device = tensor.device();
  const uint8_t code =
      std::ranges::find(type_codes, tensor.dtype(), &std::pair<DType, uint8_t>::first)->second;
  auto* exported = new Export{tensor.detach(), stream};

  exported->managed = {
      .dl_tensor = {.data = tensor.raw_data(Caller::program),
                    .device = device.is_cpu() ? DLDevice{kDLCPU, 0} : DLDevice{kDLCUDA, device.index()},
                    .ndim = static_cast<int>(tensor.dim()),
                    .dtype = {code, static_cast<uint8_t>(8 * size_of(tensor.dtype())), 1},
                    .shape = exported->shape.data(),
                    .strides = exported->strides.data(),
                    .byte_offset = 0},
      .manager_ctx = exported,
      .deleter = end_export};
  return &exported->managed;
}

}  // namespace tandem
