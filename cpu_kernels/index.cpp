#include "families.h"
#include "parallel.h"
#include "table.h"

namespace tandem::detail::cpu {
namespace {

template <class Id>
void gather_rows(float* out, Table table, const Id* ids, int64_t count) {
  parallel_for(count, table.width, [=](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      table.prefetch(ids[std::min(i + prefetch_distance, end - 1)]);

      const float* from = table.row(ids[i]);
      float* to = out + i * table.width;
      for_each_vector(0, table.width,
                      [=](int64_t j, auto active) { store(to + j, load(from + j, active), active); });
    }
  });
}

class Kernels final : public IndexKernels {
 public:
  void select_rows(const Tensor& out, const Tensor& table, const Tensor& ids) override {
    with_ids(ids, [&](const auto* first) {
      check_ids(first, ids.numel(), table.size(0), no_id);
      gather_rows(out.data<float>(), Table(table), first, ids.numel());
    });
  }

  void add_rows(const Tensor& table, const RowSparse& rows) override {
    const Table sums(table);
    const Table terms(rows.values);
    const int64_t* ids = rows.ids.data<int64_t>();

    parallel_for(rows_in_use(rows.ids), sums.width, [=](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        sums.prefetch(ids[std::min(i + prefetch_distance, end - 1)]);

        float* sum = sums.row(ids[i]);
        const float* term = terms.row(i);
        for_each_vector(0, sums.width, [=](int64_t j, auto active) {
          store(sum + j, load(sum + j, active) + load(term + j, active), active);
        });
      }
    });
  }
};

}  // namespace

int64_t rows_in_use(const Tensor& ids) {
  const int64_t* first = ids.data<int64_t>();
  const auto in_use = [](int64_t id) { return id != RowSparse::unused; };
  return std::partition_point(first, first + ids.numel(), in_use) - first;
}

std::unique_ptr<IndexKernels> make_index_kernels() {
  return std::make_unique<Kernels>();
}

}  // namespace tandem::detail::cpu
