#pragma once

#include <tandem/core/state.h>
#include <tandem/distributed/checkpoint/manifest.h>

namespace tandem::detail {

/// Gives one item's tensors on the CPU, and reads only the files that those are in.
class ItemReader {
 public:
  ItemReader(std::string checkpoint, const SavedItem& item)
      : checkpoint_(std::move(checkpoint)), item_(item) {}

  Tensor whole(const std::string& name);

  /// For one of the tensor's `ranks`.
  Tensor of_rank(const std::string& name, int rank);

 private:
  Tensor stored(const std::string& file, const std::string& key, const SavedTensor& saved, bool is_whole);

  std::string checkpoint_;
  const SavedItem& item_;
  std::map<std::string, StateDict> files_;
};

}  // namespace tandem::detail
