#pragma once

#include <array>
#include <initializer_list>
#include <memory>
#include <optional>

#include <cudnn.h>

#include <tandem/core/internal/fail.h>

namespace tandem::detail::cuda::cudnn {

inline void check(cudnnStatus_t status, const char* what) {
  if (status == CUDNN_STATUS_SUCCESS) return;

  std::array<char, 512> reason = {};
  cudnnGetLastErrorString(reason.data(), reason.size());
  fail("cuDNN: ", what, " failed: ", cudnnGetErrorString(status), reason[0] ? "\n" : "", reason.data());
}

/// Like `check`, but false for what the library merely cannot do.
inline bool is_supported(cudnnStatus_t status, const char* what) {
  if (CUDNN_STATUS_CATEGORY(status) == CUDNN_STATUS_NOT_SUPPORTED) return false;

  check(status, what);
  return true;
}

/// An object of the graph API: set its attributes, finalize it, then read or use it. It must outlive those
/// that have it as an attribute.
class Descriptor {
 public:
  explicit Descriptor(cudnnBackendDescriptorType_t type) {
    cudnnBackendDescriptor_t created = nullptr;
    check(cudnnBackendCreateDescriptor(type, &created), "creating a descriptor");
    raw_.reset(created);
  }

  cudnnBackendDescriptor_t raw() const { return raw_.get(); }

  template <class T>
  void set(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type,
           std::initializer_list<T> values) {
    check(cudnnBackendSetAttribute(raw(), name, type, std::ssize(values), values.begin()),
          "setting an attribute");
  }

  void set(cudnnBackendAttributeName_t name, std::initializer_list<int64_t> values) {
    set(name, CUDNN_TYPE_INT64, values);
  }

  void set(cudnnBackendAttributeName_t name, const Descriptor& part) {
    set(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, {part.raw()});
  }

  [[nodiscard]] cudnnStatus_t finalize() { return cudnnBackendFinalize(raw()); }

  /// Reads up to `capacity` values and returns their number, or with no capacity how many there are. Values
  /// that are descriptors are written into ones that the caller has created. Empty if cuDNN refuses.
  [[nodiscard]] std::optional<int64_t> get(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type,
                                           int64_t capacity, void* values) const {
    int64_t count = 0;
    const cudnnStatus_t status = cudnnBackendGetAttribute(raw(), name, type, capacity, &count, values);
    if (status != CUDNN_STATUS_SUCCESS) return std::nullopt;
    return count;
  }

 private:
  struct Destroy {
    void operator()(cudnnBackendDescriptor_t raw) const { cudnnBackendDestroyDescriptor(raw); }
  };

  std::unique_ptr<void, Destroy> raw_;
};

}  // namespace tandem::detail::cuda::cudnn
