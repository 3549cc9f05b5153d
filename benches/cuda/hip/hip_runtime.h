// As much of HIP as the benchmarks use, over CUDA's runtime, so that nvcc builds the same sources.
#pragma once

#include <cuda_runtime.h>

#include <cstdio>

using hipError_t = cudaError_t;
using hipStream_t = cudaStream_t;
using hipEvent_t = cudaEvent_t;
using hipMemcpyKind = cudaMemcpyKind;
constexpr auto hipMemcpyHostToDevice = cudaMemcpyHostToDevice, hipMemcpyDeviceToHost = cudaMemcpyDeviceToHost;

#define FORWARD(name, parameters, ...) \
  extern "C" hipError_t hip##name parameters { return cuda##name(__VA_ARGS__); }

FORWARD(Malloc, (void** address, size_t bytes), address, bytes)
FORWARD(Free, (void* address), address)
FORWARD(Memcpy, (void* to, const void* from, size_t bytes, hipMemcpyKind kind), to, from, bytes, kind)
FORWARD(LaunchKernel, (const void* kernel, dim3 grid, dim3 block, void** arguments, size_t shared, hipStream_t stream),
        kernel, grid, block, arguments, shared, stream)
FORWARD(StreamSynchronize, (hipStream_t stream), stream)
FORWARD(EventCreate, (hipEvent_t* event), event)
FORWARD(EventRecord, (hipEvent_t event, hipStream_t stream), event, stream)
FORWARD(EventSynchronize, (hipEvent_t event), event)

extern "C" const char* hipGetErrorString(hipError_t error) { return cudaGetErrorString(error); }

extern "C" hipError_t hipDeviceGetName(char* name, int length, int device) {
  cudaDeviceProp properties;
  hipError_t error = cudaGetDeviceProperties(&properties, device);
  if (!error) std::snprintf(name, length, "CUDA on %s", properties.name);
  return error;
}
