#include <algorithm>
#include <unordered_set>

#include <tandem/core/factories.h>
#include <tandem/core/internal/table_tag.h>
#include <tandem/core/no_grad.h>
#include <tandem/data/formats/vector_reader.h>
#include <tandem/data/formats/vector_writer.h>
#include <tandem/data/internal/unicode.h>
#include <tandem/data/word_vectors.h>

namespace tandem::data {

using namespace detail;

void save_vectors(const std::string& path, const Vocabulary& vocabulary, const Tensor& table,
                  const SaveVectorsOptions& options) {
  if (owned_rows(table))
    fail("save_vectors: this rank has only some rows of the table; call dist::save_vectors on all");

  VectorWriter writer(path, vocabulary, check_word_table("save_vectors", vocabulary, table), options);
  const int64_t rows_at_once = 1 + (1 << 18) / table.size(1);

  for (int64_t first = 0; first < table.size(0); first += rows_at_once) {
    writer.write(table.detach().slice(0, first, first + rows_at_once).to(Device::cpu()).contiguous());
  }
  writer.commit();
}

WordVectors read_vectors(const std::string& path, const ReadVectorsOptions& options) {
  const int64_t limit = options.limit.value_or(INT64_MAX);
  if (limit < 1) fail("read_vectors: the limit is ", limit, ", but must be at least 1");

  std::vector<std::string> words;
  std::unordered_set<std::string> seen;
  std::vector<float> values;

  for_each_vector_in(path, [&](std::string_view word, std::span<const float> vector) {
    if (values.empty()) values.resize(vector.size());  // padding
    if (word.find('\t') != std::string_view::npos)
      fail(path, ": the word ", excerpt(word), " has a tab in it");
    if (!seen.emplace(word).second) return true;

    words.emplace_back(word);
    values.insert(values.end(), vector.begin(), vector.end());
    return std::ssize(words) < limit;
  });
  return {Vocabulary::from_list(words), tensor(values).reshape({std::ssize(words) + 1, -1})};
}

int64_t load_vectors(const std::string& path, const Vocabulary& vocabulary, const Tensor& table) {
  enum Match : uint8_t { none, other_case, exact };

  const int64_t width = check_word_table("load_vectors", vocabulary, table)[1];
  const StateDict::Rows owned = owned_rows(table).value_or(StateDict::Rows{.whole = vocabulary.size()});
  std::vector<Match> matches(vocabulary.size(), none);

  const Tensor rows = empty(table.shape()).copy_(table.detach());
  float* values = rows.data<float>();

  for_each_vector_in(path, [&](std::string_view word, std::span<const float> vector) {
    if (std::ssize(vector) != width)
      fail(path, ": its vectors have a width of ", vector.size(), ", but the table has ", width);

    const auto offer = [&](std::optional<int64_t> id, Match match) {
      if (!id || matches[*id] >= match) return;

      matches[*id] = match;
      if (*id % owned.stride == owned.first) std::ranges::copy(vector, values + *id / owned.stride * width);
    };
    offer(vocabulary.id(word), exact);
    offer(vocabulary.id(case_folded(word)), other_case);
    return true;
  });

  const int64_t found = vocabulary.size() - std::ranges::count(matches, none);
  if (found == 0) fail(path, ": it has none of the vocabulary's ", vocabulary.size() - 1, " words");

  const NoGrad no_grad;
  table.copy_(rows);
  return found;
}

}  // namespace tandem::data
