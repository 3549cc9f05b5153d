// Times what a program's host side waits for. hipcc and nvcc both build it. The figures go to standard error, and a
// million lines from a kernel, or as many as the argument says, to standard output.
#include <hip/hip_runtime.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <vector>

static void check(hipError_t error) {
  if (error) std::fprintf(stderr, "%s\n", hipGetErrorString(error)), std::exit(1);
}

// Prints the median over some rounds, after one that is not counted, of the microseconds that each of `count` things takes.
template <class F>
static void report(const char* name, int rounds, int count, F round) {
  std::vector<double> times;
  for (int i = 0; i <= rounds; i++) {
    auto start = std::chrono::steady_clock::now();
    round();
    times.push_back(std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count());
  }
  std::sort(times.begin() + 1, times.end());
  std::fprintf(stderr, "%-28s %12.3f us\n", name, times[1 + rounds / 2] / count);
}

__global__ void touch(int* word) { *word = 1; }
__global__ void speak() { printf("line %u\n", blockIdx.x * blockDim.x + threadIdx.x); }

int main(int argc, char** argv) {
  constexpr size_t BYTES = 256 << 20;
  constexpr int CALLS = 2000;
  std::vector<char> host(BYTES, 1);
  void* device;
  check(hipMalloc(&device, BYTES));
  auto launch = [&] { touch<<<1, 64>>>(static_cast<int*>(device)); };

  report("256 MB to the device", 7, 1, [&] { check(hipMemcpy(device, host.data(), BYTES, hipMemcpyHostToDevice)); });
  report("256 MB from the device", 7, 1, [&] { check(hipMemcpy(host.data(), device, BYTES, hipMemcpyDeviceToHost)); });
  report("allocate and free 4 MB", 7, CALLS, [&] {
    for (int i = 0; i < CALLS; i++) {
      void* block;
      check(hipMalloc(&block, 4 << 20));
      check(hipFree(block));
    }
  });
  report("queued launch", 7, CALLS, [&] {
    for (int i = 0; i < CALLS; i++) launch();
    check(hipStreamSynchronize(0));
  });
  report("launch and wait", 7, CALLS, [&] {
    for (int i = 0; i < CALLS; i++) launch(), check(hipStreamSynchronize(0));
  });
  // There are two rounds. CUDA drops what does not fit in its buffer, so count the lines that come out.
  int lines = argc > 1 ? std::atoi(argv[1]) : 1000000;
  report("printf", 1, lines / 2, [&] {
    speak<<<lines / 500, 250>>>();
    check(hipStreamSynchronize(0));
  });
}
