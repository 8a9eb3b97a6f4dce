// expect: out-of-bounds
// A kernel runs far past the section that it maps.
#include <stdlib.h>

int main(void) {
  double *x = calloc(1000, sizeof *x);
#pragma omp target teams distribute parallel for map(x[0:100])
  for (int i = 0; i < 1000; i++)
    x[i] += 1; // <- here
}
