// expect: invalid-free
// Memory from malloc is freed as device memory.
#include <omp.h>
#include <stdlib.h>

int main(void) {
  omp_target_free(malloc(64), 0); // <- here
}
