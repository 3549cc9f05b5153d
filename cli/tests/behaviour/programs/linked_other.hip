// The second unit of linked.hip.
#include <hip/hip_runtime.h>

__device__ int shared_counter = 10;
__device__ __noinline__ int count_up(int step) { return shared_counter += step; }

static __device__ int secret = 2;
static __global__ void tell(int* out) { *out = secret; }

int other_secret() {
  int* out;
  if (hipHostMalloc(&out, sizeof *out) != hipSuccess) return -1;
  tell<<<1, 1>>>(out);
  return hipDeviceSynchronize() == hipSuccess ? *out : -1;
}

static __device__ __noinline__ int doubled(int x) { return x * secret; }
static __device__ int counted_and_doubled(int x) { return doubled(x + shared_counter); }
__device__ int (*exported)(int) = counted_and_doubled;

int (*other_function())(int) {
  int (*pointer)(int) = nullptr;
  return hipMemcpyFromSymbol(&pointer, HIP_SYMBOL(exported), sizeof pointer) == hipSuccess ? pointer : nullptr;
}
