// expect: out-of-bounds
// A fill is one byte longer than its block.
#include <omp.h>

int main(void) {
  char *block = omp_target_alloc(61, 0);
  omp_target_memset(block + 1, 0, 61, 0); // <- here
  omp_target_free(block, 0);
}
