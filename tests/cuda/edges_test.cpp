// The sizes at which the CUDA kernels change their ways, against the CPU back end. Most values are small
// whole numbers, whose sums are exact in any order.

#include "gpu.h"
#include "support/row_sums.h"

using namespace tandem;
using namespace tandem::test;
using detail::no_id;

namespace {

Tensor whole_numbers(const Shape& shape) {
  return randint(-4, 5, shape).to(DType::float32);
}

RowSparse on_gpu(const RowSparse& rows) {
  return {rows.ids.to(device()), rows.values.to(device())};
}

void check_rows(const RowSparse& actual, const RowSparse& expected) {
  const int64_t used = expected.ids.numel();
  const int64_t capacity = actual.ids.numel();

  CHECK_EQUAL(actual.ids.slice(0, 0, used), expected.ids);
  CHECK_EQUAL(actual.ids.slice(0, used, capacity), full({capacity - used}, RowSparse::unused));
  CHECK_EQUAL(actual.values.slice(0, 0, used), expected.values);
}

void check_sum_by_id(const Tensor& ids, int64_t table_rows, int64_t width, int64_t padding_id = no_id) {
  INFO(ids.numel(), " ids, a table of ", table_rows, " x ", width);
  const Tensor grad = whole_numbers({ids.size(0), width});

  check_rows(sum_by_id({ids.to(device()), grad.to(device()), {}, padding_id}, table_rows),
             sum_by_id({ids, grad, {}, padding_id}, table_rows));
}

void check_parts(int parts, int64_t ids_each, int64_t table_rows, int64_t width) {
  INFO(parts, " parts of ", ids_each, " ids");
  std::vector<RowSparse> here;
  std::vector<RowSparse> there;

  for (int part = 0; part < parts; ++part) {
    here.push_back(sum_by_id(
        {randint(0, table_rows, {ids_each}), whole_numbers({ids_each, width}), {}, no_id}, table_rows));
    there.push_back(on_gpu(here.back()));
  }
  check_rows(sum_parts(there, table_rows), sum_parts(here, table_rows));
}

/// Two clipped steps on parameters of these sizes. Returns the norms, then the parameters.
template <class Optimizer>
Tensor train(const std::vector<int64_t>& sizes, Device device) {
  Generator generator(3);
  NamedTensors parameters;
  for (const int64_t size : sizes) {
    parameters.push_back(
        {std::to_string(parameters.size()), generator.normal({size}).to(device).requires_grad_()});
  }

  Optimizer optimizer(parameters, {.lr = 0.1});
  std::vector<Tensor> results;
  for (int step = 0; step < 2; ++step) {
    optimizer.zero_grad();
    for (const NamedTensor& parameter : parameters) {
      parameter.tensor.backward(parameter.tensor.detach().clone());
    }
    results.push_back(optim::clip_grad_norm(parameters, 1).reshape({1}).to(Device::cpu()));
    optimizer.step();
  }

  for (const NamedTensor& parameter : parameters) {
    results.push_back(parameter.tensor.detach().to(Device::cpu()));
  }
  return cat(results);
}

}  // namespace

TEST_SUITE_BEGIN("edges");

TEST_CASE("ids are summed at every edge of a chunk, a block and the block's sort") {
  for (const int64_t count :
       {1, 7, 8, 9, 2047, 2048, 2049, 4097, 6145, 8191, 8192, 8193, 16'411, 32'768, 32'769}) {
    check_sum_by_id(randint(0, 700, {count}), 700, 4, 5);
  }
}

TEST_CASE("the sort takes as many passes as the table's ids need") {
  for (const int64_t rows : {1, 255, 256, 257, 65'535, 65'536, 1 << 24, INT32_MAX}) {
    const Tensor ids = cat({randint(0, rows, {40}), full({2}, rows - 1, {.dtype = DType::int64})});
    check_sum_by_id(cat({ids, ids}), rows, 1);
  }
  check_sum_by_id(randint(0, 1 << 24, {33'000}), 1 << 24, 1);
}

TEST_CASE("an id that fills many blocks is summed across them, at any width") {
  const Tensor heavy = full({1500}, 3, {.dtype = DType::int64});
  const Tensor ids = cat({randint(0, 9, {300}), heavy, heavy + 4, randint(0, 9, {211})});

  for (const int64_t width : {3, 33, 64, 132}) {
    check_sum_by_id(ids, 9, width);
  }
  check_sum_by_id(zeros({1200, 8}, {.dtype = DType::int64}), 2, 8);
  check_sum_by_id(zeros({1200, 8}, {.dtype = DType::int64}), 2, 8, 0);
}

TEST_CASE("ids that end exactly at a block's border stay apart") {
  const Tensor ids = arange(6).unsqueeze(1).expand({6, 128}).reshape({-1});
  check_sum_by_id(ids, 6, 64);
  check_sum_by_id(ids, 6, 64, 5);
}

TEST_CASE("any number of parts of any size are summed") {
  for (const int parts : {1, 8, 9, 17, 64}) {
    check_parts(parts, 40, 60, parts);
  }
  check_parts(17, 2000, 1 << 22, 1);
}

TEST_CASE("tables of any sizes share their sorts, and each gets the sum that it would alone") {
  std::vector<detail::TableTerms> tables;
  std::vector<int64_t> counts = {33'000, 0, 40'001};
  counts.resize(12, 8193);
  counts.resize(70, 5);

  for (const int64_t count : counts) {
    const int64_t rows = count == 40'001 ? UINT32_MAX : 100 + count;
    const int64_t width = count == 5 ? std::ssize(tables) : 1;
    tables.push_back({rows, width, {{randint(0, rows, {count}, device()), randn({count, width}, here())}}});
  }

  std::vector<RowSparse> together(tables.size());
  std::vector<detail::TableTerms*> unsorted;
  std::vector<detail::RowSum> sums;
  for (size_t i = 0; i < tables.size(); ++i) {
    unsorted.push_back(&tables[i]);
    sums.push_back({&tables[i], &together[i]});
  }
  gpu().embedding.sort(unsorted);
  gpu().embedding.sum(sums);

  for (size_t i = 0; i < tables.size(); ++i) {
    const RowSparse alone = sum_by_id(tables[i].terms[0], tables[i].rows);
    const int64_t used = sum(alone.ids != RowSparse::unused).item<int64_t>();
    check_rows(together[i], {alone.ids.slice(0, 0, used), alone.values.slice(0, 0, used)});
  }
}

TEST_CASE("a bag longer than one block can take at once is pooled") {
  const Tensor table = whole_numbers({50, 132});

  for (const int64_t length : {9, 31, 64, 301}) {
    const Tensor ids = randint(0, 50, {3, length});
    CHECK_CLOSE(embedding_bag(ids.to(device()), table.to(device()), {.padding_id = 2}),
                embedding_bag(ids, table, {.padding_id = 2}), 1e-6);
  }
}

TEST_CASE("optimizers and clipping take short and long lists of parameters, and large ones") {
  for (const std::vector<int64_t>& sizes : {std::vector<int64_t>(16, 5),
                                            std::vector<int64_t>(17, 5),
                                            std::vector<int64_t>(377, 2),
                                            {150'001, 0, 3}}) {
    CHECK_CLOSE(train<optim::SGD>(sizes, device()), train<optim::SGD>(sizes, Device::cpu()), 1e-5);
    CHECK_CLOSE(train<optim::Adam>(sizes, device()), train<optim::Adam>(sizes, Device::cpu()), 1e-5);
  }
}

TEST_CASE("cross-entropy takes a warp or a block for a row, and more rows than it has of either") {
  for (const DType dtype : {DType::float32, DType::bfloat16}) {
    for (const Shape& shape : {Shape{3, 1024}, Shape{3, 1025}, Shape{32'771, 2}}) {
      const Tensor logits = randn(shape).to(dtype);
      const Tensor labels = randint(0, shape[1], {shape[0]});
      CHECK_CLOSE(cross_entropy(logits.to(device()), labels.to(device())), cross_entropy(logits, labels),
                  1e-5);
    }
  }
}

TEST_CASE("a loss over more elements than its grid holds is whole") {
  const Tensor input = whole_numbers({1'100'003});
  const Tensor target = zeros(input.shape());

  CHECK_EQUAL(mse_loss(input.to(device()), target.to(device()), {.reduction = Reduction::sum}),
              sum(input * input));
}

TEST_CASE("reductions split a long axis among blocks") {
  for (const Shape& shape : {Shape{1, 40'009, 1}, Shape{3, 9001, 1}, Shape{2, 5003, 3}, Shape{1, 700, 37}}) {
    const Tensor x = whole_numbers(shape);

    CHECK_EQUAL(sum(x.to(device()), {1}), sum(x, {1}));
    CHECK_EQUAL(argmax(x.to(device()), 1), argmax(x, 1));
  }
}

TEST_CASE("transposes are copied at every edge of a tile") {
  for (const DType dtype : {DType::float32, DType::bfloat16}) {
    for (const Shape& shape : {Shape{32, 33}, Shape{31, 65}, Shape{67, 97}, Shape{3, 33, 41}}) {
      const Tensor x = randn(shape).to(dtype);
      const auto turned = [](const Tensor& t) { return t.slice(-1, 1, t.size(-1)).transpose().contiguous(); };

      CHECK_EQUAL(turned(x.to(device())), turned(x));
    }
  }
}

TEST_CASE("more random numbers than the grid has threads are still the CPU's") {
  Generator there(5, device());
  Generator here(5);

  CHECK_EQUAL(there.uniform({40'001}), here.uniform({40'001}));
  CHECK_EQUAL(there.integers({20'001}, -5, 1000), here.integers({20'001}, -5, 1000));
}

TEST_SUITE_END();
