#include <algorithm>
#include <cstring>
#include <utility>

#include <tandem/core/factories.h>
#include <tandem/core/internal/backend.h>
#include <tandem/core/internal/fail.h>
#include <tandem/core/internal/host_mirror.h>
#include <tandem/data/internal/rows.h>
#include <tandem/data/internal/stored_bags.h>

namespace tandem::detail {
namespace {

void check_packed(const Bags& bags, int64_t field) {
  const auto is_list = [](const Tensor& tensor) {
    return tensor.dim() == 1 && (tensor.dtype() == DType::int32 || tensor.dtype() == DType::int64);
  };

  if (!is_list(bags.ids) || !is_list(bags.offsets)) {
    fail("dataset: field ", field, " has ids ", bags.ids.dtype(), " ", bags.ids.shape(), " and offsets ",
         bags.offsets.dtype(), " ", bags.offsets.shape(), ", not integers [slots] and [bags]");
  }
  if (bags.weights.defined() && bags.weights.shape() != bags.ids.shape())
    fail("dataset: field ", field, " has weights ", bags.weights.shape(), " for ids ", bags.ids.shape());
}

/// Four tensors for each field of bags, as one row of a layout.
enum PackedPart { offsets_part, end_part, ids_part, weights_part, packed_parts };

void write_packed(const BagParts& field, const Tensor* parts) {
  int64_t* ids = parts[ids_part].data<int64_t>();
  float* weights = parts[weights_part].data<float>();
  int64_t* offset = parts[offsets_part].data<int64_t>();
  int64_t slot = 0;

  for (const StoredBag& bag : std::span(field.rows.get(), parts[offsets_part].numel())) {
    *offset++ = slot;
    std::copy_n(bag.ids.get(), bag.length, ids + slot);
    if (field.has_weights) std::copy_n(bag.weights, bag.length, weights + slot);
    slot += bag.length;
  }
  *parts[end_part].data<int64_t>() = slot;

  // Every table has a row 0, so a fetch can take the room along.
  std::fill(ids + slot, ids + parts[ids_part].numel(), 0);
  if (field.has_weights) std::fill(weights + slot, weights + parts[weights_part].numel(), 0);
}

}  // namespace

StoredBag StoredBag::copy_of(std::span<const int64_t> ids, std::span<const float> weights) {
  if (ids.empty()) return {};

  const auto memory = std::make_shared<int64_t[]>(ids.size() + (weights.size() + 1) / 2);
  int64_t* after_ids = std::ranges::copy(ids, memory.get()).out;
  if (!weights.empty()) std::memcpy(after_ids, weights.data(), weights.size_bytes());

  return {{memory, memory.get()}, reinterpret_cast<const float*>(after_ids), std::ssize(ids)};
}

std::shared_ptr<StoredBag[]> stored_bags_of(const data::Batch& batch, int64_t field) {
  if (const auto& rows = batch.parts_of(field)->rows) return rows;

  const Bags given = batch.bags(field);
  check_packed(given, field);

  const auto as = [](const Tensor& tensor, DType dtype) {
    return tensor.defined() ? tensor.detach().to(Device::cpu()).to(dtype).contiguous() : tensor;
  };
  const auto bags = std::make_shared<const Bags>(
      Bags{as(given.ids, DType::int64), as(given.offsets, DType::int64), as(given.weights, DType::float32)});

  const int64_t* ids = bags->ids.data<int64_t>();
  const int64_t* offsets = bags->offsets.data<int64_t>();
  const float* weights = bags->weights.defined() ? bags->weights.data<float>() : nullptr;

  const int64_t slots = bags->ids.numel();
  const int64_t last_end = given.end.defined() ? given.end.item<int64_t>() : slots;
  auto rows = std::make_shared<StoredBag[]>(batch.size());

  for (int64_t row = 0, begin = 0; row < batch.size(); ++row) {
    const int64_t end = row + 1 < batch.size() ? offsets[row + 1] : last_end;

    if (offsets[row] != begin || end < begin || end > slots) {
      fail("dataset: bag ", row, " of field ", field, " reaches from ", offsets[row], " to ", end,
           "; offsets start at 0, never fall, and stay within the ", slots, " ids");
    }
    rows[row] = {{bags, ids + begin}, weights ? weights + begin : nullptr, end - begin};
    begin = end;
  }
  return rows;
}

/// On a GPU it only grows, and by a quarter at least, so that a captured step soon meets no new shapes.
int64_t BagPacker::room_for(size_t field, int64_t slots) {
  if (device_.is_cpu()) return slots;

  room_.resize(std::max(room_.size(), field + 1));
  if (slots > room_[field]) room_[field] = slots + slots / 4 + 32;
  return room_[field];
}

PooledVector<Bags> BagPacker::pack(std::span<const BagParts> fields, int64_t rows) {
  std::vector<data::Field> parts;

  for (const BagParts& field : fields) {
    int64_t slots = 0;
    for (const StoredBag& bag : std::span(field.rows.get(), rows)) {
      slots += bag.length;
    }

    const int64_t room = room_for(&field - fields.data(), slots);
    parts.insert(parts.end(), {{{rows}, DType::int64},
                               {{}, DType::int64},
                               {{room}, DType::int64},
                               {{field.has_weights ? room : 0}, DType::float32}});
  }

  const RowLayout layout(std::move(parts));
  const Tensor buffer = empty({layout.buffer_bytes(1)}, {.dtype = DType::uint8, .pinned = !device_.is_cpu()});
  data::Batch packed = layout.view(buffer, 1);

  for (size_t field = 0; field < fields.size(); ++field) {
    write_packed(fields[field], packed.begin() + field * packed_parts);
  }

  if (!device_.is_cpu()) {
    const Tensor on_device = empty(buffer.shape(), {.dtype = DType::uint8, .device = device_});
    const data::Batch on_host = std::exchange(packed, layout.view(on_device, 1));

    backend(device_).runtime.transfer(on_device, buffer);
    mirror_ids({packed.begin(), packed.end()}, {on_host.begin(), on_host.end()});
  }

  PooledVector<Bags> all;
  for (const Tensor* own = packed.begin(); const BagParts& field : fields) {
    all.push_back({own[ids_part][0], own[offsets_part][0],
                   field.has_weights ? own[weights_part][0] : Tensor(), own[end_part][0]});
    own += packed_parts;
  }
  return all;
}

void BagPacker::pack_into(data::Batch& batch, std::span<const BagParts> fields) {
  if (fields.empty()) return;

  const PooledVector<Bags> all = pack(fields, batch.size());
  for (size_t i = 0; i < all.size(); ++i) {
    BagParts& parts = batch.bag_parts()[batch.parts_of(fields[i].field) - batch.bag_parts().data()];

    batch.begin()[parts.field] = all[i].offsets;
    parts = {parts.field, parts.has_weights, nullptr, all[i].ids, all[i].weights, all[i].end};
  }
}

data::Batch with_packed_bags(data::Batch batch) {
  for (const BagParts& parts : batch.bag_parts()) {
    if (parts.rows) BagPacker(Device::cpu()).pack_into(batch, {&parts, 1});
  }
  return batch;
}

}  // namespace tandem::detail
