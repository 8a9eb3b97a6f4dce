// A deferred kernel produces an array, and a host task adds it up.
#include <stdlib.h>

enum { N = 150 };

int main(void) {
  int *yield = calloc(N, sizeof *yield);
  int sum = 0;

#pragma omp parallel num_threads(2)
#pragma omp single
  {
#pragma omp target map(from: yield[0:N]) nowait depend(out: yield[0])
    for (int i = 0; i < N; i++)
      yield[i] = 4;

#pragma omp task shared(sum) depend(in: yield[0])
    for (int i = 0; i < N; i++)
      sum += yield[i];
  }

  free(yield);
  return sum != 4 * N;
}
