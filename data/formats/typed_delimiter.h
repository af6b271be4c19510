#pragma once

#include <memory>

#include <tandem/data/formats/csv_opening.h>
#include <tandem/data/formats/typed_layout.h>

namespace tandem::detail {

using TypedColumns = std::span<const TypedColumn>;

bool asks_by_name(TypedColumns columns);

/// Of the columns that are chosen by name.
bool has_all_names(const CsvLine& line, TypedColumns columns);

/// The file's first lines, parted by the delimiter that suits `columns` best.
std::unique_ptr<CsvOpening> best_opening(const FileContents& file, TypedColumns columns,
                                         data::TableOptions options);

}  // namespace tandem::detail
