#include <tandem/core/internal/fail.h>
#include <tandem/distributed/comm/nccl/nccl.h>

namespace tandem::detail {

bool is_built_with_nccl() {
  return false;
}

std::string why_nccl_is_too_old() {
  return "";
}

std::unique_ptr<Transport> open_nccl(const NcclSetup&) {
  fail("dist::init: this build has no NCCL");
}

}  // namespace tandem::detail
