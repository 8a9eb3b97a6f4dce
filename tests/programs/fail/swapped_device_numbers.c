// expect: device-memory-on-host
// A copy has its two device numbers the wrong way round.
#include <omp.h>

int main(void) {
  int source[4] = {0}, *block = omp_target_alloc(sizeof source, 0);
  omp_target_memcpy(block, source, sizeof source, 0, 0, omp_get_initial_device(), 0); // <- here
  omp_target_free(block, 0);
}
