// The code object that the module cases load.
#include <hip/hip_runtime.h>

__device__ int bias = 100;

extern "C" __global__ void affine(char scale, int* out, long long offset) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  out[i] = i * scale + offset + bias;
}
