#pragma once

#include "matrix.h"

// Products that are large enough for a library. Both run on the calling thread alone, without the epilogue.
namespace tandem::detail::cpu {

/// False, with nothing done, if this build or this machine has no oneDNN.
bool multiply_with_onednn(const MatrixProduct& product);

void multiply_with_eigen(const MatrixProduct& product);

}  // namespace tandem::detail::cpu
