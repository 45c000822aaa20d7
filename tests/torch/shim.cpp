// C functions over libtorch, of the kind that hasktorch makes: a tensor is a handle on the C++ heap.
#include <ATen/ops/abs.h>
#include <ATen/ops/ones.h>

extern "C" {

at::Tensor *tensor_ones(int64_t floats, bool on_device) {
  return new at::Tensor(at::ones({floats}, at::TensorOptions(on_device ? at::kCUDA : at::kCPU)));
}

at::Tensor *tensor_abs(at::Tensor *tensor) { return new at::Tensor(at::abs(*tensor)); }

void tensor_delete(at::Tensor *tensor) { delete tensor; }
}
