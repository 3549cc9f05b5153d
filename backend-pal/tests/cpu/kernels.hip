#include <hip/hip_runtime.h>

__device__ unsigned total = 100;

extern "C" __global__ void add_ids(unsigned* out, unsigned step) {
    unsigned id = blockIdx.x * blockDim.x + threadIdx.x;
    out[id] += id * step;
    atomicAdd(&total, 1);
}

extern "C" __global__ void store(unsigned* out, unsigned value) {
    __atomic_store_n(out, value, __ATOMIC_SEQ_CST);
}

extern "C" __global__ void await_value(unsigned* flag, unsigned value) {
    while (__atomic_load_n(flag, __ATOMIC_SEQ_CST) != value) {}
}

// Stores what printf returns, which only the host can have worked out.
extern "C" __global__ void print_nothing(unsigned* out, unsigned) {
    unsigned id = blockIdx.x * blockDim.x + threadIdx.x;
    out[id] = printf("%.0s", "a string that takes more than the seven words of one packet's slot");
}

extern "C" __global__ void print_and_trap(unsigned*, unsigned value) {
    printf("[%6s] [%-4u] [%.2f]\n", "lane", value, 0.5);
    __builtin_trap();
}

// Small blocks come from slabs that the host provides; large ones from the host directly.
extern "C" __global__ void use_heap(unsigned* out, unsigned words) {
    volatile unsigned* block = (unsigned*)malloc(4 * words);
    block[words - 1] = threadIdx.x + 1;
    __syncthreads();
    out[threadIdx.x] = block[words - 1];
    free((void*)block);
}
