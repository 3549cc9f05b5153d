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

//! not amd: the stream goes on capturing
CASE(a_spoiled_capture_leaves_its_stream_usable) {
  int* number = pinned_zero();
  hipStream_t stream = new_stream();
  hipGraph_t graph;
  OK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
  append_digit<<<1, 1, 0, stream>>>(number, 1);
  GIVES(hipErrorStreamCaptureUnsupported, hipStreamQuery(stream));
  GIVES(hipErrorStreamCaptureInvalidated, hipStreamEndCapture(stream, &graph));
  append_digit<<<1, 1, 0, stream>>>(number, 2);
  OK(hipStreamSynchronize(stream));
  CHECK(*number == 2);
  OK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
  OK(hipStreamEndCapture(stream, &graph));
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

static hipGraph_t capture_digits(hipStream_t stream, int* number, std::vector<int> digits) {
  hipGraph_t graph;
  OK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
  OK(hipMemsetD32Async(number, 9, 1, stream));
  for (int digit : digits) append_digit<<<1, 1, 0, stream>>>(number, digit);
  OK(hipStreamEndCapture(stream, &graph));
  return graph;
}

// The nodes of a graph that is one chain, in order.
static std::vector<hipGraphNode_t> chain_of(hipGraph_t graph) {
  std::vector<hipGraphNode_t> chain(1);
  size_t count = 1;
  OK(hipGraphGetRootNodes(graph, chain.data(), &count));
  for (hipGraphNode_t next; hipGraphNodeGetDependentNodes(chain.back(), &next, &count) == hipSuccess && count;) chain.push_back(next);
  return chain;
}

static int run(hipGraphExec_t executable, const Buffer<int>& number) {
  OK(hipGraphLaunch(executable, 0));
  return number.read()[0];
}

CASE(a_captured_graph_is_read_back_and_changed) {
  Buffer<int> number(1);
  hipGraph_t graph = capture_digits(new_stream(), number.data, {1, 2}), copy;
  auto nodes = chain_of(graph);
  hipGraphNodeType type;
  hipMemsetParams fill;
  hipKernelNodeParams kernel;
  OK(hipGraphNodeGetType(nodes.at(0), &type));
  OK(hipGraphMemsetNodeGetParams(nodes[0], &fill));
  // By number, because HIP 5.2 counted from 1, and its soname is that of 5.7.
  CHECK(int(type) == 2 && fill.dst == number.data && fill.value == 9 && fill.elementSize == 4);
  GIVES(hipErrorInvalidValue, hipGraphKernelNodeGetParams(nodes[0], &kernel));
  OK(hipGraphKernelNodeGetParams(nodes.at(2), &kernel));
  CHECK(kernel.func == (void*)append_digit && kernel.gridDim.x == 1 && *(int*)kernel.kernelParams[1] == 2);

  OK(hipGraphClone(&copy, graph));
  int digit = 7;
  void* arguments[] = {&number.data, &digit};
  kernel.kernelParams = arguments, fill.value = 5;
  OK(hipGraphKernelNodeSetParams(nodes[2], &kernel));
  OK(hipGraphMemsetNodeSetParams(nodes[0], &fill));

  hipGraphNode_t twins[3], from[3], to[3];
  size_t edges = 3;
  for (int i = 0; i < 3; i++) OK(hipGraphNodeFindInClone(&twins[i], nodes[i], copy));
  OK(hipGraphRemoveDependencies(copy, &twins[0], &twins[1], 1));
  GIVES(hipErrorInvalidValue, hipGraphRemoveDependencies(copy, &twins[0], &twins[1], 1));
  OK(hipGraphDestroyNode(twins[1]));
  OK(hipGraphAddDependencies(copy, &twins[0], &twins[2], 1));
  OK(hipGraphGetEdges(copy, from, to, &edges));
  CHECK(edges == 1 && from[0] == twins[0] && to[0] == twins[2] && !from[1]);
  GIVES(hipErrorInvalidValue, hipGraphNodeFindInClone(from, nodes[1], copy));
  CHECK(run(instantiate(graph), number) == 517 && run(instantiate(copy), number) == 92);
}

// HIP 5.2 neither declares nor exports this.
extern "C" hipError_t hipGraphNodeSetEnabled(hipGraphExec_t, hipGraphNode_t, unsigned) __attribute__((weak));

CASE(an_instantiated_graph_is_updated) {
  Buffer<int> number(1);
  hipStream_t stream = new_stream();
  hipGraph_t graph = capture_digits(stream, number.data, {1, 2});
  auto nodes = chain_of(graph);
  hipGraphExec_t executable;
  hipGraphNode_t culprit;
  hipGraphExecUpdateResult verdict;
  OK(hipGraphInstantiateWithFlags(&executable, graph, 0));
  OK(hipGraphExecUpdate(executable, capture_digits(stream, number.data, {3, 4}), &culprit, &verdict));
  CHECK(verdict == hipGraphExecUpdateSuccess && run(executable, number) == 934);
  GIVES(hipErrorGraphExecUpdateFailure, hipGraphExecUpdate(executable, capture_digits(stream, number.data, {5}), &culprit, &verdict));
  CHECK(verdict == hipGraphExecUpdateErrorTopologyChanged && run(executable, number) == 934);

  int digit = 8;
  void* arguments[] = {&number.data, &digit};
  hipKernelNodeParams kernel = {dim3(1), nullptr, (void*)append_digit, dim3(1), arguments, 0};
  OK(hipGraphExecKernelNodeSetParams(executable, nodes[1], &kernel));
  GIVES(hipErrorInvalidValue, hipGraphExecKernelNodeSetParams(executable, nodes[0], &kernel));
  CHECK(run(executable, number) == 984);
  OK(hipGraphNodeSetEnabled(executable, nodes[2], 0));
  CHECK(run(executable, number) == 98 && run(instantiate(graph), number) == 912);
}

// HIP 5.2 neither declares nor exports this.
extern "C" hipError_t hipGraphDebugDotPrint(hipGraph_t, const char*, unsigned) __attribute__((weak));

CASE(a_graph_is_drawn) {
  Buffer<int> number(1);
  std::string path = "/proc/self/fd/" + std::to_string(fileno(std::tmpfile()));
  OK(hipGraphDebugDotPrint(capture_digits(new_stream(), number.data, {1}), path.c_str(), 0));
  std::ifstream file(path);
  std::string text(std::istreambuf_iterator<char>(file), {});
  CHECK(text.find("digraph") == 0 && text.find("append_digit") != text.npos && text.find("->") != text.npos);
}

__device__ int graph_variable[2];

CASE(graphs_meet_through_an_event_and_a_variable) {
  int *values = pinned_zero(), *result = pinned_zero();
  hipStream_t first = new_stream(), second = new_stream();
  hipEvent_t event = new_event(), found;
  hipGraph_t writer, reader;
  hipGraphNode_t store, record, wait, load;
  OK(hipGraphCreate(&writer, 0));
  OK(hipGraphCreate(&reader, 0));
  OK(hipGraphAddMemcpyNodeToSymbol(&store, writer, nullptr, 0, HIP_SYMBOL(graph_variable), values, 4, 4, hipMemcpyHostToDevice));
  OK(hipGraphAddEventRecordNode(&record, writer, &store, 1, event));
  OK(hipGraphAddEventWaitNode(&wait, reader, nullptr, 0, event));
  OK(hipGraphAddMemcpyNodeFromSymbol(&load, reader, &wait, 1, result, HIP_SYMBOL(graph_variable), 4, 4, hipMemcpyDeviceToHost));
  OK(hipGraphEventWaitNodeGetEvent(wait, &found));
  CHECK(found == event);
  GIVES(hipErrorInvalidValue, hipGraphEventWaitNodeGetEvent(record, &found));

  hipGraphExec_t write = instantiate(writer), read = instantiate(reader);
  Gate gate(first);
  OK(hipGraphLaunch(write, first));
  OK(hipGraphLaunch(read, second));
  *values = 42;
  gate.open();
  OK(hipStreamSynchronize(second));
  CHECK(*result == 42);
}
