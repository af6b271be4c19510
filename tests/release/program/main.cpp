// A user's program for release 0.1.0. It must build and pass as it is: mend the library, never this file.

#include <cmath>
#include <cstdio>
#include <filesystem>
#include <sstream>

// Every header of the release, at its path.
#include <tandem/autograd/image_ops.h>
#include <tandem/autograd/ops.h>
#include <tandem/autograd/record.h>
#include <tandem/core/device.h>
#include <tandem/core/dtype.h>
#include <tandem/core/error.h>
#include <tandem/core/factories.h>
#include <tandem/core/memory.h>
#include <tandem/core/no_grad.h>
#include <tandem/core/pooled.h>
#include <tandem/core/profiler.h>
#include <tandem/core/random.h>
#include <tandem/core/row_sparse.h>
#include <tandem/core/safetensors.h>
#include <tandem/core/settings.h>
#include <tandem/core/shape.h>
#include <tandem/core/shard.h>
#include <tandem/core/state.h>
#include <tandem/core/tensor.h>
#include <tandem/core/tensorboard.h>
#include <tandem/data/batch.h>
#include <tandem/data/corpus.h>
#include <tandem/data/dataset.h>
#include <tandem/data/loader.h>
#include <tandem/data/npy.h>
#include <tandem/data/samples.h>
#include <tandem/data/text.h>
#include <tandem/data/transforms.h>
#include <tandem/data/vocabulary.h>
#include <tandem/distributed/averaged_buffers.h>
#include <tandem/distributed/captured_step.h>
#include <tandem/distributed/checkpoint.h>
#include <tandem/distributed/gradient_sync.h>
#include <tandem/distributed/group.h>
#include <tandem/distributed/init.h>
#include <tandem/distributed/monitor.h>
#include <tandem/distributed/pipeline.h>
#include <tandem/nn/dropout.h>
#include <tandem/nn/image_layers.h>
#include <tandem/nn/layers.h>
#include <tandem/nn/losses.h>
#include <tandem/nn/module.h>
#include <tandem/optim/algorithms.h>
#include <tandem/optim/clip.h>
#include <tandem/optim/optimizer.h>
#include <tandem/optim/schedule.h>
#include <tandem/tandem.h>

using namespace tandem;

#define EXPECT(...) expect(__VA_ARGS__, #__VA_ARGS__)

void expect(bool holds, const char* claim) {
  if (!holds) throw Error(std::string("expected ") + claim);
}

bool near(const Tensor& value, double expected) {
  return std::abs(value.item() - expected) < 1e-4;
}

// The program's own names, which the library may come to use for tensors.

std::vector<std::string> split(const std::string& text, char separator) {
  std::istringstream stream(text);
  std::vector<std::string> parts;

  for (std::string part; std::getline(stream, part, separator);) {
    parts.push_back(part);
  }
  return parts;
}

std::string where(int line) {
  return "line " + std::to_string(line);
}

double amax(double a, double b) {
  return std::max(std::abs(a), std::abs(b));
}

template <class Function>
std::vector<double> elementwise(Function function, std::vector<double> values) {
  for (double& value : values) {
    value = function(value);
  }
  return values;
}

int stack(int below, int above) {
  return below + above;
}

void plain_numbers() {
  EXPECT(split("a,b", ',').size() == 2 && where(3) == "line 3" && amax(-2, 1) == 2 && stack(1, 2) == 3);
  EXPECT(elementwise([](double x) { return sqrt(x); }, {4, 9}) == std::vector<double>{2, 3});

  const double sum = exp(1.0) + log(1.0) + sqrt(4.0f) + sin(0) + cos(0.0) + tanh(0.0) + pow(2.0, 3) + abs(-1);
  EXPECT(std::abs(sum - 14.718281828) < 1e-6);
}

void tensors() {
  const Tensor table = arange(12).reshape({3, 4}).to(DType::float32);
  table.slice(1, 0, 4, 2).fill_(0);

  EXPECT(table[-1].to_vector() == std::vector<float>{0, 9, 0, 11});
  EXPECT(table.transpose().contiguous().data<float>()[3] == 1);
  EXPECT(cat({table, table}, 1).unsqueeze(0).permute({2, 0, 1}).shape() == Shape{8, 1, 3});
  EXPECT(sum((table > 2) & ~(table == 11)).item<int64_t>() == 4);
  EXPECT(argmax(table).item<int64_t>() == 11 && near(mean(table, {0}, true)[0][1], 5));
  EXPECT(near(sum(minimum(maximum(table, 1), 2)), 17) && near(sum(softmax(table, 1)), 3));

  const Tensor half = full({2}, 1.5, {.dtype = DType::bfloat16, .device = Device::cpu()});
  EXPECT((half + ones({2})).dtype() == DType::float32);
  EXPECT(Generator(1).normal({4}).to_vector() == Generator(1).normal({4}).to_vector());
}

Tensor cube(const Tensor& x) {
  return autograd::record("cube", pow(x.detach(), 3), {x},
                          [x = autograd::Saved(x)](autograd::Backward& pass) {
                            if (pass.wants(0)) pass.give(0, pass.grad() * 3 * *x * *x);
                          });
}

void gradients() {
  const Tensor x = tensor({1, 2}).requires_grad_();
  sum(cube(x) + exp(log(x)) + relu(-x) + x[0]).backward();
  EXPECT(near(x.grad()[0], 6) && near(x.grad()[1], 13));

  const Tensor table = zeros({10, 2}).requires_grad_();
  sum(embedding(tensor<int64_t>({3, 3, 7}), table, {.sparse = true})).backward();
  EXPECT(autograd::sparse_grad(table).values.size(1) == 2 && near(table.grad()[3][0], 2));

  const NoGrad no_grad;
  EXPECT(!(x * 2).requires_grad());
}

struct TextModel : nn::Module {
  nn::Embedding& words = add("words", nn::Embedding(8, 16));
  nn::LayerNorm& norm = add("norm", nn::LayerNorm(16));
  nn::MultiheadAttention& attention = add("attention", nn::MultiheadAttention(16, 2));
  nn::Linear& head = add("head", nn::Linear(16, 8, {.bias = false}));

  TextModel() { nn::tie(head.weight, words.weight); }

  Tensor operator()(const Tensor& ids) const {
    const Tensor x = words(ids);
    return head(gelu(x + attention(norm(x), {.is_causal = true})));
  }
};

/// Whether a few steps lower the loss.
bool learns(const nn::Module& model, optim::Optimizer optimizer, const std::function<Tensor()>& loss) {
  optim::Schedule schedule(optimizer, optim::cosine_decay({.warmup = 2, .steps = 10}));
  const double before = loss().item();

  for (int step = 0; step < 10; ++step) {
    optimizer.zero_grad();
    loss().backward();
    optim::clip_grad_norm(model.parameters(), 1.0);
    optimizer.step();
    schedule.step();
  }
  return loss().item() < before;
}

void models() {
  const TextModel text;
  const Tensor ids = randint(0, 8, {2, 5});
  EXPECT(learns(text, optim::AdamW(text.parameters(), {.lr = 0.01, .beta2 = 0.99}), [&] {
    return cross_entropy(text(ids).reshape({10, 8}), ids.reshape({10}) * 0, {.ignore_index = -100});
  }));

  const nn::Sequential cnn{nn::Conv2d(1, 4, 3, {.padding = 1}),
                           nn::BatchNorm(4, {.activation = Activation::relu}), nn::MaxPool2d(2),
                           nn::Flatten(), nn::Linear(16, 1)};
  const Tensor images = randn({4, 1, 4, 4});
  EXPECT(learns(cnn, optim::SGD(cnn.parameters(), {.lr = 0.05, .momentum = 0.9, .nesterov = true}), [&] {
    return binary_cross_entropy_with_logits(cnn(images), ones({4, 1}));
  }));

  save(text.state_dict(), "text.safetensors");
  TextModel loaded;
  loaded.load_state_dict(load("text.safetensors"));
  EXPECT(dist::checksum(loaded.parameters()) == dist::checksum(text.parameters()));
}

/// Fits y = 3x from the checkpoint, if there is one, until `last_step`. Returns the slope.
double fit(const dist::Group& world, const std::string& folder, int64_t last_step) {
  manual_seed(0);
  nn::Linear model(1, 1, {.bias = false});
  dist::GradientSync sync(world, model.parameters(), {.shard_optimizer = true, .skip_non_finite = true});
  optim::Adam adam(model.parameters(), {.lr = 0.2, .beta1 = 0.5});

  const Tensor x = randn({64, 1});
  data::Loader loader(data::from_tensors({x, 3 * x}), {.batch_size = 16, .shard = world.shard()});

  dist::CapturedStep step(world, [&](const data::Batch& batch) {
    adam.zero_grad();
    Tensor loss = mse_loss(model(batch[0]), batch[1]);
    sync.backward(loss, batch.size());
    adam.step();
    return loss;
  });

  dist::Checkpoint checkpoint(folder, world, {.every = 20});
  checkpoint.track(world, {{"model", model}, {"adam", adam}, {"data", loader}});
  checkpoint.resume();

  for (dist::Monitor monitor(world); checkpoint.steps() < last_step; checkpoint.step()) {
    const data::Batch batch = loader.next();
    step(batch);
    monitor.step(batch.size());
  }

  sync.check_replicas();
  EXPECT(sync.skipped_steps().count == 0);
  return model.weight.item();
}

void ranks(const dist::Group& world) {
  const Tensor rank = tensor<int64_t>({world.rank()});
  EXPECT(world.all_gather(rank).to_vector<int64_t>() == std::vector<int64_t>{0, 1});
  world.all_reduce(rank, dist::ReduceOp::max);
  EXPECT(rank.item<int64_t>() == 1 && world.split(where(world.rank())).size() == 1);

  if (world.rank() == 0) std::filesystem::remove_all("runs");
  world.barrier();

  const double unbroken = fit(world, "runs/unbroken", 100);
  fit(world, "runs/resumed", 20);
  EXPECT(std::abs(unbroken - 3) < 0.01 && fit(world, "runs/resumed", 100) == unbroken);
}

int main() {
  try {
    const dist::Group world = dist::init(
        {.ranks = 2, .device = dist::DeviceKind::cpu, .transport = dist::Transport::gloo, .threads = 1});
    set_precision(Precision::float32);
    set_product_kernel(ProductKernel::automatic);

    ranks(world);
    if (world.rank() != 0) return 0;

    plain_numbers();
    tensors();
    gradients();
    models();
    EXPECT(data::split_words("Two words") == std::vector<std::string>{"two", "words"});

    SummaryWriter("runs/curves").add_scalar("loss", 1.0, 0);
    EXPECT(memory_stats(Device::cpu()).peak_bytes_in_use > 0);
    std::puts("all passed");
  } catch (const std::exception& error) {
    return dist::report_failure(error);
  }
}
