#pragma once

#include <tandem/data/dataset.h>
#include <tandem/data/internal/row_file.h>
#include <tandem/data/internal/rows.h>

namespace tandem::detail {

/// A sample is made in two stages, either of which may be absent. Its stored row is read along with its
/// neighbours, and waits in memory for its turn. Then code makes the sample from its number and that row.
struct DatasetImpl {
  int64_t size = 0;
  RowLayout layout = {};

  RowLayout stored = {};
  data::RangeReader read_stored = {};

  /// The second stage: `write` if it can fill a batch in place, else `transform`.
  data::Dataset::Reader write = {};
  data::Transform transform = {};

  bool runs_user_code = false;  ///< In the second stage, which may then take any time.

  /// What it is made from, for its fingerprint: the rows of its files, ranges and tensors. It may have no
  /// fields.
  RowFile source = {};

  bool has_second_stage() const { return write || transform; }

  /// Runs the second stage, into new tensors or into `batch`.
  data::Batch make(data::Samples& samples, const data::Batch& stored_rows) const;
  void make(data::Samples& samples, const data::Batch& stored_rows, const data::Batch& batch) const;
};

}  // namespace tandem::detail
