// HIP 5.2 lacks these.
extern "C" {
hipError_t hipUserObjectCreate(struct hipUserObject**, void*, hipHostFn_t, unsigned, unsigned) __attribute__((weak));
hipError_t hipGraphRetainUserObject(hipGraph_t, struct hipUserObject*, unsigned, unsigned) __attribute__((weak));
}

template <class F>
static hipGraph_t captured(F work) {
  hipGraph_t graph;
  hipStream_t stream = new_stream();
  OK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
  work(stream);
  OK(hipStreamEndCapture(stream, &graph));
  return graph;
}

static hipGraphExec_t instantiated(hipGraph_t graph) {
  hipGraphExec_t executable;
  OK(hipGraphInstantiate(&executable, graph, nullptr, nullptr, 0));
  return executable;
}

CASE(a_child_graph_is_a_copy_that_can_be_edited_in_place) {
  int* number = pinned_zero();
  auto appending = [=](int digit) { return captured([=](hipStream_t stream) { append_digit<<<1, 1, 0, stream>>>(number, digit); }); };
  hipGraph_t parent = appending(1), original = appending(2), child;
  hipGraphNode_t first, holder, inner, added;
  size_t one = 1;
  OK(hipGraphGetNodes(parent, &first, &one));
  OK(hipGraphAddChildGraphNode(&holder, parent, &first, 1, original));
  OK(hipGraphDestroy(original));
  OK(hipGraphChildGraphNodeGetGraph(holder, &child));
  OK(hipGraphGetNodes(child, &inner, &one));
  hipGraphExec_t before = instantiated(parent);
  OK(hipGraphAddChildGraphNode(&added, child, &inner, 1, appending(3)));
  OK(hipGraphLaunch(instantiated(parent), 0));
  finish();
  OK(hipGraphLaunch(before, 0));
  finish();
  CHECK(*number == 12312);
}

//! not amd: it needs virtual memory management
CASE(a_graph_allocates_and_frees_memory) {
  int *result = pinned_zero(), *scratch, *again, *kept;
  hipGraphExec_t graph = instantiated(captured([&](hipStream_t stream) {
    OK(hipMallocAsync((void**)&scratch, 1 << 20, stream));
    OK(hipFreeAsync(scratch, stream));
    OK(hipMallocAsync((void**)&again, 4096, stream));
    OK(hipMallocAsync((void**)&kept, 4096, stream));
    OK(hipMemsetAsync(again, 0, 4, stream));
    append_digit<<<1, 1, 0, stream>>>(again, 7);
    OK(hipMemcpyAsync(kept, again, 4, hipMemcpyDeviceToDevice, stream));
    OK(hipFreeAsync(again, stream));
  }));
  CHECK(again == scratch && kept != scratch);
  GIVES(hipErrorInvalidValue, hipFree(kept));
  OK(hipGraphLaunch(graph, 0));
  GIVES(hipErrorInvalidValue, hipGraphLaunch(graph, 0));
  OK(hipFree(kept));
  OK(hipGraphLaunch(graph, 0));
  OK(hipGraphExecDestroy(graph));
  OK(hipMemcpy(result, kept, 4, hipMemcpyDeviceToHost));
  CHECK(*result == 7);
  OK(hipFreeAsync(kept, 0));
}

CASE(a_user_object_outlives_the_last_launch) {
  static std::atomic<int> destroyed;
  hipUserObject* object;
  int* number = pinned_zero();
  hipGraph_t graph = captured([=](hipStream_t stream) { increment<<<1, 1, 0, stream>>>(number); });
  OK(hipUserObjectCreate(&object, nullptr, [](void*) { destroyed++; }, 1, 1));
  OK(hipGraphRetainUserObject(graph, object, 1, 1));
  hipGraphExec_t executable = instantiated(graph);
  OK(hipGraphDestroy(graph));
  hipStream_t stream = new_stream();
  Gate gate(stream);
  OK(hipGraphLaunch(executable, stream));
  DIFFERS(OK(hipGraphExecDestroy(executable)));
  CHECK(destroyed == 0);
  gate.open();
  finish();
  CHECK(*number == 1);
  DIFFERS(CHECK(destroyed == 1));
}

CASE(allocating_spoils_a_capture_according_to_its_mode) {
  for (auto mode : {hipStreamCaptureModeGlobal, hipStreamCaptureModeThreadLocal, hipStreamCaptureModeRelaxed})
    for (bool is_own_thread : {false, true}) {
      hipStream_t stream = new_stream();
      hipGraph_t graph;
      hipError_t status;
      void* memory;
      OK(hipStreamBeginCapture(stream, mode));
      auto allocate = [&] { status = hipMalloc(&memory, 8), (void)hipGetLastError(); };
      is_own_thread ? allocate() : std::thread(allocate).join();
      bool spoils = mode == hipStreamCaptureModeGlobal || (mode == hipStreamCaptureModeThreadLocal && is_own_thread);
      CHECK(status == (spoils ? hipErrorStreamCaptureUnsupported : hipSuccess));
      CHECK(hipStreamEndCapture(stream, &graph) == (spoils ? hipErrorStreamCaptureInvalidated : hipSuccess));
    }
}

CASE(nodes_are_added_by_hand_during_a_capture) {
  int* number = pinned_zero();
  OK(hipGraphLaunch(instantiated(captured([&](hipStream_t stream) {
    hipStreamCaptureStatus status;
    hipGraph_t graph;
    const hipGraphNode_t* last;
    hipGraphNode_t added;
    size_t count;
    int digit = 2;
    void* arguments[] = {&number, &digit};
    hipKernelNodeParams launch = {1, nullptr, (void*)append_digit, 1, arguments, 0};
    append_digit<<<1, 1, 0, stream>>>(number, 1);
    OK(hipStreamGetCaptureInfo_v2(stream, &status, nullptr, &graph, &last, &count));
    OK(hipGraphAddKernelNode(&added, graph, last, count, &launch));
    OK(hipStreamUpdateCaptureDependencies(stream, &added, 1, hipStreamSetCaptureDependencies));
    append_digit<<<1, 1, 0, stream>>>(number, 3);
  })), 0));
  finish();
  CHECK(*number == 123);
}

//! options: --devices 2
//! not amd: it runs every node on the launching device
CASE(a_graph_spans_devices) {
  int* number = pinned_zero();
  OK(hipSetDevice(1));
  hipStream_t there = new_stream();
  hipEvent_t done = new_event();
  OK(hipSetDevice(0));
  hipEvent_t ready = new_event();
  OK(hipGraphLaunch(instantiated(captured([&](hipStream_t here) {
    append_digit<<<1, 1, 0, here>>>(number, 1);
    OK(hipEventRecord(ready, here));
    OK(hipStreamWaitEvent(there, ready, 0));
    append_digit<<<1, 1, 0, there>>>(number, 2);
    OK(hipEventRecord(done, there));
    OK(hipStreamWaitEvent(here, done, 0));
    append_digit<<<1, 1, 0, here>>>(number, 3);
  })), 0));
  finish();
  CHECK(*number == 123);
}
