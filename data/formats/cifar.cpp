#include <algorithm>
#include <array>

#include <tandem/core/internal/fail.h>
#include <tandem/data/formats/formats.h>

namespace tandem::detail {
namespace {

constexpr int classes = 10;

struct Record {
  uint8_t label;
  std::array<uint8_t, 3 * 32 * 32> pixels;
};

constexpr int64_t record_bytes = sizeof(Record);
static_assert(record_bytes == 3073);

void read_records(const std::string& path, const FileVersion& version, int64_t first,
                  const data::Batch& rows) {
  constexpr int64_t piece = 64;

  const InputFile file(path, version);

  std::vector<Record> records;
  uint8_t* pixels = rows[0].data<uint8_t>();
  int64_t* labels = rows[1].data<int64_t>();

  for (int64_t row = first, end = first + rows.size(); row < end;) {
    records.resize(std::min(piece, end - row));
    file.read(records.data(), std::ssize(records) * record_bytes, row * record_bytes);

    for (const Record& record : records) {
      if (record.label >= classes) {
        fail(path, ": the label at byte ", row * record_bytes, " is ", record.label,
             ", but CIFAR-10's are 0 to 9");
      }

      pixels = std::ranges::copy(record.pixels, pixels).out;
      *labels++ = record.label;
      ++row;
    }
  }
}

}  // namespace

RowFile open_cifar10(const std::string& path, const OpenContext&) {
  const InputFile file(path);
  const int64_t bytes = file.size();

  if (bytes == 0) fail(path, ": it is empty");
  if (bytes % record_bytes != 0) {
    fail(path, ": its ", bytes, " bytes are not a whole number of CIFAR-10's records of ", record_bytes,
         "; it is truncated, or of another format");
  }

  return {.rows = bytes / record_bytes,
          .fields = {{.shape = {3, 32, 32}, .dtype = DType::uint8}, {.dtype = DType::int64}},
          .read = std::bind_front(read_records, path, file.version())};
}

}  // namespace tandem::detail
