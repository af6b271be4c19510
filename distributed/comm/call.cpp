#include <algorithm>
#include <numeric>
#include <string_view>

#include <tandem/core/internal/fail.h>
#include <tandem/distributed/comm/call.h>

namespace tandem::detail {
namespace {

Call::Label label_of(std::string_view name) {
  Call::Label label = {};
  name.copy(label.data(), label.size() - 1);
  return label;
}

std::string label_text(const Call::Label& label) {
  return {label.begin(), std::find(label.begin(), label.end(), '\0')};
}

Shape sizes_of(const Call& call) {
  if (call.dim > Call::max_sizes) return {call.count};

  Shape shape;
  shape.assign(call.sizes.begin(), call.sizes.begin() + std::max(call.dim, 0));
  return shape;
}

const char* op_name(dist::ReduceOp op) {
  switch (op) {
    case dist::ReduceOp::sum: return "sum";
    case dist::ReduceOp::max: return "max";
    case dist::ReduceOp::min: return "min";
  }
  return "unknown";
}

std::string arguments_text(const Call& call) {
  std::string tensor = text(" of ", call.dtype, " ", sizes_of(call));

  switch (call.kind) {
    case CallKind::all_reduce:
    case CallKind::reduce_scatter: return text(" (", op_name(call.op), ")", tensor);
    case CallKind::all_gather: return tensor;
    case CallKind::broadcast: return text(tensor, " from rank ", call.from);
    case CallKind::transfer: return text(tensor, " from rank ", call.from, " to rank ", call.to);
    case CallKind::exchange: return call.dim == 0 ? "" : tensor;
    case CallKind::ragged: return text(" of rows of ", sizes_of(call), " bytes");
    case CallKind::bytes: return call.count == 0 ? "" : text(" of ", call.count, " bytes");
  }
  return "";
}

}  // namespace

int Team::position_of(int rank) const {
  return static_cast<int>(std::lower_bound(ranks.begin(), ranks.end(), rank) - ranks.begin());
}

Call::Call(CallKind kind, const char* name, const Team& team)
    : name(label_of(name)), group(label_of(team.name)), group_id(team.id), kind(kind) {}

Call::Call(CallKind kind, const char* name, const Team& team, const Tensor& tensor)
    : Call(kind, name, team, tensor.dtype(), tensor.shape()) {}

Call::Call(CallKind kind, const char* name, const Team& team, DType dtype, const Shape& shape)
    : Call(kind, name, team) {
  this->dtype = dtype;
  count = std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies());
  dim = static_cast<int32_t>(shape.size());
  std::copy_n(shape.begin(), std::min(dim, max_sizes), sizes.begin());
}

std::byte* data_of(const Tensor& tensor) {
  return tensor.defined() ? static_cast<std::byte*>(tensor.raw_data()) : nullptr;
}

size_t bytes_in(const Work& work) {
  if (work.call.kind != CallKind::exchange) return work.call.bytes();

  size_t bytes = 0;
  for (const std::span<const Parcel> parcels : {work.sends, work.receives}) {
    for (const Parcel& parcel : parcels) {
      bytes += parcel.tensor.nbytes();
    }
  }
  return bytes;
}

bool takes_part(const Call& call, int rank) {
  return call.kind != CallKind::transfer || rank == call.from || rank == call.to;
}

bool match(const Call& a, const Call& b) {
  if (a.kind != CallKind::transfer) return a == b;

  Call renamed = b;
  renamed.name = a.name;
  return a == renamed;
}

std::string title(const Call& call) {
  return text(label_text(call.name), " on '", label_text(call.group), "'");
}

std::string describe(const Call& call) {
  return text(label_text(call.name), arguments_text(call), call.through_nccl ? " through NCCL" : "", " on '",
              label_text(call.group), "'");
}

}  // namespace tandem::detail
