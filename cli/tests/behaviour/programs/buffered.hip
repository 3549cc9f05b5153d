// Built with -mprintf-kind=buffered, which needs HIP 5.7 or later.
#include "harness.hpp"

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
