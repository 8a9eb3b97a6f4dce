// expect: host-memory-on-device
// A kernel captures a pointer whose data nobody mapped.
#include <stdlib.h>

int main(void) {
  double *x = calloc(1000, sizeof *x), sum = 0;
#pragma omp target teams distribute parallel for reduction(+: sum)
  for (int i = 0; i < 1000; i++)
    sum += x[i]; // <- here
  return sum != 0;
}
