// Grows and shrinks an array between kernels, and maps all of it each time.
#include <stdlib.h>

static const int sizes[] = {3, 5, 6, 200, 7, 60000, 90000, 10};

int main(void) {
  int *v = NULL;
  int n = 0, wrong = 0;
  for (int round = 0; round < 8; round++) {
    int kept = n < sizes[round] ? n : sizes[round];
    n = sizes[round];
    v = realloc(v, n * sizeof *v);
    for (int i = kept; i < n; i++)
      v[i] = round;

#pragma omp target map(tofrom: v[0:n])
    for (int i = 0; i < n; i++)
      v[i]++;

    for (int i = 0; i < n; i++)
      wrong += v[i] != round + 1;
  }
  free(v);
  return wrong != 0;
}
