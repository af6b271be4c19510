#include <new>

#include "context.h"
#include "launch.cuh"

namespace tandem::detail::cuda {
namespace {

__global__ void clear_shared_state(unsigned* tickets, int* fault_raised) {
  await_previous_kernel();

  for (int i = threadIdx.x; i < Context::ticket_count; i += blockDim.x) {
    tickets[i] = 0;
  }
  if (threadIdx.x == 0) *fault_raised = 0;
}

}  // namespace

Context::Context(int index) : device_(Device::cuda(index)) {
  select();

  cudaDeviceProp properties;
  check(cudaGetDeviceProperties(&properties, index), "reading the GPU's properties");
  name_ = properties.name;
  compute_capability_ = 10 * properties.major + properties.minor;
  sm_count_ = properties.multiProcessorCount;
  shared_memory_limit_ = static_cast<int>(properties.sharedMemPerBlockOptin);

  find_code();

  // A blocking stream: what a user or another framework queues on the default stream is ordered with our
  // work, and is an error during a capture, which would leave it out. Tandem itself never uses the default
  // stream.
  check(cudaStreamCreateWithFlags(&stream_, cudaStreamDefault), "creating a stream");
  allocate_shared_state();
}

void Context::select() const {
  check(cudaSetDevice(index()), "selecting a GPU");
}

cudaStream_t Context::stream() const {
  select();
  return stream_;
}

void Context::find_code() {
  cudaFuncAttributes attributes;
  const cudaError_t status = cudaFuncGetAttributes(&attributes, clear_shared_state);

  if (status == cudaErrorNoKernelImageForDevice || status == cudaErrorInvalidDeviceFunction) {
    cudaGetLastError();
    fail(device_, " (", name_, ") is sm_", compute_capability_, ", for which this build has no code. ",
         compute_capability_ < 75
             ? "Tandem needs sm_75 or newer"
             : text("Build again with -DCMAKE_CUDA_ARCHITECTURES=", compute_capability_));
  }
  if (status == cudaErrorUnsupportedPtxVersion) {
    cudaGetLastError();
    fail(device_, " (", name_,
         ") has only PTX in this build, which its driver is too old to compile. Update the ",
         "driver, or build again with -DCMAKE_CUDA_ARCHITECTURES=", compute_capability_);
  }
  check(status, "loading the kernels");
  code_architecture_ = attributes.ptxVersion;
}

void Context::allocate_shared_state() {
  check(cudaMalloc(&tickets_, ticket_count * sizeof(unsigned)), "allocating counters");
  check(cudaMalloc(&faults_.raised, sizeof(int)), "allocating the fault flag");

  // With unified addressing, which every supported GPU has, one pointer serves the host and the kernels.
  void* mapped = nullptr;
  check(cudaHostAlloc(&mapped, sizeof(Fault), cudaHostAllocMapped), "allocating the fault record");
  faults_.first = new (mapped) Fault;

  launch(*this, clear_shared_state, {.grid = 1, .block = 256}, tickets_, faults_.raised);
}

}  // namespace tandem::detail::cuda
