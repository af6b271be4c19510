#include <tandem/autograd/internal/leaf.h>
#include <tandem/core/internal/fail.h>
#include <tandem/core/internal/tensor_impl.h>
#include <tandem/distributed/gradient_sync.h>
#include <tandem/distributed/parallel/shards/block.h>

namespace tandem::dist {

using namespace detail;

ShardedInit::ShardedInit(const Group& team) {
  if (place_new_parameter) fail("ShardedInit: another one is alive on this thread");

  place_new_parameter = [team](const Tensor& parameter) {
    if (sharded_storage(parameter) || !can_be_sharded(parameter) || !leaf_of(parameter)->is_local()) return;

    replace_data(parameter, parameter.detach().to(team.device()));
    leaf_of(parameter)->move_to(team.device());
    if (team.size() == 1) return;

    try {
      team.broadcast(parameter.detach());
    } catch (const Error& error) {
      fail("ShardedInit: while it lives, all ranks of '", team.name(), "' must make the same modules; ",
           error.what());
    }
    Block::shard(team, {&parameter, 1});
  };
}

ShardedInit::~ShardedInit() {
  place_new_parameter = nullptr;
}

int64_t bytes_held(const Tensor& tensor) {
  const std::optional<OwnRun> run = own_run(tensor);
  return run ? run->values.nbytes() : tensor.nbytes();
}

}  // namespace tandem::dist
