// expect: use-after-free
// Past the guard budget a write after free does not fault, but its poison gives it away.
#include <omp.h>

int main(void) {
  int *block;
  for (volatile int i = 0; i < 10000; i++) {
    block = omp_target_alloc(16, 0);
    omp_target_free(block, 0); // <- here
  }
#pragma omp target is_device_ptr(block)
  block[1] = 1;
}
