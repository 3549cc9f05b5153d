// The code object that the module cases load.
#include <hip/hip_runtime.h>

__device__ int bias = 100;
// Its bytes spell "marked!!", so that a case can find them in the file.
__device__ long long marker = 0x212164656b72616d;

extern "C" __global__ void affine(char scale, int* out, long long offset) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  out[i] = i * scale + offset + bias;
}
