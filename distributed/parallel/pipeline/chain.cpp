#include <algorithm>

#include <tandem/core/factories.h>
#include <tandem/core/internal/fail.h>
#include <tandem/distributed/comm/group_impl.h>
#include <tandem/distributed/comm/service.h>
#include <tandem/distributed/parallel/pipeline/chain.h>
#include <tandem/distributed/parallel/sync/placements.h>

namespace tandem::detail {
namespace {

constexpr int64_t max_dim = 8;

struct Header {
  int64_t sizes[max_dim];
  int64_t dim;
  int64_t dtype;
  int64_t requires_grad;
};

Tensor blank_header() {
  return zeros({sizeof(Header)}, {.dtype = DType::uint8});
}

Tensor header_of(const Tensor& tensor) {
  if (tensor.dim() > max_dim) {
    fail("Pipeline: a stage returned ", tensor.shape(), ", but at most ", max_dim, " dimensions can travel");
  }

  Tensor bytes = blank_header();
  auto& header = *static_cast<Header*>(bytes.raw_data());

  std::copy(tensor.shape().begin(), tensor.shape().end(), header.sizes);
  header.dim = tensor.dim();
  header.dtype = static_cast<int64_t>(tensor.dtype());
  header.requires_grad = tensor.requires_grad();
  return bytes;
}

Tensor empty_as_told(const Tensor& bytes, Device device) {
  const auto& header = *static_cast<const Header*>(bytes.raw_data());

  Shape shape;
  shape.assign(header.sizes, header.sizes + header.dim);

  Tensor tensor = empty(shape, {.dtype = static_cast<DType>(header.dtype), .device = device});
  if (header.requires_grad) leaf_of(tensor.requires_grad_())->place(std::make_unique<StageInput>());
  return tensor;
}

}  // namespace

void send_to_next(const dist::Group& chain, const Tensor& output) {
  chain.impl().send(header_of(output), chain.rank() + 1);
  chain.send(output, chain.rank() + 1);
}

Tensor receive_from_previous(const dist::Group& chain) {
  const Tensor header = blank_header();
  chain.impl().receive(header, chain.rank() - 1);

  Tensor input = empty_as_told(header, chain.device());
  chain.receive(input, chain.rank() - 1);
  return input;
}

Tensor broadcast_from_last(const dist::Group& chain, const Tensor& output) {
  const int last = chain.size() - 1;
  if (last == 0) return output;

  const Tensor header = chain.rank() == last ? header_of(output.detach()) : blank_header();
  chain.impl().broadcast(header, last);

  Tensor result = chain.rank() == last ? output : empty_as_told(header, chain.device());
  chain.broadcast(result, last);
  return result;
}

Tensor run_stage(const dist::Group& chain, const dist::Stage& stage, const Tensor& input) {
  const int index = chain.rank();
  Tensor output;

  try {
    output = stage.forward(input);
  } catch (const OutOfMemory&) {
    throw;
  } catch (const Error& error) {
    if (index == 0) throw;
    fail("Pipeline: stage ", index, " failed on the ", input.dtype(), " ", input.shape(), " that stage ",
         index - 1, " returned: ", error.what());
  }

  if (!output.defined()) fail("Pipeline: stage ", index, " returned an undefined tensor");
  if (output.device() != chain.device()) {
    fail("Pipeline: stage ", index, " returned a tensor on ", output.device(), ", but its rank is on ",
         chain.device());
  }
  return output;
}

void keep_replicas_in_step(const dist::Group& chain, const dist::Group& replicas) {
  if (chain.size() > 1) Service::within(replicas.impl().team(), &Service::keep_in_step);
}

Tensor micro_batch(const Tensor& batch, int64_t index, int64_t count) {
  const int64_t rows = batch.size(0);
  return batch.slice(0, rows * index / count, rows * (index + 1) / count);
}

}  // namespace tandem::detail
