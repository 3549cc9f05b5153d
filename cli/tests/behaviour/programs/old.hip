// Built as HCC built programs: with the old launch calls, and with version 2 code objects where the compiler has them.
#include "harness.hpp"

#include <fstream>
#include <iterator>

struct Pair {
  char small;
  double large;
};

__device__ int bias = 3;

__global__ void mix(char a, int* out, Pair pair) {
  __shared__ int turned[64];
  volatile int own[4] = {a, 0, 0, 1};
  turned[threadIdx.x] = threadIdx.x * own[threadIdx.x % 4];
  __syncthreads();
  out[global_id()] = turned[63 - threadIdx.x] + pair.large + pair.small + bias + blockDim.x * gridDim.x;
  if (global_id() == 0) printf("version %d\n", 2);
}

__global__ void set(int* out, int value) { *out = value; }

namespace hip_impl {
void hipLaunchKernelGGLImpl(uintptr_t, const dim3&, const dim3&, uint32_t, hipStream_t, void**);
}

//! cpu: the virtual GPU is of a later target
//! options: --arch gfx900
//! stdout: version 2
CASE(old_code_is_launched_the_old_way) {
  Buffer<int> out(128);
  mix<<<2, 64>>>(5, out.data, Pair{10, 1000});
  SAME(out.read(), tabulate(128, [](int i) { return (63 - i % 64) * (i % 4 == 3 ? 5 : i % 4 == 0) + 1141; }));

#if HIP_VERSION < 50300000
  struct { int* out; int value; } laid_out{out.data, 9};
  size_t size = sizeof laid_out;
  void* extra[] = {HIP_LAUNCH_PARAM_BUFFER_POINTER, &laid_out, HIP_LAUNCH_PARAM_BUFFER_SIZE, &size, HIP_LAUNCH_PARAM_END};
  hip_impl::hipLaunchKernelGGLImpl((uintptr_t)set, 1, 1, 0, nullptr, extra);
  CHECK(out.read()[0] == 9);
#endif
}

//! cpu: the virtual GPU is of a later target
//! options: --arch gfx906
CASE(a_bundle_has_hcc_ids) {
  std::ifstream file("/proc/self/exe", std::ios::binary);
  std::string all(std::istreambuf_iterator<char>(file), {});
  const std::string triple = "-amdgcn-amd-amdhsa--gfx9";
  size_t start = all.rfind(std::string("__CLANG_OFFLOAD") + "_BUNDLE__", all.find(triple + "06")), renamed = 0;
  std::string image = all.substr(start);
  for (size_t at = 0; (at = image.find(triple, at + 1)) < 4096; renamed++) image.replace(image.rfind("hip", at), 3, "hcc");
  hipModule_t module;
  void* variable;
  size_t size;
  int value;
  OK(hipModuleLoadData(&module, image.data()));
  OK(hipModuleGetGlobal(&variable, &size, module, "bias"));
  OK(hipMemcpyDtoH(&value, variable, size));
  CHECK(renamed == 2 && value == 3);
}
