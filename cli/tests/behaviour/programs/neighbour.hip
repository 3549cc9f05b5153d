// A program built for other chips than the one that the device reports.
#include "harness.hpp"

//! cpu: only translated code does not mind the chip
CASE(code_for_the_same_wave_size_runs) {
  hipDeviceProp_t properties;
  OK(hipGetDeviceProperties(&properties, 0));
  SAME(on_device<int>(1, [] __device__(int) { return warpSize; }), std::vector<int>{properties.warpSize});
}
