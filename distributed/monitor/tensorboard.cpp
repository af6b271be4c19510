// An event file is a series of checksummed records, each an Event of TensorFlow's event.proto.

#include <bit>
#include <chrono>
#include <cstring>
#include <filesystem>

#include <fcntl.h>
#include <unistd.h>

#include <tandem/core/internal/descriptors.h>
#include <tandem/core/internal/fail.h>
#include <tandem/core/tensorboard.h>

namespace tandem {
namespace {

using namespace detail;

static_assert(std::endian::native == std::endian::little);

template <class T>
std::string bytes_of(T value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

/// A protocol buffer. Each method adds the field with that number.
class Message {
 public:
  Message& integer(int field, int64_t value) { return add(field, 0, varint(value)); }
  Message& float64(int field, double value) { return add(field, 1, bytes_of(value)); }
  Message& nested(int field, const std::string& bytes) { return add(field, 2, varint(bytes.size()) + bytes); }
  Message& float32(int field, float value) { return add(field, 5, bytes_of(value)); }

  const std::string& bytes() const { return bytes_; }

 private:
  static std::string varint(uint64_t value) {
    std::string bytes;
    for (; value >= 0x80; value >>= 7) {
      bytes += static_cast<char>(value | 0x80);
    }
    return bytes + static_cast<char>(value);
  }

  Message& add(int field, int wire_type, const std::string& bytes) {
    bytes_ += varint(field << 3 | wire_type) + bytes;
    return *this;
  }

  std::string bytes_;
};

enum EventField { wall_time = 1, event_step = 2, file_version = 3, summary = 5 };
enum SummaryField { summary_value = 1 };
enum ValueField { value_tag = 1, simple_value = 2 };

double unix_time() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

Message new_event() {
  return Message().float64(wall_time, unix_time());
}

/// The bytes, and then their CRC-32C, masked in TensorFlow's way.
std::string with_checksum(const std::string& bytes) {
  uint32_t crc = ~0u;
  for (const uint8_t byte : bytes) {
    crc ^= byte;
    for (int bit = 0; bit < 8; ++bit) {
      crc = crc & 1 ? (crc >> 1) ^ 0x82f63b78 : crc >> 1;
    }
  }
  return bytes + bytes_of<uint32_t>(std::rotr(~crc, 15) + 0xa282ead8);
}

/// TensorBoard reads a folder's files in the order of their names, so these start with the time.
std::string file_name(int attempt) {
  const auto microseconds = static_cast<int64_t>(unix_time() * 1e6);
  return text("events.out.tfevents.", microseconds / 1'000'000, ".", text(microseconds).substr(10), ".",
              attempt);
}

}  // namespace

SummaryWriter::SummaryWriter(const std::string& folder) {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (error) fail("SummaryWriter: cannot make the folder '", folder, "': ", error.message());

  reserve_standard_descriptors();
  for (int attempt = 0; descriptor_ < 0; ++attempt) {
    path_ = std::filesystem::path(folder) / file_name(attempt);
    descriptor_ = open(path_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (descriptor_ < 0 && errno != EEXIST) fail("cannot write ", path_, ": ", std::strerror(errno));
  }

  try {
    append(new_event().nested(file_version, "brain.Event:2").bytes());
  } catch (const Error&) {
    close(descriptor_);
    throw;
  }
}

SummaryWriter::~SummaryWriter() {
  close(descriptor_);
}

void SummaryWriter::add_scalar(const std::string& tag, double value, int64_t step) {
  if (tag.empty()) fail("add_scalar: the curve needs a tag");

  const std::string point = Message().nested(value_tag, tag).float32(simple_value, value).bytes();
  const std::string points = Message().nested(summary_value, point).bytes();
  append(new_event().integer(event_step, step).nested(summary, points).bytes());
}

// Half a record would hide all later ones. So after a failure, as on a full disk, the next overwrites it.
void SummaryWriter::append(const std::string& event) {
  const std::string record = with_checksum(bytes_of<uint64_t>(event.size())) + with_checksum(event);

  for (int64_t done = 0; done < std::ssize(record);) {
    const ssize_t count = pwrite(descriptor_, record.data() + done, record.size() - done, size_ + done);

    if (count < 0 && errno != EINTR) fail("cannot write ", path_, ": ", std::strerror(errno));
    if (count > 0) done += count;
  }
  size_ += std::ssize(record);
}

}  // namespace tandem
