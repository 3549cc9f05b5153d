#define REDUCE_BLOCK 256

__kernel void reduce(int n, __global const float *in, __global float *block_sums) {
    __local float partial[REDUCE_BLOCK];
    int t = get_local_id(0);
    int i = get_group_id(0) * 2 * REDUCE_BLOCK + t;
    float sum = i < n ? in[i] : 0.0f;
    if (i + REDUCE_BLOCK < n) sum += in[i + REDUCE_BLOCK];
    partial[t] = sum;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int step = get_local_size(0) / 2; step > 0; step >>= 1) {
        if (t < step) partial[t] += partial[t + step];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    if (t == 0) block_sums[get_group_id(0)] = partial[0];
}

#define SCAN_BLOCK 256

__kernel void scan(int n, __global const unsigned *in, __global unsigned *out, __global unsigned *block_sums) {
    __local unsigned sums[SCAN_BLOCK];
    int t = get_local_id(0);
    int i = get_group_id(0) * SCAN_BLOCK + t;
    sums[t] = i < n ? in[i] : 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int offset = 1; offset < SCAN_BLOCK; offset <<= 1) {
        unsigned before = t >= offset ? sums[t - offset] : 0;
        barrier(CLK_LOCAL_MEM_FENCE);
        sums[t] += before;
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    if (i < n) out[i] = sums[t];
    if (t == SCAN_BLOCK - 1) block_sums[get_group_id(0)] = sums[t];
}

#define BINS 256

__kernel void histogram(int n, __global const unsigned char *in, __global unsigned *bins) {
    __local unsigned counts[BINS];
    for (int bin = get_local_id(0); bin < BINS; bin += get_local_size(0)) counts[bin] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    int stride = get_global_size(0);
    for (int i = get_global_id(0); i < n; i += stride)
        atomic_add(&counts[in[i]], 1u);
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int bin = get_local_id(0); bin < BINS; bin += get_local_size(0)) atomic_add(&bins[bin], counts[bin]);
}
