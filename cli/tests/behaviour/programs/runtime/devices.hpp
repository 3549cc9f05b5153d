static int attribute(hipDeviceAttribute_t which) {
  int value;
  OK(hipDeviceGetAttribute(&value, which, 0));
  return value;
}

CASE(properties_match_attributes_and_kernels) {
  hipDeviceProp_t device = properties();
  CHECK(std::string(device.gcnArchName).find(std::getenv("TARGET")) == 0);
  CHECK(device.warpSize == on_device<int>(1, [] __device__(unsigned) { return int(warpSize); })[0]);
  CHECK(device.warpSize == attribute(hipDeviceAttributeWarpSize));
  CHECK((device.major == 9) == (device.warpSize == 64));
  CHECK(device.maxThreadsPerBlock == 1024 && attribute(hipDeviceAttributeMaxBlockDimZ) == device.maxThreadsDim[2]);
  CHECK(device.sharedMemPerBlock == 65536 && attribute(hipDeviceAttributeMaxSharedMemoryPerBlock) == 65536);
  CHECK(device.multiProcessorCount > 0 && device.multiProcessorCount == attribute(hipDeviceAttributeMultiprocessorCount));
  CHECK(device.texturePitchAlignment == 256 && attribute(hipDeviceAttributeTexturePitchAlignment) == 256);
  DIFFERS(CHECK(device.managedMemory));
  CHECK(device.arch.hasDoubles && device.canMapHostMemory);

  char name[256], bus[32];
  size_t total;
  int ordinal = -1;
  OK(hipDeviceGetName(name, sizeof name, 0));
  OK(hipDeviceTotalMem(&total, 0));
  OK(hipDeviceGetPCIBusId(bus, sizeof bus, 0));
  OK(hipDeviceGetByPCIBusId(&ordinal, bus));
  CHECK(!std::strcmp(name, device.name) && total == device.totalGlobalMem && ordinal == 0);
  GIVES(hipErrorInvalidValue, hipDeviceGetAttribute(&ordinal, hipDeviceAttribute_t(5000), 0));
  GIVES(hipErrorInvalidValue, hipGetDeviceProperties(nullptr, 0));
}

//! cpu: a GPU is what it is
//! options: --arch=
CASE(the_default_target_is_the_programs_wave32_one) { CHECK(properties().gcnArchName == std::string("gfx1030")); }

CASE(versions_and_limits) {
  int version;
  size_t stack;
  OK(hipRuntimeGetVersion(&version));
  CHECK(version / 10000000 == HIP_VERSION_MAJOR);
  OK(hipDeviceGetLimit(&stack, hipLimit_t(0)));
  CHECK(stack == 1024);
  OK(hipDeviceSetLimit(hipLimit_t(0), 4096));
  GIVES(hipErrorInvalidValue, hipDeviceSetLimit(hipLimit_t(0), SIZE_MAX));
  OK(hipDeviceGetLimit(&stack, hipLimit_t(0)));
  CHECK(stack == 4096);
  GIVES(hipErrorInvalidValue, hipDeviceGetLimit(&stack, hipLimit_t(3)));
}

CASE(the_last_error_belongs_to_its_thread) {
  keeps_errors = true;
  GIVES(hipErrorInvalidDevice, hipSetDevice(99));
  std::thread([] { OK(hipGetLastError()); }).join();
  GIVES(hipErrorInvalidDevice, hipPeekAtLastError());
  GIVES(hipErrorInvalidDevice, hipGetLastError());
  OK(hipGetLastError());
  GIVES(hipErrorInvalidDevice, hipSetDevice(-1));
  OK(hipSetDevice(0));
  GIVES((HIP_VERSION_MAJOR < 7 ? hipSuccess : hipErrorInvalidDevice), hipGetLastError());
  CHECK(hipGetErrorName(hipErrorNotReady) == std::string("hipErrorNotReady"));
  CHECK(hipGetErrorString(hipErrorOutOfMemory) == std::string("out of memory"));
}

//! stderr: hipGraphicsUnregisterResource
//! not amd: it has the function
CASE(what_is_missing_says_so) { GIVES(hipErrorNotSupported, hipGraphicsUnregisterResource(nullptr)); }

__device__ int per_device = 5;

__global__ void add_to_per_device(int value) { per_device += value; }

//! options: --devices 2
CASE(two_devices) {
  int count, current, reachable;
  OK(hipGetDeviceCount(&count));
  CHECK(count == 2);
  Buffer<int> on_first(std::vector<int>{7});
  hipEvent_t first_event = new_event();
  add_to_per_device<<<1, 1>>>(10);

  OK(hipSetDevice(1));
  std::thread([&] { OK(hipGetDevice(&current)); }).join();
  CHECK(current == 0);
  Buffer<int> on_second(1);
  hipStream_t second_stream = new_stream();
  GIVES(hipErrorInvalidHandle, hipEventRecord(first_event, second_stream));
  OK(hipMemcpyPeer(on_second.data, 1, on_first.data, 0, sizeof(int)));
  CHECK(on_second.read()[0] == 7);
  OK(hipDeviceCanAccessPeer(&reachable, 1, 0));
  CHECK(reachable);
  OK(hipDeviceEnablePeerAccess(0, 0));
  GIVES(hipErrorPeerAccessAlreadyEnabled, hipDeviceEnablePeerAccess(0, 0));

  // A stream's work goes to its own device, whichever is current.
  OK(hipSetDevice(0));
  CHECK(hipGetStreamDeviceId(second_stream) == 1);
  add_to_per_device<<<1, 1, 0, second_stream>>>(200);
  for (int device : {0, 1}) {
    int value;
    OK(hipSetDevice(device));
    OK(hipMemcpyFromSymbol(&value, HIP_SYMBOL(per_device), sizeof value));
    CHECK(value == (device ? 205 : 15));
  }
}

__constant__ int per_device_constant;
__managed__ int for_all_devices;

__global__ void gather_variables() { for_all_devices = for_all_devices * 100 + per_device * 10 + per_device_constant; }

//! options: --devices 2
CASE(each_device_has_its_own_variables_but_for_managed_ones) {
  void* addresses[2];
  for (int device : {0, 1}) {
    int values[] = {1 + 2 * device, 2 + 2 * device};
    hipPointerAttribute_t where;
    OK(hipSetDevice(device));
    OK(hipMemcpyToSymbol(HIP_SYMBOL(per_device), &values[0], sizeof(int)));
    OK(hipMemcpyToSymbol(HIP_SYMBOL(per_device_constant), &values[1], sizeof(int)));
    OK(hipGetSymbolAddress(&addresses[device], HIP_SYMBOL(per_device_constant)));
    OK(hipPointerGetAttributes(&where, addresses[device]));
    DIFFERS(CHECK(where.device == device));
  }
  for (int device : {0, 1}) {
    OK(hipSetDevice(device));
    gather_variables<<<1, 1>>>();
    finish();
  }
  CHECK(addresses[0] != addresses[1] && for_all_devices == 1234);
}

CASE(reset_frees_memory_and_streams) {
  void* memory;
  OK(hipMalloc(&memory, 64));
  hipStream_t stream = new_stream();
  OK(hipDeviceReset());
  GIVES(hipErrorInvalidValue, hipFree(memory));
  GIVES(hipErrorContextIsDestroyed, hipStreamSynchronize(stream));
  Buffer<int> values(1);
  increment<<<1, 1>>>(values.data);
  CHECK(values.read()[0] == 1);
}

struct UsesHipWhenDestroyed {
  int* number = nullptr;
  ~UsesHipWhenDestroyed() {
    int copy;
    if (!number) return;
    OK(hipMemcpy(&copy, number, sizeof copy, hipMemcpyDeviceToHost));
    OK(hipFree(number));
    std::printf("%d\n", copy);
  }
} static_object;

//! stdout: 4
CASE(calls_from_a_static_destructor) {
  OK(hipMalloc(&static_object.number, sizeof(int)));
  OK(hipMemset(static_object.number, 0, sizeof(int)));
  append_digit<<<1, 1>>>(static_object.number, 4);
}

//! options: --devices 2
CASE(a_context_is_a_device) {
  hipCtx_t first, second, found;
  int device;
  GIVES(hipErrorInvalidContext, hipCtxPopCurrent(&found));
  OK(hipCtxGetCurrent(&first));
  OK(hipDevicePrimaryCtxRetain(&second, 1));
  OK(hipCtxPushCurrent(second));
  OK(hipGetDevice(&device));
  CHECK(first != second && device == 1);
  OK(hipCtxSetCurrent(first));
  OK(hipCtxGetDevice(&device));
  OK(hipCtxPopCurrent(&found));
  CHECK(device == 0 && found == first);

  OK(hipCtxCreate(&found, 0, 1));
  CHECK(found == second);
  DIFFERS(OK(hipCtxSynchronize()));
  OK(hipCtxDestroy(found));
  GIVES(hipErrorInvalidContext, hipCtxPopCurrent(&found));
  GIVES(hipErrorInvalidContext, hipCtxPushCurrent(nullptr));
  GIVES(hipErrorInvalidValue, hipCtxCreate(&found, 0, 2));
  GIVES(hipErrorContextAlreadyInUse, hipDevicePrimaryCtxSetFlags(0, 0));
  OK(hipDevicePrimaryCtxRelease(1));
}
