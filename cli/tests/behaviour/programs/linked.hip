// A program of two translation units. With `-fgpu-rdc` they share one code object, and otherwise each has its own
// bundle in the one section.
#include "harness.hpp"

int other_secret();
extern __device__ int shared_counter;
__device__ int count_up(int step);

// The other unit has both of these names too.
static __device__ int secret = 1;
static __global__ void tell(int* out) { *out = secret; }

CASE(each_unit_keeps_its_own_names) {
  Buffer<int> out(1);
  tell<<<1, 1>>>(out.data);
  CHECK(out.read()[0] == 1 && other_secret() == 2);
#ifdef __CLANG_RDC__
  SAME(on_device<int>(1, [] __device__(int) { return count_up(5) + shared_counter; }), std::vector<int>{30});
#endif
}

using Step = int (*)(int);
Step other_function();
__global__ void call(Step step, int* out) { out[threadIdx.x] = step(threadIdx.x); }

//! cpu: the virtual GPU only follows pointers within a code object
CASE(a_pointer_leads_into_the_other_unit) {
  Buffer<int> out(2);
  // The other unit is not loaded until after the first launch.
  call<<<1, 2>>>(on_device<Step>(1, [] __device__(int) -> Step { return [](int x) { return x + 1; }; })[0], out.data);
  SAME(out.read(), (std::vector<int>{1, 2}));
  call<<<1, 2>>>(other_function(), out.data);
  SAME(out.read(), (std::vector<int>{20, 22}));
}
