// The runtime API. The cases are in one file per family, and share a translation unit because hipcc is slow.
#include "harness.hpp"

#include <dirent.h>
#include <hip/hip_ext.h>
#include <sys/mman.h>

#include <fstream>
#include <iterator>

__global__ void append_digit(int* number, int digit) { *number = *number * 10 + digit; }

__global__ void increment(int* values) { values[global_id()]++; }

// Holds a stream back until `open` is called.
struct Gate {
  std::atomic<bool> is_open{false};
  explicit Gate(hipStream_t stream) {
    auto wait = [](hipStream_t, hipError_t, void* gate) {
      while (!((Gate*)gate)->is_open) std::this_thread::yield();
    };
    OK(hipStreamAddCallback(stream, wait, this, 0));
  }
  void open() { is_open = true; }
};

static hipStream_t new_stream(unsigned flags = hipStreamDefault) {
  hipStream_t stream;
  OK(hipStreamCreateWithFlags(&stream, flags));
  return stream;
}

static hipEvent_t new_event(unsigned flags = hipEventDefault) {
  hipEvent_t event;
  OK(hipEventCreateWithFlags(&event, flags));
  return event;
}

// An int that both sides can reach.
static int* pinned_zero() {
  int* number;
  OK(hipHostMalloc(&number, sizeof *number));
  *number = 0;
  return number;
}

// HIP 5.2 neither declares nor exports these.
extern "C" hipError_t hipDeviceSetLimit(hipLimit_t, size_t) __attribute__((weak));
extern "C" hipError_t hipLaunchHostFunc(hipStream_t, hipHostFn_t, void*) __attribute__((weak));

#include "runtime/devices.hpp"
#include "runtime/faults.hpp"
#include "runtime/graphs.hpp"
#include "runtime/launches.hpp"
#include "runtime/memory.hpp"
#include "runtime/modules.hpp"
#include "runtime/streams.hpp"
