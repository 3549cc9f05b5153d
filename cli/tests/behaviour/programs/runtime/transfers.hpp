// Some memory, with what it should hold.
struct Arena {
  static constexpr size_t SIZE = 6 << 20;
  uint8_t* memory;
  std::vector<uint8_t> model;
  bool is_fillable = true;
};

// Random boxes at every alignment, from a byte to more than a backend would stage at once.
static void copy_and_fill_at_random(std::vector<Arena> arenas) {
  uint64_t draws = 0;
  auto below = [&](size_t limit) { return noise(draws++) % limit; };
  for (Arena& arena : arenas) {
    arena.model = tabulate(Arena::SIZE, [&](size_t) { return uint8_t(below(256)); });
    OK(hipMemcpy(arena.memory, arena.model.data(), Arena::SIZE, hipMemcpyDefault));
  }
  hipStream_t stream = new_stream();
  for (int round = 0; round < 150; round++) {
    size_t unit = below(2) ? 4 : 1, height = below(3) ? 1 + below(40) : 1;
    size_t width = unit * (1 + below((below(4) ? 300 : 5 << 20) / height / unit));
    struct End {
      Arena& arena;
      size_t pitch, offset;
    };
    auto end_in = [&](Arena& arena) {
      size_t pitch = width + unit * below(3);
      return End{arena, pitch, unit * below((Arena::SIZE - pitch * height) / unit)};
    };
    End to = end_in(arenas[below(arenas.size())]), from = end_in(arenas[below(arenas.size())]);
    uint8_t *target = to.arena.memory + to.offset, *model = &to.arena.model[to.offset];
    if (&to.arena != &from.arena) {
      OK(hipMemcpy2DAsync(target, to.pitch, from.arena.memory + from.offset, from.pitch, width, height, hipMemcpyDefault, stream));
      for (size_t y = 0; y < height; y++) std::memcpy(model + y * to.pitch, &from.arena.model[from.offset + y * from.pitch], width);
    } else if (to.arena.is_fillable) {
      OK(hipMemset2DAsync(target, to.pitch, round, width, height, stream));
      for (size_t y = 0; y < height; y++) std::memset(model + y * to.pitch, round, width);
    }
  }
  OK(hipStreamSynchronize(stream));
  for (Arena& arena : arenas) {
    std::vector<uint8_t> found(Arena::SIZE);
    OK(hipMemcpy(found.data(), arena.memory, Arena::SIZE, hipMemcpyDefault));
    SAME(found, arena.model);
  }
}

static Arena device_arena(int device) {
  uint8_t* memory;
  OK(hipSetDevice(device));
  OK(hipMalloc(&memory, Arena::SIZE));
  return {memory};
}

CASE(random_copies_and_fills_among_all_kinds_of_memory) {
  uint8_t *pinned, *registered = new uint8_t[Arena::SIZE];
  OK(hipHostMalloc(&pinned, Arena::SIZE));
  OK(hipHostRegister(registered, Arena::SIZE, 0));
  // Of host memory, AMD's runtime fills only the first row.
  copy_and_fill_at_random({device_arena(0), device_arena(0), {pinned, {}, !on_amd()}, {registered, {}, !on_amd()}, {new uint8_t[Arena::SIZE], {}, false}});
}

//! options: --devices 2
CASE(random_copies_and_fills_between_devices) { copy_and_fill_at_random({device_arena(0), device_arena(1)}); }

CASE(a_long_fill_keeps_its_pattern_in_step) {
  const size_t count = (3 << 20) + 1;
  Buffer<uint16_t> halves(count + 2);
  OK(hipMemsetD16(halves.data + 1, 0x1234, count));
  SAME(halves.read(), tabulate(count + 2, [&](size_t i) -> uint16_t { return i >= 1 && i <= count ? 0x1234 : 0; }));
}

__device__ int travelling[3] = {1, 2, 3};

//! options: --devices 2
//! not amd: it gives hipErrorInvalidValue
CASE(a_variable_is_copied_between_devices) {
  int *on[2], found[3];
  for (int device : {1, 0}) {
    OK(hipSetDevice(device));
    OK(hipGetSymbolAddress((void**)&on[device], HIP_SYMBOL(travelling)));
  }
  increment<<<1, 3>>>(on[0]);
  OK(hipMemcpyPeer(on[1], 1, on[0], 0, sizeof found));
  OK(hipMemcpy(found, on[1], sizeof found, hipMemcpyDeviceToHost));
  CHECK(found[0] == 2 && found[2] == 4);
}

//! options: --devices 2
CASE(kernels_take_turns_on_a_peers_memory) {
  Buffer<int> before(1);
  hipStream_t streams[2] = {new_stream()};
  hipEvent_t events[2] = {new_event()};
  OK(hipSetDevice(1));
  streams[1] = new_stream(), events[1] = new_event();
  OK(hipDeviceEnablePeerAccess(0, 0));
  OK(hipSetDevice(0));
  Buffer<int> after(1);
  for (int digit = 1; digit <= 6; digit++) {
    int turn = digit % 2;
    OK(hipSetDevice(turn));
    OK(hipStreamWaitEvent(streams[turn], events[!turn], 0));
    for (int* number : {before.data, after.data}) append_digit<<<1, 1, 0, streams[turn]>>>(number, digit);
    OK(hipEventRecord(events[turn], streams[turn]));
  }
  CHECK(before.read()[0] == 123456 && after.read()[0] == 123456);
}

CASE(a_position_cannot_lead_into_another_allocation) {
  Buffer<char> first(1024), second(1024), out(1024);
  char* low = std::min(first.data, second.data);
  hipMemcpy3DParms copy = {};
  copy.srcPtr = make_hipPitchedPtr(low, 256, 256, 4);
  copy.dstPtr = make_hipPitchedPtr(out.data, 256, 256, 4);
  copy.extent = make_hipExtent(256, 1, 1);
  copy.kind = hipMemcpyDeviceToDevice;
  copy.srcPos.y = 3;
  OK(hipMemcpy3D(&copy));
  copy.srcPos.y = (std::max(first.data, second.data) - low) / 256;
  GIVES(hipErrorInvalidValue, hipMemcpy3D(&copy));
}
