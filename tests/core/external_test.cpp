// from_blob and DLPack. What only a GPU has is in tests/cuda/external_test.cpp.

#include <dlpack/dlpack.h>

#include "support/testing.h"

using namespace tandem;
using test::device;
using test::here;

namespace {

Tensor first_floats(int64_t count) {
  return arange(count, device()).to(DType::float32);
}

/// Another library's tensor, over 0, 1, 2, ...
struct Foreign {
  Tensor memory = first_floats(8);
  std::vector<int64_t> shape = {2, 3};
  int deleted = 0;

  DLManagedTensor managed = {
      .dl_tensor = {.data = memory.raw_data(),
                    .device = {device().is_cpu() ? kDLCPU : kDLCUDA, 0},
                    .ndim = 2,
                    .dtype = {kDLFloat, 32, 1},
                    .shape = shape.data()},
      .manager_ctx = this,
      .deleter = [](DLManagedTensor* self) { ++static_cast<Foreign*>(self->manager_ctx)->deleted; }};
};

}  // namespace

TEST_CASE("from_blob shares the memory, with any strides that a view could have") {
  const Tensor memory = first_floats(6);
  const auto view = [&](const Shape& shape, const Shape& strides) {
    return from_blob(memory.data<float>(), shape, {.device = device(), .strides = strides});
  };

  CHECK_EQUAL(view({2, 3}, {}), memory.reshape({2, 3}));
  CHECK_EQUAL(view({3, 2}, {1, 3}), memory.reshape({2, 3}).transpose());
  CHECK_EQUAL(view({2, 1, 2}, {0, -7, 5}), tensor({0, 5, 0, 5}).reshape({2, 1, 2}));
  CHECK_EQUAL(view({}, {}), zeros({}));

  view({3}, {2}).fill_(9);
  CHECK_EQUAL(memory, tensor({9, 1, 9, 3, 9, 5}));
}

TEST_CASE("from_blob takes the dtype from the pointer") {
  int64_t numbers[] = {3, 4};

  CHECK(from_blob(numbers, {2}).dtype() == DType::int64);
  CHECK(from_blob(numbers, {4}, {.dtype = DType::int32}).dtype() == DType::int32);
  CHECK(from_blob(nullptr, {0, 3}).dtype() == DType::float32);
}

TEST_CASE("a copy between two tensors over one memory reads before it writes") {
  const Tensor memory = first_floats(4000);
  const Tensor later = from_blob(memory.data<float>() + 1, {3999}, {.device = device()});

  later.copy_(memory.slice(0, 0, 3999));
  CHECK_EQUAL(later, first_floats(3999));
}

TEST_CASE("the deleter is called once, after the last view and the last backward that needs it") {
  const Tensor memory = first_floats(4);
  std::vector<void*> deleted;
  const auto deleter = [&](void* data) { deleted.push_back(data); };

  const Tensor weight = ones({}, here()).requires_grad_();
  const Tensor loss = weight * from_blob(memory.raw_data(), {4}, {.device = device(), .deleter = deleter})[3];
  CHECK(deleted.empty());

  loss.backward();
  CHECK(weight.grad().item() == 3);
  CHECK(deleted == std::vector{memory.raw_data()});
}

TEST_CASE("from_blob refuses what kernels cannot use, and leaves the memory with the caller") {
  const Tensor memory = first_floats(8);
  const auto view = [&](void* data, const Shape& shape, const Shape& strides) {
    from_blob(data, shape,
              {.device = device(), .strides = strides, .deleter = [](void*) { FAIL_CHECK("deleted"); }});
  };
  void* data = memory.raw_data();

  CHECK_ERROR(view(nullptr, {2}, {}), "from_blob: the pointer is null");
  CHECK_ERROR(view(static_cast<char*>(data) + 2, {2}, {}), "not aligned to the 4 bytes of float32");
  CHECK_ERROR(view(data, {-1}, {}), "has a negative size");
  CHECK_ERROR(view(data, {2, 2}, {1}), "strides [1] do not have the rank of shape [2, 2]");
  CHECK_ERROR(view(data, {2, 2}, {2, -1}), "strides [2, -1] of shape [2, 2] are negative");
  CHECK_ERROR(view(data, {3, 3}, {2, 1}), "overlap");
  CHECK_ERROR(view(data, {3}, {INT64_MAX}), "are too large");
}

TEST_CASE("to_dlpack describes a view, and keeps its memory until the deleter is called") {
  const int64_t before = memory_stats(device()).bytes_in_use;
  DLManagedTensor* managed =
      to_dlpack(first_floats(6).requires_grad_().reshape({2, 3}).slice(1, 1, 3).transpose());
  const DLTensor& described = managed->dl_tensor;

  CHECK(described.device.device_type == (device().is_cpu() ? kDLCPU : kDLCUDA));
  CHECK(described.device.device_id == 0);
  CHECK(std::vector(described.shape, described.shape + described.ndim) == std::vector<int64_t>{2, 2});
  CHECK(std::vector(described.strides, described.strides + 2) == std::vector<int64_t>{1, 3});
  CHECK(from_blob(described.data, {}, {.device = device()}).item() == 1);
  CHECK(memory_stats(device()).bytes_in_use > before);

  managed->deleter(managed);
  CHECK(memory_stats(device()).bytes_in_use == before);
}

TEST_CASE("every dtype goes through DLPack and back, under its code") {
  const std::tuple<DType, int, int> types[] = {{DType::float32, 2, 32}, {DType::bfloat16, 4, 16},
                                               {DType::int64, 0, 64},   {DType::int32, 0, 32},
                                               {DType::uint8, 1, 8},    {DType::boolean, 6, 8}};

  for (const auto& [dtype, code, bits] : types) {
    for (const Shape& shape : {Shape{2, 3}, Shape{}, Shape{0, 2}}) {
      const Tensor x = ones(shape, here(dtype));
      DLManagedTensor* managed = to_dlpack(x);
      CHECK(managed->dl_tensor.dtype.code == code);
      CHECK(managed->dl_tensor.dtype.bits == bits);

      const Tensor back = from_dlpack(managed);
      CHECK(back.raw_data() == x.raw_data());
      CHECK(back.dtype() == dtype);
      CHECK_EQUAL(back, x);
    }
  }
}

TEST_CASE("from_dlpack honours the byte offset, and needs neither strides nor a deleter") {
  Foreign foreign;
  foreign.managed.dl_tensor.byte_offset = 8;

  CHECK_EQUAL(from_dlpack(&foreign.managed), (first_floats(6) + 2).reshape({2, 3}));
  CHECK(foreign.deleted == 1);

  foreign.managed.deleter = nullptr;
  CHECK(from_dlpack(&foreign.managed).is_contiguous());
}

TEST_CASE("from_dlpack says what it cannot take, and leaves it with the caller") {
  const auto import = [](const std::function<void(DLTensor&)>& change) {
    Foreign foreign;
    change(foreign.managed.dl_tensor);

    const std::string message = test::error_of([&] { from_dlpack(&foreign.managed); });
    CHECK(foreign.deleted == 0);
    throw Error(message);
  };

  CHECK_ERROR(import([](DLTensor& x) { x.dtype.bits = 64; }), "there are no tensors of float64");
  CHECK_ERROR(import([](DLTensor& x) { x.dtype.lanes = 4; }), "float32 in 4 lanes");
  CHECK_ERROR(import([](DLTensor& x) { x.dtype.code = 10; }), "type code 10");
  CHECK_ERROR(import([](DLTensor& x) { x.device.device_type = kDLROCM; }), "device type 10 is neither");
  CHECK_ERROR(import([](DLTensor& x) { x.device = {kDLCUDA, 99}; }), "cannot use cuda:99");
  CHECK_ERROR(import([](DLTensor& x) { x.byte_offset = 1; }), "from_dlpack: the pointer is not aligned");
  CHECK_ERROR(import([](DLTensor& x) { x.shape = nullptr; }), "rank 2 comes with no shape");
  CHECK_ERROR(from_dlpack(nullptr), "the pointer is null");
}

TEST_CASE("a write through mutable_data is one that backward notices") {
  const Tensor weight = ones({2}).requires_grad_();
  const Tensor x = ones({2});
  const Tensor loss = sum(weight * x);

  x.mutable_data<float>()[0] = 5;
  CHECK_ERROR(loss.backward(), "was changed in place");
  CHECK_ERROR(weight.mutable_data<float>(), "requires grad");
}
