#pragma once

#include <cstring>

#include <tandem/distributed/comm/host/collectives.h>

namespace tandem::detail {

/// A call's opening message.
struct HostCollectives::Mailbox {
  static constexpr size_t header_bytes = 256;

  Call call;
  std::array<int64_t, max_parts> rows;  ///< Of a ragged all-gather's parts.
  uint64_t balance;                     ///< Of an exchange: see `balance_of`.
  alignas(64) std::array<std::byte, GlooLink::max_message_bytes - header_bytes> payload;

  std::span<std::byte> message(size_t payload_bytes) {
    static_assert(sizeof(Mailbox) == GlooLink::max_message_bytes);
    return {reinterpret_cast<std::byte*>(this), header_bytes + payload_bytes};
  }

  size_t ragged_bytes() const {
    size_t bytes = 0;
    for (int part = 0; part < call.dim; ++part) {
      bytes += rows[part] * call.sizes[part];
    }
    return bytes;
  }
};

/// Whether a payload goes in the opening message. Beyond this, sending all of it to everyone costs more than
/// the further rounds that share out the work.
inline bool rides_along(size_t bytes) {
  return bytes <= 32 * 1024;
}

inline std::span<std::byte> bytes_of(const Tensor& tensor) {
  return {data_of(tensor), static_cast<size_t>(tensor.nbytes())};
}

/// Returns the end of the copy. Unlike memmove it takes the null pointer of an empty tensor.
inline std::byte* copy_bytes(std::byte* to, const std::byte* from, size_t count) {
  if (count > 0 && to != from) std::memmove(to, from, count);
  return to + count;
}

inline HostCollectives::Mailbox& HostCollectives::mailbox(int rank) {
  return static_cast<Mailbox*>(mailboxes_.raw_data())[rank];
}

template <class SwapWith>
void HostCollectives::swap(const Call& call, const Team& team, const SwapWith& swap_with) {
  swaps_.clear();
  for (int position = 0; position < team.size(); ++position) {
    const int rank = team.ranks[position];
    if (rank != team.self && takes_part(call, rank)) swaps_.push_back(swap_with(rank, position));
  }
  mesh_.exchange(call, swaps_);
}

}  // namespace tandem::detail
