#include <algorithm>
#include <set>
#include <tuple>

#include <nlohmann/json.hpp>

#include <tandem/core/internal/fail.h>
#include <tandem/core/internal/safetensors_header.h>
#include <tandem/core/internal/tensor_impl.h>

namespace tandem::detail {
namespace {

using Json = nlohmann::json;
using Header = SafetensorsHeader;
using Kind = StoredType::Kind;

constexpr size_t most_dimensions = 64;

constexpr std::pair<std::string_view, StoredType> stored_types[] = {
    {"F32", {Kind::floating, 4}},         {"BF16", {Kind::bfloat16, 2}},
    {"I64", {Kind::signed_integer, 8}},   {"I32", {Kind::signed_integer, 4}},
    {"U8", {Kind::unsigned_integer, 1}},  {"BOOL", {Kind::boolean, 1}},
    {"F16", {Kind::floating, 2}},         {"F64", {Kind::floating, 8}},
    {"I8", {Kind::signed_integer, 1}},    {"I16", {Kind::signed_integer, 2}},
    {"U16", {Kind::unsigned_integer, 2}}, {"U32", {Kind::unsigned_integer, 4}},
    {"U64", {Kind::unsigned_integer, 8}},
};

struct Entry {
  std::string name;
  StoredType type;
  Shape shape;
  int64_t begin, end;
};

class Parser {
 public:
  explicit Parser(const InputFile& file) : file_(file) {}

  Header parse() {
    Header header;
    std::vector<Entry> entries;
    const Json json = read_header();

    for (const auto& [name, description] : json.items()) {
      if (name == Header::metadata_key) {
        header.metadata = parse_metadata(description);
      } else {
        entries.push_back(parse_entry(name, description));
      }
    }
    check_coverage(entries);

    for (const Entry& entry : entries) {
      header.tensors[entry.name] = {data_start_ + entry.begin, entry.type, entry.shape};
    }
    separate_aliases(header);
    return header;
  }

 private:
  template <class... Parts>
  [[noreturn]] void refuse(const Parts&... parts) const {
    fail("cannot load ", file_.path(), " as safetensors: ", parts...);
  }

  Json read_header() {
    uint64_t length = 0;
    if (file_.size() < int64_t{sizeof(length)}) refuse("it has only ", file_.size(), " bytes");

    file_.read(&length, sizeof(length), 0);
    if (static_cast<uint32_t>(length) == 0x04034b50) {
      refuse("it is a zip archive, as torch.save writes; use safetensors.torch.save_file");
    }
    if (length > file_.size() - sizeof(length)) {
      refuse("its header claims ", length, " bytes, but the file has ", file_.size(),
             "; it is truncated, or of another format");
    }
    if (length > Header::longest)
      refuse("its header takes ", length, " bytes; the limit is ", Header::longest);

    std::string header(length, '\0');
    file_.read(header.data(), length, sizeof(length));
    data_start_ = sizeof(length) + length;
    if (!header.starts_with('{')) refuse("its header is not a JSON object");

    try {
      check_structure(header);
      return Json::parse(header);
    } catch (const Json::exception& error) {
      refuse("its header is not valid JSON: ", error.what());
    }
  }

  /// A pass of its own that keeps nothing: with a callback, the parser searches all that it has kept after
  /// each object.
  void check_structure(const std::string& header) const {
    std::set<std::string> names;

    const auto check_key = [&](int depth, Json::parse_event_t event, const Json& key) {
      if (depth > 3) refuse("its header is nested too deeply");
      if (depth == 1 && event == Json::parse_event_t::key && !names.insert(key).second)
        refuse(key.dump(), " comes twice");
      return false;
    };
    std::ignore = Json::parse(header, check_key);
  }

  std::map<std::string, std::string> parse_metadata(const Json& metadata) const {
    if (metadata.is_null()) return {};

    const auto is_string = [](const Json& value) { return value.is_string(); };
    if (!metadata.is_object() || !std::all_of(metadata.begin(), metadata.end(), is_string)) {
      refuse("its metadata is not a map of strings");
    }
    return metadata;
  }

  Shape parse_sizes(const std::string& name, const Json& description, const char* key) const {
    const auto is_size = [](const Json& value) {
      return value.is_number_unsigned() && value.get<uint64_t>() <= INT64_MAX;
    };
    const Json sizes = description.value(key, Json());

    if (!sizes.is_array() || !std::all_of(sizes.begin(), sizes.end(), is_size)) {
      refuse("the ", key, " of '", name, "' is ", sizes.dump(), ", not a list of sizes");
    }
    return sizes.get<std::vector<int64_t>>();
  }

  Entry parse_entry(const std::string& name, const Json& description) const {
    if (!description.is_object()) refuse("'", name, "' does not describe a tensor");

    const Json dtype = description.value("dtype", Json());
    const auto is_named = [&](const auto& entry) { return dtype == entry.first; };
    const auto* type = std::find_if(std::begin(stored_types), std::end(stored_types), is_named);
    if (type == std::end(stored_types)) refuse("'", name, "' has the unsupported dtype ", dtype.dump());

    const Shape shape = parse_sizes(name, description, "shape");
    const Shape offsets = parse_sizes(name, description, "data_offsets");
    if (shape.size() > most_dimensions) {
      refuse("'", name, "' has ", shape.size(), " dimensions; the limit is ", most_dimensions);
    }
    const int64_t bytes = checked_numel(file_.path().c_str(), shape) * type->second.bytes;

    if (offsets.size() != 2 || offsets[1] - offsets[0] != bytes) {
      refuse("'", name, "' is ", type->first, " ", shape, ", which takes ", bytes,
             " bytes, but its offsets are ", offsets);
    }
    return {name, type->second, shape, offsets[0], offsets[1]};
  }

  /// The tensors must tile the rest of the file, which also bounds the memory that loading can take.
  void check_coverage(std::vector<Entry>& entries) const {
    std::sort(entries.begin(), entries.end(), [](const Entry& a, const Entry& b) {
      return std::pair(a.begin, a.end) < std::pair(b.begin, b.end);
    });

    int64_t covered = 0;
    for (const Entry& entry : entries) {
      if (entry.begin != covered)
        refuse("'", entry.name, "' starts at offset ", entry.begin, ", not ", covered);
      covered = entry.end;
    }

    const int64_t present = file_.size() - data_start_;
    if (covered != present) {
      refuse(covered > present ? "it is truncated: " : "", "its tensors take ", covered, " bytes, but ",
             present, " follow the header");
    }
  }

  void separate_aliases(Header& header) const {
    for (const auto& [key, stored_as] : header.metadata) {
      if (!key.starts_with(Header::alias_prefix)) continue;

      const std::string name = key.substr(Header::alias_prefix.size());
      if (!header.tensors.contains(stored_as))
        refuse("'", name, "' is tied to '", stored_as, "', which is missing");
      if (!header.tensors.contains(name)) header.aliases[name] = stored_as;
    }
    std::erase_if(header.metadata,
                  [](const auto& entry) { return entry.first.starts_with(Header::alias_prefix); });
  }

  const InputFile& file_;
  int64_t data_start_ = 0;
};

}  // namespace

SafetensorsHeader read_safetensors_header(const InputFile& file) {
  return Parser(file).parse();
}

/// The table lists each dtype's own format before those that are converted to it.
std::string_view safetensors_name(DType dtype) {
  const auto is_read_as_dtype = [&](const auto& entry) { return entry.second.dtype() == dtype; };
  return std::find_if(std::begin(stored_types), std::end(stored_types), is_read_as_dtype)->first;
}

}  // namespace tandem::detail
