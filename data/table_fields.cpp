#include <tandem/core/internal/fail.h>
#include <tandem/data/formats/csv_cells.h>
#include <tandem/data/table.h>

namespace tandem::data {

using namespace detail;

namespace {

void check_category_options(const char* call, const CategoryOptions& options) {
  if (options.hash_rows < 0) fail(call, ": hash_rows is ", options.hash_rows, ", which is negative");

  if (options.hash_rows > 0 && (options.unknown || options.min_count > 1))
    fail(call, ": unknown and min_count are for a dictionary, and a hashed column has none");

  if (options.min_count > 1 && !options.unknown)
    fail(call, ": min_count is ", options.min_count,
         ", so the option unknown must name a category for rarer ones");
}

}  // namespace

Columns Columns::range(int64_t first, int64_t last) {
  if (first < 1 || last < first || last > static_cast<int64_t>(Cells::most))
    fail("columns: ", first, " to ", last, " is no range of columns, which are numbered from 1");

  std::vector<Column> list;
  for (int64_t number = first; number <= last; ++number) {
    list.emplace_back(number);
  }
  return list;
}

TableField floats(Columns columns, const FloatOptions& options) {
  return {.kind = TableField::Kind::floats, .columns = std::move(columns), .floats = options};
}

TableField integers(Columns columns, const IntegerOptions& options) {
  if (options.limit && *options.limit < 1)
    fail("integers: the limit is ", *options.limit, ", but must be at least 1");
  return {.kind = TableField::Kind::integers, .columns = std::move(columns), .integers = options};
}

TableField categories(Columns columns, const CategoryOptions& options) {
  check_category_options("categories", options);
  return {
      .kind = TableField::Kind::categories, .columns = std::move(columns), .lists = {.categories = options}};
}

TableField lists(Column column, const ListOptions& options) {
  if (options.categories) check_category_options("lists", *options.categories);

  if (options.categories && !options.separator)
    fail("lists: a category may have spaces and commas in it, so a list of them needs the option separator");
  if (options.has_weights && options.separator == ':')
    fail("lists: ':' cannot part items, since it comes before a weight");

  return {.kind = TableField::Kind::lists, .columns = {std::move(column)}, .lists = options};
}

}  // namespace tandem::data
