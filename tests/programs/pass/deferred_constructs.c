// nowait constructs follow their dependences, and kernels really run beside the host and each
// other.
#include "check.h"

int main(void) {
  long value = 1;
#pragma omp target enter data map(to: value) depend(out: value) nowait
  for (int i = 0; i < 20; i++) {
#pragma omp target map(alloc: value) depend(inout: value) nowait
    value = 2 * value + i % 2;
  }
#pragma omp target update from(value) depend(inout: value) nowait
#pragma omp target exit data map(delete: value) depend(inout: value) nowait
#pragma omp taskwait
  CHECK(value == 0x155555 && !PRESENT(&value));

  // The first kernel waits for a pointer to memory that is allocated while it runs.
  int started = 0, *mailbox = NULL, received = 0;
#pragma omp target data map(to: started, mailbox)
  {
    int **slot = omp_get_mapped_ptr(&mailbox, 0);
#pragma omp target map(alloc: started) is_device_ptr(slot) map(from: received) nowait
    {
      __atomic_store_n(&started, 1, __ATOMIC_RELEASE);
      while (!__atomic_load_n(slot, __ATOMIC_ACQUIRE))
        ;
      received = **slot;
    }
    while (!started) {
#pragma omp target update from(started)
    }
    int *letter = omp_target_alloc(sizeof(int), 0);
#pragma omp target is_device_ptr(slot, letter)
    *letter = 42, __atomic_store_n(slot, letter, __ATOMIC_RELEASE);
#pragma omp taskwait
    omp_target_free(letter, 0);
  }
  CHECK(received == 42);
}
