#include "swiglu.h"

tandem::Tensor host_compiled_swiglu(const tandem::Tensor& gate, const tandem::Tensor& up) {
  return tandem::elementwise(SwiGlu{}, gate, up);
}
