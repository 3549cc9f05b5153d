#define GEMM_TILE 16

extern "C" __global__ void gemm(int m, int n, int k, const float *a, const float *b, float *c) {
    __shared__ float a_tile[GEMM_TILE][GEMM_TILE];
    __shared__ float b_tile[GEMM_TILE][GEMM_TILE];
    int tx = threadIdx.x, ty = threadIdx.y;
    int row = blockIdx.y * GEMM_TILE + ty, column = blockIdx.x * GEMM_TILE + tx;
    float sum = 0.0f;
    for (int t = 0; t < k; t += GEMM_TILE) {
        a_tile[ty][tx] = row < m && t + tx < k ? a[row * k + t + tx] : 0.0f;
        b_tile[ty][tx] = t + ty < k && column < n ? b[(t + ty) * n + column] : 0.0f;
        __syncthreads();
        for (int i = 0; i < GEMM_TILE; i++) sum += a_tile[ty][i] * b_tile[i][tx];
        __syncthreads();
    }
    if (row < m && column < n) c[row * n + column] = sum;
}

#define TRANSPOSE_TILE 32
#define TRANSPOSE_ROWS 8

extern "C" __global__ void transpose(int width, int height, const float *in, float *out) {
    __shared__ float tile[TRANSPOSE_TILE][TRANSPOSE_TILE + 1];
    int tx = threadIdx.x, ty = threadIdx.y;
    int x = blockIdx.x * TRANSPOSE_TILE + tx, y = blockIdx.y * TRANSPOSE_TILE + ty;
    for (int j = 0; j < TRANSPOSE_TILE; j += TRANSPOSE_ROWS)
        if (x < width && y + j < height) tile[ty + j][tx] = in[(y + j) * width + x];
    __syncthreads();
    x = blockIdx.y * TRANSPOSE_TILE + tx;
    y = blockIdx.x * TRANSPOSE_TILE + ty;
    for (int j = 0; j < TRANSPOSE_TILE; j += TRANSPOSE_ROWS)
        if (x < height && y + j < width) out[(y + j) * height + x] = tile[tx][ty + j];
}

#define NBODY_BLOCK 256

extern "C" __global__ void nbody(int n, float softening, const float4 *bodies, float4 *accelerations) {
    __shared__ float4 tile[NBODY_BLOCK];
    int t = threadIdx.x;
    int i = blockIdx.x * NBODY_BLOCK + t;
    float4 none = make_float4(0.0f, 0.0f, 0.0f, 0.0f);
    float4 self = i < n ? bodies[i] : none;
    float ax = 0.0f, ay = 0.0f, az = 0.0f;
    for (int first = 0; first < n; first += NBODY_BLOCK) {
        tile[t] = first + t < n ? bodies[first + t] : none;
        __syncthreads();
        for (int j = 0; j < NBODY_BLOCK; j++) {
            float4 other = tile[j];
            float dx = other.x - self.x, dy = other.y - self.y, dz = other.z - self.z;
            float inverse = rsqrtf(dx * dx + dy * dy + dz * dz + softening);
            float pull = other.w * inverse * inverse * inverse;
            ax += dx * pull;
            ay += dy * pull;
            az += dz * pull;
        }
        __syncthreads();
    }
    if (i < n) accelerations[i] = make_float4(ax, ay, az, 0.0f);
}
