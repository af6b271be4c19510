#include <tandem/core/factories.h>
#include <tandem/core/internal/tensor_impl.h>
#include <tandem/distributed/comm/nccl/bundles.h>

namespace tandem::detail {
namespace {

/// A peer's parcels, if they are so few, need not pay for the copies. One of NCCL's kernels holds about 250
/// batches, and a parcel for each of 8 peers takes up to 64.
int most_loose_parcels(int ranks, bool is_one_machine) {
  return is_one_machine ? std::clamp(32 / ranks, 1, 4) : 1;
}

int64_t room_in_bundle(const Tensor& tensor) {
  constexpr int64_t alignment = 16;
  return (tensor.nbytes() + alignment - 1) / alignment * alignment;
}

struct PeerLoad {
  int parcels = 0;
  int64_t bytes = 0;

  Tensor bundle;
  int64_t filled = 0;
};

}  // namespace

Bundles::Bundles(std::span<const Parcel> given, int ranks, bool is_one_machine, Direction direction) {
  PooledVector<PeerLoad> loads(ranks);
  for (const auto& [peer, tensor] : given) {
    loads[peer].parcels += tensor.numel() > 0;
    loads[peer].bytes += room_in_bundle(tensor);
  }

  for (const auto& [peer, tensor] : given) {
    PeerLoad& load = loads[peer];

    if (load.parcels <= most_loose_parcels(ranks, is_one_machine)) {
      parcels.push_back({peer, tensor});
      continue;
    }

    if (!load.bundle.defined()) {
      load.bundle = empty({load.bytes}, {DType::uint8, tensor.device()});
      parcels.push_back({peer, load.bundle});
    }

    const Tensor place = reinterpret(load.bundle, tensor.dtype(), tensor.shape(), load.filled);
    copies.push_back(direction == outgoing ? TensorCopy{place, tensor.detach()}
                                           : TensorCopy{tensor.detach(), place});
    load.filled += room_in_bundle(tensor);
  }
}

}  // namespace tandem::detail
