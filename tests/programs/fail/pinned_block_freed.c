// expect: use-after-free
// The host reads pinned memory from omp_alloc after freeing it.
#include <omp.h>

int main(void) {
  volatile int *block = omp_alloc(64, llvm_omp_target_host_mem_alloc);
  omp_free((void *)block, llvm_omp_target_host_mem_alloc);
  return block[2]; // <- here
}
