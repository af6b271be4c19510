#include "support/testing.h"

using namespace tandem;
using namespace tandem::test;

namespace {

/// The formula in tensor ops, on the CPU.
struct RowWiseReference {
  Tensor value, sums;

  void step(const optim::RowWiseAdagradOptions& options, int number, const Tensor& grad,
            const Tensor& moves) {
    const Tensor direction = (grad + options.weight_decay * value) * moves;
    sums = sums + mean(direction * direction, {1}, true);
    value =
        value - options.lr / (1 + (number - 1) * options.lr_decay) * direction / (sqrt(sums) + options.eps);
  }
};

void check_row_wise(const optim::RowWiseAdagradOptions& options, const std::vector<int64_t>& widths,
                    bool sparse, bool clips = false) {
  constexpr int64_t rows = 70;
  NamedTensors tables;
  std::vector<RowWiseReference> references;

  for (const int64_t width : widths) {
    const Tensor first = Generator(width).normal({rows, width});
    tables.push_back({std::to_string(tables.size()), first.clone().to(device()).requires_grad_()});
    references.push_back({first, full({rows, 1}, options.initial_accumulator_value)});
  }
  optim::RowWiseAdagrad adagrad(tables, options);

  for (int number = 1; number <= 3; ++number) {
    const Tensor ids = Generator(number).integers({40}, 0, rows);
    const Tensor is_used = index_add(zeros({rows, 1}), 0, ids, ones({40, 1})) > 0;
    adagrad.zero_grad();

    for (size_t i = 0; i < tables.size(); ++i) {
      const Tensor grad = Generator(number + i).normal({40, widths[i]});
      embedding(ids.to(device()), tables[i].tensor, {.sparse = sparse}).backward(grad.to(device()));

      references[i].step(options, number, index_add(zeros({rows, widths[i]}), 0, ids, grad),
                         sparse && options.lazy ? is_used.to(DType::float32) : ones({}));
    }
    if (clips) optim::clip_grad_norm(tables, 1e9);
    adagrad.step();
  }

  const StateDict state = adagrad.state_dict();
  for (size_t i = 0; i < tables.size(); ++i) {
    CHECK_CLOSE(tables[i].tensor, references[i].value, 2e-6);
    CHECK_CLOSE(state.at(tables[i].name + ".sum"), references[i].sums, 2e-6);
  }
}

}  // namespace

TEST_CASE("row-wise Adagrad follows its formula, with one float for each row") {
  const optim::RowWiseAdagradOptions all = {
      .lr = 0.3, .lr_decay = 0.1, .weight_decay = 0.2, .initial_accumulator_value = 0.5, .eps = 0.01};
  optim::RowWiseAdagradOptions lazy = all;
  lazy.lazy = true;

  check_row_wise({.lr = 0.3}, {1, 2, 3, 4, 7, 16, 33, 130, 600}, /*sparse=*/true);
  check_row_wise({.lr = 0.3}, {5}, /*sparse=*/true, /*clips=*/true);
  check_row_wise({.lr = 0.3}, {6, 140}, /*sparse=*/false);
  check_row_wise(all, {9}, /*sparse=*/true);
  check_row_wise(lazy, {9}, /*sparse=*/true);
}

TEST_CASE("row-wise Adagrad takes parameters of any rank, and resumes bit for bit") {
  const auto train = [](bool resumes) {
    NamedTensors parameters;
    for (const Shape& shape : {Shape{}, Shape{3}, Shape{2, 3, 2}, Shape{0, 4}}) {
      parameters.push_back({to_string(shape), ones(shape, here()).requires_grad_()});
    }
    optim::RowWiseAdagrad adagrad(parameters, {.lr = 0.5});

    for (int step = 0; step < 2; ++step) {
      adagrad.zero_grad();
      for (const NamedTensor& parameter : parameters) {
        sum((3 + step) * parameter.tensor).backward();
      }
      adagrad.step();

      const StateDict state = adagrad.state_dict();
      if (resumes) (adagrad = optim::RowWiseAdagrad(parameters)).load_state_dict(state);
    }

    for (const NamedTensor& parameter : parameters) {
      CHECK_CLOSE(parameter.tensor, full(parameter.tensor.shape(), 1 - 0.5 - 0.5 * 4 / 5), 1e-6);
    }
    return dist::checksum(parameters);
  };
  CHECK(train(true) == train(false));
}
