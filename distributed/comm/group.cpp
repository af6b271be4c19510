#include <tandem/core/factories.h>
#include <tandem/core/internal/backend.h>
#include <tandem/core/internal/fail.h>
#include <tandem/core/internal/tensor_impl.h>
#include <tandem/distributed/comm/call.h>
#include <tandem/distributed/comm/group_impl.h>
#include <tandem/distributed/group.h>

namespace tandem::dist {
namespace {

using namespace detail;

/// Host work would be done once, during the capture, and left out of every replay.
void refuse_under_capture(const char* call, const Group& group) {
  if (group.size() > 1 && backend(group.device()).runtime.is_capturing()) {
    fail(call, ": it runs on the host, so it cannot be part of a captured step");
  }
}

/// The tensor outside autograd, once it is known to suit the group.
Tensor checked(const char* call, const Group& group, const Tensor& tensor) {
  if (!tensor.defined()) fail(call, ": the tensor is undefined");

  if (tensor.device().is_cpu()) {
    refuse_under_capture(call, group);
  } else if (tensor.device() != group.device()) {
    fail(call, ": the tensor is on ", tensor.device(), ", but group '", group.name(), "' is on ",
         group.device());
  }
  return tensor.detach();
}

void check_rank(const char* call, const Group& group, int rank) {
  if (rank < 0 || rank >= group.size()) {
    fail(call, ": there is no rank ", rank, " in group '", group.name(), "', which has ", group.size());
  }
}

void check_peer(const char* call, const Group& group, int peer) {
  check_rank(call, group, peer);
  if (peer == group.rank()) fail(call, ": rank ", peer, " cannot be its own peer");
}

/// Lets `write` change the elements of `tensor` as a contiguous one.
template <class Write>
void write_in_place(const char* call, const Tensor& tensor, const Write& write) {
  for (int64_t dim = 0; dim < tensor.dim() && tensor.numel() > 0; ++dim) {
    if (tensor.stride(dim) == 0 && tensor.size(dim) > 1) {
      fail(call, ": cannot write to the expanded tensor ", tensor.shape(), ", whose elements share memory");
    }
  }

  const Tensor packed = tensor.contiguous();
  write(packed);

  if (!tensor.is_contiguous()) tensor.copy_(packed);
  mark_changed(tensor);
}

}  // namespace

Group::Group(Device device)
    : impl_(
          std::make_shared<GroupImpl>(std::make_shared<Team>(Team{.name = "world", .ranks = {0}}), device)) {}

int Group::rank() const {
  return impl_->rank();
}

int Group::size() const {
  return impl_->size();
}

Device Group::device() const {
  return impl_->device();
}

const std::string& Group::name() const {
  return impl_->name();
}

void Group::all_reduce(const Tensor& tensor, ReduceOp op) const {
  if (op < ReduceOp::sum || op > ReduceOp::min) fail("all_reduce: ", static_cast<int>(op), " is no ReduceOp");

  write_in_place("all_reduce", checked("all_reduce", *this, tensor),
                 [&](const Tensor& packed) { impl_->all_reduce(packed, op, true); });
}

Tensor Group::all_gather(const Tensor& tensor) const {
  const Tensor packed = checked("all_gather", *this, tensor).contiguous();

  Shape shape = packed.shape();
  shape.insert(shape.begin(), size());
  Tensor gathered = empty(shape, packed.options());

  impl_->all_gather(gathered, packed, true);
  return gathered;
}

void Group::broadcast(const Tensor& tensor, int root) const {
  check_rank("broadcast", *this, root);
  const Tensor plain = checked("broadcast", *this, tensor);

  if (root == rank()) return impl_->broadcast(plain.contiguous(), root);
  write_in_place("broadcast", plain, [&](const Tensor& packed) { impl_->broadcast(packed, root); });
}

void Group::barrier() const {
  refuse_under_capture("barrier", *this);
  impl_->all_gather_bytes("barrier", nullptr, nullptr, 0);
}

void Group::send(const Tensor& tensor, int to) const {
  check_peer("send", *this, to);
  impl_->send(checked("send", *this, tensor).contiguous(), to);
}

void Group::receive(const Tensor& tensor, int from) const {
  check_peer("receive", *this, from);
  write_in_place("receive", checked("receive", *this, tensor),
                 [&](const Tensor& packed) { impl_->receive(packed, from); });
}

Group Group::split(const std::string& name) const {
  if (name.empty()) fail("split: a group needs a name");

  refuse_under_capture("split", *this);
  return Group(impl_->split(name));
}

}  // namespace tandem::dist
