#include <map>

#include <tandem/data/formats/found_categories.h>
#include <tandem/data/internal/unicode.h>

namespace tandem::detail {
namespace {

std::string first_place_of(const FoundCategories& found, const std::string& name) {
  for (const auto& [file, categories] : found.files) {
    if (categories.contains(name)) return text(file.path(), ":", categories.at(name).first_line);
  }
  return "the options";
}

template <class... Parts>
[[noreturn]] void refuse_category(const FoundCategories& found, const std::string& name,
                                  const Parts&... cause) {
  fail(first_place_of(found, name), ": ", found.files.front().file.layout().cell_text(found.column, name),
       cause...);
}

void check_spellings(const FoundCategories& found, const std::vector<std::string>& names) {
  TextMap<const std::string*> by_plain_form;

  for (const std::string& name : names) {
    std::string plain = case_folded(name);
    if (plain.size() > 1 && plain.ends_with('.')) plain.pop_back();

    const std::string& first = *by_plain_form.emplace(std::move(plain), &name).first->second;
    if (&first == &name) continue;

    refuse_category(found, name, ", but ", excerpt(first), " in ", first_place_of(found, first),
                    "; spell them alike, or set the option verbatim if they are two categories");
  }
}

}  // namespace

Dictionary FoundCategories::new_dictionary() const {
  std::map<std::string_view, int64_t> counts;

  for (const InFile& some : files) {
    for (const auto& [name, category] : some.categories) {
      counts[name] += category.count;
    }
  }

  // These are there even if no row needs them, since a row of another file may.
  for (const std::optional<std::string>* name : {&options.gap, &options.unknown}) {
    if (*name) counts[**name] = INT64_MAX;
  }

  std::vector<std::string> names;
  for (const auto& [name, count] : counts) {
    if (count >= options.min_count) names.emplace_back(name);
  }

  if (!options.verbatim) check_spellings(*this, names);
  return Dictionary(std::move(names));
}

Dictionary FoundCategories::checked_against(const StateDict& saved, const std::string& key) const {
  auto names = saved.tensors.contains(key) ? texts_in_tensor(saved.at(key)) : std::nullopt;
  if (!names) fail(files.front().file.path(), ": the saved dictionaries have none for '", key, "'");

  Dictionary dictionary(std::move(*names));
  if (options.unknown && !dictionary.find(*options.unknown))
    fail("table: the saved dictionary of '", key, "' lacks the category for unknown ones, ",
         excerpt(*options.unknown));

  // pandas writes all integers of a column with ".0" if that has a gap.
  const auto has_in_other_form = [&](const std::string& name) {
    return !options.verbatim &&
           dictionary.find(name.ends_with(".0") ? name.substr(0, name.size() - 2) : name + ".0");
  };

  for (const InFile& some : files) {
    std::map<int64_t, std::string> refused;  // by line
    for (const auto& [name, category] : some.categories) {
      if (!dictionary.find(name) && (!options.unknown || has_in_other_form(name)))
        refused[category.first_line] = name;
    }
    if (refused.empty()) continue;

    const std::string& name = refused.begin()->second;
    refuse_category(*this, name, ", which the saved dictionary ",
                    has_in_other_form(name)
                        ? "has only with or without '.0'; write the numbers alike, or set the option verbatim"
                        : "lacks; give both tables the option unknown");
  }
  return dictionary;
}

}  // namespace tandem::detail
