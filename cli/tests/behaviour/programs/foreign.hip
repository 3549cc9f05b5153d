// A program built only for a target that no device here runs.
#include <dirent.h>

#include "harness.hpp"

__global__ void nothing() {}

//! stderr: has device code for gfx803, but this device accepts gfx
CASE(no_usable_target) {
  Buffer<int> memory_still_works(std::vector<int>{1});
  nothing<<<1, 1>>>();
  GIVES((on_amd() ? hipErrorInvalidDeviceFunction : hipErrorNoBinaryForGpu), hipGetLastError());
  CHECK(memory_still_works.read()[0] == 1);
}

static int thread_count() {
  int count = 0;
  DIR* tasks = opendir("/proc/self/task");
  while (dirent* entry = readdir(tasks)) count += entry->d_name[0] != '.';
  closedir(tasks);
  return count;
}

CASE(loading_the_library_starts_no_thread) { CHECK(thread_count() == 1); }
