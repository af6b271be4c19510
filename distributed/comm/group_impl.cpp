#include <algorithm>

#include <tandem/core/factories.h>
#include <tandem/core/internal/backend.h>
#include <tandem/core/internal/fail.h>
#include <tandem/core/internal/tensor_impl.h>
#include <tandem/distributed/comm/group_impl.h>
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
    session_.gloo.join();
    if (session_.nccl) session_.nccl->join();
  }

 private:
  Session& session_;
};

std::string text_in(const Tensor& characters) {
  return {static_cast<const char*>(characters.raw_data()), static_cast<size_t>(characters.numel())};
}

}  // namespace

GroupImpl::GroupImpl(std::shared_ptr<const Team> team, Device device)
    : team_(std::move(team)), device_(device), rank_(team_->position_of(team_->self)), size_(team_->size()) {}

const std::string& GroupImpl::name() const {
  return team_->name;
}

void GroupImpl::issue(Call call, const Tensor& output, const Tensor& input, Mode mode) {
  const Turn turn;
  const Device device = (input.defined() ? input : output).device();
  call.through_nccl = device.is_cuda() && turn->nccl;

  if (call.through_nccl) {
    if (mode == Mode::checked) {
      turn->gloo.join();
      turn->host.agree(call, *team_);
    }
    turn->nccl->start({call, team_}, output, input);
  } else {
    if (backend(device).runtime.is_capturing()) {
      fail(title(call), ": a call through Gloo cannot be captured; give each rank a GPU of its own");
    }
    turn->gloo.start({call, team_}, output, input, mode == Mode::started);
  }

  if (mode != Mode::started) turn.join();
}

void GroupImpl::issue_all_reduce(const Tensor& tensor, dist::ReduceOp op, Mode mode) {
  if (size_ == 1) {
    if (mode != Mode::started) join();
    return;
  }

  Call call(CallKind::all_reduce, "all_reduce", *team_, tensor);
  call.op = op;
  issue(call, tensor, tensor, mode);
}

void GroupImpl::issue_all_gather(const Tensor& gathered, const Tensor& tensor, Mode mode) {
  if (size_ > 1)
    return issue(Call(CallKind::all_gather, "all_gather", *team_, tensor), gathered, tensor, mode);

  if (mode != Mode::started) join();
  if (gathered.raw_data() != tensor.raw_data())
    reinterpret(gathered, tensor.dtype(), tensor.shape()).copy_(tensor);
}

void GroupImpl::start_all_reduce(const Tensor& tensor, dist::ReduceOp op) {
  issue_all_reduce(tensor, op, Mode::started);
}

void GroupImpl::start_reduce_scatter(const Tensor& tensor) {
  if (size_ == 1) return;
  issue(Call(CallKind::reduce_scatter, "reduce_scatter", *team_, tensor), tensor, tensor, Mode::started);
}

void GroupImpl::start_all_gather(const Tensor& gathered, const Tensor& tensor) {
  issue_all_gather(gathered, tensor, Mode::started);
}

void GroupImpl::join() {
  if (session()) Turn().join();
}

void GroupImpl::all_reduce(const Tensor& tensor, dist::ReduceOp op, bool checked) {
  issue_all_reduce(tensor, op, checked ? Mode::checked : Mode::joined);
}

void GroupImpl::all_gather(const Tensor& gathered, const Tensor& tensor, bool checked) {
  issue_all_gather(gathered, tensor, checked ? Mode::checked : Mode::joined);
}

void GroupImpl::broadcast(const Tensor& tensor, int root) {
  if (size_ == 1) return join();

  Call call(CallKind::broadcast, "broadcast", *team_, tensor);
  call.from = team_->ranks[root];
  issue(call, root == rank_ ? Tensor() : tensor, root == rank_ ? tensor : Tensor(), Mode::checked);
}

void GroupImpl::send(const Tensor& tensor, int to) {
  Call call(CallKind::transfer, "send", *team_, tensor);
  call.from = team_->self;
  call.to = team_->ranks[to];
  issue(call, {}, tensor, Mode::checked);
}

void GroupImpl::receive(const Tensor& tensor, int from) {
  Call call(CallKind::transfer, "receive", *team_, tensor);
  call.from = team_->ranks[from];
  call.to = team_->self;
  issue(call, tensor, {}, Mode::checked);
}

PooledVector<Tensor> GroupImpl::all_gather_ragged(std::span<const Tensor> parts, const char* call) {
  if (parts.size() > HostCollectives::max_parts) fail(call, ": ", parts.size(), " parts are too many");
  if (size_ == 1) return {parts.begin(), parts.end()};

  const Turn turn;
  turn->gloo.join();
  return turn->host.all_gather_ragged(call, *team_, parts);
}

void GroupImpl::all_gather_bytes(const char* call, void* gathered, const void* mine, size_t bytes) {
  Work work = {Call(CallKind::bytes, call, *team_), team_, static_cast<const std::byte*>(mine),
               static_cast<std::byte*>(gathered)};
  work.call.count = static_cast<int64_t>(bytes);

  if (size_ == 1) {
    std::copy_n(work.input, bytes, work.output);
    return;
  }

  const Turn turn;
  turn->gloo.join();
  turn->host.run(work);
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
  return backend(device_).runtime.can_capture() && (size_ == 1 || session()->nccl);
}

std::shared_ptr<GroupImpl> GroupImpl::split(const std::string& name) {
  const std::vector<std::string> names = all_gather_text("split", name);
  const auto team = std::make_shared<Team>(Team{.name = name, .self = team_->self});

  for (int position = 0; position < size_; ++position) {
    if (names[position] == name) team->ranks.push_back(team_->ranks[position]);
  }
  team->id = std::hash<std::string>()(text(team_->id, " ", ranks_text(team->ranks), " ", name));

  if (team->size() > 1 && session()->nccl) Turn()->nccl->connect(team);
  return std::make_shared<GroupImpl>(team, device_);
}

std::unique_ptr<Graph> capture_with_collectives(Device device, const std::function<void()>& work) {
  const bool has_nccl = device.is_cuda() && session() && session()->nccl;
  return has_nccl ? session()->nccl->capture(work) : backend(device).runtime.capture(work);
}

}  // namespace tandem::detail
