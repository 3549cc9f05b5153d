__kernel void saxpy(int n, float a, __global const float *x, __global float *y) {
    int i = get_global_id(0);
    if (i < n) y[i] = a * x[i] + y[i];
}

__kernel void triad(int n, float scale, __global const float *b, __global const float *c, __global float *a) {
    int stride = get_global_size(0);
    for (int i = get_global_id(0); i < n; i += stride)
        a[i] = b[i] + scale * c[i];
}

__kernel void blend(int n, __global const float4 *front, __global const float4 *back, __global float4 *out) {
    int i = get_global_id(0);
    if (i >= n) return;
    float4 f = front[i], b = back[i];
    float t = 1.0f - f.w;
    out[i] = (float4)(f.x + t * b.x, f.y + t * b.y, f.z + t * b.z, f.w + t * b.w);
}
