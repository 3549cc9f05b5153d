#define GEMM_TILE 16

__kernel void gemm(int m, int n, int k, __global const float *a, __global const float *b, __global float *c) {
    __local float a_tile[GEMM_TILE][GEMM_TILE];
    __local float b_tile[GEMM_TILE][GEMM_TILE];
    int tx = get_local_id(0), ty = get_local_id(1);
    int row = get_group_id(1) * GEMM_TILE + ty, column = get_group_id(0) * GEMM_TILE + tx;
    float sum = 0.0f;
    for (int t = 0; t < k; t += GEMM_TILE) {
        a_tile[ty][tx] = row < m && t + tx < k ? a[row * k + t + tx] : 0.0f;
        b_tile[ty][tx] = t + ty < k && column < n ? b[(t + ty) * n + column] : 0.0f;
        barrier(CLK_LOCAL_MEM_FENCE);
        for (int i = 0; i < GEMM_TILE; i++) sum += a_tile[ty][i] * b_tile[i][tx];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    if (row < m && column < n) c[row * n + column] = sum;
}

#define TRANSPOSE_TILE 32
#define TRANSPOSE_ROWS 8

__kernel void transpose(int width, int height, __global const float *in, __global float *out) {
    __local float tile[TRANSPOSE_TILE][TRANSPOSE_TILE + 1];
    int tx = get_local_id(0), ty = get_local_id(1);
    int x = get_group_id(0) * TRANSPOSE_TILE + tx, y = get_group_id(1) * TRANSPOSE_TILE + ty;
    for (int j = 0; j < TRANSPOSE_TILE; j += TRANSPOSE_ROWS)
        if (x < width && y + j < height) tile[ty + j][tx] = in[(y + j) * width + x];
    barrier(CLK_LOCAL_MEM_FENCE);
    x = get_group_id(1) * TRANSPOSE_TILE + tx;
    y = get_group_id(0) * TRANSPOSE_TILE + ty;
    for (int j = 0; j < TRANSPOSE_TILE; j += TRANSPOSE_ROWS)
        if (x < height && y + j < width) out[(y + j) * height + x] = tile[tx][ty + j];
}

#define NBODY_BLOCK 256

__kernel void nbody(int n, float softening, __global const float4 *bodies, __global float4 *accelerations) {
    __local float4 tile[NBODY_BLOCK];
    int t = get_local_id(0);
    int i = get_group_id(0) * NBODY_BLOCK + t;
    float4 none = (float4)(0.0f, 0.0f, 0.0f, 0.0f);
    float4 self = i < n ? bodies[i] : none;
    float ax = 0.0f, ay = 0.0f, az = 0.0f;
    for (int first = 0; first < n; first += NBODY_BLOCK) {
        tile[t] = first + t < n ? bodies[first + t] : none;
        barrier(CLK_LOCAL_MEM_FENCE);
        for (int j = 0; j < NBODY_BLOCK; j++) {
            float4 other = tile[j];
            float dx = other.x - self.x, dy = other.y - self.y, dz = other.z - self.z;
            float inverse = rsqrt(dx * dx + dy * dy + dz * dz + softening);
            float pull = other.w * inverse * inverse * inverse;
            ax += dx * pull;
            ay += dy * pull;
            az += dz * pull;
        }
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    if (i < n) accelerations[i] = (float4)(ax, ay, az, 0.0f);
}
