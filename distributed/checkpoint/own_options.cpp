#include <algorithm>

#include <tandem/core/factories.h>
#include <tandem/core/internal/fail.h>
#include <tandem/data/internal/source.h>
#include <tandem/data/loader.h>
#include <tandem/distributed/checkpoint/own_options.h>
#include <tandem/optim/optimizer.h>
#include <tandem/optim/schedule.h>

namespace tandem::detail {
namespace {

/// A parameter's options are "NAME.lr" and so on, and a schedule's rates "base_lr.GROUP".
void keep_rule_options(const std::vector<std::string>& may_change, bool is_schedule, const StateDict& present,
                       StateDict& saved) {
  for (const auto& [key, value] : present.metadata) {
    const size_t dot = key.rfind('.');
    if (dot == std::string::npos || !saved.metadata.contains(key)) continue;

    if (std::ranges::count(may_change, is_schedule ? "lr" : key.substr(dot + 1)) > 0)
      saved.metadata[key] = value;
  }
}

void keep_loader_options(const std::string& item, const data::Loader& loader,
                         const std::vector<std::string>& may_change, const StateDict& present,
                         StateDict& saved) {
  // The loader refuses any other state.
  if (!tensor_mismatches(present, saved).empty()) return;

  const auto number = [&](const char* key) { return saved.at(key).item<int64_t>(); };
  const bool has_ended_epoch = number("position") == number("samples");

  const auto changes = [&](const char* key, const std::string& name) {
    const bool is_kept =
        std::ranges::count(may_change, name) > 0 && present.at(key).item<int64_t>() != number(key);
    if (is_kept) saved.tensors[key] = present.at(key);
    return is_kept;
  };

  bool has_new_order = changes("samples", item);
  has_new_order |= changes("shuffle", "shuffle");
  has_new_order |= changes("seed", "seed") && number("shuffle") != 0;
  has_new_order |= changes("memory_budget", "memory_budget") && number("shuffle") != 0;

  const int64_t budget = present.at("memory_budget").item<int64_t>();
  if (number("shuffle") != 0 && number("memory_budget") > budget &&
      is_streamed(loader.dataset().impl(), budget)) {
    fail("loader: the saved order of the samples needs its memory budget of ",
         bytes_text(number("memory_budget")), ", not ", bytes_text(budget),
         ". To go on in another order, use the checkpoint's may_change: memory_budget");
  }
  if (!has_new_order) return;

  saved.tensors["epoch"] = tensor<int64_t>({number("epoch") + (has_ended_epoch ? 1 : 0)}).reshape({});
  saved.tensors["position"] = zeros({}, {.dtype = DType::int64});
}

}  // namespace

void keep_own_options(const Tracked& item, const std::vector<std::string>& may_change,
                      const StateDict& present, StateDict& saved) {
  const bool is_schedule = dynamic_cast<optim::Schedule*>(&item.object()) != nullptr;

  if (is_schedule || dynamic_cast<optim::Optimizer*>(&item.object()) != nullptr) {
    keep_rule_options(may_change, is_schedule, present, saved);
  } else if (const auto* loader = dynamic_cast<data::Loader*>(&item.object())) {
    keep_loader_options(item.name, *loader, may_change, present, saved);
  }
}

}  // namespace tandem::detail
