#pragma once

#include <array>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include <tandem/distributed/group.h>

namespace tandem::detail {

/// Who is in a group. Below GroupImpl, and in every message, ranks have their numbers in the world.
struct Team {
  std::string name;
  uint64_t id = 0;         ///< The same on all members, and different for any other group.
  std::vector<int> ranks;  ///< Ascending.
  int self = 0;

  int size() const { return static_cast<int>(ranks.size()); }
  int position_of(int rank) const;
};

/// Switches over it have no default, so the compiler lists the places that a new kind needs.
enum class CallKind : uint8_t {
  all_reduce,
  reduce_scatter,
  all_gather,
  broadcast,
  transfer,
  exchange,
  ragged,
  bytes
};

/// What a rank is about to do. Ranks swap and compare these before any data moves, since neither Gloo nor
/// NCCL survives calls that differ.
struct Call {
  using Label = std::array<char, 40>;
  static constexpr int max_sizes = 6;

  Call() = default;
  Call(CallKind kind, const char* name, const Team& team);
  Call(CallKind kind, const char* name, const Team& team, const Tensor& tensor);

  /// A size of -1 stands for one that may differ by rank.
  Call(CallKind kind, const char* name, const Team& team, DType dtype, const Shape& shape);

  Label name = {};
  Label group = {};
  uint64_t group_id = 0;

  int64_t count = 0;
  std::array<int64_t, max_sizes> sizes = {};
  int32_t dim = 0;

  int32_t from = -1;
  int32_t to = -1;
  dist::ReduceOp op = dist::ReduceOp::sum;
  CallKind kind = CallKind::bytes;
  DType dtype = DType::uint8;
  bool through_nccl = false;

  size_t bytes() const { return count * size_of(dtype); }

  friend bool operator==(const Call&, const Call&) = default;
};

/// What an exchange sends to one rank, or receives from it.
struct Parcel {
  int peer;  ///< A rank of the group.
  Tensor tensor;
};

/// A call with its memory. An all-reduce works in place.
struct Work {
  Call call;
  std::shared_ptr<const Team> team;
  const std::byte* input = nullptr;
  std::byte* output = nullptr;

  // An exchange has these in their place.
  std::span<const Parcel> sends = {};
  std::span<const Parcel> receives = {};
};

/// Null for no tensor.
std::byte* data_of(const Tensor& tensor);

/// The size of the call's tensor, or of all its parcels.
size_t bytes_in(const Work& work);

/// For a member of the call's group: a send involves only two of them.
bool takes_part(const Call& call, int rank);

/// Whether two ranks' calls belong together: they are equal, or a send and its receive.
bool match(const Call& a, const Call& b);

/// "all_reduce on 'world'"
std::string title(const Call& call);

/// "all_reduce (sum) of float32 [3, 4] on 'world'"
std::string describe(const Call& call);

}  // namespace tandem::detail
