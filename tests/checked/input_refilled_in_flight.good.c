// Sums one batch on the device while the host prepares the next in the same buffer.
#include <stdlib.h>

enum { N = 200 };

int main(void) {
  int *batch = malloc(N * sizeof *batch);
  for (int i = 0; i < N; i++)
    batch[i] = 1;

  int sum = 0;
#pragma omp target map(to: batch[0:N]) map(tofrom: sum) nowait
  for (int i = 0; i < N; i++)
    sum += batch[i];
#pragma omp taskwait

  for (int i = 0; i < N; i++)
    batch[i] = 2;

#pragma omp taskwait
  int wrong = sum != N || batch[N - 1] != 2;
  free(batch);
  return wrong;
}
