#include <algorithm>

#include <tandem/core/internal/fail.h>
#include <tandem/data/fingerprint.h>
#include <tandem/data/internal/dataset_impl.h>
#include <tandem/data/loader.h>
#include <tandem/distributed/checkpoint/fingerprints.h>
#include <tandem/distributed/checkpoint/messages.h>

namespace tandem::detail {

dist::Fingerprints RunFingerprints::gather(const char* call, const dist::Group& world,
                                           const std::vector<Tracked>& items) {
  std::map<std::string, std::vector<std::string>> values;

  for (const dist::Fingerprints& of_rank :
       gather_fingerprints(call, world, [&] { return on_this_rank(items); })) {
    for (const auto& [name, value] : of_rank) {
      if (std::ranges::count(values[name], value) == 0) values[name].push_back(value);
    }
  }

  dist::Fingerprints all;
  for (const auto& [name, distinct] : values) {
    for (const std::string& value : distinct) {
      all[name] += all[name].empty() ? value : "; " + value;
    }
  }
  return all;
}

dist::Fingerprints RunFingerprints::on_this_rank(const std::vector<Tracked>& items) {
  dist::Fingerprints mine = recorded_;

  for (const Tracked& item : items) {
    const auto* loader = dynamic_cast<const data::Loader*>(&item.object());
    if (loader == nullptr || !loader->dataset().impl().source.read) continue;

    const data::Dataset& dataset = loader->dataset();
    if (!datasets_.contains(item.name) || &datasets_.at(item.name).dataset.impl() != &dataset.impl()) {
      datasets_.insert_or_assign(item.name, Known{dataset, data::fingerprint(dataset)});
    }
    mine[item.name] = datasets_.at(item.name).fingerprint;
  }
  return mine;
}

Changes changes_between(const dist::Fingerprints& saved, const dist::Fingerprints& present,
                        const std::vector<std::string>& may_change) {
  Changes changes;
  std::string refused;

  for (const auto& [name, value] : present) {
    if (!saved.contains(name) || saved.at(name) == value) continue;
    const std::string change = text(name, " has changed from '", saved.at(name), "' to '", value, "'");

    if (std::ranges::count(may_change, name) > 0) {
      changes.warnings.push_back(change + ", which this run allows");
    } else {
      changes.refusal += "\n" + change;
      refused += refused.empty() ? name : "," + name;
    }
  }

  if (!refused.empty())
    changes.refusal += "\nTo go on in spite of that, use the checkpoint's may_change: " + refused;
  return changes;
}

}  // namespace tandem::detail
