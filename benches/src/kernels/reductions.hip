#define REDUCE_BLOCK 256

extern "C" __global__ void reduce(int n, const float *in, float *block_sums) {
    __shared__ float partial[REDUCE_BLOCK];
    int t = threadIdx.x;
    int i = blockIdx.x * 2 * REDUCE_BLOCK + t;
    float sum = i < n ? in[i] : 0.0f;
    if (i + REDUCE_BLOCK < n) sum += in[i + REDUCE_BLOCK];
    partial[t] = sum;
    __syncthreads();
    for (int step = blockDim.x / 2; step > 0; step >>= 1) {
        if (t < step) partial[t] += partial[t + step];
        __syncthreads();
    }
    if (t == 0) block_sums[blockIdx.x] = partial[0];
}

#define SCAN_BLOCK 256

extern "C" __global__ void scan(int n, const unsigned *in, unsigned *out, unsigned *block_sums) {
    __shared__ unsigned sums[SCAN_BLOCK];
    int t = threadIdx.x;
    int i = blockIdx.x * SCAN_BLOCK + t;
    sums[t] = i < n ? in[i] : 0;
    __syncthreads();
    for (int offset = 1; offset < SCAN_BLOCK; offset <<= 1) {
        unsigned before = t >= offset ? sums[t - offset] : 0;
        __syncthreads();
        sums[t] += before;
        __syncthreads();
    }
    if (i < n) out[i] = sums[t];
    if (t == SCAN_BLOCK - 1) block_sums[blockIdx.x] = sums[t];
}

#define BINS 256

extern "C" __global__ void histogram(int n, const unsigned char *in, unsigned *bins) {
    __shared__ unsigned counts[BINS];
    for (int bin = threadIdx.x; bin < BINS; bin += blockDim.x) counts[bin] = 0;
    __syncthreads();
    int stride = gridDim.x * blockDim.x;
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += stride)
        atomicAdd(&counts[in[i]], 1u);
    __syncthreads();
    for (int bin = threadIdx.x; bin < BINS; bin += blockDim.x) atomicAdd(&bins[bin], counts[bin]);
}
