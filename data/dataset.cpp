#include <algorithm>
#include <cstring>
#include <numeric>

#include <tandem/core/internal/fail.h>
#include <tandem/core/internal/sharded_storage.h>
#include <tandem/core/no_grad.h>
#include <tandem/data/dataset.h>
#include <tandem/data/internal/dataset_impl.h>
#include <tandem/data/internal/row_file.h>
#include <tandem/data/internal/stored_bags.h>

namespace tandem {

using data::Batch;
using data::Field;
using data::Samples;
using namespace detail;

namespace {

bool has_fields(const Batch& batch, const std::vector<Field>& fields) {
  const auto is_like = [&](const Tensor& tensor, const Field& field) {
    const BagParts* parts = batch.parts_of(&tensor - batch.begin());
    if (parts || field.bags) return parts && field.bags && parts->has_weights == field.bags->has_weights;

    return tensor.dtype() == field.dtype &&
           std::ranges::equal(std::span(tensor.shape()).subspan(1), field.shape);
  };
  return std::equal(batch.begin(), batch.end(), fields.begin(), fields.end(), is_like);
}

Batch run_transform(const data::Transform& transform, Samples& samples, const Batch& batch) {
  const NoGrad no_grad;
  Batch result = transform(samples, with_packed_bags(batch));

  if (result.begin() == result.end()) fail("map: the transform gave no fields");
  if (result.size() != batch.size()) {
    fail("map: the transform made ", result.size(), " rows of ", batch.size(), ", but must keep each row");
  }

  for (Tensor& field : result) {
    if (!field.device().is_cpu())
      fail("map: the transform gave a tensor on ", field.device(), ", not the CPU");
    field = field.contiguous();
  }
  return result;
}

/// A batch of sample 0, or of none if the dataset is empty.
Batch first_sample(const DatasetImpl& dataset, Samples& samples) {
  if (dataset.size == 0) return dataset.layout.allocate(0);

  const Batch stored = dataset.stored.allocate(1);
  if (dataset.read_stored) dataset.read_stored(0, stored);
  return dataset.make(samples, stored);
}

data::Dataset from_memory(const Batch& whole) {
  const RowLayout layout(fields_of(whole));
  const auto write = [whole, layout](Samples& samples, const Batch& batch) {
    layout.gather(batch, 0, whole, samples.indices());
  };
  const auto read = [whole, layout](int64_t first, const Batch& rows) {
    std::vector<int64_t> indices(rows.size());
    std::iota(indices.begin(), indices.end(), first);
    layout.gather(rows, 0, whole, indices);
  };
  return data::Dataset(DatasetImpl{.size = whole.size(),
                                   .layout = layout,
                                   .write = write,
                                   .source = {whole.size(), layout.fields(), read}});
}

}  // namespace

Batch DatasetImpl::make(Samples& samples, const Batch& stored_rows) const {
  if (transform) return transform(samples, stored_rows);
  if (!write) return stored_rows;

  Batch batch = layout.allocate(std::ssize(samples.indices()));
  write(samples, batch);
  return batch;
}

void DatasetImpl::make(Samples& samples, const Batch& stored_rows, const Batch& batch) const {
  if (write) return write(samples, batch);

  const Batch made = make(samples, stored_rows);
  for (int64_t field = 0; field < std::ssize(layout.fields()); ++field) {
    if (const BagParts* parts = batch.parts_of(field)) {
      std::copy_n(stored_bags_of(made, field).get(), batch.size(), parts->rows.get());
    } else if (const int64_t bytes = batch[field].nbytes(); bytes > 0) {
      std::memcpy(batch[field].raw_data(), made[field].raw_data(), bytes);
    }
  }
}

namespace data {

Dataset::Dataset(DatasetImpl impl) : impl_(std::make_shared<DatasetImpl>(std::move(impl))) {
  if (size() < 0) fail("dataset: the size is ", size(), ", but cannot be negative");
  if (fields().empty()) fail("dataset: a sample needs at least one field");
  if (!impl_->read_stored && !impl_->has_second_stage()) fail("dataset: the reader is empty");
}

Dataset::Dataset(int64_t size, std::vector<Field> fields, Reader read)
    : Dataset(DatasetImpl{.size = size,
                          .layout = RowLayout(std::move(fields)),
                          .write = std::move(read),
                          .runs_user_code = true}) {}

int64_t Dataset::size() const {
  return impl_->size;
}

const std::vector<Field>& Dataset::fields() const {
  return impl_->layout.fields();
}

Dataset Dataset::map(Transform transform) const {
  if (!transform) fail("map: the transform is empty");

  const std::vector<int64_t> first_index(std::min<int64_t>(size(), 1), 0);
  Samples first(first_index);
  const RowLayout layout(fields_of(run_transform(transform, first, first_sample(*impl_, first))));

  auto both = [source = impl_, transform = std::move(transform), fields = layout.fields()](
                  Samples& samples, const Batch& stored_rows) {
    Batch result = run_transform(transform, samples, source->make(samples, stored_rows));

    if (!has_fields(result, fields)) {
      fail("map: the transform gave ", fields_text(fields_of(result)), " for the batch with sample ",
           samples.indices().front(), ", but ", fields_text(fields), " at first");
    }
    return result;
  };

  return Dataset(DatasetImpl{.size = size(),
                             .layout = layout,
                             .stored = impl_->stored,
                             .read_stored = impl_->read_stored,
                             .transform = std::move(both),
                             .runs_user_code = true,
                             .source = impl_->source});
}

Dataset from_tensors(const std::vector<Tensor>& tensors) {
  Batch whole;
  for (const Tensor& tensor : tensors) {
    const Tensor values = tensor.detach().to(Device::cpu());
    whole.append(detail::sharded_storage(values) ? values.clone() : values.contiguous());
  }

  return from_memory(whole);
}

Dataset from_bags(const Bags& bags) {
  Batch packed, whole;
  packed.append(bags);
  if (!bags.offsets.defined()) return from_tensors({bags.ids});

  whole.append(bags.offsets, {.has_weights = bags.weights.defined(), .rows = stored_bags_of(packed, 0)});
  return from_memory(whole);
}

Dataset from_ranges(int64_t size, std::vector<Field> fields, RangeReader read) {
  const RowLayout layout(std::move(fields));

  // Shared, since a copy of the reader would copy all that it has captured.
  if (read) {
    read = [shared = std::make_shared<RangeReader>(std::move(read))](int64_t first, const Batch& rows) {
      (*shared)(first, rows);
    };
  }
  return Dataset(DatasetImpl{.size = size,
                             .layout = layout,
                             .stored = layout,
                             .read_stored = read,
                             .source = {size, layout.fields(), read}});
}

Dataset zip(const std::vector<Dataset>& datasets) {
  if (datasets.empty()) fail("zip: there are no datasets");

  DatasetImpl zipped = {.size = datasets.front().size()};
  std::vector<Field> fields;
  std::vector<RowFile> stored_parts, sources;
  bool has_second_stage = false;

  for (const Dataset& dataset : datasets) {
    const DatasetImpl& part = dataset.impl();
    if (part.size != zipped.size) {
      fail("zip: dataset ", &dataset - datasets.data(), " has ", part.size, " samples, but dataset 0 has ",
           zipped.size);
    }

    fields.insert(fields.end(), dataset.fields().begin(), dataset.fields().end());
    if (part.read_stored) stored_parts.push_back({part.size, part.stored.fields(), part.read_stored});
    if (part.source.read) sources.push_back(part.source);
    has_second_stage |= part.has_second_stage();
    zipped.runs_user_code |= part.runs_user_code;
  }
  zipped.layout = RowLayout(std::move(fields));
  if (!sources.empty()) zipped.source = side_by_side(std::move(sources));

  if (!stored_parts.empty()) {
    RowFile stored = side_by_side(std::move(stored_parts));
    zipped.stored = RowLayout(std::move(stored.fields));
    zipped.read_stored = std::move(stored.read);
  }

  if (has_second_stage) {
    zipped.transform = [datasets](Samples& samples, const Batch& stored_rows) {
      Batch batch;
      size_t first = 0;

      for (const Dataset& dataset : datasets) {
        const size_t count = dataset.impl().stored.fields().size();
        append_fields(batch, dataset.impl().make(samples, slice_fields(stored_rows, first, count)));
        first += count;
      }
      return batch;
    };
  }
  return Dataset(std::move(zipped));
}

}  // namespace data
}  // namespace tandem
