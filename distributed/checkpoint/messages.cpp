#include <algorithm>
#include <set>

#include <nlohmann/json.hpp>

#include <tandem/core/internal/fail.h>
#include <tandem/core/internal/file.h>
#include <tandem/distributed/checkpoint/messages.h>
#include <tandem/distributed/comm/call.h>
#include <tandem/distributed/comm/group_impl.h>
#include <tandem/distributed/gradient_sync.h>
#include <tandem/distributed/launch/ranks_text.h>

namespace tandem::detail {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(HeldTensor, dtype, shape, offset, count, stride, identity, is_per_rank,
                                   checksum)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(HeldItem, tensors, metadata)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(SavedFile, bytes, crc32)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Receipt, files, checksums)

namespace {

using Json = nlohmann::json;

void check_rows(const std::string& title, const Tensor& tensor, const StateDict::Rows& rows) {
  const bool are_valid = rows.whole >= 0 && rows.first >= 0 && rows.first < rows.stride;
  if (are_valid && tensor.dim() > 0 && tensor.size(0) == rows.count()) return;

  fail(title, " is ", tensor.shape(), ", which cannot be ", rows_text(rows));
}

HeldTensor describe(const std::string& item, const StateDict& state, const std::string& name,
                    bool is_per_rank) {
  const std::string title = text("'", name, "' of ", item);
  const Tensor& tensor = state.at(name);
  if (!tensor.defined()) fail(title, " is an undefined tensor");

  const std::optional<StateDict::Rows> rows = rows_in(state, name);
  const bool is_slice = state.slices.contains(name);

  if (is_per_rank && is_slice) fail(title, " cannot be both per rank and a slice");
  if (rows && (is_per_rank || is_slice)) {
    fail(title, " cannot be both rows of a table and ", is_slice ? "a slice" : "per rank");
  }
  if (rows) check_rows(title, tensor, *rows);

  const Shape whole = is_slice ? state.slices.at(name).whole : whole_shape(tensor.shape(), rows);
  HeldTensor held = {.dtype = tensor.dtype(),
                     .shape = {whole.begin(), whole.end()},
                     .offset = is_slice ? state.slices.at(name).offset : 0,
                     .count = tensor.numel(),
                     .is_per_rank = is_per_rank,
                     .checksum = is_per_rank ? dist::checksum({{name, tensor}}) : 0};

  // A table without elements is whole on every rank.
  if (rows && std::ranges::count(whole, 0) == 0) {
    held.offset = rows->first;
    held.stride = rows->stride;
  }
  return held;
}

Holdings holdings_of(const States& states) {
  Holdings holdings;
  std::map<TensorIdentity, int64_t> identities;

  for (const auto& [item, state] : states) {
    HeldItem& held = holdings[item];
    held.metadata = state.metadata;
    const std::set<std::string> per_rank(state.per_rank.begin(), state.per_rank.end());

    for (const auto& [name, tensor] : state.tensors) {
      held.tensors[name] = describe(item, state, name, per_rank.contains(name));
      held.tensors[name].identity =
          identities.try_emplace(identity_of(tensor), std::ssize(identities)).first->second;
    }
  }
  return holdings;
}

std::string encode(const Json& json) {
  try {
    return json.dump();
  } catch (const Json::exception& error) {
    fail("names, metadata and fingerprints must be UTF-8: ", error.what());
  }
}

template <class Message>
std::vector<Message> gather_messages(const char* call, const dist::Group& world,
                                     const std::function<Message()>& make) {
  std::string mine;
  const std::string problem = gather_problems(call, world, problem_in([&] { mine = encode(make()); }));
  if (!problem.empty()) fail(call, ": ", problem);

  std::vector<Message> messages;
  for (const std::string& encoded : world.impl().all_gather_text(call, mine)) {
    messages.push_back(Json::parse(encoded).get<Message>());
  }
  return messages;
}

}  // namespace

std::vector<Holdings> gather_holdings(const char* call, const dist::Group& world, const States& states) {
  return gather_messages<Holdings>(call, world, [&] { return holdings_of(states); });
}

std::vector<dist::Fingerprints> gather_fingerprints(const char* call, const dist::Group& world,
                                                    const std::function<dist::Fingerprints()>& mine) {
  return gather_messages(call, world, mine);
}

std::string gather_problems(const char* call, const dist::Group& world, const std::string& mine) {
  const std::vector<std::string> all = world.impl().all_gather_text(call, mine);
  if (std::count(all.begin(), all.end(), mine) == world.size()) return mine;

  std::vector<int> ranks;
  std::vector<std::string> problems;
  for (int rank = 0; rank < world.size(); ++rank) {
    if (all[rank].empty()) continue;

    ranks.push_back(rank);
    problems.push_back(all[rank]);
  }
  return texts_by_rank(ranks, problems);
}

void write_receipt(const std::string& path, const Receipt& receipt) {
  const std::string bytes = Json(receipt).dump();

  AtomicFile file(path);
  file.write(bytes.data(), std::ssize(bytes));
  file.commit();
}

Receipt read_receipt(const std::string& path) {
  const InputFile file(path);
  std::string bytes(file.size(), '\0');

  file.read(bytes.data(), file.size(), 0);
  return Json::parse(bytes).get<Receipt>();
}

}  // namespace tandem::detail
