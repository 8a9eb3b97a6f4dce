// LLVM's own CUDA or AMDGPU plugin, through liboffload's C API: `liboffload PROBE_IMAGE [dereference]`.
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// After stdbool.h, which it needs.
#include <offload/OffloadAPI.h>

#define CHECK(condition) \
  if (!(condition)) printf("line %d: %s\n", __LINE__, #condition), exit(1)
#define CALL(call) \
  for (ol_result_t error = call; error;) printf("line %d: %s\n", __LINE__, error->Details), exit(1)

// Large enough for the AMDGPU plugin to lock host memory, where it would stage less.
enum { LEN = 3 << 20, SMALL = 96 };

static ol_device_handle_t host, gpus[2];
static int gpu_count;

static bool note(ol_device_handle_t device, void *unused) {
  ol_platform_handle_t platform;
  ol_platform_backend_t backend;
  CALL(olGetDeviceInfo(device, OL_DEVICE_INFO_PLATFORM, sizeof platform, &platform));
  CALL(olGetPlatformInfo(platform, OL_PLATFORM_INFO_BACKEND, sizeof backend, &backend));
  if (backend == OL_PLATFORM_BACKEND_HOST) host = device;
  else if (gpu_count < 2) gpus[gpu_count++] = device;
  return true;
}

static void launch_probe(const char *path, ol_queue_handle_t queue, char *from, char *to) {
  static char image[1 << 16] __attribute__((aligned(16)));
  FILE *file = fopen(path, "rb");
  CHECK(file);
  ol_program_handle_t program;
  ol_symbol_handle_t kernel;
  CALL(olCreateProgram(gpus[0], image, fread(image, 1, sizeof image, file), &program));
  CALL(olGetSymbol(program, "offsim_probe", OL_SYMBOL_KIND_KERNEL, &kernel));
  size_t arguments[] = {(size_t)from, (size_t)to, SMALL, 3};
  ol_kernel_launch_size_args_t size = {1, {1, 1, 1}, {64, 1, 1}, 0};
  CALL(olLaunchKernel(queue, gpus[0], kernel, arguments, sizeof arguments, &size));
  CALL(olSyncQueue(queue));
  CALL(olDestroyProgram(program));
}

int main(int count, char **arguments) {
  static char source[LEN], result[LEN];
  char *first, *second, *peer, *pinned, *managed;
  ol_queue_handle_t queue;
  CALL(olInit());
  CALL(olIterateDevices(note, NULL));
  CHECK(host && gpu_count == 2);
  CALL(olCreateQueue(gpus[0], &queue));
  CALL(olMemAlloc(gpus[0], OL_ALLOC_TYPE_DEVICE, LEN, (void **)&first));
  CALL(olMemAlloc(gpus[0], OL_ALLOC_TYPE_DEVICE, LEN, (void **)&second));
  CALL(olMemAlloc(gpus[1], OL_ALLOC_TYPE_DEVICE, SMALL, (void **)&peer));
  CALL(olMemAlloc(gpus[0], OL_ALLOC_TYPE_HOST, SMALL, (void **)&pinned));
  CALL(olMemAlloc(gpus[0], OL_ALLOC_TYPE_MANAGED, SMALL, (void **)&managed));
  if (count > 2) return first[5];  // dereference

  for (int i = 0; i < LEN; i++) source[i] = i % 251;
  for (size_t len = SMALL; len <= LEN; len += LEN - SMALL) {
    CALL(olMemcpy(queue, first, gpus[0], source, host, len));
    CALL(olMemcpy(queue, second, gpus[0], first, gpus[0], len));
    CALL(olMemcpy(queue, result, host, second, gpus[0], len));
    CALL(olSyncQueue(queue));
    CHECK(!memcmp(source, result, len));
  }

  // Each size of pattern takes another way through the plugins.
  const size_t sizes[] = {1, 2, 4, 3, 8, 6};
  for (int i = 0; i < 6; i++) {
    CALL(olMemcpy(queue, first, gpus[0], source, host, 2 * SMALL));
    CALL(olMemFill(queue, first + 8, sizes[i], "abcdefgh", SMALL));
    CALL(olMemcpy(queue, result, host, first, gpus[0], 2 * SMALL));
    CALL(olSyncQueue(queue));
    for (int at = 0; at < 2 * SMALL; at++)
      CHECK(result[at] == (at < 8 || at >= 8 + SMALL ? source[at] : "abcdefgh"[(at - 8) % sizes[i]]));
  }

  memcpy(managed, source, SMALL);
  launch_probe(arguments[1], queue, managed, first);
  CALL(olMemcpy(queue, peer, gpus[1], first, gpus[0], SMALL));
  CALL(olSyncQueue(queue));
  CALL(olMemcpy(NULL, pinned, host, peer, gpus[1], SMALL));
  for (int i = 0; i < SMALL; i++) CHECK(pinned[i] == source[i] + 3);

  char *blocks[] = {first, second, peer, pinned, managed};
  for (int i = 0; i < 5; i++) CALL(olMemFree(blocks[i]));
  CALL(olDestroyQueue(queue));
  CALL(olShutDown());
  puts("right");
}
