extern "C" __global__ void stencil2d(int width, int height, float rate, const float *in, float *out) {
    int x = blockIdx.x * blockDim.x + threadIdx.x;
    int y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x < 1 || x >= width - 1 || y < 1 || y >= height - 1) return;
    int i = y * width + x;
    float around = in[i - 1] + in[i + 1] + in[i - width] + in[i + width];
    out[i] = in[i] + rate * (around - 4.0f * in[i]);
}

extern "C" __global__ void stencil3d(int nx, int ny, int nz, float rate, const float *in, float *out) {
    int x = blockIdx.x * blockDim.x + threadIdx.x;
    int y = blockIdx.y * blockDim.y + threadIdx.y;
    int z = blockIdx.z * blockDim.z + threadIdx.z;
    if (x < 1 || x >= nx - 1 || y < 1 || y >= ny - 1 || z < 1 || z >= nz - 1) return;
    int plane = nx * ny;
    int i = z * plane + y * nx + x;
    float around = in[i - 1] + in[i + 1] + in[i - nx] + in[i + nx] + in[i - plane] + in[i + plane];
    out[i] = in[i] + rate * (around - 6.0f * in[i]);
}

extern "C" __global__ void convolution(int width, int height, int radius, const float *__restrict__ weights,
                                       const float *__restrict__ in, float *__restrict__ out) {
    int x = blockIdx.x * blockDim.x + threadIdx.x;
    int y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= width || y >= height) return;
    int side = 2 * radius + 1;
    float sum = 0.0f;
    for (int j = 0; j < side; j++) {
        for (int i = 0; i < side; i++) {
            int row = y + j - radius, column = x + i - radius;
            if (row >= 0 && row < height && column >= 0 && column < width)
                sum += weights[j * side + i] * in[row * width + column];
        }
    }
    out[y * width + x] = sum;
}
