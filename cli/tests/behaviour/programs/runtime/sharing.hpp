// Pinned, not shared, and on device 0. The headers of HIP 5.2, which had no such memory yet, order the fields differently.
alignas(8) static const int property_words[8] = {1, 0, hipMemLocationTypeDevice, 0};
static const auto& on_first_device = *(const hipMemAllocationProp*)property_words;

static void allow(void* start, size_t size, hipMemAccessFlags flags) {
  hipMemAccessDesc access = {{hipMemLocationTypeDevice, 0}, flags};
  OK(hipMemSetAccess(start, size, &access, 1));
}

//! cpu: the ROCr backend has no virtual memory management
CASE(memory_is_mapped_twice_and_grows_in_place) {
  size_t unit;
  char* start;
  hipMemGenericAllocationHandle_t first, second, found;
  OK(hipMemGetAllocationGranularity(&unit, &on_first_device, hipMemAllocationGranularityMinimum));
  OK(hipMemAddressReserve((void**)&start, 4 * unit, 0, nullptr, 0));
  OK(hipMemCreate(&first, unit, &on_first_device, 0));
  OK(hipMemCreate(&second, unit, &on_first_device, 0));
  OK(hipMemMap(start, unit, 0, first, 0));
  OK(hipMemMap(start + unit, unit, 0, second, 0));
  OK(hipMemMap(start + 2 * unit, unit, 0, first, 0));
  OK(hipMemRelease(first));
  GIVES(hipErrorInvalidValue, hipMemMap(start, unit, 0, second, 0));
  GIVES(hipErrorInvalidValue, hipMemset(start, 0, 1));

  allow(start, 3 * unit, hipMemAccessFlagsProtReadWrite);
  GIVES(hipErrorInvalidValue, hipMemset(start, 0, 3 * unit + 1));
  OK(hipMemset(start, 0, 2 * unit));
  increment<<<2 * unit / 256, 64>>>((int*)start);
  increment<<<unit / 256, 64>>>((int*)(start + 2 * unit));
  allow(start + unit, unit, hipMemAccessFlagsProtRead);
  GIVES(hipErrorInvalidValue, hipMemset(start, 0, unit + 1));
  std::vector<int> values(unit / 2);
  OK(hipMemcpy(values.data(), start, 2 * unit, hipMemcpyDeviceToHost));
  SAME(values, tabulate(unit / 2, [=](size_t i) { return i < unit / 4 ? 2 : 1; }));
  hipMemcpy3DParms second_row = {};
  second_row.srcPtr = make_hipPitchedPtr(start, unit, unit, 2);
  second_row.srcPos.y = 1;
  second_row.dstPtr = make_hipPitchedPtr(values.data(), unit, unit, 1);
  second_row.extent = make_hipExtent(unit, 1, 1);
  second_row.kind = hipMemcpyDeviceToHost;
  OK(hipMemcpy3D(&second_row));
  CHECK(values[0] == 1);

  OK(hipMemRetainAllocationHandle(&found, start + 2 * unit + 5));
  CHECK(found == first);
  OK(hipMemUnmap(start, 3 * unit));
  GIVES(hipErrorInvalidValue, hipMemUnmap(start, unit));
  OK(hipMemAddressFree(start, 4 * unit));
}

// A pipe in each direction to a child process, which is made before either has used HIP.
struct Peer {
  int in, out;
  pid_t child;
  Peer() {
    int down[2], up[2];
    CHECK(pipe(down) == 0 && pipe(up) == 0 && (child = fork()) >= 0);
    in = child ? up[0] : down[0], out = child ? down[1] : up[1];
    close(child ? up[1] : down[1]);
  }
  template <class T>
  void send(T value) { CHECK(write(out, &value, sizeof value) == sizeof value); }
  template <class T>
  T receive() {
    T value;
    CHECK(read(in, &value, sizeof value) == sizeof value);
    return value;
  }
};

//! cpu: the ROCr backend shares no memory between processes
CASE(another_process_works_on_shared_memory) {
  Peer peer;
  for (unsigned count : {64, 1 << 20}) {
    if (!peer.child) {
      int* values;
      OK(hipIpcOpenMemHandle((void**)&values, peer.receive<hipIpcMemHandle_t>(), hipIpcMemLazyEnablePeerAccess));
      increment<<<count / 64, 64>>>(values);
      OK(hipIpcCloseMemHandle(values));
      peer.send(true);
      auto stale = peer.receive<hipIpcMemHandle_t>();
      if (count > 64) GIVES(hipErrorInvalidValue, hipIpcOpenMemHandle((void**)&values, stale, hipIpcMemLazyEnablePeerAccess));
      peer.send(true);
      continue;
    }
    hipIpcMemHandle_t name;
    auto numbers = [=](int first) { return tabulate(count, [=](int i) { return first + i; }); };
    {
      Buffer<int> neighbour(numbers(7)), shared(numbers(0));
      OK(hipIpcGetMemHandle(&name, shared.data));
      peer.send(name);
      peer.receive<bool>();
      SAME(shared.read(), numbers(1));
      SAME(neighbour.read(), numbers(7));
    }
    peer.send(name);
    peer.receive<bool>();
  }
}

//! not amd: each process has virtual GPUs of its own
//! cpu: a program with managed variables starts ROCr before it can fork
CASE(another_process_waits_for_an_event) {
  Peer peer;
  hipEvent_t event;
  if (!peer.child) {
    OK(hipIpcOpenEventHandle(&event, peer.receive<hipIpcEventHandle_t>()));
    GIVES(hipErrorNotReady, hipEventQuery(event));
    OK(hipStreamWaitEvent(0, event, 0));
    GIVES(hipErrorNotReady, hipStreamQuery(0));
    peer.send(true);
    OK(hipDeviceSynchronize());
    return peer.send(true);
  }
  hipIpcEventHandle_t name;
  event = new_event(hipEventInterprocess | hipEventDisableTiming);
  Gate gate(0);
  OK(hipEventRecord(event, 0));
  OK(hipIpcGetEventHandle(&name, event));
  peer.send(name);
  peer.receive<bool>();
  gate.open();
  peer.receive<bool>();
}

//! not amd: it needs page migration
CASE(hints_are_remembered_page_by_page) {
  char* memory;
  int value;
  OK(hipMallocManaged(&memory, 4 * 4096));
  auto attribute = [&](hipMemRangeAttribute which, size_t first, size_t pages) {
    OK(hipMemRangeGetAttribute(&value, sizeof value, which, memory + first * 4096, pages * 4096));
    return value;
  };
  OK(hipMemAdvise(memory + 4096, 4097, hipMemAdviseSetReadMostly, 0));
  OK(hipMemPrefetchAsync(memory, 2 * 4096, hipCpuDeviceId, 0));
  CHECK(attribute(hipMemRangeAttributeReadMostly, 1, 2) == 1 && attribute(hipMemRangeAttributeReadMostly, 1, 3) == 0);
  CHECK(attribute(hipMemRangeAttributeLastPrefetchLocation, 0, 2) == hipCpuDeviceId);
  CHECK(attribute(hipMemRangeAttributeLastPrefetchLocation, 0, 3) == hipInvalidDeviceId);
  OK(hipFree(memory));
  OK(hipMallocManaged(&memory, 4 * 4096));
  CHECK(attribute(hipMemRangeAttributeReadMostly, 1, 1) == 0);
}

CASE(unmapped_memory_cannot_be_registered) {
  char* pages = (char*)mmap(nullptr, 3 * 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  OK(hipInit(0));
  munmap(pages + 4096, 4096);
  DIFFERS(GIVES(hipErrorInvalidValue, hipHostRegister(pages, 3 * 4096, 0)));
  OK(hipHostRegister(pages, 4096, 0));
}
