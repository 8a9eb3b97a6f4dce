// expect: use-after-free
// A task runs at the end of its parallel region, on a thread that libomp shares with the host.
#include <omp.h>
#include <unistd.h>
#pragma omp requires unified_shared_memory

int main(void) {
  int *block = omp_target_alloc(64, 0);
  omp_target_free(block, 0);
#pragma omp target is_device_ptr(block)
#pragma omp parallel masked num_threads(2)
  {
#pragma omp task
    block[0] = 1; // <- here
    sleep(1);
  }
}
