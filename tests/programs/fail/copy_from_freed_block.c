// expect: use-after-free
// A routine reads a block that was freed.
#include <omp.h>

int main(void) {
  int result, *block = omp_target_alloc(sizeof result, 0);
  omp_target_free(block, 0);
  omp_target_memcpy(&result, block, sizeof result, 0, 0, omp_get_initial_device(), 0); // <- here
}
