// expect: use-after-free
// Freed device memory faults under unified shared memory too.
#include <omp.h>
#pragma omp requires unified_shared_memory

int main(void) {
  int *block = omp_target_alloc(400, 0);
  omp_target_free(block, 0);
#pragma omp target teams distribute parallel for is_device_ptr(block)
  for (int i = 0; i < 100; i++)
    block[i] = i; // <- here
}
