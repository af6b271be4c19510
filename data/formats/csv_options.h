#pragma once

#include <tandem/data/table_options.h>

namespace tandem::detail {

bool is_any_given(const data::TableOptions& options);

/// Throws if they could fit no file.
void check_table_options(const data::TableOptions& options);

}  // namespace tandem::detail
