#include <algorithm>
#include <cstdio>

#include <zlib.h>

#include <tandem/core/internal/fail.h>
#include <tandem/data/fingerprint.h>
#include <tandem/data/internal/dataset_impl.h>
#include <tandem/data/internal/stored_bags.h>

namespace tandem::data {

using namespace detail;

namespace {

// Checkpoints hold fingerprints, so neither these numbers nor the texts below can ever change.
constexpr int64_t sampled_bytes = 64 << 20;
constexpr int64_t bytes_in_run = 256 << 10;
constexpr int64_t runs_of_texts = 256;
constexpr int64_t texts_in_run = 1024;

class Digest {
 public:
  void add(const void* source, size_t bytes) {
    if (bytes > 0) crc_ = crc32_z(crc_, static_cast<const Bytef*>(source), bytes);
  }

  /// With its length, so that it matters where one text ends and the next begins.
  void add(std::string_view text) {
    const uint64_t length = text.size();
    add(&length, sizeof length);
    add(text.data(), length);
  }

  void add(const Batch& rows, int64_t field) {
    const BagParts* parts = rows.parts_of(field);
    if (!parts) return add(rows[field].raw_data(), rows[field].nbytes());

    for (const StoredBag& bag : std::span(parts->rows.get(), rows.size())) {
      add(&bag.length, sizeof bag.length);
      add(bag.ids.get(), bag.length * sizeof(int64_t));
      if (parts->has_weights) add(bag.weights, bag.length * sizeof(float));
    }
  }

  std::string text() const {
    char digits[16];
    std::snprintf(digits, sizeof digits, "%08x", static_cast<uint32_t>(crc_));
    return digits;
  }

 private:
  uLong crc_ = 0;
};

/// Calls `visit(first, count)` for at most `runs` runs of `length` things, which include the first and the
/// last of `size`, and all if they can.
template <class Visit>
void for_each_sampled_run(int64_t size, int64_t runs, int64_t length, const Visit& visit) {
  const int64_t left_out = std::max<int64_t>(size - runs * length, 0);
  const int64_t gaps = runs - 1;

  for (int64_t run = 0; run < runs && run * length < size; ++run) {
    const int64_t first = run * length + left_out / gaps * run + left_out % gaps * run / gaps;
    visit(first, std::min(length, size - first));
  }
}

}  // namespace

std::string fingerprint(const Dataset& dataset) {
  const RowFile& source = dataset.impl().source;
  if (!source.read) {
    fail("fingerprint: the dataset's ", fields_text(dataset.fields()),
         " come from a reader of your own, which ",
         "may give other samples each time; take the fingerprint of what it reads, through from_ranges");
  }

  const RowLayout layout(source.fields);
  const int64_t row_bytes = std::max<int64_t>(layout.row_bytes(), 1);
  const int64_t length = std::max<int64_t>(bytes_in_run / row_bytes, 1);
  const int64_t runs = std::max<int64_t>((sampled_bytes - 1) / (length * row_bytes) + 1, 2);

  std::vector<Digest> digests(source.fields.size());
  for_each_sampled_run(dataset.size(), runs, length, [&](int64_t first, int64_t count) {
    const Batch rows = layout.allocate(count);
    source.read(first, rows);

    for (int64_t field = 0; field < std::ssize(digests); ++field) {
      digests[field].add(rows, field);
    }
  });

  std::string result = text(dataset.size(), " rows");
  for (size_t field = 0; field < digests.size(); ++field) {
    result += text(", ", fields_text({source.fields[field]}), " ", digests[field].text());
  }
  return result;
}

std::string fingerprint(const Corpus& corpus) {
  Digest digest;
  const auto add = [&](std::string_view text, int64_t label) {
    if (!corpus.classes().empty()) digest.add(corpus.classes()[label]);
    digest.add(text);
  };

  for_each_sampled_run(corpus.size(), runs_of_texts, texts_in_run,
                       [&](int64_t first, int64_t count) { corpus.read(first, count, add); });
  return text(corpus.size(), " texts, ", digest.text());
}

std::string fingerprint(const Vocabulary& vocabulary) {
  Digest digest;
  for (int64_t id = 1; id < vocabulary.size(); ++id) {
    digest.add(vocabulary.word(id));
  }
  return text(vocabulary.size() - 1, " words, ", digest.text());
}

std::string fingerprint(const std::vector<std::string>& names) {
  Digest digest;
  for (const std::string& name : names) {
    digest.add(name);
  }
  return text(names.size(), " names, ", digest.text());
}

}  // namespace tandem::data
