// One step of heat spreading through a plate whose rim is held at zero.
extern "C" __global__ void step(float* next, const float* now, int side) {
  int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
  if (x < 1 || y < 1 || x >= side - 1 || y >= side - 1) return;
  const float* at = now + y * side + x;
  next[y * side + x] = (at[-1] + at[1] + at[-side] + at[side]) * 0.25f;
}
