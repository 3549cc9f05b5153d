__kernel void stencil2d(int width, int height, float rate, __global const float *in, __global float *out) {
    int x = get_global_id(0);
    int y = get_global_id(1);
    if (x < 1 || x >= width - 1 || y < 1 || y >= height - 1) return;
    int i = y * width + x;
    float around = in[i - 1] + in[i + 1] + in[i - width] + in[i + width];
    out[i] = in[i] + rate * (around - 4.0f * in[i]);
}

__kernel void stencil3d(int nx, int ny, int nz, float rate, __global const float *in, __global float *out) {
    int x = get_global_id(0);
    int y = get_global_id(1);
    int z = get_global_id(2);
    if (x < 1 || x >= nx - 1 || y < 1 || y >= ny - 1 || z < 1 || z >= nz - 1) return;
    int plane = nx * ny;
    int i = z * plane + y * nx + x;
    float around = in[i - 1] + in[i + 1] + in[i - nx] + in[i + nx] + in[i - plane] + in[i + plane];
    out[i] = in[i] + rate * (around - 6.0f * in[i]);
}

__kernel void convolution(int width, int height, int radius, __global const float *restrict weights,
                          __global const float *restrict in, __global float *restrict out) {
    int x = get_global_id(0);
    int y = get_global_id(1);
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
