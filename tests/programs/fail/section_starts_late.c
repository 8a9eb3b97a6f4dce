// expect: out-of-bounds
// A kernel reads far before the section that it maps.
#include <stdlib.h>

int main(void) {
  double *x = calloc(8192, sizeof *x), first;
#pragma omp target map(to: x[4096:4096]) map(from: first)
  first = x[0]; // <- here
  return first != 0;
}
