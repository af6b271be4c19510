#pragma once

#include <tandem/core/internal/cause.h>
#include <tandem/distributed/checkpoint.h>
#include <tandem/distributed/checkpoint/manifest.h>
#include <tandem/distributed/checkpoint/tracked.h>
#include <tandem/distributed/group.h>

// What ranks tell each other about a checkpoint. None of it is part of the format.
namespace tandem::detail {

struct HeldTensor {
  DType dtype = DType::float32;
  std::vector<int64_t> shape = {};  ///< Of the whole, of which this rank has `count` elements from `offset`.
  int64_t offset = 0;
  int64_t count = 0;

  /// If it is more than 1, `offset` counts rows: this rank has every `stride`th row from that one on.
  int64_t stride = 1;

  int64_t identity = 0;  ///< Equal for this rank's names of one tensor.

  bool is_per_rank = false;
  int64_t checksum = 0;  ///< Only if it is per rank.

  bool operator==(const HeldTensor&) const = default;
};

struct HeldItem {
  std::map<std::string, HeldTensor> tensors = {};
  std::map<std::string, std::string> metadata = {};
};

using Holdings = std::map<std::string, HeldItem>;

/// Collective: what each rank holds. Throws on all if a state makes no sense.
std::vector<Holdings> gather_holdings(const char* call, const dist::Group& world, const States& states);

/// Collective: what `mine` gives on each rank. Throws on all if it does on any.
std::vector<dist::Fingerprints> gather_fingerprints(const char* call, const dist::Group& world,
                                                    const std::function<dist::Fingerprints()>& mine);

/// Collective: the ranks' problems in one text, which is the same on all of them, and empty if none has any.
std::string gather_problems(const char* call, const dist::Group& world, const std::string& mine);

/// A rank's word that its files are on disk.
struct Receipt {
  std::map<std::string, SavedFile> files = {};
  std::map<std::string, int64_t> checksums = {};  ///< Of the tensors that other ranks hold too.
};

void write_receipt(const std::string& path, const Receipt& receipt);
Receipt read_receipt(const std::string& path);

/// What `work` throws, or nothing.
template <class Work>
std::string problem_in(const Work& work) {
  try {
    work();
    return "";
  } catch (const std::exception& error) {
    return *error.what() != '\0' ? cause_of(error) : "an exception without a message";
  }
}

}  // namespace tandem::detail
