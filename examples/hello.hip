// y = a * x + y on the device, with a greeting from each block.
//
//   hipcc --offload-arch=gfx1030 examples/hello.hip -o hello
//   anyhip run -- ./hello
#include <hip/hip_runtime.h>

#include <cstdio>
#include <cstdlib>
#include <vector>

static void check(hipError_t status) {
  if (status != hipSuccess) {
    std::fprintf(stderr, "HIP error: %s\n", hipGetErrorString(status));
    std::exit(1);
  }
}

extern "C" __global__ void saxpy(int n, float a, const float* x, float* y) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] = a * x[i] + y[i];
  if (threadIdx.x == 0) printf("Hello from block %d\n", int(blockIdx.x));
}

int main() {
  const int n = 1000, block = 256;
  const size_t bytes = n * sizeof(float);
  std::vector<float> x(n), y(n, 1.0f);
  for (int i = 0; i < n; i++) x[i] = i;

  hipDeviceProp_t device;
  check(hipGetDeviceProperties(&device, 0));
  std::printf("Running %s code on %s\n", device.gcnArchName, device.name);

  float *device_x, *device_y;
  check(hipMalloc(&device_x, bytes));
  check(hipMalloc(&device_y, bytes));
  check(hipMemcpy(device_x, x.data(), bytes, hipMemcpyHostToDevice));
  check(hipMemcpy(device_y, y.data(), bytes, hipMemcpyHostToDevice));
  saxpy<<<(n + block - 1) / block, block>>>(n, 2.0f, device_x, device_y);
  check(hipGetLastError());
  check(hipMemcpy(y.data(), device_y, bytes, hipMemcpyDeviceToHost));
  check(hipFree(device_x));
  check(hipFree(device_y));

  int right = 0;
  for (int i = 0; i < n; i++) right += y[i] == 2.0f * i + 1.0f;
  std::printf("%d of %d results are right\n", right, n);
  return right == n ? 0 : 1;
}
