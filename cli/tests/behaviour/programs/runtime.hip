// The runtime API. The cases are in one file per family, and share a translation unit because hipcc is slow.
#include "harness.hpp"

#include <elf.h>
#include <hip/hip_ext.h>
#include <sys/mman.h>

#include <fstream>
#include <iterator>

__global__ void append_digit(int* number, int digit) { *number = *number * 10 + digit; }

__global__ void increment(int* values) { values[global_id()]++; }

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

__global__ void await_flag(volatile int* flag) {
  while (!*flag) {}
}

// Holds a stream back until `open` is called.
struct Gate {
  volatile int* is_open = pinned_zero();
  explicit Gate(hipStream_t stream) {
    auto wait = [](hipStream_t, hipError_t, void* gate) {
      while (!*((Gate*)gate)->is_open) std::this_thread::yield();
    };
    // In AMD's runtime, a callback that waits holds up the whole process.
    if (on_amd()) await_flag<<<1, 1, 0, stream>>>(is_open);
    DIFFERS(OK(hipStreamAddCallback(stream, wait, this, 0)));
  }
  void open() { *is_open = 1; }
};

// HIP 5.2 neither declares nor exports these.
extern "C" hipError_t hipDeviceSetLimit(hipLimit_t, size_t) __attribute__((weak));
extern "C" hipError_t hipLaunchHostFunc(hipStream_t, hipHostFn_t, void*) __attribute__((weak));

#include "runtime/devices.hpp"
#include "runtime/faults.hpp"
#include "runtime/graphs.hpp"
#include "runtime/graph_nodes.hpp"
#include "runtime/launches.hpp"
#include "runtime/memory.hpp"
#include "runtime/modules.hpp"
#include "runtime/pools.hpp"
#include "runtime/sharing.hpp"
#include "runtime/streams.hpp"
#include "runtime/transfers.hpp"
