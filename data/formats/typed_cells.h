#pragma once

#include <tandem/data/formats/csv_rows.h>
#include <tandem/data/formats/typed_layout.h>

// What the cells of a typed table hold. All refuse a bad one with its place.
namespace tandem::detail {

float typed_float(const CsvRows& rows, size_t column, const data::FloatOptions& options);
int64_t typed_integer(const CsvRows& rows, size_t column, const data::IntegerOptions& options);

/// The one spelling of a cell or of an item in it, which lasts as long as that and `scratch` do.
std::string_view typed_category(const CsvRows& rows, size_t column, std::string_view text,
                                const data::CategoryOptions& options, std::string& scratch);

/// Saved tables depend on it, so it can never change.
int64_t hashed_category(std::string_view category, int64_t rows);

struct ListItems {
  std::vector<std::string_view> texts;
  std::vector<float> weights;

  void split(const CsvRows& rows, size_t column, const data::ListOptions& options);
};

int64_t listed_id(const CsvRows& rows, size_t column, std::string_view item);

}  // namespace tandem::detail
