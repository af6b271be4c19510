#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include <tandem/distributed/comm/transport.h>

namespace tandem::detail {

/// What the library's own code can do with a group. All groups of a process share one order of issue: a call
/// takes effect after every call that was made or started before it, on any group.
///
/// Tensors are contiguous, of any dtype, and on the CPU or the group's device. Nothing here checks that.
/// Calls on the host are compared across ranks. Those through NCCL are only if `checked`, which makes the
/// host wait for the other ranks' hosts.
class GroupImpl {
 public:
  GroupImpl(std::shared_ptr<const Team> team, Device device);

  const Team& team() const { return *team_; }
  const std::string& name() const { return team_->name; }
  Device device() const { return device_; }
  int rank() const { return rank_; }
  int size() const { return size_; }

  // These return at once, and the work overlaps whatever the caller does until it waits. The work sees what
  // was queued on the device before the call. The tensors are kept alive, and must be left alone, until the
  // wait. Without NCCL a GPU tensor is first copied to the host, which waits for the GPU but for no
  // rank.

  Handle start_all_reduce(const Tensor& tensor, dist::ReduceOp op = dist::ReduceOp::sum);

  /// Sums only this rank's among the size() equal parts of `tensor`, in place. The others are left as they
  /// are.
  Handle start_reduce_scatter(const Tensor& tensor);

  /// `gathered` has size() times the elements of `tensor`, which may be this rank's slice of it.
  Handle start_all_gather(const Tensor& gathered, const Tensor& tensor);

  /// Sends and receives any number of parcels in one round. All ranks of the group call it, even with none.
  /// The parcels from one rank to another, which may be itself, are matched in the order of the two lists,
  /// and have equal bytes. Empty ones are skipped. All are on the group's device or all on the CPU; in that
  /// case, on a group of GPUs, every rank lists at least one. A group's first exchange through NCCL cannot be
  /// captured. Errors name `call`.
  Handle start_exchange(const char* call, std::span<const Parcel> sends, std::span<const Parcel> receives);

  /// Finishes that call, and waits for no later one. Under NCCL the device's stream waits, and the host does
  /// not.
  static void wait(Handle call);

  /// Waits for all that was started on any group.
  static void join();

  // These equal a start and a `join`. On the host they run on the calling thread, which saves two hand-offs:
  // use them for the last call of a step, and whenever there is nothing to overlap.

  void all_reduce(const Tensor& tensor, dist::ReduceOp op = dist::ReduceOp::sum, bool checked = false);
  void all_gather(const Tensor& gathered, const Tensor& tensor, bool checked = false);
  void exchange(const char* call, std::span<const Parcel> sends, std::span<const Parcel> receives,
                bool checked = false);

  // These are always checked.

  /// Reduces this rank's among the size() equal parts of `tensor` into `part`.
  void reduce_scatter(const Tensor& part, const Tensor& tensor, dist::ReduceOp op);

  /// An exchange of parts of a tensor, whose `dtype` and `shape` are compared too. A size of -1 is left open.
  void exchange_parts(const char* call, DType dtype, const Shape& shape, std::span<const Parcel> sends,
                      std::span<const Parcel> receives);

  void broadcast(const Tensor& tensor, int root);
  void send(const Tensor& tensor, int to);
  void receive(const Tensor& tensor, int from);

  /// Gathers up to four CPU tensors, whose first sizes may differ by rank, in one exchange. Part p of rank r
  /// is element `r * parts.size() + p` of the result; this rank's are `parts` themselves.
  PooledVector<Tensor> all_gather_ragged(std::span<const Tensor> parts, const char* call = "all_gather");

  /// Gathers `bytes` of host memory from each rank into `gathered`. It never
  /// waits for NCCL or the GPU. Under capture it happens at once, and is not recorded. Errors name `call`.
  void all_gather_bytes(const char* call, void* gathered, const void* mine, size_t bytes);

  /// Replaces each of the host's `numbers` by those of all ranks, combined in rank order.
  template <class Number, class Combine>
  void combine_numbers(const char* call, PooledVector<Number>& numbers, Combine combine) {
    const size_t count = numbers.size();
    PooledVector<Number> all(count * size());
    all_gather_bytes(call, all.data(), numbers.data(), count * sizeof(Number));

    for (size_t index = 0; index < all.size(); ++index) {
      numbers[index % count] = index < count ? all[index] : combine(numbers[index % count], all[index]);
    }
  }

  /// The same for a text of any length.
  std::vector<std::string> all_gather_text(const char* call, const std::string& mine);

  /// Whether calls with tensors on the group's device can be recorded in a graph.
  bool can_capture() const;

  /// Whether all its calls on the host go through shared memory.
  bool shares_memory() const;

  std::shared_ptr<GroupImpl> split(const std::string& name);

 private:
  Handle issue(Request request);
  Handle issue(const Call& call, const Tensor& output, const Tensor& input, CallMode mode);
  Handle issue_all_reduce(const Tensor& tensor, dist::ReduceOp op, CallMode mode);
  Handle issue_all_gather(const Tensor& gathered, const Tensor& tensor, CallMode mode);
  Handle issue_exchange(const Call& call, std::span<const Parcel> sends, std::span<const Parcel> receives,
                        CallMode mode);

  std::shared_ptr<const Team> team_;
  Device device_;
  int rank_;
  int size_;
};

/// `Runtime::capture`, for work that may hold collectives of any groups. Each launch of the result is under
/// the deadline. The graph is destroyed before the communicators that it uses, even if it is never freed.
std::unique_ptr<Graph> capture_with_collectives(Device device, const std::function<void()>& work);

}  // namespace tandem::detail
