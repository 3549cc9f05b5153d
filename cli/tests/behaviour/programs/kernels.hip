// What kernels do with lanes, LDS and memory, each against the same computation on the host.
#include "harness.hpp"

#include <algorithm>
#include <numeric>

static std::vector<unsigned> random_words(size_t count) {
  return tabulate(count, [](size_t i) { return unsigned(noise(i)); });
}

__global__ void transpose(const unsigned* in, unsigned* out, int side) {
  __shared__ unsigned tile[16][17];
  tile[threadIdx.y][threadIdx.x] = in[(blockIdx.y * 16 + threadIdx.y) * side + blockIdx.x * 16 + threadIdx.x];
  __syncthreads();
  out[(blockIdx.x * 16 + threadIdx.y) * side + blockIdx.y * 16 + threadIdx.x] = tile[threadIdx.x][threadIdx.y];
}

CASE(lds_transpose) {
  const int side = 48;
  auto values = random_words(side * side);
  Buffer<unsigned> in(values), out(values.size());
  transpose<<<dim3(3, 3), dim3(16, 16)>>>(in.data, out.data, side);
  SAME(out.read(), tabulate(values.size(), [&](size_t i) { return values[i % side * side + i / side]; }));
}

template <class T>
__global__ void reverse_in_lds(T* data) {
  __shared__ T staged[100];
  staged[threadIdx.x] = data[threadIdx.x];
  __syncthreads();
  data[threadIdx.x] = staged[99 - threadIdx.x];
}

template <class T>
static void check_reversal() {
  auto values = tabulate(100, [](size_t i) { return T(noise(i)); });
  Buffer<T> data(values);
  reverse_in_lds<<<1, 100>>>(data.data);
  std::reverse(values.begin(), values.end());
  SAME(data.read(), values);
}

CASE(lds_of_every_width) {
  check_reversal<int8_t>();
  check_reversal<uint16_t>();
  check_reversal<uint64_t>();
  check_reversal<unsigned __int128>();
}

// The block's size sets how much dynamic LDS it needs; a fixed array lies before that.
__global__ void scan(unsigned* data) {
  __shared__ unsigned first;
  extern __shared__ unsigned sums[];
  unsigned t = threadIdx.x;
  sums[t] = data[global_id()];
  if (t == 0) first = sums[0];
  for (unsigned step = 1; step < blockDim.x; step *= 2) {
    __syncthreads();
    unsigned earlier = t >= step ? sums[t - step] : 0;
    __syncthreads();
    sums[t] += earlier;
  }
  data[global_id()] = sums[t] ^ first;
}

CASE(barriers_in_a_loop_over_dynamic_lds) {
  for (unsigned block : {2u, 33u, 200u, 1024u}) {
    auto values = random_words(3 * block);
    Buffer<unsigned> data(values);
    scan<<<3, block, block * sizeof(unsigned)>>>(data.data);
    SAME(data.read(), tabulate(values.size(), [&](size_t i) {
           auto start = values.begin() + i / block * block;
           return std::accumulate(start, values.begin() + i + 1, 0u) ^ *start;
         }));
  }
}

__global__ void sum_all_lds(unsigned* out) {
  extern __shared__ unsigned words[];
  for (unsigned i = threadIdx.x; i < 16384; i += 256) words[i] = i * i;
  __syncthreads();
  for (unsigned i = 0; i < 64; i++) out[threadIdx.x] += words[threadIdx.x * 64 + i];
}

CASE(all_64_kib_of_lds) {
  Buffer<unsigned> out(256);
  sum_all_lds<<<1, 256, 65536>>>(out.data);
  SAME(out.read(), tabulate(256, [](size_t t) {
         unsigned sum = 0;
         for (unsigned i = t * 64; i < t * 64 + 64; i++) sum += i * i;
         return sum;
       }));
}

__global__ void barrier_after_exit(unsigned* out) {
  __shared__ unsigned staged[128];
  if (threadIdx.x >= 128) return;
  staged[threadIdx.x] = threadIdx.x * 3;
  __syncthreads();
  out[threadIdx.x] = staged[127 - threadIdx.x];
}

CASE(finished_waves_do_not_hold_a_barrier) {
  Buffer<unsigned> out(128);
  barrier_after_exit<<<1, 256>>>(out.data);
  SAME(out.read(), tabulate(128, [](size_t t) { return unsigned(127 - t) * 3; }));
}

__global__ void counting_barriers(int* out) {
  int count = __syncthreads_count(threadIdx.x % 3 == 0);
  int all = __syncthreads_and(threadIdx.x != 150), any = __syncthreads_or(threadIdx.x == 150);
  out[threadIdx.x] = count * 4 + (all != 0) * 2 + (any != 0);
}

CASE(barriers_that_count) {
  Buffer<int> out(200);
  counting_barriers<<<1, 200>>>(out.data);
  SAME(out.read(), std::vector<int>(200, 67 * 4 + 1));
}

// The classic reduction whose last steps rely on a wave moving in lockstep.
__global__ void lockstep_sum(const unsigned* in, unsigned* out) {
  __shared__ volatile unsigned sums[256];
  unsigned t = threadIdx.x;
  sums[t] = in[global_id()];
  for (unsigned half = 128; half >= 32; half /= 2) {
    __syncthreads();
    if (t < half) sums[t] = sums[t] + sums[t + half];
  }
  if (t < 32)
    for (unsigned half = 16; half > 0; half /= 2) sums[t] = sums[t] + sums[t + half];
  if (t == 0) out[blockIdx.x] = sums[0];
}

CASE(wave_synchronous_lds) {
  auto values = random_words(5 * 256);
  Buffer<unsigned> in(values), out(5);
  lockstep_sum<<<5, 256>>>(in.data, out.data);
  SAME(out.read(), tabulate(5, [&](size_t b) { return std::accumulate(&values[b * 256], &values[b * 256] + 256, 0u); }));
}

// Every atomic here gives a result that does not depend on the order of its callers.
struct Tally {
  unsigned add, sub, all, any, parity, umin, umax, up, down, swapped, exchanged, exchanged_out;
  int min, max;
  float fadd, unused;
  unsigned long long wide_add, wide_max, wide_xor, wide_swapped;
  double dadd;
};
static const Tally first_tally = {0, 0, ~0u, 0, 0, ~0u, 0, 0, 0, 1, 0, 0, INT32_MAX, INT32_MIN};

template <class T>
__device__ void multiply_by_swapping(T* cell, T factor) {
  for (T seen = 0, old; (old = atomicCAS(cell, seen, seen * factor)) != seen;) seen = old;
}

__device__ void contribute(Tally* t, unsigned i) {
  unsigned long long wide = noise(i);
  unsigned word = wide;
  atomicAdd(&t->add, word);
  atomicSub(&t->sub, word);
  atomicAnd(&t->all, ~(1u << word % 20));
  atomicOr(&t->any, 1u << word % 24);
  atomicXor(&t->parity, word);
  atomicMin(&t->umin, word);
  atomicMax(&t->umax, word);
  atomicInc(&t->up, 16);
  atomicDec(&t->down, 16);
  multiply_by_swapping(&t->swapped, word | 1);
  atomicAdd(&t->exchanged_out, atomicExch(&t->exchanged, word));
  atomicMin(&t->min, int(word));
  atomicMax(&t->max, int(word));
  atomicAdd(&t->fadd, float(word % 64));
  atomicAdd(&t->wide_add, wide);
  atomicMax(&t->wide_max, wide);
  atomicXor(&t->wide_xor, wide);
  multiply_by_swapping(&t->wide_swapped, wide | 1);
  atomicAdd(&t->dadd, double(word));
}

__global__ void tally_in_global(Tally* tally) { contribute(tally, global_id()); }

__global__ void tally_in_lds(Tally* tally) {
  __shared__ Tally local;
  if (threadIdx.x == 0) local = *tally;
  __syncthreads();
  contribute(&local, threadIdx.x);
  __syncthreads();
  if (threadIdx.x == 0) *tally = local;
}

static void check_tally(void (*kernel)(Tally*), unsigned blocks, unsigned block) {
  Tally t = first_tally;
  t.wide_swapped = 1;
  Buffer<Tally> tally(std::vector<Tally>{t});
  kernel<<<blocks, block>>>(tally.data);
  for (unsigned i = 0; i < blocks * block; i++) {
    unsigned long long wide = noise(i);
    unsigned word = wide;
    t.add += word, t.sub -= word, t.all &= ~(1u << word % 20), t.any |= 1u << word % 24, t.parity ^= word;
    t.umin = std::min(t.umin, word), t.umax = std::max(t.umax, word);
    t.up = (t.up + 1) % 17, t.down = (t.down + 16) % 17, t.swapped *= word | 1, t.exchanged_out += word;
    t.min = std::min(t.min, int(word)), t.max = std::max(t.max, int(word)), t.fadd += word % 64;
    t.wide_add += wide, t.wide_max = std::max(t.wide_max, wide), t.wide_xor ^= wide, t.wide_swapped *= wide | 1;
    t.dadd += word;
  }
  // Each exchanged word ends up either returned or left in the cell.
  Tally got = tally.read()[0];
  got.exchanged_out += got.exchanged, got.exchanged = 0;
  auto words = [](const Tally& tally) {
    std::vector<unsigned> words(sizeof tally / 4);
    std::memcpy(words.data(), &tally, sizeof tally);
    return words;
  };
  SAME(words(got), words(t));
}

CASE(global_atomics) { check_tally(tally_in_global, 20, 100); }

CASE(lds_atomics) { check_tally(tally_in_lds, 1, 300); }

__global__ void take_tickets(unsigned* next, unsigned* holders) { holders[atomicAdd(next, 1)] = global_id(); }

CASE(atomics_return_each_value_once) {
  Buffer<unsigned> next(1), holders(64 * 250);
  take_tickets<<<64, 250>>>(next.data, holders.data);
  auto sorted = holders.read();
  std::sort(sorted.begin(), sorted.end());
  SAME(sorted, tabulate(sorted.size(), [](size_t i) { return unsigned(i); }));
}

__global__ void shuffle(unsigned long long* out) {
  unsigned t = threadIdx.x;
  unsigned value = noise(t);
  out += t * 6;
  out[0] = __shfl(value, (t * 7 + 3) % warpSize);
  out[1] = __shfl_up(value, 3);
  out[2] = __shfl_down(value, 5, 16);
  out[3] = __shfl_xor(value, 9);
  out[4] = __shfl((unsigned long long)noise(t), 2, 8);
  out[5] = unsigned(__builtin_amdgcn_readfirstlane(value));
}

CASE(shuffles) {
  const unsigned wave = properties().warpSize;
  Buffer<unsigned long long> out(128 * 6);
  shuffle<<<1, 128>>>(out.data);
  SAME(out.read(), tabulate(out.size, [&](size_t i) -> unsigned long long {
         unsigned t = i / 6, lane = t % wave, base = t - lane;
         unsigned source[] = {base + (t * 7 + 3) % wave, lane >= 3 ? t - 3 : t, t % 16 < 11 ? t + 5 : t, t ^ 9, t / 8 * 8 + 2, base};
         return i % 6 == 4 ? noise(source[4]) : unsigned(noise(source[i % 6]));
       }));
}

__global__ void vote(unsigned long long* out) {
  unsigned t = threadIdx.x;
  if (t % 5 == 0) return;
  out[t * 3] = __ballot(noise(t) & 1);
  out[t * 3 + 1] = __any(t == 70) * 2 + __all(t != 3);
  out[t * 3 + 2] = __lane_id();
}

CASE(votes_count_only_active_lanes) {
  const unsigned wave = properties().warpSize, block = 100;
  Buffer<unsigned long long> out(block * 3);
  vote<<<1, block>>>(out.data);
  SAME(out.read(), tabulate(out.size, [&](size_t i) -> unsigned long long {
         unsigned t = i / 3, base = t - t % wave;
         unsigned long long ballot = 0;
         for (unsigned u = base; u < std::min(base + wave, block); u++) ballot |= (u % 5 ? noise(u) & 1 : 0) << (u - base);
         // Work-item 70 has left, so no wave sees it.
         unsigned long long wanted[] = {ballot, base != 0, t % wave};
         return t % 5 ? wanted[i % 3] : 0;
       }));
}

CASE(scratch_arrays) {
  auto sort_privately = [] __host__ __device__(unsigned i) {
    unsigned values[70];
    uint8_t counts[37] = {};
    unsigned count = 20 + i % 50, hash = 0;
    for (unsigned n = 0; n < count; n++) {
      unsigned value = noise(i * 70 + n), at = n;
      for (; at > 0 && values[at - 1] > value; at--) values[at] = values[at - 1];
      values[at] = value;
      counts[value % 37]++;
    }
    for (unsigned n = 0; n < count; n++) hash = hash * 31 + values[n] + counts[(n + i) % 37];
    return hash;
  };
  AGREES(300, sort_privately);
}

CASE(divergent_loops_and_switches) {
  auto wander = [] __host__ __device__(unsigned i) {
    unsigned state = i + 1, steps = 0;
    while (state != 1 && steps < 150) {
      state = state & 1 ? 3 * state + 1 : state / 2;
      switch (state % 7) {
        case 0: steps += 2; continue;
        case 3: if (steps > 90) return state; break;
        case 5: for (unsigned n = 0; n < state % 4; n++) steps += n; break;
      }
      steps++;
    }
    return steps;
  };
  AGREES(1000, wander);
}

struct __attribute__((packed)) Unaligned {
  uint8_t byte;
  uint32_t word;
  uint64_t wide;
  int16_t half;
};

__global__ void add_fields(Unaligned* items) {
  Unaligned& item = items[threadIdx.x];
  item.wide += item.word + item.half * item.byte;
}

CASE(unaligned_accesses) {
  auto bytes = tabulate(70 * sizeof(Unaligned), [](size_t i) { return uint8_t(noise(i)); });
  Buffer<uint8_t> data(bytes);
  add_fields<<<1, 70>>>((Unaligned*)data.data);
  for (Unaligned *item = (Unaligned*)bytes.data(), *end = item + 70; item < end; item++)
    item->wide += item->word + item->half * item->byte;
  SAME(data.read(), bytes);
}

__global__ void report_position(unsigned* out) {
  unsigned block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
  unsigned item = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
  out[block * blockDim.x * blockDim.y * blockDim.z + item] +=
      1 + threadIdx.x + (threadIdx.y << 10) + (threadIdx.z << 20) + (block << 26);
}

CASE(odd_and_three_dimensional_blocks) {
  for (dim3 block : {dim3(1), dim3(63), dim3(65), dim3(7, 5, 3), dim3(1, 100), dim3(1, 1, 60), dim3(16, 8, 8)}) {
    const unsigned items = block.x * block.y * block.z;
    Buffer<unsigned> out(items * 24 + 64);
    report_position<<<dim3(2, 3, 4), block>>>(out.data);
    SAME(out.read(), tabulate(out.size, [&](size_t i) {
           unsigned t = i % items, b = i / items;
           return b < 24 ? 1 + t % block.x + (t / block.x % block.y << 10) + (t / block.x / block.y << 20) + (b << 26) : 0;
         }));
  }
}

__device__ void await(volatile unsigned* flag, unsigned value) {
  while (*flag != value) {}
  __threadfence_system();
}

// The blocks take turns, the last one first, so none can finish until the next has run.
__global__ void take_turns(volatile unsigned* turn, unsigned* order) {
  if (threadIdx.x != 0) return;
  unsigned mine = gridDim.x - 1 - blockIdx.x;
  await(turn, mine);
  order[mine] = blockIdx.x;
  __threadfence();
  *turn = mine + 1;
}

static void check_turns() {
  Buffer<unsigned> turn(1), order(4);
  take_turns<<<4, 64>>>(turn.data, order.data);
  SAME(order.read(), (std::vector<unsigned>{3, 2, 1, 0}));
}

CASE(spinning_on_another_workgroup) { check_turns(); }

//! options: --threads 1
CASE(spinning_on_another_workgroup_with_one_thread) { check_turns(); }

__global__ void await_last_wave(unsigned* out) {
  __shared__ volatile unsigned flag;
  if (threadIdx.x == 0) flag = 0;
  __syncthreads();
  if (threadIdx.x == 255) flag = 7;
  if (threadIdx.x == 0) await(&flag, 7), *out = flag;
}

CASE(spinning_on_another_wave) {
  Buffer<unsigned> out(1);
  await_last_wave<<<1, 256>>>(out.data);
  CHECK(out.read()[0] == 7);
}

// Answers each of `first`, `first` + 2, ... with the next number.
__global__ void rally(volatile unsigned* ball, unsigned first) {
  for (unsigned turn = first; turn < 10; turn += 2) await(ball, turn), *ball = turn + 1;
}

static void rally_between_streams() {
  Buffer<unsigned> ball(1);
  for (unsigned first : {1, 0}) {
    hipStream_t stream;
    OK(hipStreamCreate(&stream));
    rally<<<1, 1, 0, stream>>>(ball.data, first);
  }
  CHECK(ball.read()[0] == 10);
}

CASE(spinning_on_another_stream) { rally_between_streams(); }

//! options: --threads 1
CASE(spinning_on_another_stream_with_one_thread) { rally_between_streams(); }

static void rally_with_the_host() {
  std::atomic<unsigned>* ball;
  OK(hipHostMalloc(&ball, sizeof *ball, hipHostMallocCoherent));
  *ball = 0;
  rally<<<1, 1>>>((unsigned*)ball, 0);
  OK(hipGetLastError());
  for (unsigned turn = 1; turn < 10; turn += 2) {
    while (*ball != turn && hipStreamQuery(0) == hipErrorNotReady) std::this_thread::yield();
    CHECK(*ball == turn);
    *ball = turn + 1;
  }
  OK(hipDeviceSynchronize());
}

CASE(spinning_on_the_host) { rally_with_the_host(); }

//! options: --threads 1
CASE(spinning_on_the_host_with_one_thread) { rally_with_the_host(); }
