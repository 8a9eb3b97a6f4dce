// expect: stale-on-host
// Squares a heap array on the device, ends the mapping, and reads the array.
#include <stdlib.h>

enum { N = 60 };

int main(void) {
  int *v = malloc(N * sizeof *v);
  for (int i = 0; i < N; i++)
    v[i] = i + 2;

#pragma omp target enter data map(to: v[0:N])
#pragma omp target teams distribute parallel for
  for (int i = 0; i < N; i++)
    v[i] *= v[i];
#pragma omp target exit data map(delete: v[0:N])

  int wrong = 0;
  for (int i = 0; i < N; i++)
    wrong += v[i] != (i + 2) * (i + 2); // <- here
  free(v);
  return wrong != 0;
}
