#include <numeric>

#include <tandem/core/internal/fail.h>
#include <tandem/data/formats/vector_writer.h>
#include <tandem/distributed/checkpoint/messages.h>
#include <tandem/distributed/parallel/gather_rows.h>
#include <tandem/distributed/word_vectors.h>

namespace tandem::dist {

using namespace detail;

void save_vectors(const std::string& path, const data::Vocabulary& vocabulary, const ShardedTable& table,
                  const data::SaveVectorsOptions& options) {
  constexpr const char* call = "dist::save_vectors";

  const Group& group = table.group();
  if (group.size() == 1) return data::save_vectors(path, vocabulary, table.weight, options);

  const Shape whole = check_word_table(call, vocabulary, table.weight);
  std::vector<int> owners(group.size());
  std::iota(owners.begin(), owners.end(), 0);

  // After a failure the writer does nothing more, but stays in step with the others until it can tell them.
  std::optional<VectorWriter> writer;
  std::string problem;
  const auto on_writer = [&](const auto& work) {
    if (group.rank() == 0 && problem.empty()) problem = problem_in(work);
  };

  on_writer([&] { writer.emplace(path, vocabulary, whole, options); });
  gather_rows_in_chunks(call, group, owners, table.weight, whole, DType::float32,
                        [&](const Tensor& rows) { on_writer([&] { writer->write(rows); }); });
  on_writer([&] { writer->commit(); });

  if (const std::string problems = gather_problems(call, group, problem); !problems.empty())
    fail(call, ": ", problems);
}

}  // namespace tandem::dist
