// expect: wrong-device
// A deferred fill names another device than its block's.
#include <omp.h>

int main(void) {
  void *block = omp_target_alloc(64, 1);
  omp_target_memset_async(block, 0, 64, 0, 0, 0); // <- here
#pragma omp taskwait
  omp_target_free(block, 1);
}
