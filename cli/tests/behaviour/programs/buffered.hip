// Built with -mprintf-kind=buffered.
#include "harness.hpp"

#ifdef NO_DEVICE_LIBRARY
// The buffer is the tenth hidden argument. It starts with the count of bytes taken, and its size.
extern "C" __device__ __attribute__((used)) char* __printf_alloc(unsigned size) {
  unsigned* buffer = ((unsigned**)__builtin_amdgcn_implicitarg_ptr())[9];
  return (char*)(buffer + 2) + __atomic_fetch_add(buffer, size, __ATOMIC_RELAXED);
}
#endif

__global__ void report(const char* format, int round) {
  printf("%10s %d %.1f %lld%%\n", "known", round, 2.5, 1ll << 40);
  printf(format, round);
}

//! stdout:      known 1 2.5 1099511627776%
//! stdout: at run time 1
//! stdout:      known 2 2.5 1099511627776%
//! stdout: at run time 2
//! not amd: it steps over a string by its printed length
CASE(constant_and_computed_formats) {
  const char text[] = "at run time %d\n";
  Buffer<char> format(std::vector<char>(text, text + sizeof text));
  for (int round : {1, 2}) report<<<1, 1>>>(format.data, round);
  finish();
}
