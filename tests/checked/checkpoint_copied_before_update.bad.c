// expect: stale-on-host
// Saves a checkpoint of a mapped field with memcpy, and examines it after the run.
#include <stdlib.h>
#include <string.h>

enum { N = 64 };
static float field[N];

int main(void) {
  float *saved = malloc(sizeof field);

#pragma omp target data map(tofrom: field)
  {
#pragma omp target
    for (int i = 0; i < N; i++)
      field[i] = i + 0.5f;
    memcpy(saved, field, sizeof field);
  }

  int wrong = 0;
  for (int i = 0; i < N; i++)
    wrong += saved[i] != i + 0.5f; // <- here
  free(saved);
  return wrong != 0;
}
