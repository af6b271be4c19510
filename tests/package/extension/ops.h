#pragma once

#include <tandem/tandem.h>

/// Subtracts from each row of a matrix its mean.
tandem::Tensor center(const tandem::Tensor& x);

tandem::Tensor swiglu(const tandem::Tensor& gate, const tandem::Tensor& up);
