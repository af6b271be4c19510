#include <algorithm>

#include <nlohmann/json.hpp>

#include <tandem/core/internal/fail.h>
#include <tandem/core/internal/file.h>
#include <tandem/distributed/checkpoint/messages.h>
#include <tandem/distributed/comm/call.h>
#include <tandem/distributed/comm/group_impl.h>
#include <tandem/distributed/gradient_sync.h>
#include <tandem/distributed/launch/ranks_text.h>

namespace tandem::detail {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(HeldTensor, dtype, shape, offset, count, is_per_rank, checksum)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(HeldItem, tensors, metadata)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(SavedFile, bytes, crc32)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Receipt, files, checksums)

namespace {

using Json = nlohmann::json;

HeldTensor describe(const char* call, const std::string& item, const StateDict& state,
                    const std::string& name) {
  const Tensor& tensor = state.at(name);
  if (!tensor.defined()) fail(call, ": '", name, "' of ", item, " is an undefined tensor");

  const auto found = state.slices.find(name);
  const StateDict::Slice slice =
      found != state.slices.end() ? found->second : StateDict::Slice{tensor.shape()};
  const bool is_per_rank =
      std::find(state.per_rank.begin(), state.per_rank.end(), name) != state.per_rank.end();
  if (is_per_rank && found != state.slices.end()) {
    fail(call, ": '", name, "' of ", item, " cannot be both per rank and a slice");
  }

  return {.dtype = tensor.dtype(),
          .shape = {slice.whole.begin(), slice.whole.end()},
          .offset = slice.offset,
          .count = tensor.numel(),
          .is_per_rank = is_per_rank,
          .checksum = is_per_rank ? dist::checksum({{name, tensor}}) : 0};
}

std::string encode(const char* call, const States& states) {
  Holdings holdings;

  for (const auto& [item, state] : states) {
    HeldItem& held = holdings[item];
    held.metadata = state.metadata;

    for (const auto& [name, tensor] : state.tensors) {
      held.tensors[name] = describe(call, item, state, name);
    }
  }

  try {
    return Json(holdings).dump();
  } catch (const Json::exception& error) {
    fail(call, ": names and metadata must be UTF-8: ", error.what());
  }
}

}  // namespace

std::vector<Holdings> gather_holdings(const char* call, const dist::Group& world, const States& states) {
  std::vector<Holdings> holdings;
  for (const std::string& encoded : world.impl().all_gather_text(call, encode(call, states))) {
    holdings.push_back(Json::parse(encoded).get<Holdings>());
  }
  return holdings;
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
