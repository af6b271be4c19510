#pragma once

#include <string>
#include <vector>

#include <tandem/data/corpus.h>
#include <tandem/data/dataset.h>
#include <tandem/data/vocabulary.h>

// Short texts that tell whether some data is still the same, for `dist::Checkpoint::record`. They depend on
// the contents alone, and every release gives the same.
namespace tandem::data {

/// Of the rows in its files, tensors and ranges, before any transform: all of them up to 64 MiB, and
/// otherwise that much from evenly spaced places. Throws if all its fields come from a `Dataset::Reader`.
std::string fingerprint(const Dataset& dataset);

/// Of its texts and their labels: all of them up to 262,144, and otherwise that many.
std::string fingerprint(const Corpus& corpus);

/// Of the word that each id stands for.
std::string fingerprint(const Vocabulary& vocabulary);

/// Of names in their order, such as those of the classes.
std::string fingerprint(const std::vector<std::string>& names);

}  // namespace tandem::data
