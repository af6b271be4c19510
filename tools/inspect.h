#pragma once

#include <string>

#include <tandem/data/table_options.h>

namespace tandem::tools {

struct InspectOptions {
  std::string path;
  bool verify = false;  ///< Reads all of the data, rather than just the headers.
  data::TableOptions table;
};

/// Prints the shapes, dtypes and sizes of a dataset, a weights file or a checkpoint.
int inspect(const InspectOptions& options);

}  // namespace tandem::tools
