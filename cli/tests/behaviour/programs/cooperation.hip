// Cooperative groups, and the standard library in kernels.
#include "harness.hpp"

#include <hip/hip_cooperative_groups.h>

#include <complex>

namespace cg = cooperative_groups;

CASE(complex_numbers) {
  auto compute = [] __host__ __device__(int i) {
    std::complex<double> a(i % 13, -i), b(2, i % 7);
    a = a * b + std::conj(a) - 3.0 * b;
    return a.real() * 1000 + a.imag() + std::norm(b);
  };
  AGREES(200, compute);
}

__global__ void sum_tiles(int* out) {
  cg::thread_block block = cg::this_thread_block();
  auto tile = cg::tiled_partition<16>(block);
  int sum = block.thread_rank();
  for (int step = 8; step; step /= 2) sum += tile.shfl_down(sum, step);
  out[block.thread_rank()] = tile.shfl(sum, 0);
}

CASE(tiles_of_a_block) {
  Buffer<int> out(128);
  sum_tiles<<<1, 128>>>(out.data);
  SAME(out.read(), tabulate(128, [](int i) { return i / 16 * 256 + 120; }));
}

// Each round, every work-item takes its value from another block.
template <class Group>
__device__ void rotate(Group all, int* values, int rounds) {
  for (int round = 0; round < rounds; round++) {
    int next = values[(all.thread_rank() + 200) % all.size()] + 1;
    all.sync();
    values[all.thread_rank()] = next;
    all.sync();
  }
}

__global__ void rotate_grid(int* values, int rounds) { rotate(cg::this_grid(), values, rounds); }
__global__ void rotate_grids(int* values, int rounds) { rotate(cg::this_multi_grid(), values, rounds); }

static auto rotated(int count, int rounds) {
  return tabulate(count, [=](int i) { return (i + 200 * rounds) % count + rounds; });
}

static void fill_the_device() {
  int per_unit, rounds = 20;
  OK(hipOccupancyMaxActiveBlocksPerMultiprocessor(&per_unit, rotate_grid, 96, 0));
  int blocks = per_unit * properties().multiProcessorCount;
  Buffer<int> values(rotated(blocks * 96, 0));
  void* arguments[] = {&values.data, &rounds};
  CHECK(properties().cooperativeLaunch);
  GIVES(hipErrorCooperativeLaunchTooLarge, hipLaunchCooperativeKernel((void*)rotate_grid, blocks + 1, 96, arguments, 0, 0));
  OK(hipLaunchCooperativeKernel((void*)rotate_grid, blocks, 96, arguments, 0, 0));
  SAME(values.read(), rotated(blocks * 96, rounds));
}

//! cpu: the ROCr backend has no cooperative launches
//! options: --threads 1
CASE(a_whole_grid_waits_for_itself_on_one_thread) { fill_the_device(); }

//! cpu: the ROCr backend has no cooperative launches
//! options: --threads 96
CASE(a_whole_grid_waits_for_itself_on_many_threads) { fill_the_device(); }

//! cpu: the ROCr backend has no cooperative launches
//! options: --devices 2
CASE(grids_on_two_devices_wait_for_each_other) {
  int *values, rounds = 5;
  OK(hipHostMalloc(&values, 768 * sizeof(int)));
  std::memcpy(values, rotated(768, 0).data(), 768 * sizeof(int));
  void* arguments[] = {&values, &rounds};
  hipLaunchParams launches[2];
  for (int device = 0; device < 2; device++) {
    launches[device] = {(void*)rotate_grids, 3, 128, arguments, 0};
    OK(hipSetDevice(device));
    OK(hipStreamCreate(&launches[device].stream));
  }
  OK(hipLaunchCooperativeKernelMultiDevice(launches, 2, 0));
  SAME(std::vector<int>(values, values + 768), rotated(768, rounds));
}

// rocPRIM's adjacent_find does this. It has no barrier between reading a ticket and storing the next.
__global__ void take_tickets(int* next, int* seen, int count) {
  __shared__ int ticket;
  while (true) {
    if (threadIdx.x == 0) ticket = atomicAdd(next, 1);
    __syncthreads();
    int mine = ticket;
    if (mine >= count) return;
    seen[mine * blockDim.x + threadIdx.x]++;
  }
}

CASE(all_waves_read_a_broadcast_before_the_next_fetch_is_back) {
  Buffer<int> next(std::vector<int>{0}), seen(std::vector<int>(50 * 256));
  take_tickets<<<3, 256>>>(next.data, seen.data, 50);
  SAME(seen.read(), std::vector<int>(50 * 256, 1));
}

__global__ void count_and_watch(unsigned* counter, int* disagreed, int watches) {
  for (int round = 0; round < 200000; round++) {
    if (blockIdx.x == 0) {
      if (threadIdx.x == 0) atomicAdd(counter, 1);
      continue;
    }
    unsigned seen = noise(threadIdx.x);
    if (watches) seen = __atomic_load_n(counter, __ATOMIC_RELAXED);
    if (seen != __shfl(seen, 0)) *disagreed = 1;
  }
}

CASE(a_wave_reads_a_changing_word_once_for_all_its_lanes) {
  Buffer<unsigned> counter(1);
  Buffer<int> disagreed(1);
  count_and_watch<<<2, 64>>>(counter.data, disagreed.data, 1);
  CHECK(counter.read()[0] == 200000 && !disagreed.read()[0]);
}
