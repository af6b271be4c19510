#pragma once

#include <tandem/core/internal/parts.h>
#include <tandem/core/internal/safetensors_header.h>
#include <tandem/distributed/checkpoint/manifest.h>

namespace tandem::detail {

/// Gives stand-ins (see parts.h) for the tensors of a checkpoint's items. It reads only the headers of the
/// files that those are in, and throws if they disagree with the manifest.
class ItemReader {
 public:
  explicit ItemReader(std::string checkpoint) : checkpoint_(std::move(checkpoint)) {}

  /// Names of one stored tensor get one stand-in.
  Tensor whole(const std::string& name, const SavedTensor& saved);

  /// For one of the tensor's `ranks`.
  Tensor of_rank(const std::string& name, const SavedTensor& saved, int rank);

 private:
  struct KnownFile {
    std::string path;
    decltype(StoredTensor::Part::open) open;
    SafetensorsHeader header;
  };

  Tensor stand_in(const std::string& key, const SavedTensor& saved, const std::vector<std::string>& files);
  const KnownFile& known(const std::string& file);

  std::string checkpoint_;
  std::map<std::string, KnownFile> files_;
  std::map<std::string, Tensor> stand_ins_;
};

/// What is wrong with the headers of an item's files, or nothing. A checksum tells only that a file is as it
/// was saved.
std::string damage_in_headers(const std::string& checkpoint, const SavedItem& item);

}  // namespace tandem::detail
