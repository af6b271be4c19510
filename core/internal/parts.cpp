#include <algorithm>
#include <cmath>
#include <cstring>
#include <tuple>

#include <tandem/core/factories.h>
#include <tandem/core/internal/parts.h>
#include <tandem/core/internal/sharded_storage.h>
#include <tandem/core/internal/state_check.h>
#include <tandem/core/internal/table_tag.h>

namespace tandem::detail {
namespace {

constexpr int64_t chunk_elements = 1 << 18;

struct StandInTag final : TableTag {
  explicit StandInTag(StoredTensor stored) : stored(std::move(stored)) {}

  StoredTensor stored;

  // So that a table which several modules share is read once.
  Tensor loaded_into;
  uint64_t version_loaded = 0;
};

StandInTag* stand_in_tag(const Tensor& tensor) {
  return tensor.defined() ? dynamic_cast<StandInTag*>(table_tag(tensor)) : nullptr;
}

/// Has `read(memory, first, count)` fill `destination`, a range of its first dimension at a time.
template <class Read>
void read_in_chunks(const Tensor& destination, const StoredTensor& stored, const Read& read) {
  if (destination.numel() == 0) return;
  const int64_t at_once = std::max<int64_t>(1, chunk_elements / (destination.numel() / destination.size(0)));

  for (int64_t first = 0; first < destination.size(0); first += at_once) {
    const Tensor place = destination.slice(0, first, first + at_once);
    const bool is_direct =
        !place.device().is_cuda() && place.dtype() == stored.dtype() && place.is_contiguous();
    const Tensor chunk = is_direct ? place : empty(place.shape(), {.dtype = stored.dtype()});

    read(static_cast<std::byte*>(chunk.raw_data()), first, chunk.size(0));
    if (!is_direct) place.copy_(chunk);
  }
  mark_changed(destination);
}

Tensor tagged_rows(const Tensor& table, const StateDict::Rows& rows) {
  Shape shape = table.shape();
  shape[0] = rows.count();

  Tensor values = empty(shape, {.dtype = table.dtype()});
  load_rows(values, table, rows);

  values.impl().table_tag = std::make_shared<TableTag>();
  table_tag(values)->owned = rows;
  return values;
}

}  // namespace

Tensor stand_in_for(StoredTensor stored) {
  const DType dtype = stored.dtype();

  // NaN, so that whatever took it for the values could not go unnoticed.
  const Tensor stand_in =
      full({}, is_floating(dtype) ? NAN : 0, {.dtype = dtype}).expand(stored.shape()).detach();
  stand_in.impl().table_tag = std::make_shared<StandInTag>(std::move(stored));
  return stand_in.dim() == 0 ? with_values(stand_in) : stand_in;
}

bool is_stand_in(const Tensor& tensor) {
  return stand_in_tag(tensor) != nullptr;
}

const StoredTensor* stored_behind(const Tensor& tensor) {
  const StandInTag* tag = stand_in_tag(tensor);
  return tag ? &tag->stored : nullptr;
}

void load_rows(const Tensor& destination, const Tensor& source, const std::optional<StateDict::Rows>& rows) {
  // Otherwise it is a write like any other, since values in memory may differ from rank to rank.
  const std::optional<OwnRun> run = is_stand_in(source) ? own_run(destination) : std::nullopt;
  if (run && sharded_storage(destination)->rest_if_all_load()) {
    load_run(run->values, source, run->offset);
    return sharded_storage(destination)->mark_updated();
  }

  const Tensor place = destination.detach();
  StandInTag* tag = stand_in_tag(source);

  if (tag == nullptr) {
    const bool is_cut = rows && source.size(0) == rows->whole;
    place.copy_(is_cut ? source.detach().slice(0, rows->first, rows->whole, rows->stride) : source.detach());
    return;
  }
  if (destination.is_same(tag->loaded_into) && version_of(destination) == tag->version_loaded) return;

  if (!rows && place.is_contiguous()) {
    load_run(place, source, 0);
  } else {
    const StateDict::Rows wanted = rows.value_or(StateDict::Rows());
    read_in_chunks(place, tag->stored, [&](std::byte* memory, int64_t done, int64_t count) {
      tag->stored.read_rows(memory, wanted.first + done * wanted.stride, wanted.stride, count);
    });
  }

  tag->loaded_into = destination;
  tag->version_loaded = version_of(destination);
}

void load_run(const Tensor& destination, const Tensor& source, int64_t first) {
  const Tensor run = destination.detach().reshape({destination.numel()});

  if (const StandInTag* tag = stand_in_tag(source)) {
    read_in_chunks(run, tag->stored, [&](std::byte* memory, int64_t done, int64_t count) {
      tag->stored.read_run(memory, first + done, count);
    });
  } else {
    run.copy_(source.detach().reshape({source.numel()}).slice(0, first, first + run.numel()));
  }
}

Tensor with_values(const Tensor& tensor) {
  if (!is_stand_in(tensor)) return tensor;

  Tensor values = empty(tensor.shape(), {.dtype = tensor.dtype()});
  load_run(values, tensor, 0);
  return values;
}

StateDict with_values(StateDict state, const StateDict& receiver) {
  const StateDict stand_ins = state;
  std::map<std::tuple<const TensorImpl*, int64_t, int64_t>, Tensor> read;

  for (const auto& [name, tensor] : stand_ins.tensors) {
    if (!is_stand_in(tensor)) continue;

    const std::optional<StateDict::Rows> rows = rows_in(receiver, name);
    const bool is_cut =
        rows && rows->whole == tensor.size(0) && rows->first >= 0 && rows->first < rows->stride;
    Tensor& values = read[{&tensor.impl(), is_cut ? rows->first : 0, is_cut ? rows->stride : 1}];

    if (!values.defined()) values = is_cut ? tagged_rows(tensor, *rows) : with_values(tensor);
    if (is_cut) state.rows[name] = *rows;
    state.tensors[name] = values;
  }
  return state;
}

bool have_equal_bits(const Tensor& a, const Tensor& b) {
  if (a.shape() != b.shape() || a.dtype() != b.dtype()) return false;
  if (a.is_same(b)) return true;

  const Tensor other = is_stand_in(b) ? b : b.detach().contiguous();
  int64_t first = 0;
  bool are_equal = true;

  for_each_chunk(a, [&](const Tensor& chunk) {
    const Tensor counterpart = empty(chunk.shape(), chunk.options());
    load_run(counterpart, other, first);

    are_equal &= std::memcmp(chunk.raw_data(), counterpart.raw_data(), chunk.nbytes()) == 0;
    first += chunk.numel();
  });
  return are_equal;
}

void for_each_chunk(const Tensor& tensor, const ChunkReader& take) {
  const Tensor run = is_stand_in(tensor) ? Tensor() : tensor.detach().reshape({tensor.numel()});

  for (int64_t first = 0; first < tensor.numel(); first += chunk_elements) {
    if (run.defined()) {
      take(run.slice(0, first, first + chunk_elements).to(Device::cpu()).contiguous());
      continue;
    }

    const Tensor chunk = empty({std::min(chunk_elements, tensor.numel() - first)}, {.dtype = tensor.dtype()});
    load_run(chunk, tensor, first);
    take(chunk);
  }
  end_op_on(tensor);
}

}  // namespace tandem::detail
