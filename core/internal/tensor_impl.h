#pragma once

#include <memory>

#include <tandem/core/internal/grad_slot.h>
#include <tandem/core/tensor.h>

namespace tandem::detail {

class Storage;
struct TableTag;

struct TensorImpl {
  std::shared_ptr<Storage> storage;
  std::byte* data = nullptr;
  Shape shape;
  Shape strides;
  int64_t numel = 0;
  DType dtype = DType::float32;
  Device device;
  bool contiguous = true;

  std::shared_ptr<GradSlot> grad_slot;  ///< Null unless the tensor requires grad, or once did.
  std::shared_ptr<TableTag> table_tag;  ///< Null unless it belongs to a sharded table. Views have none.
};

/// A view that autograd does not follow, `offset` elements from the first of `base`. Nothing is checked.
Tensor strided_view(const Tensor& base, Shape shape, Shape strides, int64_t offset = 0);

/// The bytes of a contiguous `base`, from `byte_offset` on, as a contiguous tensor of another dtype.
Tensor reinterpret(const Tensor& base, DType dtype, Shape shape, int64_t byte_offset = 0);

/// Makes every handle of `tensor` refer to the elements of `other`: how a module moves to another device.
void replace_data(const Tensor& tensor, const Tensor& other);

/// Counts writes in place to a tensor and all its views, so that backward notices a changed input.
uint64_t version_of(const Tensor& tensor);
void mark_changed(const Tensor& tensor);

bool shares_storage(const Tensor& a, const Tensor& b);

Shape contiguous_strides(const Shape& shape);

/// Throws, in the name of `op`, for a negative size or more elements than can be addressed.
int64_t checked_numel(const char* op, const Shape& shape);

/// `dim` within [0, rank), counting from the end if negative. Throws in the name of `op`.
int64_t checked_dim(const char* op, int64_t dim, int64_t rank, const Shape& shape);

/// Whether `shape` stretches to `target` under NumPy's rules.
bool broadcasts_to(const Shape& shape, const Shape& target);

/// Whether autograd has to follow what is now done with `tensor`.
bool is_tracked(const Tensor& tensor);

}  // namespace tandem::detail
