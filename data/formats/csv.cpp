#include <memory>

#include <tandem/data/formats/csv_numbers.h>
#include <tandem/data/formats/csv_rows.h>
#include <tandem/data/formats/decimal_marks.h>
#include <tandem/data/formats/formats.h>

namespace tandem::detail {
namespace {

constexpr const char* plain_gap_remedy =
    "; fill in missing cells, or remove their rows, or state their value in a data::Table";

/// Checks every cell, so that a bad one stops a run before it starts.
Marks scan(const FileContents& file, const CsvLayout& layout) {
  CsvRows rows(file, layout, layout.first_row);
  Marks marks(file.size(), layout.first_row);
  DecimalMarks decimals;

  while (rows.next()) {
    for (size_t column = 0; column < layout.columns.size(); ++column) {
      rows.float_in(column, plain_gap_remedy);
    }
    for (size_t column = 0; column < layout.columns.size() && !layout.decimal_mark; ++column) {
      decimals.note(rows.cell(column), rows.lines());
    }
    marks.count_row(rows.lines().position());
  }

  decimals.check(layout.delimiter, file.path());
  file.check_unchanged();
  return marks;
}

struct FloatTable {
  FileContents file;
  CsvLayout layout;
  Marks marks;

  void read(int64_t first, const data::Batch& batch) const {
    float* next = batch[0].data<float>();

    CsvRows::read(file, layout, marks, first, batch.size(), [&](const CsvRows& rows, int64_t) {
      for (size_t column = 0; column < layout.columns.size(); ++column) {
        *next++ = rows.float_in(column, plain_gap_remedy);
      }
    });
  }
};

}  // namespace

RowFile open_csv(const std::string& path, const OpenContext& context) {
  const FileContents file(path, context.scratch);

  CsvLayout layout = find_layout(file, context.table);
  Marks marks(
      cached_index(path, text("csv2-", layout_hash(layout)), [&] { return scan(file, layout).to_index(); }),
      path);

  const auto table =
      std::make_shared<const FloatTable>(FloatTable{file, std::move(layout), std::move(marks)});
  return {.rows = table->marks.rows(),
          .fields = {{.shape = {std::ssize(table->layout.columns)}}},
          .read = [table](int64_t first, const data::Batch& rows) { table->read(first, rows); },
          .names = table->layout.names};
}

std::vector<std::string> rounded_integers(const std::string& path, const data::TableOptions& options) {
  const FileContents file(path);
  const CsvLayout layout = find_layout(file, options);

  // For each column, where a row with such an integer begins.
  const Index starts = cached_index(path, text("rounded-", layout_hash(layout)), [&] {
    Index found(2 * layout.columns.size(), 0);
    CsvRows rows(file, layout, layout.first_row);

    for (LinePosition start = layout.first_row; rows.next(); start = rows.lines().position()) {
      for (size_t column = 0; column < layout.columns.size(); ++column) {
        if (found[2 * column + 1] > 0 || !is_rounded_integer(rows.cell(column))) continue;
        found[2 * column] = start.offset;
        found[2 * column + 1] = start.line;
      }
    }
    return found;
  });

  std::vector<std::string> remarks(layout.columns.size());
  for (size_t column = 0; column < remarks.size(); ++column) {
    if (starts.at(2 * column + 1) == 0) continue;

    CsvRows rows(file, layout, {starts[2 * column], starts[2 * column + 1]});
    if (rows.next())
      remarks[column] =
          text(path, ":", rows.lines().line(), ": ", layout.cell_text(column, rows.cell(column)));
  }
  return remarks;
}

}  // namespace tandem::detail
