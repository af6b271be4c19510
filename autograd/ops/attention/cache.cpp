#include <tandem/autograd/internal/cached_keys.h>
#include <tandem/autograd/internal/compute.h>
#include <tandem/autograd/internal/indexing.h>
#include <tandem/autograd/ops.h>
#include <tandem/core/factories.h>
#include <tandem/core/internal/fail.h>
#include <tandem/core/internal/journal.h>

namespace tandem {

using namespace detail;

Tensor CachedKeys::next_places(int64_t count) const {
  return length + arange(count, length.device());
}

void CachedKeys::append(const Tensor& new_key, const Tensor& new_value) {
  if (Journal::is_being_read()) refuse_recomputation("KeyValueCache");
  if (new_key.device() != length.device())
    fail("KeyValueCache: it was made for ", length.device(), ", but the keys are on ", new_key.device());

  const Shape shape = {new_key.size(0), new_key.size(1), capacity, new_key.size(3)};
  if (!key.defined()) {
    key = empty(shape, new_key.options());
    value = empty(shape, new_key.options());
  }
  if (key.shape() != shape || key.dtype() != new_key.dtype()) {
    fail("KeyValueCache: it holds keys of ", key.dtype(), " ", key.shape(), ", which ", new_key.dtype(), " ",
         new_key.shape(), " cannot join; make a new one");
  }

  constexpr const char* op = "KeyValueCache is full";
  const Tensor places = next_places(new_key.size(2));

  put_along(op, key, 2, places, /*is_shared=*/true, new_key, /*adds=*/false);
  put_along(op, value, 2, places, /*is_shared=*/true, new_value, /*adds=*/false);

  // A GPU goes on after a fault.
  compute_into(length, MapOp::minimum, length + new_key.size(2), capacity);
}

KeyValueCache::KeyValueCache(int64_t capacity, Device device)
    : state_(std::make_shared<CachedKeys>(
          CachedKeys{capacity, zeros({}, {.dtype = DType::int64, .device = device})})) {
  if (capacity < 1) fail("KeyValueCache: the capacity must be positive, but is ", capacity);
}

Tensor KeyValueCache::positions(int64_t count) const {
  return state_->next_places(count);
}

int64_t KeyValueCache::length() const {
  return state_->length.item<int64_t>();
}

void KeyValueCache::clear() {
  state_->length.fill_(0);
}

}  // namespace tandem
