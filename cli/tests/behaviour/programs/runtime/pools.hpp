static uint64_t pool_bytes(hipMemPool_t pool, hipMemPoolAttr which) {
  uint64_t bytes;
  OK(hipMemPoolGetAttribute(pool, which, &bytes));
  return bytes;
}

static hipMemPool_t new_pool() {
  hipMemPoolProps properties = {hipMemAllocationTypePinned, hipMemHandleTypeNone, {hipMemLocationTypeDevice, 0}};
  hipMemPool_t pool;
  OK(hipMemPoolCreate(&pool, &properties));
  return pool;
}

CASE(pool_memory_is_reused_only_in_stream_order) {
  hipStream_t held = new_stream(hipStreamNonBlocking), other = new_stream(hipStreamNonBlocking);
  int *result = pinned_zero(), *first, *again, *elsewhere;
  OK(hipMallocAsync((void**)&first, 4096, held));
  Gate gate(held);
  OK(hipMemsetAsync(first, 0, 4, held));
  append_digit<<<1, 1, 0, held>>>(first, 7);
  OK(hipMemcpyAsync(result, first, 4, hipMemcpyDeviceToHost, held));
  OK(hipFreeAsync(first, held));
  OK(hipMallocAsync((void**)&elsewhere, 4096, other));
  OK(hipMallocAsync((void**)&again, 4096, held));
  CHECK(elsewhere != first && again == first);
  gate.open();
  OK(hipStreamSynchronize(held));
  CHECK(*result == 7);
  OK(hipFree(again));
  OK(hipFreeAsync(elsewhere, other));
  DIFFERS(GIVES(hipErrorInvalidValue, hipFreeAsync(elsewhere, other)));
  GIVES(hipErrorInvalidValue, hipFreeAsync(nullptr, other));
}

CASE(a_pool_keeps_up_to_its_threshold) {
  const uint64_t size = 8 << 20;
  hipMemPool_t pool = new_pool();
  hipStream_t stream = new_stream();
  void* memory;
  for (uint64_t threshold : {uint64_t(0), 2 * size}) {
    OK(hipMemPoolSetAttribute(pool, hipMemPoolAttrReleaseThreshold, &threshold));
    OK(hipMallocFromPoolAsync(&memory, size, pool, stream));
    CHECK(pool_bytes(pool, hipMemPoolAttrUsedMemCurrent) == size);
    OK(hipFreeAsync(memory, stream));
    OK(hipStreamSynchronize(stream));
    CHECK(pool_bytes(pool, hipMemPoolAttrUsedMemCurrent) == 0 && pool_bytes(pool, hipMemPoolAttrUsedMemHigh) == size);
    CHECK(pool_bytes(pool, hipMemPoolAttrReservedMemCurrent) == (threshold ? size : 0));
  }
  OK(hipMemPoolTrimTo(pool, 0));
  CHECK(pool_bytes(pool, hipMemPoolAttrReservedMemCurrent) == 0);
  GIVES(hipErrorOutOfMemory, hipMallocFromPoolAsync(&memory, size_t(1) << 50, pool, stream));
  CHECK(pool_bytes(pool, hipMemPoolAttrReservedMemCurrent) == 0);
}

CASE(a_pool_can_be_told_not_to_reuse_by_chance) {
  hipMemPool_t pool = new_pool();
  hipStream_t one = new_stream(hipStreamNonBlocking), other = new_stream(hipStreamNonBlocking);
  int no = 0;
  void *first, *second;
  OK(hipMemPoolSetAttribute(pool, hipMemPoolReuseAllowOpportunistic, &no));
  OK(hipMallocFromPoolAsync(&first, 8 << 20, pool, one));
  OK(hipFreeAsync(first, one));
  usleep(20000);
  OK(hipMallocFromPoolAsync(&second, 8 << 20, pool, other));
  CHECK(first != second);
}

CASE(memory_outlives_its_pool) {
  hipMemPool_t pool = new_pool(), current, usual;
  int *number, found;
  OK(hipDeviceSetMemPool(0, pool));
  OK(hipMallocAsync((void**)&number, 4, 0));
  CHECK(pool_bytes(pool, hipMemPoolAttrUsedMemCurrent) >= 4);
  OK(hipMemPoolDestroy(pool));
  OK(hipDeviceGetMemPool(&current, 0));
  OK(hipDeviceGetDefaultMemPool(&usual, 0));
  CHECK(current == usual && attribute(hipDeviceAttributeMemoryPoolsSupported));
  GIVES(hipErrorInvalidValue, hipMemPoolDestroy(usual));

  OK(hipMemsetAsync(number, 1, 4, 0));
  OK(hipMemcpy(&found, number, 4, hipMemcpyDeviceToHost));
  CHECK(found == 0x01010101);
  OK(hipFreeAsync(number, 0));
  finish();
}
