// expect: invalid-free
// A pointer is advanced before it is freed.
#include <omp.h>

int main(void) {
  int *block = omp_target_alloc(64, 0);
  omp_target_free(block + 2, 0); // <- here
  omp_target_free(block, 0);
}
