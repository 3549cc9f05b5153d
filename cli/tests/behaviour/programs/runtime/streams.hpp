CASE(stream_handles) {
  hipStream_t stream;
  unsigned flags;
  int least, greatest, priority;
  OK(hipDeviceGetStreamPriorityRange(&least, &greatest));
  OK(hipStreamCreateWithPriority(&stream, hipStreamNonBlocking, -100));
  OK(hipStreamGetFlags(stream, &flags));
  OK(hipStreamGetPriority(stream, &priority));
  CHECK(flags == hipStreamNonBlocking && priority == greatest);
  OK(hipStreamDestroy(stream));
  GIVES(hipErrorContextIsDestroyed, hipStreamQuery(stream));
  new_stream();
  DIFFERS(GIVES(hipErrorContextIsDestroyed, hipStreamSynchronize(stream)));
  DIFFERS(GIVES(hipErrorContextIsDestroyed, hipStreamDestroy(stream)));
  GIVES(hipErrorContextIsDestroyed, hipStreamQuery((hipStream_t)new_event()));
  GIVES(hipErrorInvalidHandle, hipStreamDestroy(nullptr));
  GIVES(hipErrorInvalidValue, hipStreamCreateWithFlags(&stream, 8));
}

CASE(the_null_stream_orders_itself_with_blocking_streams) {
  int* number = pinned_zero();
  hipStream_t first = new_stream(), last = new_stream();
  Gate gate(first);
  append_digit<<<1, 1, 0, first>>>(number, 1);
  append_digit<<<1, 1>>>(number, 2);
  append_digit<<<1, 1, 0, hipStreamPerThread>>>(number, 3);
  append_digit<<<1, 1>>>(number, 4);
  append_digit<<<1, 1, 0, last>>>(number, 5);
  GIVES(hipErrorNotReady, hipStreamQuery(last));
  CHECK(*number == 0);
  gate.open();
  OK(hipStreamSynchronize(0));
  CHECK(*number == 12345);
}

CASE(non_blocking_streams_ignore_the_null_stream) {
  int* number = pinned_zero();
  hipStream_t held = new_stream(hipStreamNonBlocking), free = new_stream(hipStreamNonBlocking);
  Gate held_gate(held), null_gate(0);
  append_digit<<<1, 1, 0, held>>>(number, 3);
  append_digit<<<1, 1>>>(number, 2);
  append_digit<<<1, 1, 0, free>>>(number, 1);
  OK(hipStreamSynchronize(free));
  null_gate.open();
  OK(hipStreamSynchronize(0));
  held_gate.open();
  finish();
  CHECK(*number == 123);
}

//! not amd: it waits for the stream
CASE(a_destroyed_stream_finishes_its_work) {
  int* number = pinned_zero();
  hipStream_t stream = new_stream();
  Gate gate(stream);
  append_digit<<<1, 1, 0, stream>>>(number, 1);
  OK(hipStreamDestroy(stream));
  append_digit<<<1, 1>>>(number, 2);
  gate.open();
  finish();
  CHECK(*number == 12);
}

CASE(a_waiting_thread_does_not_block_others) {
  hipStream_t held = new_stream(hipStreamNonBlocking);
  Gate gate(held);
  std::thread waiter([] { OK(hipDeviceSynchronize()); });
  for (int round = 0; round < 20; round++) {
    int* number = pinned_zero();
    hipStream_t stream = new_stream();
    append_digit<<<1, 1, 0, stream>>>(number, 1);
    OK(hipStreamSynchronize(stream));
    OK(hipStreamDestroy(stream));
    CHECK(*number == 1);
  }
  gate.open();
  waiter.join();
}

CASE(host_functions_run_in_stream_order) {
  static hipStream_t stream = new_stream();
  int* number = pinned_zero();
  append_digit<<<1, 1, 0, stream>>>(number, 1);
  OK(hipLaunchHostFunc(stream, [](void* number) { *(int*)number *= 2; }, number));
  append_digit<<<1, 1, 0, stream>>>(number, 3);
  auto callback = [](hipStream_t given, hipError_t status, void* number) {
    if (given == stream && status == hipSuccess) *(int*)number *= -1;
  };
  OK(hipStreamAddCallback(stream, callback, number, 0));
  OK(hipStreamSynchronize(stream));
  CHECK(*number == -23);
  GIVES(hipErrorInvalidValue, hipLaunchHostFunc(stream, nullptr, nullptr));
}

//! stdout: leaving
//! not amd: it hangs
CASE(exit_from_a_host_function) {
  increment<<<1, 1>>>(pinned_zero());
  OK(hipLaunchHostFunc(0, [](void*) { std::puts("leaving"), std::exit(0); }, nullptr));
  for (;;) pause();
}

CASE(a_stream_waits_for_the_record_current_at_the_call) {
  int* number = pinned_zero();
  hipStream_t producer = new_stream(), consumer = new_stream(), idle = new_stream();
  hipEvent_t event = new_event();
  Gate gate(producer);
  append_digit<<<1, 1, 0, producer>>>(number, 1);
  OK(hipEventRecord(event, producer));
  GIVES(hipErrorNotReady, hipEventQuery(event));
  OK(hipStreamWaitEvent(consumer, event, 0));
  OK(hipEventRecord(event, idle));
  OK(hipEventSynchronize(event));
  OK(hipEventDestroy(event));
  append_digit<<<1, 1, 0, consumer>>>(number, 2);
  GIVES(hipErrorNotReady, hipStreamQuery(consumer));
  gate.open();
  OK(hipStreamSynchronize(consumer));
  CHECK(*number == 12);
  DIFFERS(GIVES(hipErrorInvalidHandle, hipEventQuery(event)));
}

CASE(recording_always_places_a_new_marker) {
  hipStream_t stream = new_stream();
  hipEvent_t first = new_event(), second = new_event();
  float milliseconds;
  OK(hipEventRecord(first, stream));
  OK(hipEventSynchronize(first));
  // Nothing is queued between any two of these.
  for (hipEvent_t later : {second, first}) {
    usleep(20000);
    OK(hipEventRecord(later, stream));
    OK(hipEventSynchronize(later));
    OK(hipEventElapsedTime(&milliseconds, later == first ? second : first, later));
    CHECK(milliseconds >= 19);
  }
}

CASE(event_timing) {
  hipEvent_t start = new_event(), stop = new_event(), untimed = new_event(hipEventDisableTiming);
  float forward, backward;
  OK(hipEventQuery(start));
  OK(hipEventSynchronize(start));
  OK(hipStreamWaitEvent(0, start, 0));
  GIVES(hipErrorInvalidHandle, hipEventElapsedTime(&forward, start, stop));
  OK(hipEventRecord(start, 0));
  Gate gate(0);
  OK(hipEventRecord(untimed, 0));
  OK(hipEventRecord(stop, 0));
  GIVES(hipErrorNotReady, hipEventElapsedTime(&forward, start, stop));
  gate.open();
  OK(hipEventSynchronize(stop));
  OK(hipEventElapsedTime(&forward, start, stop));
  OK(hipEventElapsedTime(&backward, stop, start));
  CHECK(forward > 0 && backward == -forward);
  GIVES(hipErrorInvalidHandle, hipEventElapsedTime(&forward, start, untimed));
  GIVES(hipErrorInvalidHandle, hipEventRecord(nullptr, 0));
  GIVES(hipErrorInvalidValue, hipEventCreateWithFlags(&start, hipEventInterprocess));
}

// More streams than a GPU has queues, each held back by the one that was made after it.
CASE(a_chain_through_many_streams) {
  Buffer<int> count(1);
  int* seen;
  OK(hipHostMalloc(&seen, 40 * sizeof(int)));
  auto streams = tabulate(40, [](int) { return new_stream(hipStreamNonBlocking); });
  hipEvent_t event = new_event(hipEventDisableTiming);
  for (int i = 39; i >= 0; i--) {
    OK(hipStreamWaitEvent(streams[i], event, 0));
    increment<<<1, 1, 0, streams[i]>>>(count.data);
    OK(hipMemcpyAsync(seen + i, count.data, sizeof(int), hipMemcpyDeviceToHost, streams[i]));
    if (i % 3 == 0) OK(hipLaunchHostFunc(streams[i], [](void* seen) { *(int*)seen *= -1; }, seen + i));
    OK(hipEventRecord(event, streams[i]));
  }
  OK(hipEventSynchronize(event));
  SAME(std::vector<int>(seen, seen + 40), tabulate(40, [](int i) { return (40 - i) * (i % 3 ? 1 : -1); }));
}

CASE(more_launches_than_a_queue_holds) {
  Buffer<int> count(1);
  for (int launch = 0; launch < 40000; launch++) increment<<<1, 1>>>(count.data);
  CHECK(count.read()[0] == 40000);
}

CASE(a_stream_waits_for_a_value) {
  Buffer<uint64_t> on_device(1);
  uint64_t* signal;
  int* number = pinned_zero();
  OK(hipExtMallocWithFlags((void**)&signal, sizeof *signal, hipMallocSignalMemory));
  hipStream_t waiter = new_stream(hipStreamNonBlocking), writer = new_stream(hipStreamNonBlocking);
  const struct {
    unsigned comparison;
    uint64_t wanted, mask, fails, holds;
  } waits[] = {
      {hipStreamWaitValueGte, 1ull << 40, ~0ull, 1ull << 39, 3ull << 40},
      {hipStreamWaitValueEq, 5, 0xf, 0x54, 0x45},
      {hipStreamWaitValueAnd, 6, ~0ull, 9, 4},
      {hipStreamWaitValueNor, 1, 3, 2, 0xd},
  };
  for (uint64_t* word : {signal, on_device.data})
    for (auto wait : waits) {
      int before = *number;
      OK(hipStreamWriteValue64(waiter, word, wait.fails, 0));
      OK(hipStreamSynchronize(waiter));
      OK(hipStreamWaitValue64(waiter, word, wait.wanted, wait.comparison, wait.mask));
      increment<<<1, 1, 0, waiter>>>(number);
      usleep(3000);
      CHECK(*number == before);
      OK(hipStreamWriteValue64(writer, word, wait.holds, 0));
      OK(hipStreamSynchronize(waiter));
      CHECK(*number == before + 1);
    }
  OK(hipStreamWriteValue32(writer, number, 77, 0));
  OK(hipStreamWaitValue32(waiter, number, 77, hipStreamWaitValueEq, ~0u));
  OK(hipStreamSynchronize(waiter));
  CHECK(*number == 77);
  GIVES(hipErrorInvalidValue, hipStreamWaitValue32(waiter, number, 0, 4, ~0u));
  GIVES(hipErrorInvalidValue, hipStreamWriteValue64(waiter, &number, 0, 0));
}
