#include <cmath>

#include "kernel_testing.h"

using namespace tandem;
using namespace tandem::test;

TEST_CASE("select_rows copies rows of any width, aligned or not") {
  for (const int64_t width : row_widths) {
    for (const int64_t count : {0, 1, 37}) {
      for (const DType id_dtype : id_dtypes) {
        INFO(count, " ", to_string(id_dtype), " ids, width ", width);
        const int64_t misalignment = id_dtype == DType::int32;
        const Values table = sample(11 * width, 1);
        const Values ids = sample(count, 2, id_dtype, 0, 11);
        const Guarded out({count, 1, width});

        kernels().index.select_rows({out.tensor(),
                                     on_device(table, {11, width}, DType::float32, misalignment),
                                     on_device(ids, {count, 1}, id_dtype)});
        CHECK_EQUAL(out, generate(count * width, [&](int64_t i) {
                      return table[static_cast<int64_t>(ids[i / width]) * width + i % width];
                    }));
      }
    }
  }
}

TEST_CASE("add_rows changes only the rows in use") {
  for (const int64_t width : row_widths) {
    for (Values ids : {Values{}, Values{0, 1, 4, 7, 8, 12}}) {
      INFO(ids.size(), " rows of ", width);
      const Guarded table({13, width}, DType::float32, width == 16);
      Values values = sample(std::ssize(ids) * width, 1, DType::bfloat16);

      Values expected = values_of(table.tensor());
      for (int64_t i = 0; i < std::ssize(values); ++i) {
        expected[static_cast<int64_t>(ids[i / width]) * width + i % width] += values[i];
      }

      const int64_t capacity = std::ssize(ids) + width % 4;
      ids.resize(capacity, RowSparse::unused);
      values.resize(capacity * width, NAN);

      kernels().index.add_rows(
          table.tensor(), {on_device(ids, {capacity}, DType::int64), on_device(values, {capacity, width})});
      CHECK_CLOSE(table, expected, 1e-7);
    }
  }
}
