#pragma once

#include <tandem/autograd/math_ops.h>
#include <tandem/nn/observable.h>

// Functions as modules, for a Sequential.
namespace tandem::nn {

class Identity : public Observable {
 public:
  Tensor operator()(const Tensor& x) const {
    return observed(x, [&] { return x; });
  }
};

class ReLU : public Observable {
 public:
  Tensor operator()(const Tensor& x) const {
    return observed(x, [&] { return relu(x); });
  }
};

class GELU : public Observable {
 public:
  Tensor operator()(const Tensor& x) const {
    return observed(x, [&] { return gelu(x); });
  }
};

class GELUTanh : public Observable {
 public:
  Tensor operator()(const Tensor& x) const {
    return observed(x, [&] { return gelu_tanh(x); });
  }
};

class SiLU : public Observable {
 public:
  Tensor operator()(const Tensor& x) const {
    return observed(x, [&] { return silu(x); });
  }
};

class Tanh : public Observable {
 public:
  Tensor operator()(const Tensor& x) const {
    return observed(x, [&] { return tanh(x); });
  }
};

class Sigmoid : public Observable {
 public:
  Tensor operator()(const Tensor& x) const {
    return observed(x, [&] { return sigmoid(x); });
  }
};

class Softplus : public Observable {
 public:
  Tensor operator()(const Tensor& x) const {
    return observed(x, [&] { return softplus(x); });
  }
};

class LeakyReLU : public Observable {
 public:
  explicit LeakyReLU(double negative_slope = 0.01) : negative_slope_(negative_slope) {}
  Tensor operator()(const Tensor& x) const {
    return observed(x, [&] { return leaky_relu(x, negative_slope_); });
  }

 private:
  double negative_slope_;
};

class Softmax : public Observable {
 public:
  explicit Softmax(int64_t dim) : dim_(dim) {}
  Tensor operator()(const Tensor& x) const {
    return observed(x, [&] { return softmax(x, dim_); });
  }

 private:
  int64_t dim_;
};

class LogSoftmax : public Observable {
 public:
  explicit LogSoftmax(int64_t dim) : dim_(dim) {}
  Tensor operator()(const Tensor& x) const {
    return observed(x, [&] { return log_softmax(x, dim_); });
  }

 private:
  int64_t dim_;
};

}  // namespace tandem::nn
