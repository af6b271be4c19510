#include "answers.h"

// Every op against PyTorch's values and gradients, and against finite differences. The inputs and answers
// come from fixtures/make_fixtures.py.

using namespace tandem;
using test::Case;
using test::In;

namespace {

Tensor ids() {
  return tensor<int64_t>({1, 4, 1, 0, 0, 0, 5, 0, 2}, test::device()).reshape({3, 3});
}

template <Reduction reduction>
Tensor mse(In x) {
  return mse_loss(x[0], x[1], {.reduction = reduction});
}

template <Reduction reduction>
Tensor bce(In x) {
  return binary_cross_entropy_with_logits(x[0], x[1], {.reduction = reduction});
}

template <Reduction reduction>
Tensor entropy(In x) {
  return cross_entropy(x[0], tensor<int32_t>({2, 0, 4, 2}, test::device()),
                       {.reduction = reduction, .ignore_index = 0});
}

Tensor product(In x) {
  return matmul(x[0], x[1]);
}

const Case cases[] = {
    {"add", [](In x) { return x[0] + x[1]; }},
    {"subtract", [](In x) { return x[0] - x[1]; }},
    {"multiply", [](In x) { return x[0] * x[1]; }},
    {"divide", [](In x) { return x[0] / x[1]; }},
    {"numbers", [](In x) { return (2 - x[0]) * 3 + 1 / x[0] - x[0] / 4; }},
    {"pow", [](In x) { return pow(x[0], x[1]); }},
    {"pow_number", [](In x) { return pow(x[0], 3) + pow(x[0], 2) + pow(x[0], 0) + pow(2, x[0]); }},
    {"maximum", [](In x) { return maximum(x[0], x[1]); }},
    {"minimum", [](In x) { return minimum(x[0], x[1]); }},

    {"neg", [](In x) { return -x[0]; }},
    {"abs", [](In x) { return abs(x[0]); }},
    {"exp", [](In x) { return exp(x[0]); }},
    {"log", [](In x) { return log(x[0]); }},
    {"sqrt", [](In x) { return sqrt(x[0]); }},
    {"sin", [](In x) { return sin(x[0]); }},
    {"cos", [](In x) { return cos(x[0]); }},
    {"tanh", [](In x) { return tanh(x[0]); }},
    {"sigmoid", [](In x) { return sigmoid(x[0]); }},
    {"relu", [](In x) { return relu(x[0]); }},
    {"softplus", [](In x) { return softplus(x[0]); }},

    {"sum", [](In x) { return sum(x[0]); }},
    {"sum_apart",
     [](In x) {
       return sum(x[0], {0, -1}, true);
     }},
    {"mean", [](In x) { return mean(x[0]); }},
    {"mean_middle",
     [](In x) {
       return mean(x[0], {1, 2});
     }},
    {"argmax", [](In x) { return argmax(x[0], 1); }},
    {"argmax_all", [](In x) { return argmax(x[0]); }},

    {"eq", [](In x) { return x[0] == x[1]; }},
    {"ne", [](In x) { return x[0] != x[1]; }},
    {"lt", [](In x) { return x[0] < x[1]; }},
    {"le", [](In x) { return x[0] <= x[1]; }},
    {"gt", [](In x) { return x[0] > x[1]; }},
    {"ge", [](In x) { return x[0] >= x[1]; }},

    {"reshape",
     [](In x) {
       return x[0].transpose().reshape({2, -1});
     }},
    {"permute",
     [](In x) {
       return x[0].permute({2, 0, 1});
     }},
    {"slice", [](In x) { return x[0].slice(1, 1, -1, 2); }},
    {"select", [](In x) { return x[0].select(1, -2).unsqueeze(0); }},
    {"expand",
     [](In x) {
       return x[0].expand({2, 3, 4});
     }},
    {"cat",
     [](In x) {
       return cat({x[0], x[1], x[0]}, -1);
     }},

    {"matmul", product},
    {"matmul_transposed", [](In x) { return matmul(x[0].transpose(), x[1].transpose()); }},
    {"matmul_strided", [](In x) { return matmul(x[0].slice(1, 0, 6, 2), x[1].slice(1, 1, 3)); }},
    {"matmul_itself", [](In x) { return matmul(x[0], x[0]); }},
    {"matmul_dot", product},
    {"matmul_vector", product},
    {"matmul_folded", product},
    {"matmul_batch", product},
    {"matmul_shared", product},
    {"matmul_broadcast", product},
    {"linear", [](In x) { return linear(x[0], x[1], x[2]); }},
    {"linear_vector", [](In x) { return linear(x[0], x[1]); }},
    {"linear_relu", [](In x) { return linear(x[0], x[1], x[2], Activation::relu); }},

    {"embedding", [](In x) { return embedding(ids(), x[0]); }},
    {"embedding", [](In x) { return embedding(ids().to(DType::int32), x[0], {.sparse = true}); }},
    {"embedding_bag_mean", [](In x) { return embedding_bag(ids(), x[0], {.padding_id = 0}); }},
    {"embedding_bag_sum",
     [](In x) { return embedding_bag(ids(), x[0], {.mode = Pooling::sum, .sparse = true}); }},

    {"mse_mean", mse<Reduction::mean>},
    {"mse_sum", mse<Reduction::sum>},
    {"mse_none", mse<Reduction::none>},
    {"bce_mean", bce<Reduction::mean>},
    {"bce_sum", bce<Reduction::sum>},
    {"bce_none", bce<Reduction::none>},
    {"cross_entropy_mean", entropy<Reduction::mean>},
    {"cross_entropy_sum", entropy<Reduction::sum>},
    {"cross_entropy_none", entropy<Reduction::none>},

    {"where", [](In x) { return where(x[1] > 0, x[0], x[1]) + where(x[0] > 0, 2, x[0]); }},
    {"amax",
     [](In x) {
       return amax(x[0], {0, 2}, true) + sum(amax(x[0], {1}));
     }},
    {"split",
     [](In x) {
       const std::vector<Tensor> parts = split(x[0], 2, 1);
       return cat({parts[2], parts[1], parts[0]}, 1) + split(x[0], {1, 4}, -1)[0];
     }},
    {"stack",
     [](In x) {
       const std::vector<Tensor> rows = unbind(x[0], 1);
       return stack({rows[1], rows[2]}, -1);
     }},
};

}  // namespace

TEST_CASE("every op gives PyTorch's values and gradients") {
  const test::Answers answers("ops.safetensors");
  answers.check_all_are_among(cases);

  for (const Case& op : cases) {
    INFO(op.name);
    const std::vector<Tensor> leaves = answers.inputs(op);
    answers.check(op, op.op(leaves), leaves, 2e-6);
  }
}

TEST_CASE("every op's gradient agrees with finite differences") {
  const test::Answers answers("ops.safetensors");

  for (const Case& op : cases) {
    INFO(op.name);
    const std::vector<Tensor> leaves = answers.inputs(op);
    if (!is_floating(op.op(leaves).dtype())) continue;

    CHECK_NOTHROW(autograd::gradcheck(op.op, leaves, {.eps = 1.0 / 128, .atol = 1e-3, .rtol = 1e-3}));
  }
}
