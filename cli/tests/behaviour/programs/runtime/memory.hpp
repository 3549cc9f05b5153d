static std::vector<uint8_t> random_bytes(size_t count) {
  return tabulate(count, [](size_t i) { return uint8_t(noise(i)); });
}

static hipMemoryType type_of(const hipPointerAttribute_t& attributes) {
#if HIP_VERSION_MAJOR < 6
  return attributes.memoryType;
#else
  return attributes.type;
#endif
}

CASE(allocation) {
  char* memory = (char*)1;
  OK(hipMalloc(&memory, 0));
  CHECK(!memory);
  OK(hipFree(nullptr));
  GIVES(hipErrorInvalidValue, hipMalloc(nullptr, 4));
  GIVES(hipErrorOutOfMemory, hipMalloc(&memory, SIZE_MAX));
  GIVES(hipErrorOutOfMemory, hipMalloc(&memory, size_t(1) << 50));

  size_t before, during, total;
  OK(hipMemGetInfo(&before, &total));
  OK(hipMalloc(&memory, 64 << 20));
  OK(hipMemGetInfo(&during, &total));
  CHECK(uintptr_t(memory) % 256 == 0 && during < before && before <= total);
  DIFFERS(GIVES(hipErrorInvalidValue, hipFree(memory + 1)));
  OK(hipFree(memory));
  GIVES(hipErrorInvalidValue, hipFree(memory));
}

CASE(copies_in_every_direction) {
  for (size_t size : {1, 1000, 3 << 20}) {
    auto bytes = random_bytes(size);
    std::vector<uint8_t> middle(size), end(size);
    Buffer<uint8_t> first(size), second(size);
    uint8_t* pinned;
    hipStream_t stream = new_stream();
    OK(hipHostMalloc(&pinned, size));
    OK(hipMemcpyHtoD(first.data, bytes.data(), size));
    OK(hipMemcpyDtoDAsync(second.data, first.data, size, stream));
    OK(hipMemcpyAsync(pinned, second.data, size, hipMemcpyDefault, stream));
    OK(hipMemcpyWithStream(middle.data(), pinned, size, hipMemcpyHostToHost, stream));
    OK(hipMemcpy(end.data(), middle.data(), size, hipMemcpyHostToHost));
    SAME(end, bytes);
    OK(hipHostFree(pinned));
  }
}

CASE(pageable_memory_is_done_with_on_return) {
  Buffer<int> memory(1);
  hipStream_t stream = new_stream();
  Gate gate(stream);
  int value = 5;
  OK(hipMemcpyAsync(memory.data, &value, sizeof value, hipMemcpyHostToDevice, stream));
  value = 6;
  gate.open();
  OK(hipMemcpyAsync(&value, memory.data, sizeof value, hipMemcpyDeviceToHost, stream));
  CHECK(value == 5);
}

CASE(bad_copies) {
  Buffer<char> memory(100);
  char host[200] = {};
  OK(hipMemcpy(nullptr, nullptr, 0, hipMemcpyDefault));
  GIVES(hipErrorInvalidValue, hipMemcpy(nullptr, host, 1, hipMemcpyHostToDevice));
  GIVES(hipErrorInvalidValue, hipMemcpy(memory.data + 1, host, 100, hipMemcpyHostToDevice));
  GIVES(hipErrorInvalidValue, hipMemcpy(host, memory.data, 101, hipMemcpyDeviceToHost));
  GIVES(hipErrorInvalidValue, hipMemcpy(host, host + 100, 1, hipMemcpyHostToDevice));
  GIVES(hipErrorInvalidMemcpyDirection, hipMemcpy(host, memory.data, 1, hipMemcpyKind(7)));
  GIVES(hipErrorInvalidPitchValue, hipMemcpy2D(memory.data, 4, host, 8, 8, 2, hipMemcpyHostToDevice));
  GIVES(hipErrorInvalidValue, hipMemcpy2D(memory.data, SIZE_MAX / 2, host, 8, 8, 4, hipMemcpyHostToDevice));
  GIVES(hipErrorInvalidValue, hipMemset(memory.data, 0, 101));
  GIVES(hipErrorInvalidValue, hipMemset(host, 0, 1));

  char* freed;
  OK(hipMalloc(&freed, 64 << 20));
  OK(hipFree(freed));
  GIVES(hipErrorInvalidValue, hipMemcpy(freed, host, 1, hipMemcpyHostToDevice));
}

CASE(fills) {
  Buffer<uint8_t> memory(16);
  OK(hipMemset(memory.data, 0x101, 15));
  OK(hipMemsetD8(memory.data + 1, 2, 1));
  OK(hipMemsetD16Async(memory.data + 2, 0x0403, 2, 0));
  OK(hipMemsetD32(memory.data + 8, 0x08070605, 1));
  SAME(memory.read(), (std::vector<uint8_t>{1, 2, 3, 4, 3, 4, 1, 1, 5, 6, 7, 8, 1, 1, 1, 0}));
}

CASE(pitched_memory) {
  const size_t width = 100, height = 7;
  auto bytes = random_bytes(width * height);
  uint8_t* memory;
  size_t pitch;
  OK(hipMallocPitch((void**)&memory, &pitch, width, height));
  CHECK(pitch >= width && pitch % 256 == 0);
  OK(hipMemcpy2DAsync(memory, pitch, bytes.data(), width, width, height, hipMemcpyHostToDevice, 0));
  OK(hipMemset2D(memory + pitch + 10, pitch, 0xee, 20, 3));
  for (size_t row = 1; row < 4; row++) std::memset(&bytes[row * width + 10], 0xee, 20);
  std::vector<uint8_t> back(bytes.size());
  OK(hipMemcpy2D(back.data(), width, memory, pitch, width, height, hipMemcpyDeviceToHost));
  SAME(back, bytes);

  hip_Memcpy2D corner = {};
  corner.srcMemoryType = hipMemoryTypeDevice, corner.srcDevice = memory, corner.srcPitch = pitch;
  corner.dstMemoryType = hipMemoryTypeHost, corner.dstHost = back.data(), corner.dstPitch = 1;
  corner.srcXInBytes = 99, corner.srcY = 5, corner.WidthInBytes = 1, corner.Height = 2;
  OK(hipMemcpyParam2D(&corner));
  CHECK(back[0] == bytes[599] && back[1] == bytes[699]);
}

CASE(three_dimensional_memory) {
  hipPitchedPtr memory;
  auto bytes = random_bytes(2 * 2 * 2);
  OK(hipMalloc3D(&memory, make_hipExtent(5, 4, 3)));
  OK(hipMemset3D(memory, 9, make_hipExtent(5, 4, 3)));
  hipMemcpy3DParms copy = {};
  copy.srcPtr = make_hipPitchedPtr(bytes.data(), 2, 2, 2), copy.dstPtr = memory, copy.dstPos = make_hipPos(3, 2, 1);
  copy.extent = make_hipExtent(2, 2, 2), copy.kind = hipMemcpyHostToDevice;
  OK(hipMemcpy3D(&copy));
  std::vector<uint8_t> back(5 * 4 * 3);
  OK(hipMemcpy2D(back.data(), 5, memory.ptr, memory.pitch, 5, 4 * 3, hipMemcpyDeviceToHost));
  SAME(back, tabulate(back.size(), [&](size_t i) -> uint8_t {
         size_t x = i % 5, y = i / 5 % 4, z = i / 20;
         return x >= 3 && y >= 2 && z >= 1 ? bytes[(z - 1) * 4 + (y - 2) * 2 + x - 3] : 9;
       }));
}

CASE(a_box_described_the_drivers_way) {
  auto bytes = random_bytes(8 * 4 * 3);
  Buffer<uint8_t> box(2 * 3 * 2);
  HIP_MEMCPY3D copy = {};
  copy.srcMemoryType = hipMemoryTypeHost, copy.srcHost = bytes.data(), copy.srcPitch = 8, copy.srcHeight = 4;
  copy.srcXInBytes = 5, copy.srcY = 1, copy.srcZ = 1;
  copy.dstMemoryType = hipMemoryTypeDevice, copy.dstDevice = box.data, copy.dstPitch = 2, copy.dstHeight = 3;
  copy.WidthInBytes = 2, copy.Height = 3, copy.Depth = 2;
  OK(hipDrvMemcpy3D(&copy));
  SAME(box.read(), tabulate(box.size, [&](size_t i) { return bytes[5 + i % 2 + 8 * (1 + i / 2 % 3) + 32 * (1 + i / 6)]; }));
}

CASE(kernels_reach_pinned_managed_and_registered_memory) {
  std::vector<int> host(100);
  int *pinned, *managed, *registered;
  OK(hipHostMalloc(&pinned, 400));
  OK(hipMallocManaged(&managed, 400));
  OK(hipMemPrefetchAsync(managed, 400, 0, 0));
  OK(hipHostRegister(host.data(), 400, hipHostRegisterMapped));
  DIFFERS(GIVES(hipErrorHostMemoryAlreadyRegistered, hipHostRegister(host.data() + 1, 4, 0)));
  OK(hipHostGetDevicePointer((void**)&registered, host.data(), 0));
  for (int* memory : {pinned, managed, host.data()}) {
    for (int i = 0; i < 100; i++) memory[i] = i;
    increment<<<1, 100>>>(memory == host.data() ? registered : memory);
    finish();
    SAME(std::vector<int>(memory, memory + 100), tabulate(100, [](int i) { return i + 1; }));
  }
  OK(hipHostUnregister(host.data()));
  GIVES(hipErrorHostMemoryNotRegistered, hipHostUnregister(host.data()));
  OK(hipHostFree(pinned));
  OK(hipFree(managed));
}

CASE(pointer_attributes) {
  Buffer<char> device(100);
  char *pinned, *managed;
  OK(hipHostMalloc(&pinned, 100, hipHostMallocMapped));
  OK(hipMallocManaged(&managed, 100));
  hipPointerAttribute_t found;
  OK(hipPointerGetAttributes(&found, device.data + 9));
  CHECK(type_of(found) == hipMemoryTypeDevice && found.devicePointer == device.data + 9 && !found.hostPointer);
  OK(hipPointerGetAttributes(&found, pinned));
  CHECK(type_of(found) == hipMemoryTypeHost && found.hostPointer == pinned && found.allocationFlags == hipHostMallocMapped);
  OK(hipPointerGetAttributes(&found, managed));
  CHECK(found.isManaged);
  GIVES((HIP_VERSION_MAJOR < 6 ? hipErrorInvalidValue : hipSuccess), hipPointerGetAttributes(&found, &found));

  void* base;
  size_t size;
  int ordinal = -1;
  OK(hipMemGetAddressRange(&base, &size, device.data + 99));
  OK(hipPointerGetAttribute(&ordinal, HIP_POINTER_ATTRIBUTE_DEVICE_ORDINAL, device.data));
  CHECK(base == device.data && size == 100 && ordinal == 0);
}

__constant__ int weights[4] = {1, 2, 3, 4};
__device__ int weighted;
__managed__ int managed_total = 1000;

__global__ void weigh() {
  weighted = weights[0] + weights[3];
  managed_total += weighted;
}

CASE(device_constant_and_managed_variables) {
  CHECK(managed_total == 1000);
  increment<<<1, 1>>>(&managed_total);
  finish();
  int value = 40, *address;
  size_t size;
  OK(hipMemcpyToSymbol(HIP_SYMBOL(weights), &value, sizeof value, 3 * sizeof(int)));
  weigh<<<1, 1>>>();
  OK(hipMemcpyFromSymbol(&value, HIP_SYMBOL(weighted), sizeof value));
  CHECK(value == 41 && managed_total == 1042);

  OK(hipGetSymbolSize(&size, HIP_SYMBOL(weights)));
  OK(hipGetSymbolAddress((void**)&address, HIP_SYMBOL(weighted)));
  OK(hipMemset(address, 0, sizeof(int)));
  OK(hipMemcpyFromSymbolAsync(&value, HIP_SYMBOL(weighted), sizeof value, 0, hipMemcpyDeviceToHost, 0));
  CHECK(size == 16 && value == 0);
  DIFFERS(GIVES(hipErrorInvalidValue, hipFree(address)));
  GIVES(hipErrorInvalidValue, hipMemcpyToSymbol(HIP_SYMBOL(weights), &value, 4, 13));
  GIVES(hipErrorInvalidSymbol, hipGetSymbolSize(&size, (const void*)&value));
}
