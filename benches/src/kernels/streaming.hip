extern "C" __global__ void saxpy(int n, float a, const float *x, float *y) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] = a * x[i] + y[i];
}

extern "C" __global__ void triad(int n, float scale, const float *b, const float *c, float *a) {
    int stride = gridDim.x * blockDim.x;
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += stride)
        a[i] = b[i] + scale * c[i];
}

extern "C" __global__ void blend(int n, const float4 *front, const float4 *back, float4 *out) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    float4 f = front[i], b = back[i];
    float t = 1.0f - f.w;
    out[i] = make_float4(f.x + t * b.x, f.y + t * b.y, f.z + t * b.z, f.w + t * b.w);
}
