// Frees a temporary input once the kernel that reads it has been started.
#include <stdlib.h>

enum { N = 180 };

int main(void) {
  int *input = malloc(N * sizeof *input);
  for (int i = 0; i < N; i++)
    input[i] = 5;

  int sum = 0;
#pragma omp target map(to: input[0:N]) map(tofrom: sum) nowait
  for (int i = 0; i < N; i++)
    sum += input[i];

#pragma omp taskwait
  free(input);
  return sum != 5 * N;
}
