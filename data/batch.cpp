#include <algorithm>

#include <tandem/core/internal/fail.h>
#include <tandem/data/batch.h>
#include <tandem/data/internal/stored_bags.h>

namespace tandem::data {

using namespace detail;

Batch::Batch(std::initializer_list<Tensor> fields) {
  for (const Tensor& field : fields) {
    append(field);
  }
}

void Batch::append(Tensor field) {
  if (field.dim() == 0)
    fail("batch: field ", fields_.size(), " is a scalar, but needs a row for each sample");

  if (!fields_.empty() && field.size(0) != size()) {
    fail("batch: field ", fields_.size(), " ", field.shape(), " has ", field.size(0),
         " rows, but field 0 has ", size());
  }
  fields_.push_back(std::move(field));
}

void Batch::append(const Bags& field) {
  if (!field.offsets.defined()) {
    if (field.weights.defined())
      fail("batch: field ", fields_.size(), " has weights, so it needs offsets too");
    return append(field.ids);
  }

  append(
      field.offsets,
      {.has_weights = field.weights.defined(), .ids = field.ids, .weights = field.weights, .end = field.end});
}

void Batch::append(Tensor field, BagParts parts) {
  parts.field = std::ssize(fields_);
  append(std::move(field));
  bag_parts_.push_back(std::move(parts));
}

const Tensor& Batch::operator[](int64_t field) const {
  check_field(field);
  if (parts_of(field)) fail("batch: field ", field, " is bags of ids, not a tensor; take it with `bags`");
  return fields_[field];
}

Bags Batch::bags(int64_t field) const {
  check_field(field);
  const BagParts* parts = parts_of(field);

  if (!parts) return {.ids = fields_[field]};
  if (!parts->rows) return {parts->ids, fields_[field], parts->weights, parts->end};
  return BagPacker(Device::cpu()).pack({parts, 1}, size()).front();
}

void Batch::write_bag(int64_t field, int64_t row, std::span<const int64_t> ids,
                      std::span<const float> weights) const {
  check_field(field);
  if (!parts_of(field))
    fail("batch: field ", field, " is a tensor ", fields_[field].shape(), ", not bags of ids");

  const BagParts& parts = *parts_of(field);
  if (!parts.rows) fail("batch: only a dataset's reader can write a bag, into the batch that it is given");
  if (row < 0 || row >= size()) fail("batch: there is no row ", row, " among its ", size());

  if (weights.size() != (parts.has_weights ? ids.size() : 0)) {
    fail("batch: field ", field, parts.has_weights ? " has" : " has no", " weights, but a bag of ",
         ids.size(), " ids comes with ", weights.size());
  }
  parts.rows[row] = StoredBag::copy_of(ids, weights);
}

const BagParts* Batch::parts_of(int64_t field) const {
  const auto found = std::ranges::lower_bound(bag_parts_, field, {}, &BagParts::field);
  return found == bag_parts_.end() || found->field != field ? nullptr : &*found;
}

void Batch::check_field(int64_t field) const {
  if (field < 0 || field >= std::ssize(fields_)) {
    fail("batch: there is no field ", field, " among its ", fields_.size());
  }
}

}  // namespace tandem::data
