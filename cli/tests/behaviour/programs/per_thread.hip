// Built with -fgpu-default-stream=per-thread, so that it calls the _spt functions, where stream 0 is the thread's own.
#include <hip/hip_runtime.h>

// HIP 5.2 renames the declaration that `<<<...>>>` needs.
#undef hipLaunchKernel
extern "C" hipError_t hipLaunchKernel(const void*, dim3, dim3, void**, size_t, hipStream_t);

#include "harness.hpp"

__global__ void await_flag(volatile int* flag) {
  while (!*flag) {}
}

CASE(threads_do_not_wait_for_each_other) {
  int* flag;
  OK(hipHostMalloc(&flag, sizeof *flag));
  *flag = 0;
  await_flag<<<1, 1>>>(flag);
  GIVES(hipErrorNotReady, hipStreamQuery(0));
  GIVES(hipErrorNotReady, hipStreamQuery(hipStreamPerThread));
  std::thread([&] {
    OK(hipStreamQuery(0));
    OK(hipMemset(flag, 1, sizeof *flag));
  }).join();
  OK(hipStreamSynchronize(0));
  CHECK(*flag == 0x01010101);
}
