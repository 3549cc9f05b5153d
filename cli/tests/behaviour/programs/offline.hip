// hiprtc, and the null device.
#include <dlfcn.h>
#include <hip/hiprtc.h>

#include "harness.hpp"

#define RTC_GIVES(wanted, ...)                                                                          \
  do {                                                                                                  \
    hiprtcResult status_ = (__VA_ARGS__);                                                               \
    if (status_ != wanted) FAIL("%s gave %s, not %s", #__VA_ARGS__, hiprtcGetErrorString(status_), #wanted); \
  } while (0)

#define RTC_OK(...) RTC_GIVES(HIPRTC_SUCCESS, __VA_ARGS__)

struct Rtc {
  hiprtcProgram program;
  explicit Rtc(const char* text, std::vector<const char*> headers = {}, std::vector<const char*> names = {}) {
    RTC_OK(hiprtcCreateProgram(&program, text, "dir/my é.cu", headers.size(), headers.data(), names.data()));
  }
  ~Rtc() { RTC_OK(hiprtcDestroyProgram(&program)); }
  hiprtcResult compile(std::vector<const char*> options = {}) {
    return hiprtcCompileProgram(program, options.size(), options.data());
  }
  template <class Size, class Get>
  std::string part(Size get_size, Get get) {
    size_t size;
    RTC_OK(get_size(program, &size));
    std::string bytes(size, '?');
    RTC_OK(get(program, &bytes[0]));
    return bytes;
  }
  std::string code() { return part(hiprtcGetCodeSize, hiprtcGetCode); }
  std::string log() { return part(hiprtcGetProgramLogSize, hiprtcGetProgramLog); }
  const char* lowered(const char* expression) {
    const char* name;
    RTC_OK(hiprtcGetLoweredName(program, expression, &name));
    return name;
  }
};

static hipFunction_t load(const void* code, const char* name, hipModule_t* module_out = nullptr) {
  hipModule_t module;
  hipFunction_t function;
  OK(hipModuleLoadData(&module, code));
  OK(hipModuleGetFunction(&function, module, name));
  if (module_out) *module_out = module;
  return function;
}

static std::vector<int> run(hipFunction_t function) {
  Buffer<int> out(3);
  void* arguments[] = {&out.data};
  OK(hipModuleLaunchKernel(function, 1, 1, 1, 3, 1, 1, 0, nullptr, arguments, nullptr));
  return out.read();
}

CASE(rtc_compiles_for_the_device_with_headers_and_names) {
  Rtc rtc("#include \"sub/step.h\"\n"
          "namespace space { __device__ int bias = 5; }\n"
          "template <int N> __global__ void ramp(int* out) { out[threadIdx.x] = N * STEP * threadIdx.x + space::bias + int(cbrtf(SIZE)); }",
          {"#define STEP 10"}, {"sub/step.h"});
  RTC_OK(hiprtcAddNameExpression(rtc.program, "ramp<1 + 1>"));
  RTC_OK(hiprtcAddNameExpression(rtc.program, "&space::bias"));
  RTC_OK(rtc.compile({"-DSIZE=28"}));
  CHECK(rtc.log().empty());

  hipModule_t module;
  hipDeviceptr_t bias;
  size_t size;
  SAME(run(load(rtc.code().data(), rtc.lowered("ramp<1 + 1>"), &module)), (std::vector<int>{8, 28, 48}));
  OK(hipModuleGetGlobal(&bias, &size, module, rtc.lowered("&space::bias")));
  const char* name;
  RTC_GIVES(HIPRTC_ERROR_NAME_EXPRESSION_NOT_VALID, hiprtcGetLoweredName(rtc.program, "ramp<3>", &name));
}

CASE(rtc_errors) {
  Rtc rtc("\n__global__ void k() { oops; }");
  RTC_GIVES(HIPRTC_ERROR_COMPILATION, rtc.compile());
  CHECK(rtc.log().find("dir/my é.cu:2:23: error: ") != std::string::npos && rtc.code().empty());
  DIFFERS(RTC_GIVES(HIPRTC_ERROR_COMPILATION, rtc.compile({"-Doops=0", "--gpu-architecture=gfx1300"})));
  DIFFERS(CHECK(rtc.log().find("gfx1300") != std::string::npos));

  hiprtcProgram program;
  RTC_GIVES(HIPRTC_ERROR_INVALID_PROGRAM, hiprtcCreateProgram(nullptr, "int i;", "", 0, nullptr, nullptr));
  RTC_GIVES(HIPRTC_ERROR_INVALID_INPUT, hiprtcCreateProgram(&program, "int i;", "", 1, nullptr, nullptr));
  RTC_GIVES(HIPRTC_ERROR_INVALID_INPUT, hiprtcGetCodeSize(rtc.program, nullptr));
}

CASE(rtc_links_bitcode) {
  // By name, because HIP 5.2 has none of them to link with.
  using Any = hiprtcResult (*)(...);
  auto find = [](const char* name) { return Any(dlsym(RTLD_DEFAULT, name)); };
  Rtc kernel("extern __device__ int twice(int); template <class T> __global__ void k(T* out) { out[threadIdx.x] = twice(threadIdx.x); }");
  Rtc helper("__device__ int twice(int i) { return int(hypotf(3, 4)) + 2 * i; }");
  RTC_OK(hiprtcAddNameExpression(kernel.program, "k<int>"));

  void *linker, *code;
  size_t size;
  const int llvm_bitcode = 100;
  RTC_OK(find("hiprtcLinkCreate")(0, nullptr, nullptr, &linker));
  for (Rtc* unit : {&kernel, &helper}) {
    RTC_OK(unit->compile({"-fgpu-rdc"}));
    std::string bitcode = unit->part(find("hiprtcGetBitcodeSize"), find("hiprtcGetBitcode"));
    RTC_OK(find("hiprtcLinkAddData")(linker, llvm_bitcode, bitcode.data(), bitcode.size(), nullptr, 0, nullptr, nullptr));
  }
  RTC_OK(find("hiprtcLinkComplete")(linker, &code, &size));
  SAME(run(load(code, kernel.lowered("k<int>"))), (std::vector<int>{5, 7, 9}));
  RTC_OK(find("hiprtcLinkDestroy")(linker));
  RTC_GIVES(HIPRTC_ERROR_INVALID_INPUT, find("hiprtcLinkDestroy")(linker));
}

//! options: --comgr /no/such/comgr
//! stderr: install libamd-comgr
CASE(without_comgr_only_compiling_fails) {
  Rtc rtc("__global__ void k() {}");
  RTC_GIVES(HIPRTC_ERROR_COMPILATION, rtc.compile());
  auto triple = [] __host__ __device__(unsigned i) { return i * 3; };
  AGREES(10, triple);
}

__global__ void tiled(int* out) {
  __shared__ volatile int tile[5000];
  tile[threadIdx.x] = 1;
  *out = tile[*out];
}

//! options: --backend null
//! stderr: a null device only compiles and answers queries
CASE(a_null_device_answers_queries_and_runs_nothing) {
  int blocks, lds;
  hipFuncAttributes attributes;
  CHECK(properties().warpSize == (std::strcmp(properties().gcnArchName, "gfx90a") ? 32 : 64));
  CHECK(properties().maxThreadsPerMultiProcessor == 2048);
  OK(hipDeviceGetAttribute(&lds, hipDeviceAttributeMaxSharedMemoryPerBlock, 0));
  OK(hipFuncGetAttributes(&attributes, (const void*)tiled));
  OK(hipOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, tiled, 256, 0));
  CHECK(lds == 65536 && attributes.sharedSizeBytes == 20000 && blocks == 3);

  void* memory;
  hipStream_t stream;
  GIVES(hipErrorNotSupported, hipMalloc(&memory, 4));
  GIVES(hipErrorNotSupported, hipHostMalloc(&memory, 4));
  GIVES(hipErrorNotSupported, hipMemcpy(&blocks, &lds, 4, hipMemcpyDefault));
  GIVES(hipErrorNotSupported, hipStreamCreate(&stream));
  tiled<<<1, 1>>>(nullptr);
  GIVES(hipErrorNotSupported, hipGetLastError());
}

//! options: --backend null --arch gfx906
CASE(a_null_device_compiles_and_loads) {
  Rtc rtc("extern \"C\" __global__ __launch_bounds__(256) void k() { asm volatile(\"\" ::: \"v99\"); }");
  RTC_OK(rtc.compile());
  hipFunction_t function = load(rtc.code().data(), "k");
  int registers, blocks;
  OK(hipFuncGetAttribute(&registers, HIP_FUNC_ATTRIBUTE_NUM_REGS, function));
  OK(hipModuleOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, function, 128, 0));
  CHECK(registers == 100 && blocks == 4);
  GIVES(hipErrorNotSupported, hipModuleLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, nullptr, nullptr, nullptr));
}
