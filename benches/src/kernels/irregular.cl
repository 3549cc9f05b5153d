__kernel void spmv(int rows, __global const int *restrict row_starts, __global const int *restrict columns,
                   __global const float *restrict values, __global const float *restrict x,
                   __global float *restrict y) {
    int row = get_global_id(0);
    if (row >= rows) return;
    float sum = 0.0f;
    for (int j = row_starts[row]; j < row_starts[row + 1]; j++) sum += values[j] * x[columns[j]];
    y[row] = sum;
}

__kernel void mandelbrot(int width, int height, float left, float top, float step, int limit,
                         __global int *iterations) {
    int x = get_global_id(0);
    int y = get_global_id(1);
    if (x >= width || y >= height) return;
    float cr = left + x * step, ci = top + y * step;
    float zr = 0.0f, zi = 0.0f;
    int count = 0;
    while (count < limit && zr * zr + zi * zi <= 4.0f) {
        float next = zr * zr - zi * zi + cr;
        zi = 2.0f * zr * zi + ci;
        zr = next;
        count++;
    }
    iterations[y * width + x] = count;
}
