#include <algorithm>
#include <utility>

#include <tandem/core/factories.h>
#include <tandem/core/internal/backend.h>
#include <tandem/core/internal/fail.h>
#include <tandem/core/internal/tensor_impl.h>
#include <tandem/distributed/comm/group_impl.h>
#include <tandem/distributed/comm/service.h>
#include <tandem/distributed/comm/session.h>
#include <tandem/distributed/launch/ranks_text.h>

namespace tandem::detail {
namespace {

/// The session, for the length of one call. Calls from two threads at once would have no defined order.
class Turn {
 public:
  Turn() : session_(*session()) {
    if (session_.in_call.exchange(true, std::memory_order_acquire)) {
      fail("dist: two threads are making calls on groups at once; make all of them from one thread");
    }
  }

  ~Turn() { session_.in_call.store(false, std::memory_order_release); }
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;

  Session* operator->() const { return &session_; }

  void join() const {
    for (Transport* transport : session_.transports) {
      transport->wait_for_all();
    }
  }

 private:
  Session& session_;
};

/// Ranks that still need something of this one could never come to the call.
void serve_before_collective(const Team& team) {
  Service::within(team, &Service::meet);
}

std::string text_in(const Tensor& characters) {
  return {static_cast<const char*>(characters.raw_data()), static_cast<size_t>(characters.numel())};
}

/// The exchange of a rank that is alone.
void copy_parcels(const Call& call, std::span<const Parcel> sends, std::span<const Parcel> receives) {
  const auto take_next = [](std::span<const Parcel>& parcels) -> const Tensor* {
    while (!parcels.empty()) {
      const Tensor& first = std::exchange(parcels, parcels.subspan(1)).front().tensor;
      if (first.numel() > 0) return &first;
    }
    return nullptr;
  };

  while (true) {
    const Tensor* from = take_next(sends);
    const Tensor* to = take_next(receives);
    if (!from && !to) return;

    if (!from || !to || from->nbytes() != to->nbytes()) {
      fail(title(call), ": a rank sends itself a parcel of ", from ? from->nbytes() : 0,
           " bytes, and expects ", to ? to->nbytes() : 0);
    }
    if (from->raw_data() != to->raw_data())
      reinterpret(*to, from->dtype(), from->shape()).copy_(from->detach());
  }
}

}  // namespace

GroupImpl::GroupImpl(std::shared_ptr<const Team> team, Device device)
    : team_(std::move(team)), device_(device), rank_(team_->position_of(team_->self)), size_(team_->size()) {}

Handle GroupImpl::issue(Request request) {
  if (request.work.call.kind != CallKind::transfer) serve_before_collective(*team_);

  const Turn turn;
  const CallMode mode = request.mode;

  Transport& transport = turn->transport_for(*team_, request.device);
  const Handle handle = transport.start(std::move(request));

  if (mode != CallMode::overlapped) turn.join();
  return handle;
}

Handle GroupImpl::issue(const Call& call, const Tensor& output, const Tensor& input, CallMode mode) {
  return issue(request_for(call, team_, mode, output, input));
}

Handle GroupImpl::issue_all_reduce(const Tensor& tensor, dist::ReduceOp op, CallMode mode) {
  if (size_ == 1) {
    if (mode != CallMode::overlapped) join();
    return {};
  }

  Call call(CallKind::all_reduce, "all_reduce", *team_, tensor);
  call.op = op;
  return issue(call, tensor, tensor, mode);
}

Handle GroupImpl::issue_all_gather(const Tensor& gathered, const Tensor& tensor, CallMode mode) {
  if (size_ > 1)
    return issue(Call(CallKind::all_gather, "all_gather", *team_, tensor), gathered, tensor, mode);

  if (mode != CallMode::overlapped) join();
  if (gathered.raw_data() != tensor.raw_data())
    reinterpret(gathered, tensor.dtype(), tensor.shape()).copy_(tensor);
  return {};
}

Handle GroupImpl::issue_exchange(const Call& call, std::span<const Parcel> sends,
                                 std::span<const Parcel> receives, CallMode mode) {
  const std::span<const Parcel> some = sends.empty() ? receives : sends;
  const Device device = some.empty() ? device_ : some[0].tensor.device();

  for (const std::span<const Parcel> parcels : {sends, receives}) {
    for (const auto& [peer, tensor] : parcels) {
      if (peer < 0 || peer >= size_) fail(title(call), ": there is no rank ", peer);
      if (tensor.device() != device)
        fail(title(call), ": the parcels are on ", device, " and on ", tensor.device());
    }
  }

  if (size_ > 1) {
    return issue({{call, team_, nullptr, nullptr, sends, receives}, mode, device});
  }

  if (mode != CallMode::overlapped) join();
  copy_parcels(call, sends, receives);
  return {};
}

Handle GroupImpl::start_all_reduce(const Tensor& tensor, dist::ReduceOp op) {
  return issue_all_reduce(tensor, op, CallMode::overlapped);
}

Handle GroupImpl::start_reduce_scatter(const Tensor& tensor) {
  if (size_ == 1) return {};

  const int64_t count = tensor.numel() / size_;
  const Tensor own = reinterpret(tensor, tensor.dtype(), {count}, rank_ * count * size_of(tensor.dtype()));
  return issue(Call(CallKind::reduce_scatter, "reduce_scatter", *team_, tensor), own, tensor,
               CallMode::overlapped);
}

Handle GroupImpl::start_all_gather(const Tensor& gathered, const Tensor& tensor) {
  return issue_all_gather(gathered, tensor, CallMode::overlapped);
}

Handle GroupImpl::start_exchange(const char* call, std::span<const Parcel> sends,
                                 std::span<const Parcel> receives) {
  return issue_exchange(Call(CallKind::exchange, call, *team_), sends, receives, CallMode::overlapped);
}

void GroupImpl::wait(Handle call) {
  if (!call.transport) return;

  const Turn turn;
  call.transport->wait(call.number);
}

void GroupImpl::join() {
  if (session()) Turn().join();
}

void GroupImpl::all_reduce(const Tensor& tensor, dist::ReduceOp op, bool checked) {
  issue_all_reduce(tensor, op, checked ? CallMode::checked : CallMode::blocking);
}

void GroupImpl::all_gather(const Tensor& gathered, const Tensor& tensor, bool checked) {
  issue_all_gather(gathered, tensor, checked ? CallMode::checked : CallMode::blocking);
}

void GroupImpl::exchange(const char* call, std::span<const Parcel> sends, std::span<const Parcel> receives,
                         bool checked) {
  issue_exchange(Call(CallKind::exchange, call, *team_), sends, receives,
                 checked ? CallMode::checked : CallMode::blocking);
}

void GroupImpl::reduce_scatter(const Tensor& part, const Tensor& tensor, dist::ReduceOp op) {
  if (size_ == 1) {
    join();
    part.copy_(tensor);
    return;
  }

  Call call(CallKind::reduce_scatter, "reduce_scatter", *team_, tensor);
  call.op = op;
  issue(call, part, tensor, CallMode::checked);
}

void GroupImpl::exchange_parts(const char* call, DType dtype, const Shape& shape,
                               std::span<const Parcel> sends, std::span<const Parcel> receives) {
  issue_exchange(Call(CallKind::exchange, call, *team_, dtype, shape), sends, receives, CallMode::checked);
}

void GroupImpl::broadcast(const Tensor& tensor, int root) {
  if (size_ == 1) return join();

  Call call(CallKind::broadcast, "broadcast", *team_, tensor);
  call.from = team_->ranks[root];
  issue(call, root == rank_ ? Tensor() : tensor, root == rank_ ? tensor : Tensor(), CallMode::checked);
}

void GroupImpl::send(const Tensor& tensor, int to) {
  Call call(CallKind::transfer, "send", *team_, tensor);
  call.from = team_->self;
  call.to = team_->ranks[to];
  issue(call, {}, tensor, CallMode::checked);
}

void GroupImpl::receive(const Tensor& tensor, int from) {
  Call call(CallKind::transfer, "receive", *team_, tensor);
  call.from = team_->ranks[from];
  call.to = team_->self;
  issue(call, tensor, {}, CallMode::checked);
}

PooledVector<Tensor> GroupImpl::all_gather_ragged(std::span<const Tensor> parts, const char* call) {
  if (parts.size() > HostCollectives::max_parts) fail(call, ": ", parts.size(), " parts are too many");
  if (size_ == 1) return {parts.begin(), parts.end()};

  serve_before_collective(*team_);
  return Turn()->host.when_idle().all_gather_ragged(call, *team_, parts);
}

void GroupImpl::all_gather_bytes(const char* call, void* gathered, const void* mine, size_t bytes) {
  Work work = {Call(CallKind::bytes, call, *team_), team_, static_cast<const std::byte*>(mine),
               static_cast<std::byte*>(gathered)};
  work.call.count = static_cast<int64_t>(bytes);

  if (size_ == 1) {
    std::copy_n(work.input, bytes, work.output);
    return;
  }

  serve_before_collective(*team_);
  const Turn turn;
  Transport& transport = turn->transport_for(*team_, Device::cpu());
  transport.start({std::move(work), CallMode::checked});
  transport.wait_for_all();
}

std::vector<std::string> GroupImpl::all_gather_text(const char* call, const std::string& mine) {
  const Tensor characters = tensor(std::vector<uint8_t>(mine.begin(), mine.end()));

  std::vector<std::string> texts;
  for (const Tensor& theirs : all_gather_ragged({&characters, 1}, call)) {
    texts.push_back(text_in(theirs));
  }
  return texts;
}

bool GroupImpl::can_capture() const {
  return backend(device_).runtime.can_capture() &&
         (size_ == 1 || session()->transport_for(*team_, device_).can_capture());
}

bool GroupImpl::shares_memory() const {
  return size_ > 1 && session()->mesh.shares_memory(*team_);
}

std::shared_ptr<GroupImpl> GroupImpl::split(const std::string& name) {
  const std::vector<std::string> names = all_gather_text("split", name);
  const auto team = std::make_shared<Team>(Team{.name = name, .self = team_->self});

  for (int position = 0; position < size_; ++position) {
    if (names[position] == name) team->ranks.push_back(team_->ranks[position]);
  }
  team->id = std::hash<std::string>()(text(team_->id, " ", ranks_text(team->ranks), " ", name));

  if (team->size() > 1) {
    const Turn turn;
    for (Transport* transport : turn->transports) {
      transport->connect(team);
    }
  }
  return std::make_shared<GroupImpl>(team, device_);
}

std::unique_ptr<Graph> capture_with_collectives(Device device, const std::function<void()>& work) {
  if (!session()) return backend(device).runtime.capture(work);
  return session()->transport_for(*session()->world, device).capture(device, work);
}

}  // namespace tandem::detail
