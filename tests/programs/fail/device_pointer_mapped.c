// expect: device-memory-on-host
// A device pointer is mapped as if it were host data.
#include <omp.h>

int main(void) {
  int *block = omp_target_alloc(64, 0);
#pragma omp target map(to: block[0:16]) // <- here
  block[0] = 1;
}
