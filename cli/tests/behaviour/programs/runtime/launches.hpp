struct Mixed {
  char letter;
  double real;
  short halves[3];
};

__global__ void add_arguments(char a, double* out, short b, Mixed c, float4 d, bool e) {
  *out = a + b + c.letter + c.real + c.halves[2] + d.w + e;
}

CASE(arguments_of_every_alignment) {
  Buffer<double> out(1);
  add_arguments<<<1, 1>>>(1, out.data, 20, Mixed{3, 0.5, {0, 0, 400}}, make_float4(0, 0, 0, 5000), true);
  CHECK(out.read()[0] == 5425.5);
}

template <class A, class B, class Sum>
__global__ void add_as(Sum* sum, A a, B b) {
  *sum = a + b;
}

__device__ int calls;

__global__ void count_call() { calls++; }

CASE(templates_of_several_types_and_kernels_with_no_arguments) {
  Buffer<double> sum(1);
  hipLaunchKernelGGL((add_as<char, float, double>), 1, 1, 0, 0, sum.data, 3, .5f);
  CHECK(sum.read()[0] == 3.5);
  hipLaunchKernelGGL(HIP_KERNEL_NAME(add_as<long long, short, double>), 1, 1, 0, 0, sum.data, 1ll << 40, -1);
  CHECK(sum.read()[0] == (1ll << 40) - 1);
  int count;
  hipLaunchKernelGGL(count_call, 1, 1, 0, 0);
  OK(hipLaunchKernel((const void*)count_call, 1, 1, nullptr, 0, 0));
  OK(hipMemcpyFromSymbol(&count, HIP_SYMBOL(calls), sizeof count));
  CHECK(count == 2);
}

__global__ void count_cycles(long long cycles) {
  for (long long start = clock64(); clock64() - start < cycles;) {}
}

CASE(cycles_pass_at_the_stated_clock_rate) {
  hipEvent_t start = new_event(), stop = new_event();
  float milliseconds, least = 1e9;
  // A busy machine can only make it longer.
  for (int attempt = 0; attempt < 20 && least > 100; attempt++) {
    OK(hipEventRecord(start, 0));
    count_cycles<<<1, 1>>>(20ll * properties().clockRate);
    OK(hipEventRecord(stop, 0));
    OK(hipEventSynchronize(stop));
    OK(hipEventElapsedTime(&milliseconds, start, stop));
    least = std::min(least, milliseconds);
  }
  CHECK(least >= 19 && least <= 100);
}

CASE(every_launch_form) {
  int *number = pinned_zero(), digit;
  const void* kernel = (const void*)append_digit;
  void* arguments[] = {&number, &digit};
  append_digit<<<1, 1>>>(number, 1);
  hipLaunchKernelGGL(append_digit, 1, 1, 0, 0, number, 2);
  digit = 3;
  OK(hipLaunchKernel(kernel, 1, 1, arguments, 0, 0));

  digit = 4;
  hipEvent_t start = new_event(), stop = new_event();
  OK(hipExtLaunchKernel(kernel, 1, 1, arguments, 0, 0, start, stop, 0));

  digit = 5;
  OK(hipConfigureCall(1, 1, 0, 0));
  OK(hipSetupArgument(&number, sizeof number, 0));
  OK(hipSetupArgument(&digit, sizeof digit, 8));
  OK(hipLaunchByPtr(kernel));
  DIFFERS(GIVES(hipErrorMissingConfiguration, hipLaunchByPtr(kernel)));

#if HIP_VERSION_MAJOR >= 7
  int* other = pinned_zero();
  void* others[] = {&other, &digit};
  hipLaunchConfig_t described = {dim3(1), dim3(1)};
  HIP_LAUNCH_CONFIG for_driver = {1, 1, 1, 1, 1, 1};
  hipFunction_t function;
  OK(hipLaunchKernelExC(&described, kernel, others));
  OK(hipGetFuncBySymbol(&function, kernel));
  OK(hipDrvLaunchKernelEx(&for_driver, function, others, nullptr));
  finish();
  CHECK(*other == 55);
#endif

  float milliseconds;
  OK(hipDeviceSynchronize());
  OK(hipEventElapsedTime(&milliseconds, start, stop));
  CHECK(*number == 12345);
}

CASE(a_launch_inside_the_arguments_of_another) {
  Buffer<int> values(3);
  auto inner = [&] { return increment<<<1, 1>>>(values.data), values.data; };
  increment<<<1, 3>>>(inner());
  SAME(values.read(), (std::vector<int>{2, 1, 1}));
}

__global__ __launch_bounds__(128) void bounded(int* out) {
  __shared__ int staged[4096];
  staged[threadIdx.x * 32] = *out;
  __syncthreads();
  *out = staged[*out];
}

CASE(bad_launches) {
  int* number = pinned_zero();
  void* arguments[] = {&number};
  const void* kernel = (const void*)increment;
  const hipError_t bad_shape = HIP_VERSION_MAJOR < 7 ? hipErrorInvalidValue : hipErrorInvalidConfiguration;
  GIVES(bad_shape, hipLaunchKernel(kernel, 0, 1, arguments, 0, 0));
  GIVES(bad_shape, hipLaunchKernel(kernel, 1, dim3(1, 0), arguments, 0, 0));
  GIVES(bad_shape, hipLaunchKernel(kernel, 1, dim3(32, 33), arguments, 0, 0));
  GIVES(hipErrorInvalidValue, hipLaunchKernel(kernel, 1, 1, arguments, 65537, 0));
  GIVES(hipErrorInvalidValue, hipLaunchKernel(kernel, 1, 1, nullptr, 0, 0));
  GIVES(hipErrorInvalidConfiguration, hipLaunchKernel(kernel, 1 << 24, 256, arguments, 0, 0));
  DIFFERS(GIVES(hipErrorInvalidValue, hipLaunchKernel((const void*)bounded, 1, 1, arguments, 50000, 0)));
  GIVES(hipErrorLaunchFailure, hipLaunchKernel((const void*)bounded, 1, 129, arguments, 0, 0));
  GIVES(hipErrorInvalidDeviceFunction, hipLaunchKernel(number, 1, 1, arguments, 0, 0));
  GIVES(hipErrorInvalidDeviceFunction, hipLaunchKernel(nullptr, 1, 1, arguments, 0, 0));
  OK(hipDeviceSynchronize());
  CHECK(*number == 0);
}

CASE(attributes_and_occupancy) {
  hipFuncAttributes attributes;
  OK(hipFuncGetAttributes(&attributes, (const void*)bounded));
  CHECK(attributes.maxThreadsPerBlock == 128 && attributes.sharedSizeBytes == 16384 && attributes.numRegs > 0);
  CHECK(attributes.maxDynamicSharedSizeBytes == 65536 - 16384);
  int blocks, grid, block;
  OK(hipOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, bounded, 64, 0));
  CHECK(blocks == int(properties().maxSharedMemoryPerMultiProcessor / 16384));
  OK(hipOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, increment, 256, 0));
  CHECK(blocks == properties().maxThreadsPerMultiProcessor / 256);
  OK(hipOccupancyMaxPotentialBlockSize(&grid, &block, bounded, 0, 0));
  DIFFERS(CHECK(block == 128));
  CHECK(grid >= properties().multiProcessorCount);
}

CASE(many_launches_from_many_threads) {
  std::vector<std::thread> threads;
  Buffer<int> counts(4);
  for (int t = 0; t < 4; t++)
    threads.emplace_back([&, t] {
      hipStream_t stream = t % 2 ? new_stream() : nullptr;
      for (int launch = 0; launch < 2000; launch++) increment<<<1, 1, 0, stream>>>(counts.data + t);
      OK(hipGetLastError());
    });
  for (auto& thread : threads) thread.join();
  SAME(counts.read(), std::vector<int>(4, 2000));
}
