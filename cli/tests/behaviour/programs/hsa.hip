// The virtual GPU, as a program finds it through ROCr alone. It has to be strict where hardware is.
#include <fcntl.h>
#include <hsa/hsa.h>
#include <hsa/hsa_ext_amd.h>
#include <sys/ioctl.h>
#include <sys/wait.h>

#include <cerrno>

#include "harness.hpp"

#define HSA(...) CHECK((__VA_ARGS__) == HSA_STATUS_SUCCESS)

struct Gpu {
  hsa_agent_t agent = {};
  hsa_amd_memory_pool_t pool = {};
  hsa_queue_t* queue;
  std::atomic<hsa_status_t> error{HSA_STATUS_SUCCESS};

  Gpu() {
    HSA(hsa_init());
    auto last_agent = [](hsa_agent_t agent, void* gpu) { return ((Gpu*)gpu)->agent = agent, HSA_STATUS_SUCCESS; };
    HSA(hsa_iterate_agents(last_agent, this));
    auto first_pool = [](hsa_amd_memory_pool_t pool, void* gpu) { return ((Gpu*)gpu)->pool = pool, HSA_STATUS_INFO_BREAK; };
    hsa_amd_agent_iterate_memory_pools(agent, first_pool, this);
    auto on_error = [](hsa_status_t status, hsa_queue_t*, void* gpu) { ((Gpu*)gpu)->error = status; };
    HSA(hsa_queue_create(agent, 64, HSA_QUEUE_TYPE_MULTI, on_error, this, UINT32_MAX, UINT32_MAX, &queue));
  }

  template <class Packet>
  void submit(Packet packet, uint16_t header) {
    uint64_t index = hsa_queue_add_write_index_relaxed(queue, 1);
    packet.header = header;
    ((Packet*)queue->base_address)[index % queue->size] = packet;
    hsa_signal_store_screlease(queue->doorbell_signal, index);
  }

  hsa_status_t await_error() {
    while (error == HSA_STATUS_SUCCESS) std::this_thread::yield();
    return error;
  }
};

static void run_a_barrier() {
  Gpu gpu;
  hsa_barrier_and_packet_t barrier = {};
  HSA(hsa_signal_create(1, 0, nullptr, &barrier.completion_signal));
  HSA(hsa_signal_create(1, 0, nullptr, &barrier.dep_signal[3]));
  gpu.submit(barrier, HSA_PACKET_TYPE_BARRIER_AND);
  usleep(5000);
  CHECK(hsa_signal_load_scacquire(barrier.completion_signal) == 1);
  hsa_signal_store_screlease(barrier.dep_signal[3], 0);
  while (hsa_signal_wait_scacquire(barrier.completion_signal, HSA_SIGNAL_CONDITION_EQ, 0, UINT64_MAX, HSA_WAIT_STATE_BLOCKED)) {}
}

//! virtual gpu
CASE(a_barrier_waits_for_its_signal) { run_a_barrier(); }

//! virtual gpu
CASE(the_host_cannot_touch_device_memory) {
  Gpu gpu;
  void* memory;
  int ends[2], word = 0;
  HSA(hsa_amd_memory_pool_allocate(gpu.pool, 4096, 0, &memory));
  HSA(hsa_amd_memory_fill(memory, 77, 1024));
  HSA(hsa_memory_copy(&word, memory, sizeof word));
  CHECK(word == 77 && pipe(ends) == 0);
  CHECK(write(ends[1], memory, 4) == -1 && errno == EFAULT);
}

//! virtual gpu
//! stderr: invalid words 0x0009
CASE(a_packet_of_an_unknown_type_is_an_error) {
  Gpu gpu;
  gpu.submit(hsa_barrier_and_packet_t{}, 9);
  CHECK(gpu.await_error() == HSA_STATUS_ERROR_INVALID_PACKET_FORMAT);
}

//! virtual gpu
//! stderr: workgroups of [2048, 1, 1]
CASE(an_oversized_workgroup_is_an_error) {
  Gpu gpu;
  gpu.submit(hsa_kernel_dispatch_packet_t{0, 1, 2048, 1, 1, 0, 2048, 1, 1}, HSA_PACKET_TYPE_KERNEL_DISPATCH);
  CHECK(gpu.await_error() == HSA_STATUS_ERROR_INVALID_ARGUMENT);
}

//! virtual gpu
//! stderr: a packet names the invalid address
CASE(the_hosts_own_memory_is_not_mapped) {
  static std::atomic<uint64_t> reported;
  Gpu gpu;
  auto on_fault = [](const hsa_amd_event_t* event, void*) { return reported = event->memory_fault.virtual_address, HSA_STATUS_SUCCESS; };
  HSA(hsa_amd_register_system_event_handler(on_fault, nullptr));
  alignas(64) static char signal[64];
  hsa_barrier_and_packet_t barrier = {};
  barrier.dep_signal[0].handle = uint64_t(signal);
  gpu.submit(barrier, HSA_PACKET_TYPE_BARRIER_AND);
  while (!reported) std::this_thread::yield();
  CHECK(reported == uint64_t(signal));
}

//! virtual gpu
CASE(other_files_are_left_alone) {
  Gpu gpu;
  int ends[2], waiting = 0;
  CHECK(pipe(ends) == 0 && write(ends[1], "abc", 3) == 3);
  CHECK(ioctl(ends[0], FIONREAD, &waiting) == 0 && waiting == 3);
  uint64_t version;
  CHECK(ioctl(ends[0], _IOR('K', 1, uint64_t), &version) == -1 && errno == ENOTTY);
  CHECK(open("/dev/kfd2", O_RDWR) == -1 && errno == ENOENT);
  CHECK(open("/dev/dri/renderD247", O_RDWR) == -1 && errno == ENOENT);
}

//! virtual gpu
CASE(each_process_has_gpus_of_its_own) {
  int status;
  pid_t child = fork();
  run_a_barrier();
  if (child == 0) _exit(0);
  CHECK(waitpid(child, &status, 0) == child && status == 0);
}
