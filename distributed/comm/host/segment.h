#pragma once

#include <cstddef>
#include <string>

namespace tandem::detail {

/// Memory that processes of one machine share. It is an anonymous file, so it ends with the last of them,
/// however that ends. Where a step fails, there is no memory and no error: the caller has another way.
class Segment {
 public:
  Segment() = default;
  ~Segment();
  Segment(const Segment&) = delete;
  Segment& operator=(const Segment&) = delete;

  /// Makes `bytes` of zeros, and returns the address by which others can open them until `withdraw`.
  std::string create(size_t bytes);
  void open(const std::string& address, size_t bytes);
  void withdraw();

  std::byte* data() const { return data_; }

 private:
  void map(size_t bytes);

  int file_ = -1;
  std::byte* data_ = nullptr;
  size_t bytes_ = 0;
};

}  // namespace tandem::detail
