// Tensors pass between Tandem and LibTorch, each built with its own version of DLPack's header.

#define DOCTEST_CONFIG_IMPLEMENT_WITH_MAIN

#include <ATen/DLConvertor.h>

#undef CHECK  // LibTorch's
#include <doctest/doctest.h>

#include <tandem/tandem.h>

using tandem::DType;

TEST_CASE("a view goes to LibTorch and back without a copy") {
  const tandem::Tensor x = tandem::arange(6).to(DType::float32).reshape({2, 3});
  const tandem::Tensor view = x.slice(1, 1, 3).transpose();

  const at::Tensor theirs = at::fromDLPack(tandem::to_dlpack(view));
  CHECK(theirs.data_ptr() == view.raw_data());
  theirs[0].mul_(10);
  CHECK(x.to_vector() == std::vector<float>{0, 10, 2, 3, 40, 5});

  const tandem::Tensor back = tandem::from_dlpack(at::toDLPack(theirs));
  CHECK(back.raw_data() == view.raw_data());
  CHECK(back.strides() == view.strides());

  back.fill_(2);
  CHECK(theirs.sum().item<float>() == 8);
}

TEST_CASE("each side keeps the other's memory for as long as it needs it") {
  const auto bytes_in_use = [] { return tandem::memory_stats(tandem::Device::cpu()).bytes_in_use; };
  const int64_t before = bytes_in_use();

  at::Tensor theirs = at::fromDLPack(tandem::to_dlpack(tandem::ones({1000})));
  CHECK(bytes_in_use() >= before + 4000);
  theirs.reset();
  CHECK(bytes_in_use() == before);

  theirs = at::arange(4);
  const c10::weak_intrusive_ptr<c10::StorageImpl> storage = theirs.storage().getWeakStorageImpl();
  tandem::Tensor ours = tandem::from_dlpack(at::toDLPack(theirs));

  theirs.reset();
  CHECK(tandem::sum(ours).item() == 6);
  CHECK_FALSE(storage.expired());

  ours = {};
  CHECK(storage.expired());
}

TEST_CASE("both agree on every dtype") {
  const std::pair<DType, at::ScalarType> dtypes[] = {
      {DType::float32, at::kFloat}, {DType::bfloat16, at::kBFloat16}, {DType::int64, at::kLong},
      {DType::int32, at::kInt},     {DType::uint8, at::kByte},        {DType::boolean, at::kBool}};

  for (const auto& [ours, theirs] : dtypes) {
    CHECK((at::fromDLPack(tandem::to_dlpack(tandem::ones({2}, {.dtype = ours}))).scalar_type() == theirs));
    CHECK(tandem::from_dlpack(at::toDLPack(at::ones({}, theirs))).dtype() == ours);
  }

  DLManagedTensor* doubles = at::toDLPack(at::ones({2}, at::kDouble));
  CHECK_THROWS_WITH(tandem::from_dlpack(doubles), doctest::Contains("no tensors of float64"));
  doubles->deleter(doubles);
}
