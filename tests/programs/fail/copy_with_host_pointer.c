// expect: host-memory-on-device
// A routine is told that a host pointer is on the device.
#include <omp.h>

int main(void) {
  int a[4] = {0}, b[4] = {0};
#pragma omp target data map(a)
  omp_target_memcpy(a, b, sizeof a, 0, 0, 0, omp_get_initial_device()); // <- here
}
