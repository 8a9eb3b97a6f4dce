// Takes backward differences of the upper half of an array.
#include <stdlib.h>

enum { N = 50, HALF = N / 2 };

int main(void) {
  int *u = malloc(N * sizeof *u);
  for (int i = 0; i < N; i++)
    u[i] = 2 * i;

  int rise = 0;
#pragma omp target map(to: u[HALF - 1:HALF + 1]) map(tofrom: rise)
  for (int i = HALF; i < N; i++)
    rise += u[i] - u[i - 1];

  free(u);
  return rise != 2 * HALF;
}
