#include <hip/hip_runtime.h>

extern "C" __global__ void softplus(float* values, unsigned count) {
  unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count) values[i] = log1pf(expf(values[i]));
}
