// The release's headers left these names of the C library free.

#include <tandem/tandem.h>

namespace {
const tandem::Tensor y0, y1, gamma, index;
}

bool names_are_free() {
  return !y0.defined() && !y1.defined() && !gamma.defined() && !index.defined();
}
