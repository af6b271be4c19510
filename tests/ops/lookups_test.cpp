// Lookups in many tables and embedding_scores, against the plain ops that they stand for.

#include "support/testing.h"

using namespace tandem;
using namespace tandem::test;

namespace {

using TensorList = std::vector<Tensor>;

Tensor random_leaf(const Shape& shape) {
  return randn(shape, here()).requires_grad_();
}

/// The result, then the gradient of each leaf, which has to get one.
TensorList with_gradients(const Tensor& result, const TensorList& leaves) {
  result.backward(cos(arange(result.numel(), device()).to(DType::float32)).reshape(result.shape()));

  TensorList all = {result.detach()};
  for (const Tensor& leaf : leaves) {
    all.push_back(leaf.grad().clone());
    leaf.zero_grad();
  }
  return all;
}

void check_all_close(const TensorList& actual, const TensorList& expected, double tolerance) {
  for (size_t i = 0; i < expected.size(); ++i) {
    INFO("tensor ", i);
    CHECK_CLOSE(actual[i], expected[i], tolerance);
  }
}

Tensor scores_by_matmul(const Tensor& ids, const Tensor& table, const Tensor& vectors,
                        const EmbeddingOptions& options) {
  return matmul(embedding(ids, table, options), vectors.unsqueeze(2)).squeeze(2);
}

}  // namespace

TEST_CASE("lookups in a list of tables equal those in each") {
  const TensorList leaves = {random_leaf({7, 4}), random_leaf({9, 3}), random_leaf({5, 132})};
  const TensorList tables = {leaves[0], leaves[1], leaves[2], leaves[0]};
  const Tensor batch = randint(0, 5, {6, 10}, device());

  for (const bool sparse : {false, true}) {
    const TensorList columns = unbind(batch.slice(1, 0, 4), 1);
    const TensorList bags = split(batch.to(DType::int32), {1, 2, 3, 4}, 1);
    const EmbeddingOptions options = {.padding_id = 2, .sparse = sparse};
    const EmbeddingBagOptions bag_options = {.padding_id = 2, .sparse = sparse};

    TensorList rows, pooled;
    for (size_t i = 0; i < tables.size(); ++i) {
      rows.push_back(embedding(columns[i], tables[i], options));
      pooled.push_back(embedding_bag(bags[i], tables[i], bag_options));
    }

    const TensorList of_rows = with_gradients(cat(rows, 1), leaves);
    const TensorList of_pooled = with_gradients(cat(pooled, 1), leaves);
    check_all_close(with_gradients(cat(embedding(columns, tables, options), 1), leaves), of_rows, 1e-6);
    check_all_close(with_gradients(cat(embedding_bag(bags, tables, bag_options), 1), leaves), of_pooled,
                    1e-6);
  }
}

TEST_CASE("in a list, a table that is frozen or does not lead to the loss gets no gradient") {
  const TensorList tables = {random_leaf({3, 2}), random_leaf({3, 2}), randn({3, 2}, here())};
  const Tensor ids = tensor<int64_t>({1, 1}, device());

  const TensorList rows = embedding({ids, ids, ids}, tables, {.sparse = true});
  sum(rows[0] + rows[2]).backward();

  CHECK_EQUAL(tables[0].grad(), tensor({0, 0, 2, 2, 0, 0}).reshape({3, 2}));
  CHECK_FALSE(tables[1].grad().defined());
  CHECK_FALSE(tables[2].grad().defined());
}

TEST_CASE("lists of lookups are checked") {
  const Tensor table = ones({3, 2}, here());
  const Tensor ids = tensor<int64_t>({1, 3}, device());

  CHECK(embedding(TensorList(), TensorList()).empty());
  CHECK(embedding_bag(TensorList(), TensorList()).empty());
  CHECK_ERROR(embedding({ids, ids, ids}, {table, table}), "there are 3 tensors of ids for 2 tables");
  CHECK_ERROR(embedding_bag({ids.unsqueeze(0), ids}, {table, table}), "ids [2] are not [bags, length]");
  CHECK_ERROR(embedding({ids, ids}, {ones({4, 2}, here()), table})[1].to_vector(),
              "id 3 is out of range for a table of 3 rows");

  // Braces around single tensors still name the single op.
  const Tensor rows = embedding({ids - 1}, {table}, {});
  CHECK(rows.shape() == Shape{2, 2});
}

TEST_CASE("embedding_scores equals a lookup and a matmul") {
  for (const Shape& sizes :
       {Shape{5, 6, 64}, Shape{3, 11, 7}, Shape{2, 1, 132}, Shape{0, 6, 4}, Shape{3, 0, 4}}) {
    for (const bool sparse : {false, true}) {
      INFO("bags, ids in each and width: ", sizes, ", sparse ", sparse);
      const Tensor table = random_leaf({8, sizes[2]});
      const Tensor vectors = random_leaf({sizes[0], sizes[2]});
      const Tensor ids = randint(0, 8, {sizes[1], sizes[0]}, device()).transpose();
      const EmbeddingOptions options = {.padding_id = 3, .sparse = sparse};

      const TensorList expected =
          with_gradients(scores_by_matmul(ids, table, vectors, options), {table, vectors});
      check_all_close(with_gradients(embedding_scores(ids, table, vectors, options), {table, vectors}),
                      expected, 1e-5);
    }
  }
}

TEST_CASE("embedding_scores passes gradcheck, also on vectors from its own table") {
  const Tensor ids = tensor<int32_t>({0, 2, 2, 1, 0, 3}, device()).reshape({2, 3});

  autograd::gradcheck([&](const auto& x) { return embedding_scores(ids, x[0], x[1].transpose()); },
                      {random_leaf({4, 3}), random_leaf({3, 2})});
  autograd::gradcheck(
      [&](const auto& x) {
        return embedding_scores(ids, x[0], embedding_bag(ids, x[0], {.sparse = true}), {.sparse = true});
      },
      {random_leaf({4, 3})});
}

TEST_CASE("embedding_scores takes bfloat16 vectors") {
  const Tensor ids = randint(0, 4, {2, 3}, device());
  const Tensor table = random_leaf({4, 8});
  const Tensor vectors = randn({2, 8}, here()).to(DType::bfloat16).requires_grad_();

  const TensorList expected =
      with_gradients(embedding_scores(ids, table, vectors.to(DType::float32)), {table, vectors});
  check_all_close(with_gradients(embedding_scores(ids, table, vectors), {table, vectors}), expected, 0);
}

TEST_CASE("a table is updated with the vectors that were scored, though they are parameters too") {
  const Tensor ids = randint(0, 4, {2, 3}, device());
  const TensorList start = {randn({2, 8}, here()), randn({4, 8}, here())};

  const auto trained = [&](const auto& scores) {
    const Tensor vectors = start[0].clone().requires_grad_();
    const Tensor table = start[1].clone().requires_grad_();
    optim::SGD first({{"vectors", vectors}}, {.lr = 0.5});
    optim::SGD second({{"table", table}}, {.lr = 0.5});

    sum(scores(ids, table, vectors, {.sparse = true})).backward();
    first.step();
    second.step();
    return TensorList{vectors.detach(), table.detach()};
  };
  check_all_close(trained(embedding_scores), trained(scores_by_matmul), 1e-5);
}

TEST_CASE("embedding_scores is checked") {
  const Tensor table = random_leaf({3, 2});
  const Tensor vectors = random_leaf({1, 2});
  const Tensor ids = tensor<int64_t>({1, 2}, device()).unsqueeze(0);

  CHECK_ERROR(embedding_scores(ids[0], table, vectors), "ids [2] are not [bags, length]");
  CHECK_ERROR(embedding_scores(ids, table, vectors[0]),
              "ids [1, 2] in a table [3, 2] need vectors [1, 2], but got [2]");
  CHECK_ERROR(embedding_scores(ids, table, ids), "int64");
  CHECK_ERROR(embedding_scores(ids, table, vectors, {.padding_id = 3}), "padding id 3 is out of range");
  CHECK_ERROR(embedding_scores(ids + 1, table, vectors).to_vector(),
              "id 3 is out of range for a table of 3 rows");

  const Tensor loss = sum(embedding_scores(ids, table, vectors));
  table.detach().fill_(0);
  CHECK_ERROR(loss.backward(), "was changed in place");
}

TEST_CASE("a loss takes an expanded target as if it were written out") {
  for (const Shape& part : {Shape{}, Shape{3}, Shape{1, 1, 3}, Shape{7, 3}, Shape{5, 1, 3}}) {
    INFO("a target of ", part);
    const Tensor x = random_leaf({5, 7, 3});
    const Tensor target = rand(part, here()).expand(x.shape());

    for (const auto loss : {mse_loss, binary_cross_entropy_with_logits}) {
      const TensorList expected = with_gradients(loss(x, target.contiguous(), {}), {x});
      check_all_close(with_gradients(loss(x, target, {}), {x}), expected, 0);
    }
  }
}
