#pragma once

#include <tandem/data/formats/csv_layout.h>
#include <tandem/data/table.h>

namespace tandem::detail {

/// One of a table's chosen columns.
struct TypedColumn {
  data::Column column;
  const data::TableField* field;

  data::TableField::Kind kind() const { return field->kind; }

  /// Null unless its cells, or the items of its lists, are categories.
  const data::CategoryOptions* categories() const {
    return field->lists.categories ? &*field->lists.categories : nullptr;
  }

  bool has_dictionary() const { return categories() != nullptr && categories()->hash_rows == 0; }
};

/// As `find_layout`, whose signs are those of a table of numbers. Here any cell may be text or empty, and the
/// columns that are asked for tell the delimiter and the header.
CsvLayout find_typed_layout(const FileContents& file, std::span<const TypedColumn> columns,
                            const data::TableOptions& options);

}  // namespace tandem::detail
