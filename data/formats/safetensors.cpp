#include <tandem/core/internal/fail.h>
#include <tandem/core/internal/safetensors_header.h>
#include <tandem/data/formats/formats.h>
#include <tandem/data/internal/unicode.h>

namespace tandem::detail {

RowFile open_safetensors(const std::string& path, const OpenContext&) {
  const InputFile file(path);
  SafetensorsHeader header = read_safetensors_header(file);
  if (header.tensors.empty()) fail(path, ": it holds no tensors");

  for (const auto& [name, stored_as] : header.aliases) {
    header.tensors[name] = header.tensors.at(stored_as);
  }

  std::vector<RowFile> fields;
  std::vector<std::string> names;

  for (const auto& [name, stored] : header.tensors) {
    if (stored.shape.empty())
      fail(path, ": ", excerpt(name), " is a single number, but a dataset needs rows");

    if (!fields.empty() && stored.shape[0] != fields[0].rows) {
      fail(path, ": ", excerpt(name), " has ", stored.shape[0], " rows and ", excerpt(names[0]), " has ",
           fields[0].rows, ", but each tensor of a dataset needs a row for every sample");
    }

    fields.push_back(array_rows(FileContents(file),
                                {.offset = stored.offset, .type = stored.type, .shape = stored.shape}));
    names.push_back(name);
  }

  RowFile rows = side_by_side(std::move(fields));
  rows.names = std::move(names);
  return rows;
}

}  // namespace tandem::detail
