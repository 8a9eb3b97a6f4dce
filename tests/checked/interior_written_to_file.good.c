// Saves a field, of which the device has changed all but the boundary.
#include <stdio.h>

enum { N = 64 };

int main(void) {
  double field[N] = {0};
  FILE *file = tmpfile();
  int saved;
#pragma omp target data map(to: field)
  {
#pragma omp target
    for (int i = 1; i < N - 1; i++)
      field[i] = i;
#pragma omp target update from(field)
    saved = fwrite(field, sizeof field, 1, file);
  }
  return fclose(file) || saved != 1;
}
