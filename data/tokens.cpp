#include <algorithm>
#include <sstream>

#include <tandem/core/factories.h>
#include <tandem/core/internal/fail.h>
#include <tandem/data/formats/formats.h>
#include <tandem/data/internal/file_names.h>
#include <tandem/data/internal/find_files.h>
#include <tandem/data/internal/rows.h>
#include <tandem/data/internal/shards.h>
#include <tandem/data/tokens.h>

namespace tandem::data {

using namespace detail;

namespace {

bool is_token_shard(std::string_view name) {
  return name.ends_with(".bin") || without_gz(name).ends_with(".npy");
}

/// "fineweb_val_000000.bin", but not "medieval.bin".
bool is_named_held_out(const std::string& path) {
  std::string name = lower_case_name(path);
  std::ranges::replace_if(
      name, [](char letter) { return letter < 'a' || letter > 'z'; }, ' ');

  std::istringstream words(name);
  for (std::string word; words >> word;) {
    if (word == "val" || word == "valid" || word == "validation") return true;
  }
  return false;
}

/// One id to a row.
RowFile open_ids(const std::string& path, const OpenContext& context) {
  const std::string name = lower_case_name(path);
  const bool is_llmc = name.ends_with(".bin") || is_from_llmc(path);
  if (!is_llmc && !is_token_shard(name))
    fail(path, ": token ids must be in a .npy file, or in one of llm.c's .bin files");

  RowFile ids = is_llmc ? open_llmc(path, context) : open_npy(path, context);

  const Field& field = ids.fields.front();
  if (!field.shape.empty() || is_floating(field.dtype) || field.dtype == DType::boolean) {
    fail(path, ": its rows are ", fields_text(ids.fields), ", but token ids are integers in one dimension");
  }
  return ids;
}

/// One file, cut into sequences.
struct TokenFile {
  std::string path;
  RowFile ids;
  TokenOptions options;

  int64_t sequences() const { return std::max<int64_t>(ids.rows - 1, 0) / options.context; }

  void operator()(int64_t first, const Batch& rows) const {
    constexpr int64_t piece = 1 << 16;
    const int64_t count = rows[0].numel();

    for (int64_t done = 0; done < count; done += piece) {
      const int64_t start = first * options.context + done;
      const Tensor run = empty({std::min(piece, count - done) + 1}, {.dtype = ids.fields.front().dtype});
      ids.read(start, {run});

      const auto split = [&]<class Id>(const Id* from) {
        check(std::span(from, run.numel()), start);
        std::copy_n(from, run.numel() - 1, rows[0].data<int32_t>() + done);
        std::copy_n(from + 1, run.numel() - 1, rows[1].data<int32_t>() + done);
      };

      if (run.dtype() == DType::uint8) split(run.data<uint8_t>());
      if (run.dtype() == DType::int32) split(run.data<int32_t>());
      if (run.dtype() == DType::int64) split(run.data<int64_t>());
    }
  }

  template <class Id>
  void check(std::span<const Id> run, int64_t start) const {
    const auto stray =
        std::ranges::find_if(run, [&](int64_t id) { return id < 0 || id >= options.vocabulary; });
    if (stray == run.end()) return;

    fail(path, ": token ", start + (stray - run.begin()), " has the id ", int64_t{*stray},
         ", but the vocabulary's are 0 to ", options.vocabulary - 1);
  }
};

Dataset sequences_in(const std::vector<std::string>& paths, const TokenOptions& options) {
  const Field field = {.shape = {options.context}, .dtype = DType::int32};
  const OpenContext context;

  std::vector<RowFile> files(paths.size());
  std::vector<int64_t> lengths(paths.size());

  open_together(paths.size(), [&](size_t i) {
    const TokenFile file = {paths[i], open_ids(paths[i], context), options};
    files[i] = {file.sequences(), {field, field}, file};
    lengths[i] = file.ids.rows;
  });

  const RowFile all = one_after_another(std::move(files));
  if (all.rows == 0) {
    fail(paths[0], ": it has ", lengths[0], " tokens, but a context of ", options.context, " needs at least ",
         options.context + 1, paths.size() > 1 ? ", and no other shard has that many" : "");
  }
  return from_ranges(all.rows, all.fields, all.read);
}

}  // namespace

TokenShards open_tokens(const std::string& path, const TokenOptions& options) {
  if (std::min(options.context, options.vocabulary) < 1 ||
      std::max(options.context, options.vocabulary) > INT32_MAX) {
    fail("open_tokens: the context is ", options.context, " and the vocabulary ", options.vocabulary,
         ", but both must be from 1 to ", INT32_MAX);
  }

  std::vector<std::string> training, held_out;
  for (const std::string& file : find_files(path, is_token_shard)) {
    (is_named_held_out(file) ? held_out : training).push_back(file);
  }

  if (training.empty()) training.swap(held_out);
  if (training.empty()) fail(path, ": it has no .npy or .bin files");

  TokenShards shards = {sequences_in(training, options), std::nullopt};
  if (!held_out.empty()) shards.held_out = sequences_in(held_out, options);
  return shards;
}

}  // namespace tandem::data
