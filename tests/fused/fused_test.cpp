// Each fused op against the same formula in separate ops.

#include <cmath>

#include "support/testing.h"
#include "swiglu.h"

using namespace tandem;

namespace {

using Tensors = std::vector<Tensor>;
using Op = std::function<Tensor(const Tensors&)>;

/// It takes tensors as well as numbers.
struct Formulas {
  int which;

  template <class T>
  TANDEM_HOST_DEVICE T operator()(T a, T b, T c) const {
    return of(which, a, b, c);
  }

#ifdef __CUDACC__
#pragma nv_exec_check_disable
#endif
  template <class T>
  TANDEM_HOST_DEVICE static T of(int which, const T& a, const T& b, const T& c) {
    switch (which) {
      case 0: return (a - b) * c / (2 + b * b) + -a;
      case 1: return abs(a) + relu(b) * sigmoid(c);
      case 2: return log(1 + a * a) + sqrt(exp(b)) + tanh(c);
      case 3: return sin(a) * cos(b) + pow(abs(c) + 1, a);
      default: return maximum(a, b) + 3 * minimum(b, c);
    }
  }
};

struct Piecewise {
  template <class T>
  TANDEM_HOST_DEVICE T operator()(T x) const {
    T y = x > 0 ? log1p(x) : erf(x);
    y *= 2;
    y -= x;
    return y;
  }
};

/// It would never end on 0.
struct Mantissa {
  template <class T>
  TANDEM_HOST_DEVICE T operator()(T x) const {
    while (x < 1)
      x *= 2;
    return x;
  }
};

Tensor fused_swiglu(const Tensors& x) {
  return elementwise(SwiGlu{}, x[0], x[1]);
}

Tensor unfused_swiglu(const Tensors& x) {
  return x[0] * sigmoid(x[0]) * x[1];
}

/// The output, then the inputs' gradients.
Tensors results_of(const Op& op, Tensors inputs) {
  for (Tensor& input : inputs)
    input = input.detach().requires_grad_();

  const Tensor y = op(inputs);
  const Tensor weights = sin(arange(y.numel()).to(DType::float32)).to(DType::bfloat16);
  y.backward(weights.reshape(y.shape()).to(y.device()));

  Tensors results = {y.detach()};
  for (const Tensor& input : inputs)
    results.push_back(input.grad());
  return results;
}

void compare(const Op& fused, const Op& unfused, const Tensors& inputs, double tolerance = 1e-5) {
  Tensors exact;
  for (const Tensor& input : inputs)
    exact.push_back(input.to(Device::cpu()).to(DType::float32));

  const Tensors actual = results_of(fused, inputs);
  const Tensors expected = results_of(unfused, exact);

  for (size_t i = 0; i < actual.size(); ++i) {
    INFO("result ", i, " on ", to_string(inputs[0].shape()));
    CHECK_CLOSE(actual[i].to(DType::float32), expected[i], tolerance);
  }
}

Tensor noise(const Shape& shape, DType dtype = DType::float32) {
  return randn(shape).to(dtype).to(test::device());
}

double tolerance_of(DType dtype) {
  return dtype == DType::bfloat16 ? 0x1p-7 : 1e-5;
}

}  // namespace

TEST_CASE("a fused op and its gradients are right at every size, in either dtype") {
  for (const DType dtype : {DType::float32, DType::bfloat16}) {
    for (const int64_t size : {0, 1, 7, 64, 1031}) {
      const Tensors inputs = {noise({size}, dtype), noise({size}, dtype)};

      compare(fused_swiglu, unfused_swiglu, inputs, tolerance_of(dtype));
      CHECK(fused_swiglu(inputs).dtype() == dtype);
    }
  }
}

TEST_CASE("its inputs may be strided, broadcast, of mixed dtypes, of any rank, or one tensor twice") {
  compare(fused_swiglu, unfused_swiglu, {noise({9, 5}).transpose(), noise({5, 19}).slice(1, 1, 19, 2)});
  compare(fused_swiglu, unfused_swiglu, {noise({4, 1, 6}), noise({3, 1})});
  compare(fused_swiglu, unfused_swiglu, {noise({}), noise({2, 1, 2, 1, 2, 1, 2, 1, 3})});
  compare(fused_swiglu, unfused_swiglu, {noise({33}, DType::bfloat16), noise({33})}, 0x1p-7);

  compare(
      [](const Tensors& x) {
        return fused_swiglu({x[0], x[0]});
      },
      [](const Tensors& x) {
        return unfused_swiglu({x[0], x[0]});
      },
      {noise({21})});
}

TEST_CASE("every function has the slope that it has on tensors, at zeros and ties too") {
  for (const DType dtype : {DType::float32, DType::bfloat16}) {
    const auto values = [&] { return cat({zeros({1}, test::here(dtype)), noise({40}, dtype)}); };

    for (int which = 0; which < 5; ++which) {
      INFO("formula ", which);
      compare([=](const Tensors& x) { return elementwise(Formulas{which}, x[0], x[1], x[2]); },
              [=](const Tensors& x) { return Formulas::of(which, x[0], x[1], x[2]); },
              {values(), values(), values()}, tolerance_of(dtype));
    }
  }
}

TEST_CASE("a functor may branch") {
  for (const DType dtype : {DType::float32, DType::bfloat16}) {
    const Tensors results =
        results_of([](const Tensors& x) { return sum(elementwise(Piecewise{}, x[0])).expand({2}); },
                   {tensor({-1, 3}, test::device()).to(dtype)});

    const double weight = static_cast<float>(BFloat16(std::sin(1.f)));
    const Tensor slopes = tensor({4 / std::sqrt(M_PIf) / M_Ef - 1, -0.5f});

    CHECK_CLOSE(results[0][0].to(DType::float32), full({}, 2 * std::erf(-1) + 2 * std::log(4) - 2),
                tolerance_of(dtype));
    CHECK_CLOSE(results[1].to(DType::float32), weight * slopes, tolerance_of(dtype));
  }
}

TEST_CASE("a functor sees no value but its tensors'") {
  for (const DType dtype : {DType::float32, DType::bfloat16}) {
    const Tensor x = tensor({0.375, 1.25, 0.5}, test::device()).to(dtype).requires_grad_();
    const Tensor y = elementwise(Mantissa{}, x);
    sum(y).backward();

    CHECK_EQUAL(y.to(DType::float32), tensor({1.5, 1.25, 1}));
    CHECK_EQUAL(x.grad().to(DType::float32), tensor({4, 1, 2}));
  }
}

TEST_CASE("an overflow within a functor leaves its slopes finite, and a NaN stays one") {
  const Tensor gate = tensor({-200, 200, NAN}, test::device()).requires_grad_();
  const Tensor up = full({3}, 2, test::here()).requires_grad_();
  sum(fused_swiglu({gate, up})).backward();

  CHECK_EQUAL(gate.grad(), tensor({0, 2, NAN}));
  CHECK_EQUAL(up.grad(), tensor({0, 200, NAN}));
}

TEST_CASE("only the inputs that require grad get one") {
  const Tensors inputs = {noise({70}), noise({70}).requires_grad_()};
  sum(fused_swiglu(inputs)).backward();

  CHECK_CLOSE(inputs[1].grad(), inputs[0] * sigmoid(inputs[0]), 1e-6);
  CHECK(!inputs[0].grad().defined());
}

TEST_CASE("an element's bits do not depend on where it lies") {
  const Tensor x = noise({700});
  CHECK_EQUAL(fused_swiglu({x, x}).slice(0, 3, 700), fused_swiglu({x.slice(0, 3, 700), x.slice(0, 3, 700)}));
}

TEST_CASE("a user's optimizer may pass its learning rate to a fused op") {
  optim::LearningRate lr = 0.5;
  static_cast<Tensor&>(lr) = full({}, 0.5, test::here());
  CHECK_CLOSE(elementwise(SwiGlu{}, full({}, 40, test::here()), lr), full({}, 20), 1e-6);
}

TEST_CASE("a fused op names what does not fit") {
  const Tensor x = noise({3}).requires_grad_();
  CHECK_ERROR(fused_swiglu({x, noise({4})}), "elementwise: shapes [3] and [4] do not broadcast");
  CHECK_ERROR(fused_swiglu({x, noise({3}, DType::int64)}), "elementwise: input [3] is int64, not floating");

  const Tensor up = noise({3});
  const Tensor y = sum(fused_swiglu({x, up}));
  up.fill_(0);
  CHECK_ERROR(y.backward(), "the backward of elementwise: tensor [3] was changed in place");
}
