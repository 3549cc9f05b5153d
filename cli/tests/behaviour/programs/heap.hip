// The device's own heap.
#include "harness.hpp"

CASE(device_malloc) {
  auto sums = on_device<int>(8, [] __device__(unsigned i) {
    volatile int* block = (int*)malloc(4 << (2 * i));
    if (!block) return -1;
    int last = (1 << (2 * i)) - 1;
    block[0] = 0, block[last] = i;
    int sum = block[last] + 100;
    free((void*)block);
    return sum;
  });
  SAME(sums, tabulate(8, [](int i) { return i + 100; }));
}
