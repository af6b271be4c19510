#include <tandem/core/factories.h>
#include <tandem/core/internal/fail.h>
#include <tandem/core/internal/tensor_impl.h>
#include <tandem/distributed/comm/arguments.h>
#include <tandem/distributed/comm/group_impl.h>
#include <tandem/distributed/group.h>

namespace tandem::dist {
namespace {

using namespace detail;

void check_rank(const char* call, const Group& group, int rank) {
  if (rank < 0 || rank >= group.size()) {
    fail(call, ": there is no rank ", rank, " in group '", group.name(), "', which has ", group.size());
  }
}

void check_peer(const char* call, const Group& group, int peer) {
  check_rank(call, group, peer);
  if (peer == group.rank()) fail(call, ": rank ", peer, " cannot be its own peer");
}

void check_op(const char* call, ReduceOp op) {
  if (op < ReduceOp::sum || op > ReduceOp::min) fail(call, ": ", static_cast<int>(op), " is no ReduceOp");
}

int64_t rows_for_each_rank(const char* call, const Group& group, const Tensor& tensor) {
  if (tensor.size(0) % group.size() != 0) {
    fail(call, ": dimension 0 of ", tensor.shape(), " cannot be cut into equal parts for the ", group.size(),
         " ranks of group '", group.name(), "'");
  }
  return tensor.size(0) / group.size();
}

const Tensor& untracked(const char* call, const Tensor& tensor) {
  if (tensor.defined() && is_tracked(tensor)) {
    fail(call, ": tensor ", tensor.shape(), " requires grad, but no gradient flows through this call; ",
         "detach() it, or use dist::gather");
  }
  return tensor;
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
  check_op("all_reduce", op);
  write_in_place("all_reduce", checked_for("all_reduce", *this, tensor),
                 [&](const Tensor& packed) { impl_->all_reduce(packed, op, true); });
}

Tensor Group::all_gather(const Tensor& tensor) const {
  const Tensor packed = checked_for("all_gather", *this, tensor).contiguous();

  Shape shape = packed.shape();
  shape.insert(shape.begin(), size());
  Tensor gathered = empty(shape, packed.options());

  impl_->all_gather(gathered, packed, true);
  return gathered;
}

Tensor Group::reduce_scatter(const Tensor& tensor, ReduceOp op) const {
  const char* call = "reduce_scatter";
  check_op(call, op);

  const Tensor packed = checked_rows(call, *this, untracked(call, tensor));
  Tensor part = empty(with_rows(packed, rows_for_each_rank(call, *this, packed)), packed.options());

  impl_->reduce_scatter(part, packed, op);
  return part;
}

Tensor Group::all_to_all(const Tensor& tensor) const {
  const char* call = "all_to_all";
  const Tensor packed = checked_rows(call, *this, untracked(call, tensor));
  const int64_t rows = rows_for_each_rank(call, *this, packed);
  Tensor result = empty(packed.shape(), packed.options());

  PooledVector<Parcel> sends;
  PooledVector<Parcel> receives;
  for (int peer = 0; peer < size(); ++peer) {
    sends.push_back({peer, packed.slice(0, peer * rows, (peer + 1) * rows)});
    receives.push_back({peer, result.slice(0, peer * rows, (peer + 1) * rows)});
  }

  impl_->exchange_parts(call, packed.dtype(), packed.shape(), sends, receives);
  return result;
}

std::vector<Tensor> Group::all_to_all(const std::vector<Tensor>& parts) const {
  const char* call = "all_to_all";
  if (std::ssize(parts) != size()) {
    fail(call, ": there are ", parts.size(), " parts, but group '", name(), "' has ", size(), " ranks");
  }

  PooledVector<Parcel> sends;
  PooledVector<int64_t> own_rows;
  for (int peer = 0; peer < size(); ++peer) {
    const Tensor part = checked_rows(call, *this, untracked(call, parts[peer]));
    const Tensor& first = parts[0];

    if (with_rows(part, 0) != with_rows(first, 0) || part.dtype() != first.dtype() ||
        part.device() != first.device()) {
      fail(call, ": the parts may differ only in their first size, but part 0 is ", first.dtype(), " ",
           first.shape(), " on ", first.device(), ", and part ", peer, " is ", part.dtype(), " ",
           part.shape(), " on ", part.device());
    }
    sends.push_back({peer, part});
    own_rows.push_back(part.size(0));
  }

  PooledVector<int64_t> rows(own_rows.size() * size());  // By sender, then receiver.
  impl_->all_gather_bytes(call, rows.data(), own_rows.data(), size() * sizeof(int64_t));

  std::vector<Tensor> results;
  PooledVector<Parcel> receives;
  for (int peer = 0; peer < size(); ++peer) {
    results.push_back(empty(with_rows(parts[0], rows[peer * size() + rank()]), parts[0].options()));
    receives.push_back({peer, results.back()});
  }

  impl_->exchange_parts(call, parts[0].dtype(), with_rows(parts[0], -1), sends, receives);
  return results;
}

void Group::broadcast(const Tensor& tensor, int root) const {
  check_rank("broadcast", *this, root);
  const Tensor plain = checked_for("broadcast", *this, tensor);

  if (root == rank()) return impl_->broadcast(plain.contiguous(), root);
  write_in_place("broadcast", plain, [&](const Tensor& packed) { impl_->broadcast(packed, root); });
}

void Group::barrier() const {
  refuse_under_capture("barrier", *this);
  impl_->all_gather_bytes("barrier", nullptr, nullptr, 0);
}

void Group::send(const Tensor& tensor, int to) const {
  check_peer("send", *this, to);
  impl_->send(checked_for("send", *this, tensor).contiguous(), to);
}

void Group::receive(const Tensor& tensor, int from) const {
  check_peer("receive", *this, from);
  write_in_place("receive", checked_for("receive", *this, tensor),
                 [&](const Tensor& packed) { impl_->receive(packed, from); });
}

Group Group::split(const std::string& name) const {
  if (name.empty()) fail("split: a group needs a name");

  refuse_under_capture("split", *this);
  return Group(impl_->split(name));
}

}  // namespace tandem::dist
