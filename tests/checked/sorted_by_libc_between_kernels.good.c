// Sorts a resident array with qsort between two kernels, with an update each way.
#include <stdlib.h>

enum { N = 300 };

static int ascending(const void *a, const void *b) { return *(const int *)a - *(const int *)b; }

int main(void) {
  int *key = malloc(N * sizeof *key);
  int wrong = 0;

#pragma omp target data map(alloc: key[0:N])
  {
#pragma omp target
    for (int i = 0; i < N; i++)
      key[i] = 7 * i % N;
#pragma omp target update from(key[0:N])
    qsort(key, N, sizeof *key, ascending);
#pragma omp target update to(key[0:N])

#pragma omp target map(tofrom: wrong)
    for (int i = 0; i < N; i++)
      wrong += key[i] != i;
  }

  for (int i = 0; i < N; i++)
    wrong += key[i] != i;
  free(key);
  return wrong != 0;
}
