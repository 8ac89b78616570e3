// Found in place of PyTorch's, which declares every operator and would add a quarter to the build.
// The headers of c10d include it, and need only these.
#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/core/ivalue.h>
