#include <algorithm>
#include <map>
#include <vector>

#include <tandem/core/internal/fail.h>
#include <tandem/core/internal/sharded_storage.h>
#include <tandem/distributed/comm/group_impl.h>
#include <tandem/distributed/parallel/sync/replicas.h>

namespace tandem::detail {
namespace {

struct Entry {
  std::string name;
  std::string description;

  bool operator==(const Entry&) const = default;
};

using Layout = std::vector<Entry>;

/// Each rank has a GPU of its own, so a device is named only if it is the wrong one.
std::string describe(const Tensor& tensor, Device expected) {
  return text(tensor.dtype(), " ", tensor.shape(), tensor.requires_grad() ? "" : " (frozen)",
              sharded_storage(tensor) ? " (sharded)" : "",
              tensor.device() == expected ? "" : text(" (on ", tensor.device(), ", not the group's device)"));
}

Layout layout_of(const NamedTensors& parameters, Device device, const dist::GradientSyncOptions& options) {
  Layout layout = {{"the option bucket_bytes", text(options.bucket_bytes)},
                   {"the option reduce_dtype", text(options.reduce_dtype)},
                   {"the option skip_non_finite", options.skip_non_finite ? "set" : "not set"},
                   {"the option shard_parameters", options.shard_parameters ? "set" : "not set"},
                   {"the option shard_optimizer", options.shard_optimizer ? "set" : "not set"}};

  // Two models in one list may use the same names.
  std::map<std::string, int> occurrences;
  for (const auto& [name, tensor] : parameters) {
    const int occurrence = ++occurrences[name];
    layout.push_back(
        {text("'", name, "'", occurrence > 1 ? text(" #", occurrence) : ""), describe(tensor, device)});
  }
  return layout;
}

std::string encode(const Layout& layout) {
  std::string fields;
  for (const Entry& entry : layout) {
    fields += entry.name + '\0' + entry.description + '\0';
  }
  return fields;
}

Layout decode(const std::string& fields) {
  const char* next = fields.data();
  const auto read_field = [&] {
    std::string field(next);
    next += field.size() + 1;
    return field;
  };

  Layout layout;
  while (next < fields.data() + fields.size()) {
    layout.push_back({read_field(), read_field()});
  }
  return layout;
}

const Entry* find(const Layout& layout, const std::string& name) {
  const auto found =
      std::find_if(layout.begin(), layout.end(), [&](const Entry& e) { return e.name == name; });
  return found == layout.end() ? nullptr : &*found;
}

std::string compare(const Layout& first, const Layout& other, int rank) {
  if (first == other) return "";

  std::string lines;
  for (const Entry& entry : first) {
    const Entry* counterpart = find(other, entry.name);

    if (counterpart == nullptr) {
      lines += text("\n  ", entry.name, " is on rank 0, but not on rank ", rank);
    } else if (counterpart->description != entry.description) {
      lines += text("\n  ", entry.name, " is ", entry.description, " on rank 0, but ",
                    counterpart->description, " on rank ", rank);
    }
  }

  for (const Entry& entry : other) {
    if (find(first, entry.name) != nullptr) continue;
    lines += text("\n  ", entry.name, " is on rank ", rank, ", but not on rank 0");
  }
  if (!lines.empty()) return lines;

  const auto [expected, actual] = std::mismatch(first.begin(), first.end(), other.begin());
  return text("\n  the order differs: rank 0 lists ", expected->name, " where rank ", rank, " lists ",
              actual->name);
}

}  // namespace

std::string layout_mismatches(const char* call, const dist::Group& group, const NamedTensors& parameters,
                              const dist::GradientSyncOptions& options) {
  if (group.size() == 1) return "";

  const std::vector<std::string> all =
      group.impl().all_gather_text(call, encode(layout_of(parameters, group.device(), options)));
  const Layout first = decode(all[0]);

  std::string lines;
  for (int rank = 1; rank < group.size(); ++rank) {
    lines += compare(first, decode(all[rank]), rank);
  }
  return lines;
}

std::string value_mismatches(const dist::Group& group, const NamedTensors& parameters) {
  if (group.size() == 1 || parameters.empty()) return "";

  std::vector<int64_t> mine;
  for (const NamedTensor& parameter : parameters) {
    mine.push_back(dist::checksum({parameter}));
  }

  std::vector<int64_t> all(mine.size() * group.size());
  group.impl().all_gather_bytes("check_replicas", all.data(), mine.data(), mine.size() * sizeof(int64_t));

  std::string lines;
  for (size_t index = 0; index < mine.size(); ++index) {
    for (int rank = 1; rank < group.size(); ++rank) {
      if (all[rank * mine.size() + index] == all[index]) continue;
      lines += text("\n  '", parameters[index].name, "' differs between ranks 0 and ", rank, " of '",
                    group.name(), "'");
    }
  }
  return lines;
}

}  // namespace tandem::detail
