// The calls that came with HIP 7.1. Whatever the compiler, this is linked against libamdhip64.so.7.
#include "harness.hpp"

#include <fstream>
#include <iterator>

#if HIP_VERSION_MAJOR * 100 + HIP_VERSION_MINOR < 701
using hipLibrary_t = struct Library*;
using hipKernel_t = struct Kernel*;
extern "C" {
hipError_t hipLibraryLoadData(hipLibrary_t*, const void*, void*, void*, unsigned, void*, void*, unsigned);
hipError_t hipLibraryGetKernelCount(unsigned*, hipLibrary_t);
hipError_t hipLibraryGetKernel(hipKernel_t*, hipLibrary_t, const char*);
hipError_t hipLibraryUnload(hipLibrary_t);
hipError_t hipMemcpyBatchAsync(void**, void**, size_t*, size_t, void*, size_t*, size_t, size_t*, hipStream_t);
}
constexpr void* NO_OPTIONS = nullptr;
#else
constexpr hipJitOption* NO_OPTIONS = nullptr;
#endif

#if HIP_VERSION_MAJOR * 100 + HIP_VERSION_MINOR < 604
enum { hipStreamMemOpWaitValue32 = 1, hipStreamMemOpWriteValue32 };
union hipStreamBatchMemOpParams {
  struct {
    int operation;
    void* address;
    uint64_t value;
    unsigned flags;
  } waitValue, writeValue;
  uint64_t pad[6];
};
extern "C" hipError_t hipStreamBatchMemOp(hipStream_t, unsigned, hipStreamBatchMemOpParams*, unsigned);
#endif

//! options: --devices 2
//! not amd: it may be of an earlier release
CASE(a_library_runs_on_any_device) {
  std::ifstream file(std::getenv("MODULE"), std::ios::binary);
  hipLibrary_t library;
  hipKernel_t affine;
  unsigned count;
  OK(hipLibraryLoadData(&library, std::string(std::istreambuf_iterator<char>(file), {}).data(), NO_OPTIONS, nullptr, 0, nullptr, nullptr, 0));
  OK(hipLibraryGetKernelCount(&count, library));
  OK(hipLibraryGetKernel(&affine, library, "affine"));
  CHECK(count == 1);
  for (char device : {0, 1}) {
    OK(hipSetDevice(device));
    Buffer<int> out(2);
    long long offset = 5;
    void* arguments[] = {&device, &out.data, &offset};
    OK(hipLaunchKernel(affine, 1, 2, arguments, 0, 0));
    SAME(out.read(), (std::vector<int>{105, 105 + device}));
  }
  OK(hipLibraryUnload(library));
  GIVES(hipErrorInvalidDeviceFunction, hipLaunchKernel(affine, 1, 1, nullptr, 0, 0));
}

//! not amd: it may be of an earlier release
CASE(copies_and_words_in_batches) {
  Buffer<int> values(3);
  int first = 7, second = 8;
  void *to[] = {values.data, values.data + 1}, *from[] = {&first, &second};
  size_t sizes[] = {4, 12}, failed;
  hipStream_t stream;
  OK(hipStreamCreate(&stream));
  GIVES(hipErrorInvalidValue, hipMemcpyBatchAsync(to, from, sizes, 2, nullptr, nullptr, 0, &failed, stream));
  (void)hipGetLastError();
  CHECK(failed == 1 && values.read()[0] == 0);
  sizes[1] = 4;
  OK(hipMemcpyBatchAsync(to, from, sizes, 2, nullptr, nullptr, 0, &failed, stream));
  hipStreamBatchMemOpParams steps[2] = {};
  steps[0].waitValue = {hipStreamMemOpWaitValue32, values.data + 1, {8}, hipStreamWaitValueEq};
  steps[1].writeValue = {hipStreamMemOpWriteValue32, values.data + 2, {9}};
  OK(hipStreamBatchMemOp(stream, 2, steps, 0));
  SAME(values.read(), (std::vector<int>{7, 8, 9}));
}
