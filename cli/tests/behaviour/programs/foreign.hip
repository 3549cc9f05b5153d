// A program built only for a target that no device here runs.
#include "harness.hpp"

__global__ void nothing() {}

//! stderr: has device code for gfx803, but this device accepts gfx
CASE(no_usable_target) {
  Buffer<int> memory_still_works(std::vector<int>{1});
  nothing<<<1, 1>>>();
  GIVES(hipErrorNoBinaryForGpu, hipGetLastError());
  CHECK(memory_still_works.read()[0] == 1);
}
