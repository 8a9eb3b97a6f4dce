// More host threads than a device has lanes map, allocate and launch on all devices at once.
#include "check.h"

enum { THREADS = 80, ROUNDS = 30, N = 256 };

int main(void) {
  int shared[N], devices = omp_get_num_devices();
  for (int i = 0; i < N; i++)
    shared[i] = i;

#pragma omp parallel for num_threads(THREADS) schedule(static, 1)
  for (int thread = 0; thread < THREADS; thread++)
    for (int round = 0; round < ROUNDS; round++) {
      int device = (thread + round) % devices, own[N];
      int *scratch = omp_target_alloc(round % 2 ? sizeof own : 8192, device);
#pragma omp target device(device) map(to: shared) map(from: own) is_device_ptr(scratch)
      for (int i = 0; i < N; i++)
        own[i] = scratch[i] = shared[i] + thread + 1000 * omp_get_device_num();
      omp_target_free(scratch, device);
      for (int i = 0; i < N; i++)
        CHECK(own[i] == i + thread + 1000 * device);
    }
  CHECK(!omp_target_is_present(shared, 0) && !omp_target_is_present(shared, 1));
}
