#include <tandem/core/internal/fail.h>
#include <tandem/data/formats/csv_numbers.h>
#include <tandem/data/formats/labels.h>
#include <tandem/data/internal/unicode.h>

namespace tandem::detail {

void Labels::add(const std::string& label, const std::string& path, int64_t line) {
  constexpr size_t most = 100'000;
  constexpr size_t longest = 1000;

  if (label.size() > longest || (labels_.size() == most && !contains(label))) {
    fail(path, ":", line, ": the limits are ", most, " different labels of ", longest,
         " bytes; if the label is in another column, set the option label_column");
  }
  if (!labels_.try_emplace(label).second) return;

  std::string key = case_folded(label);
  if (key.ends_with('.')) key.pop_back();

  // pandas writes whole numbers so once their column has had a gap.
  if (key.ends_with(".0") && is_integer(key.substr(0, key.size() - 2))) key.resize(key.size() - 2);

  const Use& first = first_uses_.try_emplace(key, Use{label, path, line}).first->second;
  if (first.label != label) {
    fail(path, ":", line, ": the label ", excerpt(label), " looks like ", excerpt(first.label), " on line ",
         first.line, first.path == path ? "" : " of " + first.path,
         "; spell them alike, or tell them apart by more than case");
  }
}

void Labels::doubt(const std::string& label, const std::string& message) {
  Standing& standing = labels_.at(label);
  if (standing.doubt.empty()) standing.doubt = message;
}

std::vector<std::string> Labels::sorted() const {
  std::vector<std::string> classes;

  for (const auto& [label, standing] : labels_) {
    if (!standing.is_confirmed) fail(standing.doubt);
    classes.push_back(label);
  }
  return classes;
}

}  // namespace tandem::detail
