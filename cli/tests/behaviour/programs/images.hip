// Arrays, textures and surfaces, against a model of sampling on the host.
#include "harness.hpp"

#include <cmath>

template <class T>
static hipArray_t new_array(const std::vector<T>& texels, hipExtent extent, unsigned flags = 0) {
  hipArray_t array;
  hipChannelFormatDesc format = hipCreateChannelDesc<T>();
  OK(hipMalloc3DArray(&array, &format, extent, flags));
  hipMemcpy3DParms copy = {};
  copy.extent = make_hipExtent(extent.width, std::max<size_t>(extent.height, 1), std::max<size_t>(extent.depth, 1));
  copy.srcPtr = make_hipPitchedPtr((void*)texels.data(), extent.width * sizeof(T), extent.width, copy.extent.height);
  copy.dstArray = array;
  copy.kind = hipMemcpyHostToDevice;
  OK(hipMemcpy3D(&copy));
  return array;
}

static hipResourceDesc resource_of(hipArray_t array) {
  hipResourceDesc resource = {hipResourceTypeArray};
  resource.res.array.array = array;
  return resource;
}

static hipTextureObject_t new_texture(hipResourceDesc resource, hipTextureDesc reading = {}) {
  hipTextureObject_t texture;
  OK(hipCreateTextureObject(&texture, &resource, &reading, nullptr));
  return texture;
}

template <class T, class F>
__global__ void read_kernel(T* out, F f) {
  out[global_id()] = f(global_id());
}

// Texture functions exist only on the device, so `on_device` cannot take them.
#define READ(T, count, expression)                                                  \
  [&] {                                                                             \
    Buffer<T> out(count);                                                           \
    read_kernel<<<1, count>>>(out.data, [=] __device__(int i) { return expression; }); \
    return out.read();                                                              \
  }()

//! not amd: its arrays are tiled, which the virtual GPU does not read
CASE(a_normalised_read_is_normalised_exactly_once) {
  auto bytes = tabulate(256, [](int i) { return (unsigned char)i; });
  auto shorts = tabulate(256, [](int i) { return (short)(i * 257 - 32768); });
  hipTextureDesc as_float = {};
  as_float.readMode = hipReadModeNormalizedFloat;
  auto of_bytes = new_texture(resource_of(new_array(bytes, {256, 0, 0})), as_float);
  auto of_shorts = new_texture(resource_of(new_array(shorts, {256, 0, 0})), as_float);
  SAME(READ(float, 256, tex1D<float>(of_bytes, i)), tabulate(256, [](int i) { return i / 255.f; }));
  SAME(READ(float, 256, tex1D<float>(of_shorts, i)), tabulate(256, [&](int i) { return std::max(shorts[i] / 32767.f, -1.f); }));
  auto as_stored = new_texture(resource_of(new_array(shorts, {256, 0, 0})));
  SAME(READ(short, 256, tex1D<short>(as_stored, i)), shorts);

  // And coordinates are scaled once.
  as_float.normalizedCoords = 1;
  auto scaled = new_texture(resource_of(new_array(bytes, {256, 0, 0})), as_float);
  SAME(READ(float, 256, tex1D<float>(scaled, (i + .5f) / 256)), tabulate(256, [](int i) { return i / 255.f; }));
}

CASE(texture_pitch_alignment_is_256) {
  int attribute;
  OK(hipDeviceGetAttribute(&attribute, hipDeviceAttributeTexturePitchAlignment, 0));
  CHECK(attribute == 256 && properties().texturePitchAlignment == 256);
}

// The texel that an index stands for, or -1 for the border.
static int texel_at(int index, int size, hipTextureAddressMode mode) {
  int period = mode == hipAddressModeMirror ? 2 * size : size, wrapped = (index % period + period) % period;
  if (mode == hipAddressModeClamp) return std::min(std::max(index, 0), size - 1);
  if (mode == hipAddressModeBorder) return index == wrapped ? index : -1;
  return wrapped < size ? wrapped : period - 1 - wrapped;
}

// Eighths of a texel, from two images before to two after. They keep every sum exact.
__host__ __device__ static float coordinate(int i, int axis, int size) { return int(noise(3 * i + axis) % (40 * size)) / 8.f - 2 * size; }

//! not amd: its arrays are tiled, which the virtual GPU does not read
CASE(every_address_mode_and_filter_in_two_and_three_dimensions) {
  for (int depth : {0, 4}) {
    const int size[] = {8, 16, std::max(depth, 1)};
    auto texels = tabulate(8 * 16 * size[2], [](int i) { return float(noise(i) % 1000); });
    hipArray_t array = new_array(texels, {8, 16, (size_t)depth});
    for (int modes = 0; modes < 4; modes++)
      for (auto filter : {hipFilterModePoint, hipFilterModeLinear}) {
        hipTextureDesc reading = {};
        for (int axis = 0; axis < 3; axis++) reading.addressMode[axis] = hipTextureAddressMode((modes + axis) % 4);
        reading.filterMode = filter;
        reading.normalizedCoords = 1;
        auto texture = new_texture(resource_of(array), reading);
        auto wanted = tabulate(500, [&](int i) {
          float sum = 0;
          for (int corner = 0; corner < 8; corner++) {
            float weight = 1;
            int index = 0;
            for (int axis = 2; axis >= 0; axis--) {
              bool exists = axis < 2 || depth, blends = exists && filter == hipFilterModeLinear, is_next = corner >> axis & 1;
              float at = exists ? coordinate(i, axis, size[axis]) - blends * .5f : 0, part = blends * (at - std::floor(at));
              int texel = texel_at((int)std::floor(at) + is_next, size[axis], reading.addressMode[axis]);
              weight *= texel < 0 ? 0 : is_next ? part : 1 - part;
              index = index * size[axis] + std::max(texel, 0);
            }
            sum += weight * texels[index];
          }
          return sum;
        });
        if (depth) SAME(READ(float, 500, tex3D<float>(texture, coordinate(i, 0, 8) / 8, coordinate(i, 1, 16) / 16, coordinate(i, 2, 4) / 4)), wanted);
        else SAME(READ(float, 500, tex2D<float>(texture, coordinate(i, 0, 8) / 8, coordinate(i, 1, 16) / 16)), wanted);
        OK(hipDestroyTextureObject(texture));
      }
    OK(hipFreeArray(array));
  }
}

CASE(textures_of_linear_and_pitched_memory) {
  Buffer<int> memory(tabulate(1024, [](int i) { return i; }));
  hipResourceDesc resource = {hipResourceTypeLinear};
  resource.res.linear = {memory.data, hipCreateChannelDesc<int2>(), 400 * sizeof(int2)};
  auto linear = new_texture(resource);
  SAME(READ(int, 400, tex1Dfetch<int2>(linear, i).y), tabulate(400, [](int i) { return 2 * i + 1; }));

  resource = {hipResourceTypePitch2D};
  resource.res.pitch2D = {memory.data, hipCreateChannelDesc<int>(), 10, 8, 512};
  auto pitched = new_texture(resource);
  SAME(READ(int, 96, tex2D<int>(pitched, i % 12, i / 12)), tabulate(96, [](int i) { return i / 12 * 128 + std::min(i % 12, 9); }));

  hipTextureDesc reading = {};
  resource.res.pitch2D.pitchInBytes = 40;
  GIVES(hipErrorInvalidValue, hipCreateTextureObject(&pitched, &resource, &reading, nullptr));
  resource.res.pitch2D.pitchInBytes = 1024;
  DIFFERS(GIVES(hipErrorInvalidValue, hipCreateTextureObject(&pitched, &resource, &reading, nullptr)));
}

//! not amd: its arrays are tiled, which the virtual GPU does not read
CASE(layers_are_not_blended_or_overrun) {
  auto texels = tabulate(5 * 3 * 4, [](int i) { return float(i); });
  hipTextureDesc reading = {{hipAddressModeClamp, hipAddressModeClamp}, hipFilterModeLinear};
  auto planes = new_texture(resource_of(new_array(texels, {5, 3, 4}, hipArrayLayered)), reading);
  auto lines = new_texture(resource_of(new_array(texels, {5, 0, 12}, hipArrayLayered)), reading);
  SAME(READ(float, 6, tex2DLayered<float>(planes, 2, 1.5f, i)), tabulate(6, [](int i) { return std::min(i, 3) * 15 + 6.5f; }));
  SAME(READ(float, 14, tex1DLayered<float>(lines, 2, i)), tabulate(14, [](int i) { return std::min(i, 11) * 5 + 1.5f; }));
}

__global__ void transpose(hipSurfaceObject_t to, hipSurfaceObject_t from) {
  float2 texel;
  surf2Dread(&texel, from, 8 * threadIdx.x, threadIdx.y);
  surf2Dwrite(make_float2(texel.y, texel.x), to, 8 * threadIdx.y, threadIdx.x);
}

//! not amd: its arrays are tiled, which the virtual GPU does not read
CASE(surfaces_read_zero_and_drop_writes_out_of_range) {
  auto texels = tabulate(7 * 5, [](int i) { return make_float2(i, -1); });
  hipArray_t arrays[] = {new_array(texels, {7, 5, 0}, hipArraySurfaceLoadStore), new_array(texels, {7, 5, 0}, hipArraySurfaceLoadStore)};
  hipSurfaceObject_t surfaces[2];
  for (int i = 0; i < 2; i++) {
    hipResourceDesc resource = resource_of(arrays[i]);
    OK(hipCreateSurfaceObject(&surfaces[i], &resource));
  }
  transpose<<<1, dim3(9, 9)>>>(surfaces[0], surfaces[1]);
  std::vector<float> found(2 * 7 * 5);
  OK(hipMemcpy2DFromArray(found.data(), 56, arrays[0], 0, 0, 56, 5, hipMemcpyDeviceToHost));
  SAME(found, tabulate(70, [](int i) { return i / 2 % 7 >= 5 ? 0.f : i % 2 ? i / 2 % 7 * 7 + i / 14 : -1; }));
}

texture<float, 2> bound;

//! not amd: its arrays are tiled, which the virtual GPU does not read
CASE(a_reference_is_bound_again) {
  for (float first : {1, 50}) {
    auto texels = tabulate(12, [=](int i) { return first + i; });
    OK(hipBindTextureToArray(bound, new_array(texels, {4, 3, 0})));
    SAME(READ(float, 12, tex2D(bound, i % 4, i / 4)), texels);
  }
  OK(hipUnbindTexture(bound));
}

//! not amd: it refuses a run that is not a box
CASE(a_copy_runs_on_through_the_rows_of_an_array) {
  hipArray_t array = new_array(std::vector<char>(40), {10, 4, 0});
  OK(hipMemcpyToArray(array, 7, 0, "abcdefghijklmnopqrstuvwxyz", 26, hipMemcpyHostToDevice));
  std::string all(40, '?');
  OK(hipMemcpyFromArray(all.data(), array, 0, 0, 40, hipMemcpyDeviceToHost));
  CHECK(all == std::string(7, 0) + "abcdefghijklmnopqrstuvwxyz" + std::string(7, 0));
  GIVES(hipErrorInvalidValue, hipMemcpyToArray(array, 7, 0, all.data(), 34, hipMemcpyHostToDevice));
  GIVES(hipErrorInvalidValue, hipMemcpy2DToArray(array, 1, 0, all.data(), 10, 10, 2, hipMemcpyHostToDevice));
  OK(hipFreeArray(array));
  GIVES(hipErrorContextIsDestroyed, hipFreeArray(array));
}

// gfx90a has no instructions that take a level.
#ifdef __gfx90a__
#define WITH_LEVELS(...) 0.f
#else
#define WITH_LEVELS(...) __VA_ARGS__
#endif

//! cpu: ROCr has no levels of detail
CASE(levels_of_detail_are_chosen_and_blended) {
  hipMipmappedArray_t mipmap;
  hipChannelFormatDesc format = hipCreateChannelDesc<float>();
  OK(hipMallocMipmappedArray(&mipmap, &format, {128, 8, 0}, 8));
  for (int level = 0; level < 8; level++) {
    hipArray_t array;
    OK(hipGetMipmappedArrayLevel(&array, mipmap, level));
    size_t width = 128 >> level, height = std::max(8 >> level, 1);
    auto texels = tabulate(width * height, [=](size_t i) { return 100.f * level + (i == width * height - 1); });
    OK(hipMemcpy2DToArray(array, 0, 0, texels.data(), 4 * width, 4 * width, height, hipMemcpyHostToDevice));
  }
  hipResourceDesc resource = {hipResourceTypeMipmappedArray};
  resource.res.mipmap.mipmap = mipmap;
  hipTextureDesc reading = {{hipAddressModeClamp, hipAddressModeClamp}};
  reading.normalizedCoords = 1;
  auto nearest = new_texture(resource, reading);
  reading.mipmapFilterMode = hipFilterModeLinear;
  auto blended = new_texture(resource, reading);
  SAME(READ(float, 1, tex2D<float>(blended, .999f, .999f)), std::vector<float>{1});
  if (std::getenv("TARGET") != std::string("gfx90a")) {
    SAME(READ(float, 40, WITH_LEVELS(tex2DLod<float>(nearest, .999f, .999f, i / 4.f))), tabulate(40, [](int i) { return std::min((i + 2) / 4, 7) * 100.f + 1; }));
    SAME(READ(float, 40, WITH_LEVELS(tex2DLod<float>(blended, .999f, .999f, i / 4.f))), tabulate(40, [](int i) { return std::min(i, 28) * 25.f + 1; }));
  }
  OK(hipFreeMipmappedArray(mipmap));
}
