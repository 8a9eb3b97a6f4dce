// Dispatches a kernel by hand, against the real headers: `raw_hsa IMAGE KERNEL.kd [FLAW]`.
#include <hsa/hsa.h>
#include <hsa/hsa_ext_amd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CALL(call) \
  if ((call) != HSA_STATUS_SUCCESS) printf("line %d fails\n", __LINE__), exit(1)
#define FLAW(name) if (!strcmp(flaw, name))

static hsa_agent_t cpu, gpu;
static hsa_amd_memory_pool_t kernarg_pool, device_pool;
static hsa_region_t kernarg_region;
static hsa_executable_t executable;

static hsa_status_t note_agent(hsa_agent_t agent, void *unused) {
  hsa_device_type_t type;
  CALL(hsa_agent_get_info(agent, HSA_AGENT_INFO_DEVICE, &type));
  *(type == HSA_DEVICE_TYPE_GPU ? &gpu : &cpu) = agent;
  return type == HSA_DEVICE_TYPE_GPU ? HSA_STATUS_INFO_BREAK : HSA_STATUS_SUCCESS;
}

static hsa_status_t note_pool(hsa_amd_memory_pool_t pool, void *is_gpus) {
  uint32_t flags;
  CALL(hsa_amd_memory_pool_get_info(pool, HSA_AMD_MEMORY_POOL_INFO_GLOBAL_FLAGS, &flags));
  if (flags & HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_KERNARG_INIT) kernarg_pool = pool;
  if (is_gpus && flags & HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_COARSE_GRAINED) device_pool = pool;
  return HSA_STATUS_SUCCESS;
}

static hsa_status_t note_region(hsa_region_t region, void *unused) {
  uint32_t flags;
  CALL(hsa_region_get_info(region, HSA_REGION_INFO_GLOBAL_FLAGS, &flags));
  if (flags & HSA_REGION_GLOBAL_FLAG_KERNARG) kernarg_region = region;
  return HSA_STATUS_SUCCESS;
}

static void *allocate(hsa_amd_memory_pool_t pool, size_t size) {
  void *block;
  CALL(hsa_amd_memory_pool_allocate(pool, size, 0, &block));
  CALL(hsa_amd_agents_allow_access(1, &gpu, NULL, block));
  return block;
}

static uint64_t load(const char *path, const char *name) {
  hsa_code_object_reader_t reader;
  hsa_executable_symbol_t symbol;
  uint64_t object;
  CALL(hsa_code_object_reader_create_from_file(fileno(fopen(path, "rb")), &reader));
  CALL(hsa_executable_create_alt(HSA_PROFILE_BASE, HSA_DEFAULT_FLOAT_ROUNDING_MODE_DEFAULT, NULL, &executable));
  CALL(hsa_executable_load_agent_code_object(executable, gpu, reader, NULL, NULL));
  CALL(hsa_executable_freeze(executable, NULL));
  CALL(hsa_executable_get_symbol_by_name(executable, name, &gpu, &symbol));
  CALL(hsa_executable_symbol_get_info(symbol, HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_OBJECT, &object));
  return object;
}

struct Arguments {
  char *from, *to;
  size_t len, add;
  uint32_t block_count[3];
  uint16_t group_size[3], remainder[3];
  char reserved[40];
  uint16_t dimensions;
  char more[30];
  void *heap;
  char rest[152];
};

int main(int count, char **words) {
  const char *flaw = count > 3 ? words[3] : "";
  CALL(hsa_init());
  if (hsa_iterate_agents(note_agent, NULL) != HSA_STATUS_INFO_BREAK) return 1;
  CALL(hsa_amd_agent_iterate_memory_pools(cpu, note_pool, NULL));
  CALL(hsa_amd_agent_iterate_memory_pools(gpu, note_pool, &gpu));
  hsa_queue_t *queue;
  hsa_signal_t gate, done;
  CALL(hsa_queue_create(gpu, 64, HSA_QUEUE_TYPE_SINGLE, NULL, NULL, UINT32_MAX, UINT32_MAX, &queue));
  CALL(hsa_signal_create(1, 0, NULL, &gate));
  CALL(hsa_signal_create(1, 0, NULL, &done));

  char *bytes, *source = allocate(device_pool, 8);
  CALL(hsa_agent_iterate_regions(gpu, note_region, NULL));
  CALL(hsa_memory_allocate(kernarg_region, 8, (void **)&bytes));
  CALL(hsa_amd_memory_async_copy(source, gpu, strcpy(bytes, "qhfgs"), cpu, 5, 0, NULL, done));
  while (hsa_signal_wait_scacquire(done, HSA_SIGNAL_CONDITION_EQ, 0, UINT64_MAX, HSA_WAIT_STATE_BLOCKED)) {}
  hsa_signal_store_relaxed(done, 1);
  struct Arguments *arguments = allocate(kernarg_pool, sizeof *arguments), on_stack __attribute__((aligned(16)));
  *arguments = (struct Arguments){source, bytes, 5, 1, {2, 1, 1}, {64, 1, 1}, {2, 0, 0}, .dimensions = 1};
  CALL(hsa_amd_memory_fill(arguments->heap = allocate(device_pool, 128 << 10), 0, 32 << 10));
  hsa_kernel_dispatch_packet_t packet = {
      HSA_PACKET_TYPE_KERNEL_DISPATCH, 1, 64, 1, 1, 0, 130, 1, 1, .kernel_object = load(words[1], words[2]),
      .private_segment_size = 4096, .kernarg_address = arguments, .completion_signal = done};

  FLAW("type") packet.header = HSA_PACKET_TYPE_AGENT_DISPATCH;
  FLAW("scope") packet.header |= 3 << HSA_PACKET_HEADER_SCRELEASE_FENCE_SCOPE;
  FLAW("setup") packet.setup = 0;
  FLAW("reserved") packet.reserved2 = 1;
  FLAW("empty") packet.workgroup_size_y = 0;
  FLAW("unused") packet.grid_size_z = 2;
  FLAW("threads") packet.workgroup_size_x = 2048;
  FLAW("group") packet.group_segment_size = 1 << 20;
  FLAW("private") packet.private_segment_size = 0;
  FLAW("object") packet.kernel_object++;
  FLAW("misaligned") packet.kernarg_address = (char *)arguments + 8;
  FLAW("short") packet.kernarg_address = memcpy(allocate(kernarg_pool, 32), arguments, 32);
  FLAW("pageable") packet.kernarg_address = memcpy(&on_stack, arguments, sizeof on_stack);
  FLAW("count") arguments->block_count[2] = 0;
  FLAW("size") arguments->group_size[1] = 0;
  FLAW("remainder") arguments->remainder[0] = 0;
  FLAW("dimensions") arguments->dimensions = 0;
  FLAW("small-heap") arguments->heap = allocate(device_pool, 4096);
  FLAW("dirty-heap") arguments->heap = allocate(device_pool, 128 << 10);
  FLAW("fine-heap") arguments->heap = allocate(kernarg_pool, 128 << 10);
  FLAW("overrun") arguments->len = 9;

  hsa_barrier_and_packet_t barrier = {HSA_PACKET_TYPE_BARRIER_AND, .dep_signal = {{0}, gate}};
  FLAW("signal") barrier.dep_signal[4].handle = 1;
  uint64_t index = hsa_queue_add_write_index_relaxed(queue, 2);
  ((hsa_barrier_and_packet_t *)queue->base_address)[index] = barrier;
  ((hsa_kernel_dispatch_packet_t *)queue->base_address)[index + 1] = packet;
  hsa_signal_store_screlease(queue->doorbell_signal, index + 1);  // ring
  if (hsa_signal_wait_scacquire(done, HSA_SIGNAL_CONDITION_EQ, 0, 1000000, HSA_WAIT_STATE_BLOCKED) == 0) return 1;
  FLAW("reused") memset(arguments, 0, sizeof *arguments);
  FLAW("unloaded") hsa_executable_destroy(executable);
  FLAW("pending") hsa_signal_destroy(done);
  FLAW("destroyed") hsa_signal_destroy(gate);
  hsa_signal_subtract_screlease(gate, 1);
  while (hsa_signal_wait_scacquire(done, HSA_SIGNAL_CONDITION_EQ, 0, UINT64_MAX, HSA_WAIT_STATE_BLOCKED)) {}
  puts(bytes);
}
