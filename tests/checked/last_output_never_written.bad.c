// expect: uninitialized-read
// Computes forward differences on the device; the last one is defined to be zero.
#include <stdlib.h>

enum { N = 40 };

int main(void) {
  int x[N];
  int *slope = calloc(N, sizeof *slope);
  for (int i = 0; i < N; i++)
    x[i] = 3 * i;

#pragma omp target map(to: x) map(from: slope[0:N])
  for (int i = 0; i < N - 1; i++)
    slope[i] = x[i + 1] - x[i];

  long sum = 0;
  for (int i = 0; i < N; i++)
    sum += slope[i]; // <- here
  free(slope);
  return sum != 3 * (N - 1);
}
