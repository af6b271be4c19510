#include "runs.h"

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <set>

namespace tandem::test {
namespace {

constexpr const char* folder_variable = "TANDEM_TEST_RUN_FOLDER";

Network network_on(const dist::Group& world, uint64_t seed) {
  manual_seed(seed + 100 * world.rank());

  Network network;
  network.to(world.device());
  return network;
}

}  // namespace

Tensor Network::loss(const Tensor& x) const {
  seen += sum(x, {0});
  return mse_loss(second(first(x)), x);
}

Training::Training(const dist::Group& world, double noise, uint64_t seed,
                   const dist::GradientSyncOptions& options)
    : world(world),
      noise(noise),
      model(network_on(world, seed)),
      sync(world, model.parameters(), options),
      adam(model.parameters(), {.lr = 0.05 / seed}),
      schedule(adam, optim::cosine_decay({.warmup = 2, .steps = 20, .floor = 0.1})),
      loader(data::from_tensors({Generator(7).uniform({29, 4})}),
             {.batch_size = 8, .seed = seed, .shard = world.shard(), .device = world.device()}),
      captured(world, [this](const data::Batch& batch) {
        adam.zero_grad();
        const Tensor rows = batch[0] + this->noise * randn(batch[0].shape(), batch[0].options());
        sync.backward(model.loss(rows), batch.size());
        adam.step();
      }) {}

void Training::track_in(dist::Checkpoint& checkpoint) {
  checkpoint.track(world, {{"model", model}, {"adam", adam}, {"schedule", schedule}, {"data", loader}});
}

void Training::step() {
  captured(loader.next());
  schedule.step();
}

int64_t Training::checksum() const {
  NamedTensors all = {{"lr", tensor({static_cast<float>(adam.lr())})}};

  for (const Stateful* object : std::initializer_list<const Stateful*>{&model, &adam, &schedule, &loader}) {
    for (const auto& [name, tensor] : object->state_dict().tensors) {
      all.push_back({name, tensor});
    }
  }
  return dist::checksum(all);
}

int64_t train_until(Training& training, const std::string& folder, int64_t steps,
                    const dist::CheckpointOptions& options) {
  dist::Checkpoint checkpoint(folder, training.world, options);
  training.track_in(checkpoint);
  checkpoint.resume();
  const int64_t first = checkpoint.steps();

  while (checkpoint.steps() < steps) {
    training.step();
    checkpoint.step();
  }
  return first;
}

RunFolder::RunFolder() : is_owner_(!is_a_rank()) {
  if (is_owner_) setenv(folder_variable, scratch_.path("run").c_str(), 1);

  const char* path = std::getenv(folder_variable);
  path_ = path != nullptr ? path : "";
}

RunFolder::~RunFolder() {
  if (is_owner_) unsetenv(folder_variable);
}

std::string RunFolder::listing(const std::string& name) const {
  std::set<std::string> names;
  for (const auto& entry : std::filesystem::directory_iterator(path(name))) {
    names.insert(entry.path().filename());
  }

  std::string joined;
  for (const std::string& entry : names) {
    joined += joined.empty() ? entry : " " + entry;
  }
  return joined;
}

void RunFolder::write(const std::string& name, const std::string& bytes) const {
  std::ofstream(path(name), std::ios::binary) << bytes;
}

void limit_files_to(rlim_t bytes, void (*on_excess)(int)) {
  const rlimit no_core = {};
  setrlimit(RLIMIT_CORE, &no_core);
  std::signal(SIGXFSZ, on_excess);

  rlimit limit = {};
  getrlimit(RLIMIT_FSIZE, &limit);
  limit.rlim_cur = std::min(bytes, limit.rlim_max);
  setrlimit(RLIMIT_FSIZE, &limit);
}

bool is_a_rank() {
  return std::getenv("TANDEM_TEST_CALL") != nullptr;
}

}  // namespace tandem::test
