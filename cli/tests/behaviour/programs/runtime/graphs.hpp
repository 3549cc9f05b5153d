static hipGraphExec_t instantiate(hipGraph_t graph) {
  hipGraphExec_t executable;
  OK(hipGraphInstantiate(&executable, graph, nullptr, nullptr, 0));
  OK(hipGraphDestroy(graph));
  return executable;
}

static hipStreamCaptureStatus capture_status(hipStream_t stream) {
  hipStreamCaptureStatus status;
  OK(hipStreamIsCapturing(stream, &status));
  return status;
}

CASE(captured_work_runs_only_when_launched) {
  Buffer<int> number(std::vector<int>{9});
  int* result = pinned_zero();
  hipStream_t stream = new_stream();
  hipGraph_t graph;
  OK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
  CHECK(capture_status(stream) == hipStreamCaptureStatusActive);
  OK(hipMemsetAsync(number.data, 0, sizeof(int), stream));
  for (int digit : {1, 2}) append_digit<<<1, 1, 0, stream>>>(number.data, digit);
  OK(hipMemcpyAsync(result, number.data, sizeof(int), hipMemcpyDeviceToHost, stream));
  OK(hipLaunchHostFunc(stream, [](void* result) { *(int*)result += 100; }, result));
  OK(hipStreamEndCapture(stream, &graph));
  CHECK(capture_status(stream) == hipStreamCaptureStatusNone && number.read()[0] == 9);

  size_t nodes;
  OK(hipGraphGetNodes(graph, nullptr, &nodes));
  CHECK(nodes == 5);
  hipGraphExec_t executable = instantiate(graph);
  for (int launch = 0; launch < 2; launch++) OK(hipGraphLaunch(executable, stream));
  OK(hipGraphExecDestroy(executable));
  OK(hipStreamSynchronize(stream));
  CHECK(*result == 112);
  GIVES(hipErrorInvalidValue, hipGraphLaunch(executable, stream));
  GIVES(hipErrorIllegalState, hipGraphDestroy(graph));
  GIVES(hipErrorInvalidValue, hipGraphDestroy(nullptr));
}

CASE(capture_follows_events_into_other_streams) {
  int* number = pinned_zero();
  hipStream_t origin = new_stream(), branch = new_stream();
  hipEvent_t fork = new_event(), join = new_event();
  hipGraph_t graph;
  for (bool joined : {false, true}) {
    if (!joined && on_amd()) continue;
    OK(hipStreamBeginCapture(origin, hipStreamCaptureModeGlobal));
    append_digit<<<1, 1, 0, origin>>>(number, 1);
    OK(hipEventRecord(fork, origin));
    OK(hipStreamWaitEvent(branch, fork, 0));
    append_digit<<<1, 1, 0, branch>>>(number, 2);
    OK(hipEventRecord(join, branch));
    if (joined) OK(hipStreamWaitEvent(origin, join, 0));
    append_digit<<<1, 1, 0, origin>>>(number, 3);
    GIVES((joined ? hipSuccess : hipErrorStreamCaptureUnjoined), hipStreamEndCapture(origin, &graph));
    CHECK(capture_status(branch) == hipStreamCaptureStatusNone);
  }
  OK(hipGraphLaunch(instantiate(graph), 0));
  finish();
  CHECK(*number == 123);
}

CASE(waiting_invalidates_a_capture) {
  Buffer<int> number(1);
  hipStream_t stream = new_stream();
  hipGraph_t graph;
  int copy;
  GIVES(hipErrorStreamCaptureUnsupported, hipStreamBeginCapture(0, hipStreamCaptureModeGlobal));
  GIVES(hipErrorIllegalState, hipStreamEndCapture(stream, &graph));
  for (int way = 0; way < 3; way++) {
    OK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
    GIVES(hipErrorIllegalState, hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
    if (way == 0) GIVES(hipErrorStreamCaptureUnsupported, hipDeviceSynchronize());
    if (way == 1) GIVES(hipErrorStreamCaptureUnsupported, hipStreamSynchronize(stream));
    if (way == 2) GIVES(hipErrorStreamCaptureImplicit, hipMemcpy(&copy, number.data, 4, hipMemcpyDeviceToHost));
    CHECK(capture_status(stream) == hipStreamCaptureStatusInvalidated);
    GIVES(hipErrorStreamCaptureInvalidated, hipMemsetAsync(number.data, 0, 4, stream));
    GIVES(hipErrorStreamCaptureInvalidated, hipStreamEndCapture(stream, &graph));
    CHECK(!graph);
  }
  DIFFERS(OK(hipStreamSynchronize(stream)));
}

CASE(a_graph_built_by_hand_runs_in_dependency_order) {
  Buffer<int> number(std::vector<int>{9});
  int result = 0, digit;
  hipGraph_t graph;
  hipGraphNode_t digits[2], clear, copy, nothing, report;
  OK(hipGraphCreate(&graph, 0));
  void* arguments[] = {&number.data, &digit};
  hipKernelNodeParams kernel = {dim3(1), nullptr, (void*)append_digit, dim3(1), arguments, 0};
  for (digit = 1; digit <= 2; digit++) OK(hipGraphAddKernelNode(&digits[digit - 1], graph, nullptr, 0, &kernel));
  hipMemsetParams fill = {number.data, 4, 1, 0, 7, 1};
  OK(hipGraphAddMemsetNode(&clear, graph, nullptr, 0, &fill));
  hipGraphNode_t from[] = {clear, digits[1]}, to[] = {digits[1], digits[0]};
  OK(hipGraphAddDependencies(graph, from, to, 2));
  OK(hipGraphAddEmptyNode(&nothing, graph, digits, 2));
  OK(hipGraphAddMemcpyNode1D(&copy, graph, &nothing, 1, &result, number.data, 4, hipMemcpyDeviceToHost));
  hipHostNodeParams negate = {[](void* result) { *(int*)result *= -1; }, &result};
  OK(hipGraphAddHostNode(&report, graph, &copy, 1, &negate));

  hipGraphExec_t executable, cyclic;
  OK(hipGraphInstantiateWithFlags(&executable, graph, 0));
  OK(hipGraphAddDependencies(graph, &report, &clear, 1));
  GIVES(hipErrorInvalidValue, hipGraphInstantiateWithFlags(&cyclic, graph, 0));
  OK(hipGraphLaunch(executable, 0));
  finish();
  CHECK(result == -721);
}
