// Calls, flat pointers, printf and assert. Built both optimised and at -O0.
#include "harness.hpp"

#include <cassert>

#define CALLED __host__ __device__ __attribute__((noinline)) static

struct Bulky {
  unsigned words[40];
};

CALLED Bulky spread(unsigned seed) {
  Bulky bulky;
  for (unsigned n = 0; n < 40; n++) bulky.words[n] = seed * n + 1;
  return bulky;
}

CALLED unsigned pick(Bulky bulky, unsigned index) { return bulky.words[index % 40]; }

CASE(calls_with_arguments_on_the_stack) {
  auto call = [] __host__ __device__(unsigned i) { return i % 3 ? pick(spread(i), i) : i; };
  AGREES(150, call);
}

CALLED unsigned twice(unsigned x) { return 2 * x; }
CALLED unsigned square(unsigned x) { return x * x; }
CALLED unsigned invert(unsigned x) { return ~x; }
__device__ unsigned (*device_table[])(unsigned) = {twice, square, invert};

CASE(function_pointers_that_differ_by_lane) {
  unsigned (*host_table[])(unsigned) = {twice, square, invert};
  SAME(on_device<unsigned>(150, [] __device__(unsigned i) { return device_table[noise(i) % 3](i); }),
       tabulate(150, [&](unsigned i) { return host_table[noise(i) % 3](i); }));
}

struct Shape {
  __host__ __device__ virtual unsigned area() const = 0;
};
struct Square : Shape {
  unsigned side;
  __host__ __device__ unsigned area() const override { return side * side; }
};
struct Strip : Shape {
  unsigned length;
  __host__ __device__ unsigned area() const override { return 3 * length; }
};

CALLED unsigned area_of(const Shape& shape) { return shape.area(); }

CASE(virtual_functions) {
  auto measure = [] __host__ __device__(unsigned i) {
    Square square;
    Strip strip;
    square.side = strip.length = i;
    return area_of(noise(i) & 1 ? (const Shape&)square : strip);
  };
  AGREES(150, measure);
}

CALLED unsigned fibonacci(unsigned n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }

CASE(recursion) {
  auto recurse = [] __host__ __device__(unsigned i) { return fibonacci(i % 11); };
  AGREES(150, recurse);
}

CALLED void add_to(unsigned* cell, unsigned value) { *cell += value; }

__global__ void through_flat_pointers(unsigned* out) {
  __shared__ unsigned in_lds[100];
  unsigned t = threadIdx.x, in_scratch[4] = {1, 2, 3, 4};
  in_lds[t] = 5;
  unsigned* places[] = {&in_lds[t], &in_scratch[t % 4], &out[t]};
  add_to(places[t % 3], t);
  __syncthreads();
  out[t] += in_lds[99 - t] * 1000 + in_scratch[t % 4] * 1000000;
}

CASE(flat_pointers_into_lds_scratch_and_global_memory) {
  Buffer<unsigned> out(100);
  through_flat_pointers<<<1, 100>>>(out.data);
  SAME(out.read(), tabulate(100, [](unsigned t) {
         auto added = [](unsigned t, unsigned place) { return t % 3 == place ? t : 0; };
         return added(t, 2) + (5 + added(99 - t, 0)) * 1000 + (t % 4 + 1 + added(t, 1)) * 1000000;
       }));
}

__global__ void print_formats(int* length) {
  *length = printf("plain\n");
  printf("%d %u %x %lld %c %%\n", -7, 7u, 255, -5000000000ll, 'z');
  printf("%.2f %e [%6s] [%-4d] [%*d]\n", 2.5f, 1e10, "text", 1, 3, 2);
  printf("%s %d\n", "a string that is too long for one packet of seven words, so that it takes two", 1);
}

//! stdout: plain
//! stdout: -7 7 ff -5000000000 z %
//! stdout: 2.50 1.000000e+10 [  text] [1   ] [  2]
//! stdout: a string that is too long for one packet of seven words, so that it takes two 1
//! stdout: host
CASE(printf_formats) {
  Buffer<int> length(1);
  print_formats<<<1, 1>>>(length.data);
  CHECK(length.read()[0] == 6);
  std::puts("host");
}

__global__ void print_id() { printf("%u\n", global_id()); }

CASE(printf_from_every_work_item_loses_nothing) {
  FILE* lines = std::tmpfile();
  CHECK(lines && dup2(fileno(lines), 1) == 1);
  print_id<<<6, 100>>>();
  finish();
  std::fflush(stdout);
  std::rewind(lines);
  std::vector<int> seen(600);
  for (unsigned id; std::fscanf(lines, "%u", &id) == 1;) seen.at(id)++;
  SAME(seen, std::vector<int>(600, 1));
}

//! stdout: 0
CASE(queued_work_finishes_at_exit) { print_id<<<1, 1>>>(); }

__global__ void insist(unsigned limit) { assert(threadIdx.x < limit); }

__global__ void say(int device) { printf("from device %d\n", device); }

//! options: --devices 2
//! stdout: from device 1
//! stdout: from device 0
CASE(printf_on_each_device) {
  for (int device : {1, 0}) {
    OK(hipSetDevice(device));
    say<<<1, 1>>>(device);
    finish();
  }
}

CASE(assertion_that_holds) {
  insist<<<1, 70>>>(70);
  finish();
}

//! stderr: threadIdx.x < limit
//! options: --on-fault abort
//! aborts
//! faults
CASE(assertion_that_fails) {
  insist<<<1, 70>>>(69);
  finish();
}

//! options: --on-fault error
//! stderr: threadIdx.x < limit
//! faults
CASE(assertion_that_fails_as_an_error) {
  insist<<<1, 70>>>(69);
  GIVES(hipErrorLaunchFailure, hipDeviceSynchronize());
}

__global__ void give_up() { abort(); }

//! options: --on-fault error
//! faults
CASE(abort_stops_the_kernel) {
  give_up<<<1, 1>>>();
  GIVES(hipErrorLaunchFailure, hipDeviceSynchronize());
}

__global__ void print_padded() { printf("[%10s|%-6s|%.2s|%d]\n", "right", "left", "cut off", 7); }

//! stdout: [     right|left  |cu|7]
//! not amd: it steps over a string by its printed length
CASE(printf_pads_strings_as_the_hosts_does) {
  print_padded<<<1, 1>>>();
  finish();
}
