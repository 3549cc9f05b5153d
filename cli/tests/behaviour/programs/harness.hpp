// What every test program shares. A program holds many cases and runs the one that its argument names.
//
// `//!` lines just above a CASE tell the runner about it:
//   //! options: ARGS   further options for `anyhip run`
//   //! stdout: TEXT    the next line of standard output
//   //! stderr: TEXT    standard error contains this
//   //! aborts          the process ends by SIGABRT
//   //! cpu: REASON     it is only for the CPU platform
//   //! not amd: REASON AMD's runtime cannot get through it
//   //! virtual gpu     it is only for the virtual GPU
//   //! faults          a kernel faults, which is not done to a physical GPU
#pragma once

#include <hip/hip_runtime.h>
#include <unistd.h>

#include <atomic>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string>
#include <thread>
#include <vector>

struct Case {
  const char* name;
  void (*run)();
  const Case* next;
  Case(const char* name, void (*run)()) : name(name), run(run), next(first()) { first() = this; }
  static const Case*& first() {
    static const Case* head;
    return head;
  }
};

#define CASE(name)                                  \
  static void case_##name();                        \
  static const Case entry_##name(#name, case_##name); \
  static void case_##name()

#define FAIL(...)                                          \
  do {                                                     \
    std::fprintf(stderr, "%s:%d: ", __FILE__, __LINE__);   \
    std::fprintf(stderr, __VA_ARGS__);                     \
    std::fputc('\n', stderr);                              \
    std::_Exit(1);                                         \
  } while (0)

#define CHECK(...) \
  if (!(__VA_ARGS__)) FAIL("false: %s", #__VA_ARGS__); else (void)0

// From HIP 7 on, an error stays until it is read. So one that was expected is, unless this is set.
inline bool keeps_errors;

#define GIVES(wanted, ...)                                                                      \
  do {                                                                                          \
    hipError_t status_ = (__VA_ARGS__);                                                         \
    if (status_ != wanted) FAIL("%s gave %s, not %s", #__VA_ARGS__, hipGetErrorName(status_), #wanted); \
    if (status_ && HIP_VERSION_MAJOR >= 7 && !keeps_errors) (void)hipGetLastError();            \
  } while (0)

#define OK(...) GIVES(hipSuccess, __VA_ARGS__)

// Whether the case is run on AMD's own runtime, as a check of what it expects.
inline bool on_amd() { return std::getenv("ON_AMD"); }

// Guards a check where anyhip differs from AMD's runtime on purpose. docs/amd-gpus.md lists each.
#define DIFFERS(...) \
  do {               \
    if (!on_amd()) __VA_ARGS__; \
  } while (0)

// Two vectors hold the same bits.
#define SAME(device, host)                                                                          \
  do {                                                                                              \
    const auto& got_ = (device);                                                                    \
    const auto& wanted_ = (host);                                                                   \
    CHECK(got_.size() == wanted_.size() && sizeof got_[0] == sizeof wanted_[0]);                    \
    for (size_t i_ = 0; i_ < got_.size(); i_++)                                                     \
      if (std::memcmp(&got_[i_], &wanted_[i_], sizeof got_[0]))                                     \
        FAIL("%s[%zu] is %.17Lg, not %.17Lg", #device, i_, (long double)got_[i_], (long double)wanted_[i_]); \
  } while (0)

inline void finish() {
  OK(hipGetLastError());
  OK(hipDeviceSynchronize());
}

template <class T>
struct Buffer {
  T* data;
  size_t size;
  explicit Buffer(size_t size) : Buffer(std::vector<T>(size)) {}
  explicit Buffer(const std::vector<T>& values) : size(values.size()) {
    OK(hipMalloc(&data, size * sizeof(T)));
    OK(hipMemcpy(data, values.data(), size * sizeof(T), hipMemcpyHostToDevice));
  }
  Buffer(const Buffer&) = delete;
  ~Buffer() { OK(hipFree(data)); }
  std::vector<T> read() const {
    OK(hipGetLastError());
    std::vector<T> values(size);
    OK(hipMemcpy(values.data(), data, size * sizeof(T), hipMemcpyDeviceToHost));
    return values;
  }
};

template <class F>
auto tabulate(size_t count, F f) -> std::vector<decltype(f(0))> {
  std::vector<decltype(f(0))> values(count);
  for (size_t i = 0; i < count; i++) values[i] = f(i);
  return values;
}

// SplitMix64: the same random bits for the same index on both sides.
__host__ __device__ inline uint64_t noise(uint64_t index) {
  uint64_t z = (index + 1) * 0x9e3779b97f4a7c15ull;
  z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9ull;
  z = (z ^ (z >> 27)) * 0x94d049bb133111ebull;
  return z ^ (z >> 31);
}

__device__ inline unsigned global_id() { return blockIdx.x * blockDim.x + threadIdx.x; }

template <class T, class F>
__global__ void apply_kernel(T* out, unsigned count, F f) {
  unsigned i = global_id();
  if (i < count) out[i] = f(i);
}

// f(0) .. f(count - 1), computed on the device. The last wave is partly idle unless 96 divides `count`.
template <class T, class F>
std::vector<T> on_device(unsigned count, F f) {
  Buffer<T> out(count);
  apply_kernel<<<(count + 95) / 96, 96>>>(out.data, count, f);
  return out.read();
}

// `f` gives the same bits on the device as on the host.
#define AGREES(count, f) SAME(on_device<decltype(f(0))>(count, f), tabulate(count, f))

inline hipDeviceProp_t properties(int device = 0) {
  hipDeviceProp_t found;
  OK(hipGetDeviceProperties(&found, device));
  return found;
}

int main(int argc, char** argv) {
  for (const Case* c = Case::first(); c; c = c->next)
    if (argc == 2 && !std::strcmp(argv[1], c->name)) return c->run(), 0;
  FAIL("usage: %s CASE", argv[0]);
}
