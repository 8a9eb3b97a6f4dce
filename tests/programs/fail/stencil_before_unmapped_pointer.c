// expect: host-memory-on-device
// The access lies just before the pointer that it goes through.
#include <stdlib.h>

int main(void) {
  double *interior = (double *)calloc(100, sizeof(double)) + 1, left;
#pragma omp target map(from: left)
  left = interior[-1]; // <- here
  return left != 0;
}
