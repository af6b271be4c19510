#include <tandem/autograd/ops.h>
#include <tandem/core/internal/fail.h>
#include <tandem/core/internal/tensor_impl.h>
#include <tandem/core/safetensors.h>
#include <tandem/distributed/checkpoint/item_reader.h>

namespace tandem::detail {

Tensor ItemReader::whole(const std::string& name) {
  const SavedTensor& saved = item_.tensors.at(name);
  if (saved.files.size() == 1) return stored(saved.files.front(), name, saved, /*is_whole=*/true);

  std::vector<Tensor> runs;
  int64_t elements = 0;
  for (const std::string& file : saved.files) {
    elements += runs.emplace_back(stored(file, name, saved, /*is_whole=*/false)).numel();
  }

  if (elements != checked_numel(checkpoint_.c_str(), saved.shape)) {
    fail("the slices of '", name, "' in ", checkpoint_, " have ", elements, " elements, but its shape is ",
         saved.shape);
  }
  return cat(runs).reshape(saved.shape);
}

Tensor ItemReader::of_rank(const std::string& name, int rank) {
  const SavedTensor& saved = item_.tensors.at(name);
  return stored(saved.ranks_file, text(rank, "/", name), saved, /*is_whole=*/true);
}

Tensor ItemReader::stored(const std::string& file, const std::string& key, const SavedTensor& saved,
                          bool is_whole) {
  const std::string path = text(checkpoint_, "/", file);
  if (!files_.contains(file)) files_.emplace(file, load(path));

  const StateDict& state = files_.at(file);
  if (!state.tensors.contains(key)) fail(path, " lacks '", key, "', which the manifest lists");

  const Tensor& tensor = state.at(key);
  if (tensor.dtype() != saved.dtype || (is_whole ? tensor.shape() != saved.shape : tensor.dim() != 1)) {
    fail("'", key, "' in ", path, " is ", tensor.dtype(), " ", tensor.shape(), ", but the manifest says ",
         saved.dtype, " ", saved.shape);
  }
  return tensor;
}

}  // namespace tandem::detail
