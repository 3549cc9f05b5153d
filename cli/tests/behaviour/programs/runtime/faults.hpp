//! stderr: increment
//! options: --on-fault abort
//! aborts
//! faults
CASE(a_null_pointer_aborts) {
  increment<<<1, 1>>>(nullptr);
  finish();
}

//! options: --on-fault error
//! stderr: increment
//! faults
CASE(a_stray_pointer_leaves_host_memory_alone) {
  std::vector<int> host(64);
  increment<<<1, 64>>>(host.data());
  GIVES(hipErrorIllegalAddress, hipDeviceSynchronize());
  SAME(host, std::vector<int>(64));
}

//! options: --on-fault error
//! stderr: increment
//! faults
CASE(a_fault_stays_until_reset) {
  int* memory;
  OK(hipMalloc(&memory, 4));
  increment<<<1, 1>>>(memory + (1ull << 33));
  GIVES(hipErrorIllegalAddress, hipStreamSynchronize(0));
  GIVES(hipErrorIllegalAddress, hipMalloc(&memory, 4));
  increment<<<1, 1>>>(memory);
  GIVES(hipErrorIllegalAddress, hipGetLastError());
  OK(hipDeviceReset());
  Buffer<int> values(1);
  increment<<<1, 1>>>(values.data);
  CHECK(values.read()[0] == 1);
}

//! options: --on-fault error
//! faults
CASE(unregistered_memory_is_out_of_reach_again) {
  static int host[2048];
  OK(hipHostRegister(host, sizeof host, 0));
  OK(hipHostUnregister(host));
  increment<<<1, 1>>>(host + 1024);
  GIVES(hipErrorIllegalAddress, hipDeviceSynchronize());
}

__global__ void store_if(int* where, unsigned lanes) {
  if (threadIdx.x < lanes) where[threadIdx.x * (1ull << 40)] = 1;
}

CASE(idle_lanes_do_not_fault) {
  Buffer<int> one(1);
  store_if<<<1, 64>>>(one.data, 1);
  CHECK(one.read()[0] == 1);
}

// No generation has a SOPP instruction with this opcode.
__global__ void undefined_instruction() { asm volatile(".long 0xbfff0000"); }

//! stderr: undefined_instruction
//! faults
//! not amd: it aborts
CASE(an_unknown_opcode_is_an_error) {
  undefined_instruction<<<1, 1>>>();
  CHECK(hipGetLastError() != hipSuccess || hipDeviceSynchronize() != hipSuccess);
}
